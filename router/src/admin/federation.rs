//! `yarn routeradmin -subCluster` and `-application`.

use jiff::Timestamp;
use plait_ipc::Exception;
use plait_proto::yarn::*;
use plait_store::{AppRecord, now_ms};

use super::{Admin, refusal};
use crate::{Federation, Health, Upstream};

/// Hadoop's own default. Removing a sub-cluster that is only failing over would hide its running jobs.
const SILENT_MINUTES: i64 = 30;

impl Admin<'_> {
    pub(super) fn subclusters(&self) -> GetSubClustersResponse {
        let federation = self.router.federation();
        GetSubClustersResponse {
            sub_clusters: federation.upstreams.iter().map(|upstream| describe(&federation, upstream)).collect(),
        }
    }

    /// Removes the named sub-cluster, or each one, if it has been silent for long.
    pub(super) async fn deregister(
        &self,
        request: DeregisterSubClusterRequest,
    ) -> Result<DeregisterSubClusterResponse, Exception> {
        self.require_admin().await?;
        let named = request.sub_cluster_id.filter(|name| !name.trim().is_empty());
        let named = named.map(|name| self.router.member_named(&name)).transpose()?;
        let federation = self.router.federation();
        let mut results = Vec::new();
        for upstream in &federation.upstreams {
            if named.as_ref().is_some_and(|named| *named != upstream.id) {
                continue;
            }
            let mut row = describe(&federation, upstream);
            let long_silent = now_ms() - last_heard_ms(&federation, upstream).unwrap_or(0) >= SILENT_MINUTES * 60_000;
            let (outcome, information) = if !upstream.is_down() {
                ("NONE", "It answers. To keep jobs away, use plait subcluster cordon.".to_owned())
            } else if !long_silent {
                ("NONE", format!("It gets no jobs, and can be removed after {SILENT_MINUTES} minutes of silence."))
            } else if let Err(error) = self.router.store.remove_member(&upstream.id).await {
                ("FAILED", error.to_string())
            } else {
                self.router.audit(&self.actor, "subcluster remove", upstream.id.as_str()).await;
                row.sub_cluster_state = "SC_UNREGISTERED".to_owned();
                ("SUCCESS", "Removed. To bring it back, use plait subcluster add.".to_owned())
            };
            results.push(DeregisterSubClusters {
                sub_cluster_id: row.sub_cluster_id,
                deregister_state: outcome.to_owned(),
                last_heart_beat_time: row.last_heart_beat_time,
                information,
                sub_cluster_state: row.sub_cluster_state,
            });
        }
        Ok(DeregisterSubClusterResponse { deregister_sub_clusters: results })
    }

    /// Deletes an application's record, unless the record is still what keeps it to one home and ends its secondaries.
    pub(super) async fn forget(
        &self,
        request: DeleteFederationApplicationRequest,
    ) -> Result<DeleteFederationApplicationResponse, Exception> {
        self.require_admin().await?;
        let id: ApplicationId = request.application.trim().parse().map_err(refusal)?;
        let (store, federation) = (&self.router.store, self.router.federation());
        let over = |record: &AppRecord| {
            let gone = |id| !federation.view.members.contains_key(id);
            (record.ended.is_some() || record.refused || gone(&record.home))
                && record.secondaries.iter().all(|(id, secondary)| secondary.ended || gone(id))
        };
        if store.remove_app(id, over).await.map_err(refusal)? {
            self.router.audit(&self.actor, "app forget", &id.to_string()).await;
            return Ok(DeleteFederationApplicationResponse { message: format!("Deleted the record of {id}.") });
        }
        Err(refusal(match store.app(id).await.map_err(refusal)? {
            Some(_) => format!("{id} has not ended everywhere; kill it first"),
            None => format!("there is no record of {id}"),
        }))
    }
}

fn last_heard_ms(federation: &Federation, upstream: &Upstream) -> Option<i64> {
    federation
        .view
        .reports
        .get(&upstream.id)
        .filter(|report| report.snapshot.is_some())
        .map(|report| report.snapshot_ms)
}

fn describe(federation: &Federation, upstream: &Upstream) -> FederationSubCluster {
    let cordoned = federation.view.members.get(&upstream.id).is_some_and(|member| member.cordon.is_some());
    let state = match upstream.health() {
        Health::Down(_) => "SC_LOST",
        _ if cordoned => "SC_DECOMMISSIONING",
        Health::Unprobed => "SC_NEW",
        Health::Up => "SC_RUNNING",
    };
    let heard = last_heard_ms(federation, upstream).and_then(|ms| Timestamp::from_millisecond(ms).ok());
    FederationSubCluster {
        sub_cluster_id: upstream.id.to_string(),
        // As java.util.Date prints itself.
        last_heart_beat_time: heard.map_or("never".to_owned(), |time| time.strftime("%a %b %d %T UTC %Y").to_string()),
        sub_cluster_state: state.to_owned(),
    }
}
