//! The client's side of the client protocol.

use std::time::Duration;

use plait_ipc::{CallError, Endpoints, Identity, class};
use plait_proto::yarn::{
    ApplicationId, ApplicationReport, ApplicationSubmissionContext, GetApplicationReportRequest,
    GetNewApplicationRequest, GetNewApplicationResponse, KillApplicationRequest, SubmitApplicationRequest,
    YarnApplicationState,
};
use plait_proto::{Call, protocol};
use tokio::time::Instant;

use crate::retry::{self, Pauses, STOCK_PATIENCE};

/// A client of a ResourceManager, an HA pair or a fleet of Routers. A server that is away is waited for.
#[derive(Debug, Clone)]
pub struct Client {
    ipc: plait_ipc::Client,
    patience: Duration,
}

impl Client {
    /// Takes `host:port` addresses, and the name of the user to call as.
    pub fn new(addresses: impl IntoIterator<Item = impl ToString>, user: &str) -> Self {
        Self::signed_in(Endpoints::new(addresses), Identity::user(user))
    }

    pub fn signed_in(endpoints: Endpoints, identity: Identity) -> Self {
        Self { ipc: plait_ipc::Client::new(endpoints, protocol::CLIENT, identity), patience: STOCK_PATIENCE }
    }

    /// The same client, but it gives up on a call after `patience` rather than 15 minutes.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { ipc: self.ipc.clone(), patience }
    }

    pub async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, CallError> {
        retry::call(&self.ipc, request, self.patience).await
    }

    pub async fn new_application(&self) -> Result<GetNewApplicationResponse, CallError> {
        self.call(&GetNewApplicationRequest {}).await
    }

    /// Submits an application, and gives its first report from after the scheduler took it or turned it away.
    pub async fn submit(&self, context: ApplicationSubmissionContext) -> Result<ApplicationReport, CallError> {
        use YarnApplicationState::{New, NewSaving, Submitted};
        let id = context.application_id;
        let request = SubmitApplicationRequest { application_submission_context: context };
        let (began, mut pauses) = (Instant::now(), Pauses::new());
        self.call(&request).await?;
        while began.elapsed() < self.patience {
            match self.report(id).await {
                Ok(report) if matches!(report.yarn_application_state(), New | NewSaving | Submitted) => {}
                // The ResourceManager failed over before it had stored the application.
                Err(error) if error.is(class::APPLICATION_NOT_FOUND) => drop(self.call(&request).await?),
                outcome => return outcome,
            }
            pauses.pause().await;
        }
        Err(CallError::Unanswered(format!("{id} was not accepted within {:?}", self.patience)))
    }

    pub async fn report(&self, application_id: ApplicationId) -> Result<ApplicationReport, CallError> {
        Ok(self.call(&GetApplicationReportRequest { application_id }).await?.application_report)
    }

    /// Kills an application, and waits until that is done.
    pub async fn kill(&self, application_id: ApplicationId) -> Result<(), CallError> {
        let (began, mut pauses) = (Instant::now(), Pauses::new());
        while !self.call(&KillApplicationRequest { application_id, diagnostics: None }).await?.is_kill_completed {
            if began.elapsed() >= self.patience {
                return Err(CallError::Unanswered(format!("{application_id} did not end within {:?}", self.patience)));
            }
            pauses.pause().await;
        }
        Ok(())
    }
}
