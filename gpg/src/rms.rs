//! The few calls that the generator makes to ResourceManagers.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use plait_ipc::{CallError, Client, Endpoints, Identity, Keyring, class};
use plait_policy::SubclusterId;
use plait_proto::site::RmAddress;
use plait_proto::yarn::{
    ApplicationId, ApplicationReport, GetApplicationReportRequest, GetApplicationsRequest, GetClusterMetricsRequest,
    KillApplicationRequest, YarnApplicationState,
};
use plait_proto::{Call, protocol};
use plait_store::Watch;

const QUICK: Duration = Duration::from_secs(5);
/// For answers that grow with the cluster.
const SLOW: Duration = Duration::from_secs(30);

pub(crate) struct Rms {
    watch: Watch,
    keyring: Keyring,
    clients: Mutex<HashMap<SubclusterId, Reach>>,
}

#[derive(Clone)]
struct Reach {
    addresses: Vec<RmAddress>,
    endpoints: Endpoints,
    client: Client,
}

/// What one ResourceManager says of one application.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Testimony {
    Has(Box<ApplicationReport>),
    Denies,
    /// No answer, or a refusal. It proves nothing.
    Silent,
}

impl Rms {
    pub(crate) fn new(watch: Watch, keyring: Keyring) -> Self {
        Self { watch, keyring, clients: Mutex::default() }
    }

    /// A refusal is an answer too.
    pub(crate) async fn answers(&self, id: &SubclusterId) -> bool {
        let outcome = self.call(id, GetClusterMetricsRequest {}, QUICK).await;
        !matches!(outcome, Err(CallError::NotSent(_) | CallError::Unanswered(_)))
    }

    /// It may leave out what the generator's user is not allowed to see.
    pub(crate) async fn list(
        &self,
        id: &SubclusterId,
        states: &[YarnApplicationState],
    ) -> Result<Vec<ApplicationReport>, CallError> {
        let application_states = states.iter().map(|&state| state.into()).collect();
        let request = GetApplicationsRequest { application_states, ..Default::default() };
        Ok(self.call(id, request, SLOW).await?.applications)
    }

    pub(crate) async fn ask(&self, id: &SubclusterId, application_id: ApplicationId) -> Testimony {
        match self.call(id, GetApplicationReportRequest { application_id }, QUICK).await {
            Ok(reply) => Testimony::Has(Box::new(reply.application_report)),
            Err(error) if error.is(class::APPLICATION_NOT_FOUND) => Testimony::Denies,
            Err(_) => Testimony::Silent,
        }
    }

    /// As the application's owner, who needs no further rights.
    pub(crate) async fn kill(
        &self,
        id: &SubclusterId,
        report: &ApplicationReport,
        why: String,
    ) -> Result<(), CallError> {
        let client = Client::new(self.reach(id)?.endpoints, protocol::CLIENT, Identity::user(report.user.clone()));
        let request = KillApplicationRequest { application_id: report.application_id, diagnostics: Some(why) };
        client.call(&request, QUICK).await.map(drop)
    }

    async fn call<C: Call>(&self, id: &SubclusterId, request: C, limit: Duration) -> Result<C::Reply, CallError> {
        self.reach(id)?.client.call(&request, limit).await
    }

    fn reach(&self, id: &SubclusterId) -> Result<Reach, CallError> {
        let view = self.watch.current();
        let mut clients = self.clients.lock().expect("nothing panics under this lock");
        clients.retain(|id, reach| view.members.get(id).is_some_and(|member| member.rms == reach.addresses));
        let member = view.members.get(id).ok_or_else(|| CallError::NotSent("it has left the federation".into()))?;
        let reach = clients.entry(id.clone()).or_insert_with(|| {
            let endpoints = self.keyring.endpoints(&member.rms, |rm| &rm.client);
            let client = Client::new(endpoints.clone(), protocol::CLIENT, Identity::Own);
            Reach { addresses: member.rms.clone(), endpoints, client }
        });
        Ok(reach.clone())
    }
}
