//! A YARN client that never retries, so that a test sees each answer as it is.

use bytes::Bytes;
use plait_harness::PATIENCE;
use plait_ipc::{CallError, Endpoints, Identity};
use plait_proto::yarn::*;
use plait_proto::{Call, protocol};

#[derive(Clone)]
pub(crate) struct Client(plait_ipc::Client);

/// A small managed application.
pub(crate) fn context(application_id: ApplicationId, queue: &str) -> ApplicationSubmissionContext {
    ApplicationSubmissionContext {
        application_id,
        queue: queue.into(),
        resource: Some(Resource { memory: 128, virtual_cores: 1, ..Resource::default() }),
        am_container_spec: ContainerLaunchContext { command: vec!["true".into()], ..Default::default() },
        ..Default::default()
    }
}

impl Client {
    /// It uses the first of the addresses that takes a connection.
    pub(crate) fn new(addresses: impl IntoIterator<Item = impl ToString>, user: &str) -> Self {
        Self(plait_ipc::Client::new(Endpoints::new(addresses), protocol::CLIENT, Identity::user(user)))
    }

    pub(crate) async fn call<C: Call>(&self, request: &C) -> Result<C::Reply, CallError> {
        self.0.call(request, PATIENCE).await
    }

    pub(crate) async fn forward(&self, method: &str, request: impl Into<Bytes>) -> Result<Bytes, CallError> {
        self.0.forward(method, request.into(), PATIENCE).await
    }

    pub(crate) async fn new_id(&self) -> ApplicationId {
        self.call(&GetNewApplicationRequest {}).await.unwrap().application_id
    }

    pub(crate) async fn submit(&self, context: ApplicationSubmissionContext) -> Result<(), CallError> {
        self.call(&SubmitApplicationRequest { application_submission_context: context }).await.map(drop)
    }

    /// Submits a small application under a new id.
    pub(crate) async fn start(&self, queue: &str) -> ApplicationId {
        let id = self.new_id().await;
        self.submit(context(id, queue)).await.unwrap();
        id
    }

    pub(crate) async fn report(&self, application_id: ApplicationId) -> Result<ApplicationReport, CallError> {
        Ok(self.call(&GetApplicationReportRequest { application_id }).await?.application_report)
    }

    pub(crate) async fn kill(&self, application_id: ApplicationId) -> Result<(), CallError> {
        self.call(&KillApplicationRequest { application_id, diagnostics: None }).await.map(drop)
    }

    pub(crate) async fn list(&self, filter: GetApplicationsRequest) -> Vec<ApplicationReport> {
        self.call(&filter).await.unwrap().applications
    }
}
