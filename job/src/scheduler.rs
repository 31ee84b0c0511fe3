//! An application master's side of the scheduler protocol.

use std::time::Duration;

use plait_ipc::{CallError, Endpoints, Identity, class};
use plait_proto::protocol;
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, FinishApplicationMasterRequest, RegisterApplicationMasterRequest,
    RegisterApplicationMasterResponse, Token,
};
use tokio::time::Instant;

use crate::retry::{self, Pauses, STOCK_PATIENCE};

/// Talks to a ResourceManager or an AMRMProxy for one attempt. It numbers the heartbeats, follows the token when it
/// rolls, and waits for a server that is away.
#[derive(Debug)]
pub struct Scheduler {
    ipc: plait_ipc::Client,
    patience: Duration,
    registration: RegisterApplicationMasterRequest,
    response_id: i32,
}

impl Scheduler {
    /// Takes `host:port` addresses, and the attempt's AMRMToken.
    pub fn new(addresses: impl IntoIterator<Item = impl ToString>, token: Token) -> Self {
        Self::at(Endpoints::new(addresses), token)
    }

    pub(crate) fn at(endpoints: Endpoints, token: Token) -> Self {
        let ipc = signed_in(endpoints, token);
        Self { ipc, patience: STOCK_PATIENCE, registration: Default::default(), response_id: 0 }
    }

    /// Gives up on a call after `patience` rather than 15 minutes.
    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub async fn register(
        &mut self,
        request: RegisterApplicationMasterRequest,
    ) -> Result<RegisterApplicationMasterResponse, CallError> {
        self.registration = request;
        self.response_id = 0;
        retry::call(&self.ipc, &self.registration, self.patience).await
    }

    /// Makes sure of being registered, for a master with no use for the reply. A first try whose answer was lost
    /// makes the second fail as "already registered", which is as good.
    pub(crate) async fn ensure_registered(
        &mut self,
        request: RegisterApplicationMasterRequest,
    ) -> Result<(), CallError> {
        match self.register(request).await {
            Err(CallError::Remote(exception)) if exception.message.contains("is already registered") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Sends a heartbeat, whose response id is filled in here. After [`class::NOT_REGISTERED`] the caller must
    /// register again, and send all its asks and open releases.
    pub async fn allocate(&mut self, request: AllocateRequest) -> Result<AllocateResponse, CallError> {
        let request = AllocateRequest { response_id: self.response_id, ..request };
        let reply = retry::call(&self.ipc, &request, self.patience).await?;
        self.response_id = reply.response_id;
        if let Some(token) = &reply.am_rm_token {
            self.ipc = signed_in(self.ipc.endpoints().clone(), token.clone());
        }
        Ok(reply)
    }

    /// Finishes the application, and waits until the ResourceManager has stored that.
    pub async fn finish(&mut self, request: FinishApplicationMasterRequest) -> Result<(), CallError> {
        let (began, mut pauses) = (Instant::now(), Pauses::new());
        while began.elapsed() < self.patience {
            match retry::call(&self.ipc, &request, self.patience).await {
                Ok(reply) if reply.is_unregistered => return Ok(()),
                Ok(_) => {}
                Err(error) if error.is(class::NOT_REGISTERED) => {
                    self.ensure_registered(self.registration.clone()).await?
                }
                Err(error) => return Err(error),
            }
            pauses.pause().await;
        }
        Err(CallError::Unanswered(format!("the application was not unregistered within {:?}", self.patience)))
    }
}

fn signed_in(endpoints: Endpoints, token: Token) -> plait_ipc::Client {
    plait_ipc::Client::new(endpoints, protocol::SCHEDULER, Identity::Token(token))
}
