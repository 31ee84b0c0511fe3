//! The calls that the agent makes to its ResourceManager.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, header};
use plait_ipc::{CallError, Client, Identity, Keyring, WebClient};
use plait_proto::site::RmAddress;
use plait_proto::{Call, login_name, protocol};
use plait_store::StoreError;
use serde::de::DeserializeOwned;

/// For answers of a fixed size.
pub(super) const QUICK: Duration = Duration::from_secs(5);
/// For answers that grow with the cluster.
pub(super) const SLOW: Duration = Duration::from_secs(30);
/// The Capacity scheduler's page takes about 12 KB a queue.
const MAX_PAGE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum PollError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("{path} answered {status}")]
    Status { path: &'static str, status: StatusCode },
    #[error("{path} is not what a ResourceManager answers: {cause}")]
    Unreadable { path: &'static str, cause: serde_json::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A page of the REST API.
pub(super) trait Page: DeserializeOwned + Send + 'static {
    const PATH: &str;
}

pub(super) struct Rm {
    rpc: Client,
    web: WebClient,
    query: String,
}

impl Rm {
    pub(super) fn new(rms: &[RmAddress], keyring: &Keyring) -> Self {
        let user = login_name();
        Self {
            query: form_urlencoded::Serializer::new(String::new()).append_pair("user.name", &user).finish(),
            rpc: Client::new(keyring.endpoints(rms, |rm| &rm.client), protocol::CLIENT, Identity::Own),
            web: keyring.web(rms),
        }
    }

    pub(super) async fn call<C: Call>(&self, request: C, limit: Duration) -> Result<C::Reply, CallError> {
        self.rpc.call(&request, limit).await
    }

    pub(super) async fn page<P: Page>(&self, limit: Duration) -> Result<P, PollError> {
        let path = P::PATH;
        let request = Request::get(format!("{path}?{}", self.query)).header(header::ACCEPT, "application/json");
        let request = request.extension(Identity::Own).body(Bytes::new()).expect("a fixed path and an encoded query");
        let response = self.web.fetch(request, MAX_PAGE_BYTES, limit).await?;
        if response.status() != StatusCode::OK {
            return Err(PollError::Status { path, status: response.status() });
        }
        // A big page would hold up the requests that this thread serves.
        let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice(response.body())).await;
        let parsed = parsed.map_err(|_| CallError::Unanswered("this process is stopping".into()))?;
        parsed.map_err(|cause| PollError::Unreadable { path, cause })
    }

    /// `None` if the ResourceManager answers, but does not show this page.
    pub(super) async fn page_if_shown<P: Page>(&self, limit: Duration) -> Result<Option<P>, PollError> {
        match self.page(limit).await {
            Err(PollError::Status { .. } | PollError::Unreadable { .. }) => Ok(None),
            page => page.map(Some),
        }
    }
}
