//! The application master. `tasks` decides, and this file carries its heartbeats.

mod environment;
mod launcher;
mod tasks;
mod web;

use std::sync::Arc;
use std::time::Duration;

use plait_ipc::{CallError, Endpoints, class};
use plait_proto::control::Secret;
use plait_proto::yarn::{FinalApplicationStatus, FinishApplicationMasterRequest, RegisterApplicationMasterRequest};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use self::environment::Environment;
use self::launcher::Launcher;
use self::tasks::Tasks;
use self::web::Shared;
pub(crate) use self::web::status_path;
use crate::retry::Pauses;
use crate::{Job, Scheduler};

/// How long a finished master waits for its client to fetch the last of the status.
const WAIT_FOR_CLIENT: Duration = Duration::from_secs(10);
/// A proxy that has lost its record of the attempt demands a registration, which the home refuses as a second one.
/// Only a new attempt gets out of that.
const MOST_FUTILE_REGISTRATIONS: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub enum MasterError {
    #[error("the job's description is unreadable, so the node's plait may differ from the client's: {0}")]
    BadSpec(String),
    #[error("a master must be started by a NodeManager, but {0} is of no use: {1}")]
    Variable(&'static str, String),
    #[error("the node's Hadoop settings do not give the scheduler's address, so pass --scheduler HOST:PORT: {0}")]
    NoScheduler(String),
    #[error("cannot listen on this node's address: {0}")]
    Listen(#[from] std::io::Error),
    #[error("the scheduler failed: {0}")]
    Scheduler(#[from] CallError),
}

/// Runs a job to its end, in the container that [`Job::submission`] asked for. A failed job is not an error here.
pub async fn run_master(spec: &str) -> Result<(), MasterError> {
    let job: Job = serde_json::from_str(spec).map_err(|error| MasterError::BadSpec(error.to_string()))?;
    job.check().map_err(|error| MasterError::BadSpec(error.to_string()))?;
    let Environment { container, host, token } = Environment::read()?;
    let addresses = if job.scheduler.is_empty() { environment::node_scheduler()? } else { job.scheduler.clone() };

    let shared = Arc::new(Shared { tasks: Tasks::new(&job).into(), all_told: Notify::new() });
    let listener = TcpListener::bind(format!("{host}:0")).await?;
    let port = listener.local_addr()?.port();
    let secret = Secret::random();
    let routes = web::routes(container.app_attempt_id, secret.expose(), shared.clone());
    tokio::spawn(axum::serve(listener, routes).into_future());

    let tracking_url = Some(format!("http://{host}:{port}/{}/", secret.expose()));
    let registration =
        RegisterApplicationMasterRequest { host, rpc_port: port.into(), tracking_url, ..Default::default() };
    let security = environment::node_security()?;
    let scheduler = Scheduler::at(Endpoints::new(addresses).with_security(security.clone()), token);
    Master { scheduler, registration, futile_registrations: 0, launcher: Launcher::new(&job, security), shared }
        .run()
        .await
}

struct Master {
    scheduler: Scheduler,
    registration: RegisterApplicationMasterRequest,
    /// Since the last heartbeat that got through.
    futile_registrations: u32,
    launcher: Launcher,
    shared: Arc<Shared>,
}

impl Master {
    async fn run(mut self) -> Result<(), MasterError> {
        self.scheduler.ensure_registered(self.registration.clone()).await?;
        let result = match self.run_tasks().await {
            Ok(result) => {
                let _ = tokio::time::timeout(WAIT_FOR_CLIENT, self.shared.all_told.notified()).await;
                result
            }
            // A second attempt would be refused in the same way.
            Err(error) if error.is(class::INVALID_RESOURCE_REQUEST) || error.is(class::INVALID_LABEL_REQUEST) => {
                Err(format!("The scheduler refused the tasks. {error}"))
            }
            Err(error) => return Err(error.into()),
        };
        let status = match result {
            Ok(()) => FinalApplicationStatus::AppSucceeded,
            Err(_) => FinalApplicationStatus::AppFailed,
        };
        let (diagnostics, final_application_status) = (result.err(), status.into());
        let finish = FinishApplicationMasterRequest { diagnostics, final_application_status, tracking_url: None };
        Ok(self.scheduler.finish(finish).await?)
    }

    /// Heartbeats until the job has a result, and once more to give back what it still holds.
    async fn run_tasks(&mut self) -> Result<Result<(), String>, CallError> {
        let mut pauses = Pauses::new();
        loop {
            let result = self.shared.tasks.lock().result().map(|result| result.map_err(str::to_owned));
            match (self.heartbeat().await?, result) {
                (_, Some(result)) => return Ok(result),
                (true, None) => pauses = Pauses::new(),
                (false, None) => {}
            }
            pauses.pause().await;
        }
    }

    /// Says whether the reply had any news.
    async fn heartbeat(&mut self) -> Result<bool, CallError> {
        let tasks = &self.shared.tasks;
        for (container, cause) in self.launcher.take_failures() {
            tracing::warn!(%container, cause, "a container did not start");
            tasks.lock().handle_failed_launch(container, &cause);
        }
        let request = tasks.lock().request();
        let mut reply = match self.scheduler.allocate(request).await {
            Err(error) if error.is(class::NOT_REGISTERED) && self.futile_registrations < MOST_FUTILE_REGISTRATIONS => {
                tracing::info!("registering again");
                self.futile_registrations += 1;
                self.scheduler.ensure_registered(self.registration.clone()).await?;
                tasks.lock().handle_new_registration();
                return Ok(true);
            }
            reply => reply?,
        };
        self.futile_registrations = 0;
        let has_news = !reply.allocated_containers.is_empty() || !reply.completed_container_statuses.is_empty();
        self.launcher.keep_tokens(std::mem::take(&mut reply.nm_tokens));
        let launches = tasks.lock().handle_reply(reply);
        self.launcher.start(launches);
        Ok(has_news)
    }
}
