//! The admin calls that ResourceManagers answer. Each is made as the caller, so that each RM applies its own ACL.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{CallError, Exception, class};
use plait_policy::SubclusterId;
use plait_proto::wire::{self, Malformed, Value};
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};

use super::{Admin, refusal};
use crate::{Error, Failure, Gathered, Upstream};

struct Relayed {
    method: &'static str,
    /// The field in which `-subClusterId` arrives.
    target: u32,
    /// Where the call goes without it.
    reach: Reach,
}

enum Reach {
    Everywhere,
    /// Each entry of this repeated field goes to the owner of the node that it names.
    Owners {
        entries: u32,
        node: fn(Value<'_>) -> Result<String, Malformed>,
    },
}

macro_rules! relayed {
    ($($request:ident => $reach:expr,)+) => {
        &[$(Relayed { method: $request::METHOD, target: $request::SUB_CLUSTER_ID, reach: $reach }),+]
    };
}

const RELAYED: &[Relayed] = relayed! {
    RefreshQueuesRequest => Reach::Everywhere,
    RefreshNodesRequest => Reach::Everywhere,
    RefreshNodesResourcesRequest => Reach::Everywhere,
    RefreshAdminAclsRequest => Reach::Everywhere,
    RefreshServiceAclsRequest => Reach::Everywhere,
    RefreshSuperUserGroupsConfigurationRequest => Reach::Everywhere,
    RefreshUserToGroupsMappingsRequest => Reach::Everywhere,
    RefreshClusterMaxPriorityRequest => Reach::Everywhere,
    AddToClusterNodeLabelsRequest => Reach::Everywhere,
    RemoveFromClusterNodeLabelsRequest => Reach::Everywhere,
    CheckForDecommissioningNodesRequest => Reach::Everywhere,
    UpdateNodeResourceRequest => Reach::Owners {
        entries: UpdateNodeResourceRequest::NODE_RESOURCE_MAP,
        node: |entry| Ok(node_name(entry.message::<NodeResourceMap>()?.node_id)),
    },
    ReplaceLabelsOnNodeRequest => Reach::Owners {
        entries: ReplaceLabelsOnNodeRequest::NODE_TO_LABELS,
        node: |entry| Ok(node_name(entry.message::<NodeIdToLabels>()?.node_id)),
    },
    NodesToAttributesMappingRequest => Reach::Owners {
        entries: NodesToAttributesMappingRequest::NODE_TO_ATTRIBUTES,
        node: |entry| Ok(entry.message::<NodeToAttributes>()?.node),
    },
};

/// Port 0 stands for every node of the host.
fn node_name(node: NodeId) -> String {
    if node.port == 0 { node.host } else { format!("{}:{}", node.host, node.port) }
}

/// What each sub-cluster is sent.
type Requests = BTreeMap<SubclusterId, Bytes>;

impl Admin<'_> {
    /// Succeeds only if every sub-cluster concerned does. Otherwise the error gives the result of each.
    pub(super) async fn relay(&self, method: &str, request: &Bytes) -> Result<Vec<u8>, Exception> {
        let call = RELAYED.iter().find(|call| call.method == method);
        let call = call.ok_or_else(|| Exception::no_such_method(method, protocol::ADMIN))?;
        let mut upstreams = self.router.federation().upstreams.clone();
        if upstreams.is_empty() {
            return Err(refusal(Error::NoneAnswered(Vec::new())));
        }
        let named = wire::find(request, call.target)?.and_then(Value::str).filter(|name| !name.trim().is_empty());
        let requests = match (named, &call.reach) {
            (Some(name), _) => [(self.router.member_named(name)?, request.clone())].into(),
            (None, Reach::Owners { entries, node }) if upstreams.len() > 1 => {
                self.by_owner(request, *entries, *node).await?
            }
            (None, _) => upstreams.iter().map(|upstream| (upstream.id.clone(), request.clone())).collect(),
        };
        upstreams.retain(|upstream| requests.contains_key(&upstream.id));

        let send = |upstream: Arc<Upstream>| {
            let request = requests[&upstream.id].clone();
            async move { self.user.forward(&upstream, protocol::ADMIN, method, request).await }
        };
        let gathered = self.router.ask(&upstreams, send).await;
        if !gathered.answers.is_empty() && method != CheckForDecommissioningNodesRequest::METHOD {
            let done: Vec<_> = gathered.answers.iter().map(|(upstream, _)| upstream.id.as_str()).collect();
            self.router.audit(&self.actor, "rmadmin", &format!("{method} in {}", done.join(", "))).await;
        }
        // Encoded messages laid end to end are their merger. The one reply with content is a list of nodes.
        let merged = gathered.answers.iter().flat_map(|(_, reply)| reply.iter().copied()).collect();
        if gathered.missing.is_empty() { Ok(merged) } else { Err(account_of(method, gathered)) }
    }

    async fn by_owner(
        &self,
        request: &[u8],
        entries: u32,
        node: fn(Value<'_>) -> Result<String, Malformed>,
    ) -> Result<Requests, Exception> {
        let common = wire::without(request, &[entries])?;
        let mut requests = BTreeMap::new();
        for entry in wire::repeated(request, entries).collect::<Result<Vec<_>, _>>()? {
            let node = node(Value::Bytes(entry))?;
            let owners = self.router.owners(&[&node]).await;
            if owners.is_empty() {
                return Err(refusal(format!("no sub-cluster has reported node {node:?}; name one with -subClusterId")));
            }
            for owner in owners {
                wire::put(requests.entry(owner).or_insert_with(|| common.clone()), entries, Value::Bytes(entry));
            }
        }
        Ok(requests.into_iter().map(|(owner, request)| (owner, request.into())).collect())
    }

    pub(super) async fn groups(&self, request: GetGroupsForUserRequest) -> Result<GetGroupsForUserResponse, Exception> {
        let request = &request;
        let gathered = self.router.gather(|upstream| async move { self.user.call(&upstream, request).await }).await?;
        let mut seen = HashSet::new();
        let groups = gathered.answers.into_iter().flat_map(|(_, reply)| reply.groups);
        Ok(GetGroupsForUserResponse { groups: groups.filter(|group| seen.insert(group.clone())).collect() })
    }
}

/// The result in each sub-cluster, on one line, because `yarn rmadmin` may print no more.
fn account_of(method: &str, Gathered { answers, missing }: Gathered<Bytes>) -> Exception {
    let thrown = |failure: &Failure| match &failure.error {
        CallError::Remote(exception) if !failure.is_silence() => Some(exception.clone()),
        _ => None,
    };
    // A client repeats the whole call on some classes, so an RM's class is passed on only if it holds for all.
    let unanimous = missing
        .first()
        .and_then(thrown)
        .filter(|first| answers.is_empty() && missing.iter().all(|failure| failure.error.is(&first.class)));
    if let (Some(exception), [_]) = (&unanimous, missing.as_slice()) {
        return exception.clone();
    }
    let result = |failure: &Failure| match &failure.error {
        error if failure.never_ran() => format!("not reached ({error})"),
        error if failure.is_silence() => format!("no answer, so it may have run ({error})"),
        error => format!("failed ({error})"),
    };
    let done = answers.iter().map(|(upstream, _)| (&upstream.id, "done".to_owned()));
    let results: BTreeMap<_, _> =
        done.chain(missing.iter().map(|failure| (&failure.subcluster, result(failure)))).collect();
    let lines: Vec<_> = results.iter().map(|(id, result)| format!("{id}: {}", result.replace('\n', " "))).collect();
    let message =
        format!("{method} was done in {} of {} sub-clusters. {}", answers.len(), lines.len(), lines.join("; "));
    Exception::new(unanimous.as_ref().map_or(class::YARN, |exception| &exception.class), message)
}
