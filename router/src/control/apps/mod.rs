//! Applications as operators see them: `search` over the `index`, one application's `detail` and the `reasons` for
//! its place and its wait, and its `logs`.

mod detail;
mod index;
mod logs;
mod reasons;
mod search;

use std::time::Duration;

use bytes::Bytes;
use plait_ipc::{CallError, Identity, WebClient, class};
use plait_policy::full_queue_name;
use plait_proto::control::operator::{Application, KillApplicationRequest};
use plait_proto::yarn::{self, ApplicationId, ApplicationReport, YarnApplicationState};
use plait_store::{AppRecord, Outcome};
use tokio::time::sleep;
use tonic::{Code, Status};

pub(crate) use self::index::Index;
pub(super) use self::index::State;
use super::error::{remark, required_remark};
use crate::homes::Search;
use crate::security::Actor;
use crate::{Error, Repeat, Router};

type Result<T> = std::result::Result<T, Status>;

/// A person is waiting, so a sub-cluster that is slower than this is shown as silent.
const PATIENCE: Duration = Duration::from_secs(3);
const KILL_PAUSE: Duration = Duration::from_millis(100);
const KILL_TRIES: usize = 100;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::ApplicationNotFound(_) | Error::UnknownSubcluster(_) => Code::NotFound,
            error if error.is(class::APPLICATION_NOT_FOUND) => Code::NotFound,
            Error::Invalid(_) => Code::InvalidArgument,
            error if error.is_transient() => Code::Unavailable,
            _ => Code::FailedPrecondition,
        };
        Self::new(code, error.to_string())
    }
}

impl Router {
    /// Kills as the application's owner, and waits a while for the end.
    pub(crate) async fn kill_application(&self, request: &KillApplicationRequest, by: &Actor) -> Result<Application> {
        let (author, reason) = (required_remark("author", &by.name)?, remark("reason", &request.reason)?);
        let record = self.record(&request.id).await?;
        let (application_id, user) = (record.id, &self.user(&owner(&record)));
        let diagnostics = format!("Killed through Plait by {author}. {reason}").trim_end().to_owned();
        let kill = &yarn::KillApplicationRequest { application_id, diagnostics: Some(diagnostics) };
        let attempt =
            || self.at_home(user, application_id, Repeat::Safe, |home| async move { user.call(&home, kill).await });

        let (mut reply, footprint) = attempt().await?;
        self.audit(by, "app kill", format!("{application_id} {reason}").trim_end()).await;
        if let Some(footprint) = footprint {
            self.kill_secondaries(user, application_id, &footprint).await;
        }
        for _ in 0..KILL_TRIES {
            if reply.is_kill_completed {
                break;
            }
            sleep(KILL_PAUSE).await;
            reply = attempt().await?.0;
        }
        Ok(self.current_summary(&record, PATIENCE).await)
    }

    /// The record of the application that a person names. One that no Router has seen yet is searched for.
    async fn record(&self, name: &str) -> Result<AppRecord> {
        let id = application_id(name)?;
        if let Ok(Some(record)) = self.store.app(id).await {
            return Ok(record);
        }
        match self.search(&self.user(&Identity::Own), id).await {
            Search::Found(home, _) => {
                Ok(self.store.app(id).await.ok().flatten().unwrap_or_else(|| AppRecord::new(id, home.id.clone())))
            }
            Search::Nowhere { .. } => {
                Err(Status::not_found(format!("no sub-cluster knows {id}; `plait app list` shows the applications")))
            }
            Search::Unsure(error) => Err(error.into()),
        }
    }

    /// A record does not tell waiting from running, so the home of an unfinished application is asked.
    async fn current_summary(&self, record: &AppRecord, patience: Duration) -> Application {
        let mut summary = summary(record);
        if State::of(record) == State::Active
            && let Some(home) = self.federation().find(record.home.as_str())
        {
            let (user, request) =
                (self.user(&Identity::Own), yarn::GetApplicationReportRequest { application_id: record.id });
            if let Ok(reply) = home.unless_down(patience, user.call(home, &request)).await {
                update(&mut summary, &reply.application_report);
            }
        }
        summary
    }
}

fn application_id(name: &str) -> Result<ApplicationId> {
    let invalid = |_| format!("{name:.80?} is not an application id, such as application_1700000000000_0042");
    name.trim().to_lowercase().parse().map_err(invalid).map_err(Status::invalid_argument)
}

/// A ResourceManager shows everything of an application to its owner, whatever its ACLs say.
fn owner(record: &AppRecord) -> Identity {
    if record.job.user.is_empty() { Identity::Own } else { Identity::user(&record.job.user) }
}

fn summary(record: &AppRecord) -> Application {
    Application {
        id: record.id.to_string(),
        name: record.job.name.clone(),
        user: record.job.user.clone(),
        queue: full_queue_name(record.queue()),
        application_type: record.job.application_type.clone(),
        tags: record.job.tags.clone(),
        state: State::of(record).name().to_owned(),
        home: record.home.to_string(),
        secondaries: record.secondaries.keys().map(ToString::to_string).collect(),
        started_ms: record.created_ms,
        ended_ms: record.ended.map(|ended| ended.at_ms),
        progress: None,
    }
}

/// The home has the last word.
fn update(summary: &mut Application, report: &ApplicationReport) {
    let state = report.yarn_application_state();
    summary.state = state_name(report).to_owned();
    summary.ended_ms = state.is_final().then_some(report.finish_time);
    summary.progress = (state == YarnApplicationState::Running).then_some(report.progress.clamp(0.0, 1.0));
}

fn state_name(report: &ApplicationReport) -> &'static str {
    match (report.yarn_application_state(), report.final_application_status()) {
        (YarnApplicationState::Running, _) => "running",
        (state, _) if !state.is_final() => "waiting",
        (state, status) => State::after(Outcome::of(state, status)).name(),
    }
}

/// Reads a path of a ResourceManager's or a node's web port.
async fn fetch(
    web: &WebClient,
    caller: Identity,
    path: &str,
    max_bytes: usize,
) -> std::result::Result<Bytes, CallError> {
    let request =
        http::Request::get(path).header(http::header::ACCEPT, "application/json, text/plain").extension(caller);
    let request = request.body(Bytes::new()).map_err(|error| CallError::NotSent(error.to_string()))?;
    match web.fetch(request, max_bytes, 10 * PATIENCE).await? {
        answer if answer.status().is_success() => Ok(answer.into_body()),
        answer => Err(CallError::NotSent(format!("{} answers {}", web.base_url(), answer.status()))),
    }
}

/// Each object that has `key`, at any depth. Hadoop writes a list of one as that one, and wraps lists in several ways.
fn objects_with<'a>(json: &'a serde_json::Value, key: &str) -> Vec<&'a serde_json::Value> {
    let children: Vec<_> = match json {
        serde_json::Value::Object(object) if object.contains_key(key) => return vec![json],
        serde_json::Value::Object(object) => object.values().collect(),
        serde_json::Value::Array(items) => items.iter().collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|child| objects_with(child, key)).collect()
}
