//! Starting a built-in sub-cluster, and the handle by which a test inspects it and injects faults.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use plait_proto::site::RmAddress;
use plait_proto::yarn::{
    ApplicationAttemptId, ApplicationId, ApplicationReport, ContainerId, ContainerReport, GetApplicationsRequest, Token,
};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::cluster::{Cluster, Port};
use super::node::{self, Folders};
use super::ports::Reserved;
use super::rm::{Instance, Millis, ResourceManager};
use super::serve::{self, Listeners};
use super::{Config, NodeKind, Recovery, Usage};

const LAUNCH_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the built-in sub-cluster cannot listen on {0}: {1}")]
    Listen(IpAddr, io::Error),
    #[error("the built-in sub-cluster cannot use the folder {0}: {1}")]
    Folder(PathBuf, io::Error),
}

/// Starts a sub-cluster, which runs until `shutdown`.
pub async fn start(config: Config, shutdown: CancellationToken) -> Result<Handle, StartError> {
    let Config { id, data_dir, bind, epoch, kind, mut nodes, settings } = config;
    let cannot_listen = |error| StartError::Listen(bind, error);
    let reserve = || Reserved::new(SocketAddr::new(bind, 0)).map_err(cannot_listen);
    let ports = [reserve()?, reserve()?, reserve()?, reserve()?];
    let [client, scheduler, admin, web] = ports.each_ref().map(|port| port.dialled_as().to_string());
    let address = RmAddress { client, scheduler, admin, web: format!("http://{web}"), ..RmAddress::default() };

    let mut node_listeners = Vec::new();
    for node in nodes.iter_mut().filter(|_| kind == NodeKind::Real) {
        let port = reserve()?;
        node.host = port.dialled_as().to_string().rsplit_once(':').unwrap_or_default().0.to_owned();
        node.port = port.address.port();
        node_listeners.push(port.listen().map_err(cannot_listen)?);
    }

    let am_scheduler = address.scheduler.clone();
    let folders = Folders::open(data_dir.clone(), am_scheduler).await.map_err(|it| StartError::Folder(data_dir, it))?;
    let instance = Instance { cluster_id: id, epoch, web_address: web, secret: rand::random() };
    let (commands, orders) = mpsc::unbounded_channel();
    let cluster = Arc::new(Cluster::new(ResourceManager::new(start_time(), instance, settings, nodes), commands));

    let tasks = TaskTracker::new();
    tasks.spawn(node::run(cluster.clone(), kind, folders.clone(), orders, shutdown.clone()));
    for listener in node_listeners {
        tasks.spawn(serve::node(listener, cluster.clone(), shutdown.clone()));
    }
    tasks.close();
    let handle =
        Handle(Arc::new(Parts { cluster, address, folders, ports, serving: Mutex::default(), tasks, shutdown }));
    handle.serve().await?;
    Ok(handle)
}

/// The time, but never the same twice: it is part of the application ids that a ResourceManager mints.
fn start_time() -> Millis {
    static LAST: AtomicI64 = AtomicI64::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis;
    LAST.fetch_max(now, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

/// A running built-in sub-cluster.
#[derive(Clone)]
pub struct Handle(Arc<Parts>);

struct Parts {
    cluster: Arc<Cluster>,
    address: RmAddress,
    folders: Arc<Folders>,
    /// In the order of [`Port`].
    ports: [Reserved; 4],
    /// `None` while the ResourceManager is stopped.
    serving: Mutex<Option<(CancellationToken, tokio::task::JoinHandle<()>)>>,
    tasks: TaskTracker,
    shutdown: CancellationToken,
}

impl Handle {
    pub fn address(&self) -> RmAddress {
        self.0.address.clone()
    }

    /// Where its nodes write token files, as `yarn.nodemanager.local-dirs` would say.
    pub fn local_dirs(&self) -> Vec<PathBuf> {
        vec![self.0.folders.local_dir()]
    }

    /// Gives masters started from now on this scheduler address, in place of the ResourceManager's own.
    pub fn point_masters_at(&self, address: impl ToString) {
        self.0.folders.set_am_scheduler(address.to_string());
    }

    /// After shutdown, waits until every port is closed and every container's processes are gone.
    pub async fn ended(&self) {
        self.0.tasks.wait().await;
    }

    /// Takes the ResourceManager off the network, as a crash would. Containers run on, and nothing expires.
    pub async fn stop(&self) {
        if let Some((stop, servers)) = self.0.serving.lock().await.take() {
            stop.cancel();
            let _ = servers.await;
        }
    }

    /// Stops the ResourceManager if it is running, and starts it again on the same ports.
    pub async fn restart(&self, recovery: Recovery) -> Result<(), StartError> {
        self.stop().await;
        self.with_rm(|rm, now| rm.restart(now, recovery));
        self.serve().await
    }

    /// From now on calls to `port` run at once, but their answers wait. This also applies to those already waiting.
    pub fn delay_answers(&self, port: Port, delay: Duration) {
        self.0.cluster.delay_answers(port, delay);
    }

    /// Holds the answers of `port` until [`Self::resume`].
    pub fn stall(&self, port: Port) {
        self.delay_answers(port, Duration::MAX);
    }

    pub fn resume(&self, port: Port) {
        self.delay_answers(port, Duration::ZERO);
    }

    /// How many calls `port` has run.
    pub fn calls(&self, port: Port) -> u64 {
        self.0.cluster.calls(port)
    }

    /// Starts to sign masters' tokens with a new key. The old one works for a while yet.
    pub fn roll_key(&self) {
        self.with_rm(|rm, now| rm.roll_key(now));
    }

    /// Ends the time in which the key before the last roll still works.
    pub fn retire_old_key(&self) {
        self.with_rm(|rm, _| rm.retire_old_key());
    }

    /// Ends a container as if its process had exited. For a master's container, that ends the attempt.
    pub fn complete_container(&self, container: ContainerId, exit_status: i32) {
        self.with_rm(|rm, now| rm.complete_container(now, container, exit_status, ""));
    }

    /// Waits until an attempt's master has been launched, and gives a token with which to act as that master.
    ///
    /// # Panics
    /// If that takes over a minute.
    pub async fn master_token(&self, attempt: ApplicationAttemptId) -> Token {
        let deadline = tokio::time::Instant::now() + LAUNCH_WAIT;
        loop {
            if let Some(token) = self.0.cluster.read(|rm, _| rm.master_token(attempt)) {
                return token;
            }
            let report = self.report(attempt.application_id);
            assert!(tokio::time::Instant::now() < deadline, "{attempt} was not launched: {report:?}");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn usage(&self) -> Usage {
        self.0.cluster.read(|rm, _| rm.usage())
    }

    /// Every application that it knows, secondaries and ended ones too.
    pub fn applications(&self) -> Vec<ApplicationReport> {
        self.0.cluster.read(|rm, now| rm.list(now, "", &GetApplicationsRequest::default()))
    }

    pub fn report(&self, application: ApplicationId) -> Option<ApplicationReport> {
        self.0.cluster.read(|rm, now| rm.report(now, "", application).ok())
    }

    /// An application's live containers here, its master's included.
    pub fn containers(&self, application: ApplicationId) -> Vec<ContainerReport> {
        self.0.cluster.read(|rm, _| rm.container_reports(application).unwrap_or_default())
    }

    /// Works on the state machine itself, with no network in between. The second argument is the time.
    pub fn with_rm<T>(&self, change: impl FnOnce(&mut ResourceManager, Millis) -> T) -> T {
        self.0.cluster.change(change)
    }

    async fn serve(&self) -> Result<(), StartError> {
        let Parts { cluster, folders, ports, serving, tasks, shutdown, .. } = &*self.0;
        let listen = async |port: Port| {
            let port = &ports[port as usize];
            port.listen_and_keep().await.map_err(|error| StartError::Listen(port.address.ip(), error))
        };
        let listeners = Listeners {
            client: listen(Port::Client).await?,
            scheduler: listen(Port::Scheduler).await?,
            admin: listen(Port::Admin).await?,
            web: listen(Port::Web).await?,
        };
        let stop = shutdown.child_token();
        let servers = tasks.spawn(serve::resource_manager(listeners, cluster.clone(), folders.clone(), stop.clone()));
        *serving.lock().await = Some((stop, servers));
        Ok(())
    }
}
