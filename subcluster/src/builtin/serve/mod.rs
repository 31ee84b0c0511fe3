//! The sub-cluster on the network: one module for each protocol.

mod admin;
mod client;
mod containers;
mod json;
mod scheduler;
mod web;

use std::sync::Arc;
use std::time::Duration;

use plait_ipc::{Exception, Request, class};
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::node::Folders;
use super::rm::Refusal;

const TICK: Duration = Duration::from_millis(250);

pub(super) struct Listeners {
    pub(super) client: TcpListener,
    pub(super) scheduler: TcpListener,
    pub(super) admin: TcpListener,
    pub(super) web: TcpListener,
}

/// Serves the ResourceManager's ports and keeps its time, until `stop`.
pub(super) async fn resource_manager(
    listeners: Listeners,
    cluster: Arc<Cluster>,
    folders: Arc<Folders>,
    stop: CancellationToken,
) {
    let ticks = async {
        while stop.run_until_cancelled(tokio::time::sleep(TICK)).await.is_some() {
            cluster.change(|rm, now| rm.tick(now));
        }
    };
    tokio::join!(
        plait_ipc::serve(listeners.client, Arc::new(client::ClientService(cluster.clone())), stop.clone()),
        plait_ipc::serve(listeners.scheduler, Arc::new(scheduler::SchedulerService(cluster.clone())), stop.clone()),
        plait_ipc::serve(listeners.admin, Arc::new(admin::AdminService(cluster.clone())), stop.clone()),
        web::serve(listeners.web, cluster.clone(), folders, stop.clone()),
        ticks,
    );
}

/// Serves one node's port until `stop`.
pub(super) async fn node(listener: TcpListener, cluster: Arc<Cluster>, stop: CancellationToken) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    plait_ipc::serve(listener, Arc::new(containers::ContainerService { cluster, port }), stop).await;
}

/// The identifier of the token that the caller signed in with.
fn signed_in_as<I: Message + Default>(request: &Request) -> Result<I, Refusal> {
    let identifier = request.caller.token.as_ref().and_then(|token| I::decode(&*token.identifier).ok());
    identifier.ok_or(Refusal::BadToken("the caller showed none"))
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        let class = match refusal {
            Refusal::UnknownApplication(_) => class::APPLICATION_NOT_FOUND,
            Refusal::UnknownAttempt(_) => class::ATTEMPT_NOT_FOUND,
            Refusal::UnknownContainer(_) => class::CONTAINER_NOT_FOUND,
            Refusal::NotRegistered(_) => class::NOT_REGISTERED,
            Refusal::AlreadyRegistered(_) | Refusal::WrongResponseId { .. } | Refusal::MasterGone(_) => {
                class::INVALID_MASTER_REQUEST
            }
            Refusal::BadSize { .. } | Refusal::UnknownResourceType(_) => class::INVALID_RESOURCE_REQUEST,
            Refusal::UnknownLabel(_) | Refusal::LabelOnLocatedAsk => class::INVALID_LABEL_REQUEST,
            Refusal::BlacklistsEverything => class::INVALID_BLACKLIST,
            Refusal::ForeignRelease(_) => class::INVALID_RELEASE,
            Refusal::BadToken(_) => class::INVALID_TOKEN,
            Refusal::Ended(_)
            | Refusal::UnknownQueue(_)
            | Refusal::ParentQueue(_)
            | Refusal::StoppedQueue(_)
            | Refusal::TooManyApplications(_)
            | Refusal::BadTags { .. }
            | Refusal::AlreadyStarted(_)
            | Refusal::Unsupported(_) => class::YARN,
        };
        Self::new(class, refusal.to_string())
    }
}
