//! Adding a sub-cluster, telling what is left in one, and removing it.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_ipc::{CallError, Client, Identity, class};
use plait_policy::SubclusterId;
use plait_proto::control::operator::{
    AddSubclusterRequest, Remaining, RemainingApplication, RemoveSubclusterRequest, Removed,
};
use plait_proto::site::RmAddress;
use plait_proto::yarn::{
    ApplicationId, ApplicationReport, GetApplicationReportRequest, GetApplicationsRequest, GetClusterMetricsRequest,
    YarnApplicationState as State,
};
use plait_proto::{SECONDARY_TAG, protocol};
use plait_store::{Addition, AppRecord, now_ms};

use super::error::{OperatorError, Result, refused, required_remark};
use crate::security::NO_KEYTAB;
use crate::{Router, Upstream};

const LISTED: usize = 100;
const RECORDS_READ: usize = 1000;
/// How long a submission that has a home may still be on its way there.
const ARRIVES_WITHIN_MS: i64 = 60_000;
const PATIENCE: Duration = Duration::from_secs(15);

impl Router {
    pub(crate) async fn add_subcluster(&self, request: &AddSubclusterRequest) -> Result<SubclusterId> {
        let author = required_remark("author", &request.author)?;
        let id = self.member_named(&request.id).or_else(|_| request.id.trim().parse().map_err(refused))?;
        let rms: Vec<RmAddress> = serde_json::from_str(&request.resource_managers).map_err(refused)?;
        self.check_newcomer(&id, &rms)?;
        // A member that never answers would hold up every lookup of an unknown application.
        let endpoints = self.security.keyring.endpoints(&rms, |rm| &rm.client);
        let probe = Client::new(endpoints, protocol::CLIENT, Identity::Own);
        if let Err(error) = probe.call(&GetClusterMetricsRequest {}, PATIENCE).await {
            return Err(refused(format!("{id} was not added, because this Router cannot call it: {error}")));
        }
        let local_dirs = request.local_dirs.iter().map(Into::into).collect();
        self.store.add_member(&id, &rms, Some(Addition { author, local_dirs })).await?;
        Ok(id)
    }

    pub(super) fn check_newcomer(&self, id: &SubclusterId, rms: &[RmAddress]) -> Result<()> {
        if rms.is_empty() {
            return Err(OperatorError::Missing("address of a ResourceManager"));
        }
        if rms.iter().any(|rm| rm.security.kerberos.is_some()) && !self.has_keytab() {
            return Err(refused(format!("{id} was not added: {NO_KEYTAB}")));
        }
        for member in self.federation().view.members.values() {
            let shared = member.rms.iter().any(|theirs| rms.iter().any(|rm| rm.client == theirs.client));
            match (member.id == *id, shared) {
                (true, false) => return Err(refused(format!("{id} is a member at other addresses; remove it first"))),
                (false, true) => return Err(refused(format!("that cluster is a member already, as {}", member.id))),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn remaining(&self, name: &str) -> Result<Remaining> {
        let (id, federation) = (self.member_named(name)?, self.federation());
        let upstream = federation.find(id.as_str()).ok_or_else(|| OperatorError::NoSuchSubcluster(id.to_string()))?;
        // The records come first, so that a submission that lands between the two reads is in one of them.
        let records = self.store.unfinished_apps(&id, None, RECORDS_READ).await?;
        let (left, unknown) = match upstream.unless_down(PATIENCE, self.unfinished_in(upstream, &records)).await {
            Ok(left) => (left, None),
            Err(error) => (
                records.iter().map(|record| (record.id, from_record(record))).collect(),
                Some(format!("its ResourceManager cannot be asked: {error}")),
            ),
        };
        let secondaries = left.values().filter(|application| application.secondary).count();
        let open = federation.view.members.values().filter(|member| member.id != id && member.cordon.is_none());
        Ok(Remaining {
            id: id.to_string(),
            homes: (left.len() - secondaries) as u64,
            secondaries: secondaries as u64,
            applications: left.into_values().take(LISTED).collect(),
            unknown,
            pinned: federation.policy.pinned_to(&id, &open.map(|member| &member.id).collect::<Vec<_>>()),
        })
    }

    async fn unfinished_in(
        &self,
        upstream: &Upstream,
        records: &[AppRecord],
    ) -> std::result::Result<BTreeMap<ApplicationId, RemainingApplication>, CallError> {
        let own = self.user(&Identity::Own);
        let filter = GetApplicationsRequest {
            application_states: State::UNFINISHED.map(i32::from).into(),
            ..Default::default()
        };
        let listed = own.call(upstream, &filter).await?.applications;
        let mut left: BTreeMap<_, _> = listed.into_iter().map(|it| (it.application_id, from_report(it))).collect();
        // A listing may hide other users' applications, and lacks those that are still on their way.
        for record in records {
            if left.contains_key(&record.id) {
                continue;
            }
            let unfinished = match own.call(upstream, &GetApplicationReportRequest { application_id: record.id }).await
            {
                Ok(reply) => !reply.application_report.yarn_application_state().is_final(),
                Err(error) if error.is(class::APPLICATION_NOT_FOUND) => {
                    !record.accepted && now_ms() - record.created_ms < ARRIVES_WITHIN_MS
                }
                Err(error) => return Err(error),
            };
            left.extend(unfinished.then(|| (record.id, from_record(record))));
        }
        Ok(left)
    }

    pub(crate) async fn remove_subcluster(&self, request: &RemoveSubclusterRequest) -> Result<Removed> {
        required_remark("author", &request.author)?;
        let federation = self.federation();
        let gone = federation.view.removed.keys().find(|id| id.as_str().eq_ignore_ascii_case(request.id.trim()));
        let id = match (self.member_named(&request.id), gone) {
            (Err(_), Some(gone)) => gone.clone(),
            (id, _) => {
                let id = id?;
                let cordoned = federation.view.members.get(&id).is_some_and(|member| member.cordon.is_some());
                if !request.force {
                    check_removal(cordoned, &self.remaining(id.as_str()).await?).map_err(refused)?;
                }
                self.store.remove_member(&id).await?;
                id
            }
        };
        Ok(Removed { id: id.to_string(), policy_names_it: federation.policy.names(&id) })
    }
}

fn check_removal(cordoned: bool, remaining: &Remaining) -> std::result::Result<(), String> {
    let Remaining { id, homes, secondaries, unknown, pinned, .. } = remaining;
    let drain = format!("run `plait subcluster drain {id}` first");
    Err(match (unknown, homes + secondaries) {
        (Some(why), _) => format!("{id} may still run jobs, for {why}; if it is gone for good, pass --force"),
        _ if !pinned.is_empty() => {
            format!("the policy allows only {id} for {}; give it another sub-cluster first", pinned.join(", "))
        }
        (None, 0) if cordoned => return Ok(()),
        (None, 0) => format!("{id} still takes new jobs; {drain}"),
        (None, left) => format!("{id} has unfinished applications ({left}); {drain}"),
    })
}

fn from_report(report: ApplicationReport) -> RemainingApplication {
    RemainingApplication {
        id: report.application_id.to_string(),
        secondary: report.application_tags.iter().any(|tag| tag == SECONDARY_TAG),
        user: report.user,
        queue: report.queue,
        name: format!("{:.200}", report.name),
        started_ms: report.start_time,
    }
}

fn from_record(record: &AppRecord) -> RemainingApplication {
    RemainingApplication {
        id: record.id.to_string(),
        secondary: false,
        user: record.job.user.clone(),
        queue: record.queue().to_owned(),
        name: format!("{:.200}", record.job.name),
        started_ms: record.created_ms,
    }
}
