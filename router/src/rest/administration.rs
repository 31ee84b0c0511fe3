//! The calls about nodes, labels, a scheduler's settings and delegation tokens.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, StatusCode};
use plait_ipc::CallError;

use super::call::{BAD_REQUEST, Call, is_denial};
use super::document::{Document, Element};
use super::query::SUBCLUSTER;
use super::reply::{Fault, Outcome};
use crate::{Error, Gathered, Upstream};

impl Call<'_> {
    pub(super) async fn at_node(&self) -> Outcome {
        let holders = self.holders(&self.route.names[0]).await;
        Ok(self.router.at_holder(&holders, is_denial, |upstream| self.forward(upstream)).await?)
    }

    /// An RM answers 200 for a node that it does not have, so only one is asked.
    pub(super) async fn node_activities(&self) -> Outcome {
        let node = self.parameter("nodeId");
        match self.router.owners(node.as_deref().as_slice()).await.first() {
            Some(owner) => self.at_named(owner.to_string()).await,
            None => self.at_any().await,
        }
    }

    pub(super) async fn everywhere(&self) -> Outcome {
        self.change(&self.router.federation().upstreams, |_| self.request.clone()).await
    }

    pub(super) async fn label_node(&self) -> Outcome {
        self.change(&self.holders(&self.route.names[0]).await, |_| self.request.clone()).await
    }

    /// Each sub-cluster gets the entries of its own nodes.
    pub(super) async fn label_nodes(&self) -> Outcome {
        const ENTRY: &str = "nodeToLabels";
        let mut document = self.document("nodeToLabelsName")?;
        let mut shares: BTreeMap<_, (Arc<Upstream>, Element)> = BTreeMap::new();
        for entry in document.root.take_all(ENTRY) {
            for holder in self.holders(&entry.text_at("nodeId").unwrap_or_default()).await {
                let (_, share) = shares.entry(holder.id.clone()).or_insert_with(|| (holder, document.root.clone()));
                share.children_mut().push(entry.clone().listed());
            }
        }
        if shares.is_empty() {
            return self.at_any().await;
        }
        let holders: Vec<_> = shares.values().map(|(holder, _)| holder.clone()).collect();
        let request = |holder: &Upstream| self.with_body(&Document { root: shares[&holder.id].1.clone(), ..document });
        self.change(&holders, request).await
    }

    /// The sub-cluster may also be named in the body, as Hadoop's own Router takes it.
    pub(super) async fn at_the_one_meant(&self) -> Outcome {
        let in_body = self.document("sched-conf").ok().and_then(|document| document.root.text_at(SUBCLUSTER));
        let federation = self.router.federation();
        let ids: Vec<_> = federation.upstreams.iter().map(|upstream| upstream.id.as_str()).collect();
        match (in_body.filter(|id| !id.trim().is_empty()), &ids[..]) {
            (Some(id), _) => self.at_named(id).await,
            (None, [only]) => self.at_named((*only).to_owned()).await,
            (None, []) => Err(Error::NoneAnswered(Vec::new()).into()),
            (None, _) => Err(Fault::bad_request(format!(
                "this call is for one sub-cluster; add {SUBCLUSTER} to the query, with one of {}",
                ids.join(", ")
            ))),
        }
    }

    /// Any RM but its issuer takes a token for a bad request.
    pub(super) async fn at_issuer(&self) -> Outcome {
        let (federation, denies) = (self.router.federation(), |error: &CallError| error.is(BAD_REQUEST));
        Ok(self.router.at_holder(&federation.upstreams, denies, |upstream| self.forward(upstream)).await?)
    }

    /// The sub-clusters that have a node or a host. One that none has yet may join any.
    async fn holders(&self, node: &str) -> Vec<Arc<Upstream>> {
        let owners = self.router.owners(&[node.strip_suffix(":0").unwrap_or(node)]).await;
        let upstreams = self.router.federation().upstreams.clone();
        upstreams.into_iter().filter(|upstream| owners.is_empty() || owners.contains(&upstream.id)).collect()
    }

    /// A change succeeds only if every sub-cluster takes it. Nothing is undone, so a failure tells what each did.
    async fn change(&self, upstreams: &[Arc<Upstream>], request: impl Fn(&Upstream) -> Request<Bytes>) -> Outcome {
        let gathered = self.router.ask(upstreams, |upstream| self.send(upstream.clone(), request(&upstream)));
        let Gathered { mut answers, mut missing } = gathered.await;
        let any_silent = missing.iter().any(|failure| failure.is_silence());
        match (answers.is_empty(), missing.is_empty()) {
            (false, true) => Ok(answers.swap_remove(0).1),
            (true, false) if !any_silent => Err(Error::from(missing.swap_remove(0)).into()),
            (true, true) => Err(Error::NoneAnswered(missing).into()),
            _ => {
                let done = answers.iter().map(|(upstream, _)| format!("sub-cluster {}: done", upstream.id));
                let results: Vec<_> = done.chain(missing.iter().map(ToString::to_string)).collect();
                let status = if any_silent { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
                Err(Fault::new(status, results.join("; ")))
            }
        }
    }
}
