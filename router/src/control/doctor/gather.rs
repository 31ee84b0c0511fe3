//! Reading the facts, from all sub-clusters at once.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, Response, StatusCode, header};
use jiff::fmt::rfc2822::DateTimeParser;
use plait_ipc::{CallError, Identity};
use plait_proto::least_skew_ms;
use plait_proto::site::Site;
use plait_proto::yarn::{GetApplicationAttemptReportRequest, GetApplicationsRequest, GetClusterMetricsRequest};
use plait_store::now_ms;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::facts::{ClosedPort, Cluster, Facts};
use crate::control::status::agent_problem;
use crate::{Federation, Health, Router, Upstream};

/// For each step. Two follow one another, and a command waits 30 s.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_PAGE_BYTES: usize = 16 << 20;
/// Unmanaged applications and those that still wait have no container to tell an epoch by.
const APPLICATIONS_TRIED: i64 = 50;
const NOT_A_PROXY: &str = "org.apache.hadoop.security.authorize.AuthorizationException";

impl Router {
    pub(super) async fn gather_facts(&self, user: &str) -> Facts {
        let federation = self.federation();
        let asked_ms = now_ms();
        let store = self.store.server_info().await.map_err(|error| error.to_string());
        let store_clock = store.as_ref().ok().and_then(|info| info.as_ref()?.clock_ms);
        let store_ahead_ms = store_clock.map_or(0, |clock| least_skew_ms(clock..=clock, asked_ms..=now_ms()));
        let principal = self.security.keyring.login.as_ref().map(|login| login.principal().to_string());
        let own_name = principal.and_then(|principal| federation.terms.user(&principal).ok());
        let clusters = federation.upstreams.iter().map(|upstream| self.cluster_facts(&federation, upstream, user));
        Facts {
            clusters: join_all(clusters).await,
            policy: federation.policy.clone(),
            store,
            store_ahead_ms,
            own_name: own_name.unwrap_or_else(plait_proto::login_name),
        }
    }

    async fn cluster_facts(&self, federation: &Federation, upstream: &Upstream, user: &str) -> Cluster {
        let mut cluster = Cluster::new(upstream.id.clone());
        if let Health::Down(cause) = upstream.health() {
            return Cluster { down: Some(cause), ..cluster };
        }
        let report = federation.view.reports.get(&upstream.id).map(AsRef::as_ref);
        cluster.agent_problem = agent_problem(report).filter(|_| federation.view.outage.is_none());
        cluster.snapshot = federation.snapshot(&upstream.id).cloned();
        let spnego = upstream.rms.first().and_then(|rm| rm.security.kerberos.as_ref()?.spnego.as_ref());
        cluster.web_ignores_proxies = spnego.is_some_and(|spnego| !spnego.heeds_proxies);

        let (user, asked_ms) = (self.user(&Identity::user(user)), now_ms());
        let timed_info = async { (page(upstream, "/ws/v1/cluster/info", "application/json").await, now_ms()) };
        let acting = upstream.unless_down(PATIENCE, user.call(upstream, &GetClusterMetricsRequest {}));
        let ((info, answered_ms), acted, closed_ports) = tokio::join!(timed_info, acting, closed_ports(upstream));
        cluster.closed_ports = closed_ports;
        cluster.proxy_refusal = acted.err().filter(|error| error.is(NOT_A_PROXY)).map(|error| error.to_string());
        let info = match info {
            Ok(info) => info,
            Err(cause) => {
                cluster.closed_ports.push(ClosedPort { role: "web", cause: cause.clone(), has_stand_in: false });
                return Cluster { settings: Err(cause), ..cluster };
            }
        };
        // The header drops the fraction of a second.
        cluster.ahead_ms = date_ms(&info).map_or(0, |date| least_skew_ms(date..=date + 999, asked_ms..=answered_ms));
        let info = serde_json::from_slice::<Value>(info.body()).unwrap_or_default();
        cluster.version = info["clusterInfo"]["hadoopVersion"].as_str().map(str::to_owned);

        let active_since = info["clusterInfo"]["startedOn"].as_i64().unwrap_or(i64::MAX);
        let epoch = upstream.unless_down(PATIENCE, self.seen_epoch(upstream, active_since));
        let (settings, epoch) = tokio::join!(page(upstream, "/conf", "application/xml"), epoch);
        let parse = |page: Response<Bytes>| Site::parse(&String::from_utf8_lossy(page.body()));
        let settings = settings.and_then(|page| parse(page).map_err(|error| error.to_string()));
        Cluster { settings, seen_epoch: epoch.ok().flatten(), ..cluster }
    }

    /// No page shows the epoch, but the id of each container holds it.
    async fn seen_epoch(&self, upstream: &Upstream, active_since: i64) -> Result<Option<i64>, CallError> {
        let own = self.user(&Identity::Own);
        let (start_begin, limit) = (Some(active_since), Some(APPLICATIONS_TRIED));
        let recent = own.call(upstream, &GetApplicationsRequest { start_begin, limit, ..Default::default() }).await?;
        let managed = recent.applications.iter().filter(|report| !report.unmanaged_application);
        for application_attempt_id in managed.filter_map(|report| report.current_application_attempt_id) {
            let attempt = own.call(upstream, &GetApplicationAttemptReportRequest { application_attempt_id }).await;
            if let Some(container) = attempt.ok().and_then(|it| it.application_attempt_report.am_container_id) {
                return Ok(Some(container.epoch()));
            }
        }
        Ok(None)
    }
}

async fn page(upstream: &Upstream, path: &str, accept: &str) -> Result<Response<Bytes>, String> {
    let request = Request::get(path).header(header::ACCEPT, accept).extension(Identity::Own);
    let request = request.body(Bytes::new()).expect("a fixed path and header");
    match upstream.web.fetch(request, MAX_PAGE_BYTES, PATIENCE).await {
        Ok(response) if response.status() == StatusCode::OK => Ok(response),
        Ok(response) => Err(format!("{}{path} answered {}", upstream.web.base_url(), response.status())),
        Err(error) => Err(error.to_string()),
    }
}

fn date_ms(response: &Response<Bytes>) -> Option<i64> {
    let date = DateTimeParser::new().parse_timestamp(response.headers().get(header::DATE)?.as_bytes());
    Some(date.ok()?.as_millisecond())
}

/// A standby listens on its admin port, but not on its scheduler port.
async fn closed_ports(upstream: &Upstream) -> Vec<ClosedPort> {
    let (admins, schedulers) = tokio::join!(
        join_all(upstream.rms.iter().map(|rm| why_closed(&rm.admin))),
        join_all(upstream.rms.iter().map(|rm| why_closed(&rm.scheduler)))
    );
    let has_stand_in = admins.contains(&None);
    let admins = admins.into_iter().flatten().map(|cause| ClosedPort { role: "admin", cause, has_stand_in });
    let scheduler = schedulers.into_iter().collect::<Option<Vec<_>>>();
    let closed = |causes: Vec<String>| ClosedPort { role: "scheduler", cause: causes.join("; "), has_stand_in: false };
    admins.chain(scheduler.map(closed)).collect()
}

async fn why_closed(address: &str) -> Option<String> {
    match timeout(PATIENCE, TcpStream::connect(address)).await {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(format!("{address}: {error}")),
        Err(_) => Some(format!("{address}: no answer in {PATIENCE:?}")),
    }
}
