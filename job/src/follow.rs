//! Following a job to its end: its state from the cluster, and its tasks from its master.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Uri};
use plait_ipc::{CallError, WebClient};
use plait_proto::yarn::{
    ApplicationAttemptId, ApplicationId, ApplicationReport, FinalApplicationStatus, YarnApplicationState,
};

use crate::retry::Pauses;
use crate::{Client, Job, JobError, Status, master};

const MASTER_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: usize = 64 << 20;
/// How often the master is still asked while the cluster does not answer.
const POLL_DURING_OUTAGE: Duration = Duration::from_secs(1);

/// What is known of a job.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub report: ApplicationReport,
    /// From the current attempt's master. It stays empty if the client cannot reach that master's node.
    pub status: Status,
}

impl Progress {
    pub fn succeeded(&self) -> bool {
        self.report.final_application_status() == FinalApplicationStatus::AppSucceeded
    }
}

impl Client {
    /// Submits a job, and waits for its end.
    pub async fn run(&self, job: &Job) -> Result<Progress, JobError> {
        let report = self.submit(job.submission(&self.new_application().await?)?).await?;
        Ok(self.follow(report.application_id, |_| {}).await?)
    }

    /// Waits for the end of a submitted [`Job`], and shows `observe` its progress on the way.
    pub async fn follow(&self, id: ApplicationId, mut observe: impl FnMut(&Progress)) -> Result<Progress, CallError> {
        let (mut progress, mut master, mut pauses) = (Progress::default(), None::<Master>, Pauses::new());
        loop {
            let mut report = pin!(self.report(id));
            progress.report = loop {
                match (tokio::time::timeout(POLL_DURING_OUTAGE, &mut report).await, &master) {
                    (Ok(report), _) => break report?,
                    (Err(_), Some(master)) => drop(master.poll(&mut progress.status).await),
                    (Err(_), None) => {}
                }
            };
            if master.take_if(|it| progress.report.current_application_attempt_id > Some(it.attempt)).is_some() {
                progress.status = Status::default();
            }
            if progress.report.yarn_application_state().is_final() {
                return Ok(progress);
            }
            master = master.or_else(|| Master::of(&progress.report));
            if let Some(master) = &master
                && master.poll(&mut progress.status).await
                && progress.status.done
            {
                pauses = Pauses::new();
            }
            observe(&progress);
            pauses.pause().await;
        }
    }
}

struct Master {
    attempt: ApplicationAttemptId,
    web: WebClient,
}

impl Master {
    fn of(report: &ApplicationReport) -> Option<Self> {
        let registered = report.yarn_application_state() == YarnApplicationState::Running && report.rpc_port > 0;
        let attempt = report.current_application_attempt_id.filter(|_| registered)?;
        // A stock ResourceManager may write the host as `name/address`.
        let host = report.host.rsplit('/').next()?;
        let tracking_url: Uri = report.original_tracking_url.as_ref()?.parse().ok()?;
        let url = format!("http://{host}:{}{}", report.rpc_port, tracking_url.path());
        Some(Self { attempt, web: WebClient::new([url]) })
    }

    /// Brings `status` up to date, and says whether there was news. Asking also tells the master what has arrived.
    async fn poll(&self, status: &mut Status) -> bool {
        let Some(mut news) = self.fetch(status.runs.len()).await else { return false };
        let any = !news.runs.is_empty();
        status.runs.append(&mut news.runs);
        *status = Status { runs: std::mem::take(&mut status.runs), ..news };
        any
    }

    async fn fetch(&self, known_runs: usize) -> Option<Status> {
        let path = format!("{}/{known_runs}", master::status_path(self.attempt));
        let request = Request::get(path).body(Bytes::new()).ok()?;
        serde_json::from_slice(self.web.fetch(request, MAX_STATUS_BYTES, MASTER_TIMEOUT).await.ok()?.body()).ok()
    }
}
