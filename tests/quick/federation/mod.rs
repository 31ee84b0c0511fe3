//! A federation inside the test's own process: a store in memory, Routers, and sub-clusters with their agents.

mod client;
mod generators;
mod proxies;
mod scripted;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

pub(crate) use client::{Client, context};
use plait_harness::eventually;
use plait_policy::SubclusterId;
use plait_proto::control::Secret;
use plait_proto::site::RmAddress;
use plait_proto::yarn::ApplicationId;
use plait_router::{Addresses, Limits};
use plait_store::Store;
use plait_store::backend::Faulty;
use plait_subcluster::{agent, builtin};
pub(crate) use proxies::Proxy;
pub(crate) use scripted::ScriptedRm;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

pub(crate) const OPERATOR_SECRET: &str = "the-operators-secret";
pub(crate) const NODE_SECRET: &str = "the-secret-of-the-nodes";

pub(crate) fn id(name: &str) -> SubclusterId {
    name.parse().unwrap()
}

/// A `yarn-site.xml` for this ResourceManager, with more settings.
pub(crate) fn site_of(rm: &RmAddress, more: &[(&str, &str)]) -> String {
    use plait_proto::site::{Property, render};
    let web = rm.web.trim_start_matches("http://");
    let ports = [("", &*rm.client), ("scheduler.", &rm.scheduler), ("admin.", &rm.admin), ("webapp.", web)];
    let addresses = ports.map(|(port, address)| Property::new(format!("yarn.resourcemanager.{port}address"), address));
    render(
        &addresses.into_iter().chain(more.iter().map(|(key, value)| Property::new(*key, *value))).collect::<Vec<_>>(),
    )
}

/// Many tests share this process, and the usual soft limit is 1,024 descriptors.
pub(crate) fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
}

/// No other test binds it, so none can take over the port of a server that was stopped.
fn unshared_ip() -> Ipv4Addr {
    static NEXT: AtomicU16 = AtomicU16::new(1);
    let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
    Ipv4Addr::new(127, 200 + (std::process::id() % 50) as u8, high, low)
}

/// Everything in it stops when it is dropped.
pub(crate) struct Federation {
    /// The agents' handle on the store. Each Router has its own, as a separate process would.
    pub store: Store,
    /// Takes the store down, or makes it lose writes.
    pub backend: Arc<Faulty>,
    pub routers: Vec<plait_router::Handle>,
    dir: TempDir,
    pub stop: CancellationToken,
    router_stops: Vec<CancellationToken>,
    subclusters: BTreeMap<String, builtin::Handle>,
    limits: Limits,
}

pub(crate) struct Builder {
    dir: TempDir,
    builtin: Vec<builtin::Config>,
    others: Vec<(SubclusterId, Vec<RmAddress>)>,
    routers: usize,
    limits: Limits,
}

impl Builder {
    /// Adds a built-in sub-cluster with simulated nodes, and its agent.
    pub(crate) fn builtin(self, name: &str) -> Self {
        self.builtin_with(name, |_| {})
    }

    pub(crate) fn builtin_with(mut self, name: &str, adjust: impl FnOnce(&mut builtin::Config)) -> Self {
        let mut config = builtin::Config::simulated(name, self.dir.path().join(name));
        config.epoch = 1000 * self.builtin.len() as i64;
        adjust(&mut config);
        self.builtin.push(config);
        self
    }

    /// Adds a member that has no agent: one ResourceManager, or those of an HA set.
    pub(crate) fn member(mut self, name: &str, rms: &[RmAddress]) -> Self {
        self.others.push((id(name), rms.to_vec()));
        self
    }

    pub(crate) fn routers(self, routers: usize) -> Self {
        Self { routers, ..self }
    }

    pub(crate) fn limits(mut self, adjust: impl FnOnce(&mut Limits)) -> Self {
        adjust(&mut self.limits);
        self
    }

    /// Returns once every agent has reported and every Router has probed every member.
    pub(crate) async fn start(self) -> Federation {
        let backend = Faulty::new();
        let mut federation = Federation {
            store: Store::on(backend.clone()).await.unwrap(),
            backend,
            routers: Vec::new(),
            dir: self.dir,
            stop: CancellationToken::new(),
            router_stops: Vec::new(),
            subclusters: BTreeMap::new(),
            limits: self.limits,
        };
        let Federation { store, stop, subclusters, .. } = &mut federation;
        for (id, rms) in &self.others {
            store.register(id, rms).await.unwrap();
        }
        for config in self.builtin {
            let name = config.id.clone();
            let subcluster = builtin::start(config, stop.child_token()).await.unwrap();
            let agent = agent::Config { id: id(&name), rms: vec![subcluster.address()] };
            agent::start(agent, store.clone(), stop.child_token()).await.unwrap();
            subclusters.insert(name, subcluster);
        }
        let watch = store.watch().await.unwrap();
        let reported = || watch.current().reports.values().filter(|report| report.snapshot.is_some()).count();
        eventually("the agents' reports", async || (reported() == subclusters.len()).then_some(())).await;
        for _ in 0..self.routers {
            federation.add_router().await;
        }
        federation
    }
}

impl Federation {
    /// One Router, and no sub-cluster yet.
    pub(crate) fn builder() -> Builder {
        raise_file_limit();
        let dir = TempDir::new().unwrap();
        Builder { dir, builtin: Vec::new(), others: Vec::new(), routers: 1, limits: Limits::default() }
    }

    /// A builder with built-in sub-clusters of these names.
    pub(crate) fn of(names: &[&str]) -> Builder {
        names.iter().fold(Self::builder(), |builder, name| builder.builtin(name))
    }

    pub(crate) fn subcluster(&self, name: &str) -> &builtin::Handle {
        &self.subclusters[name]
    }

    /// The built-in sub-clusters whose RMs know the application, as their own or as a secondary.
    pub(crate) fn knowing(&self, application: ApplicationId) -> Vec<&str> {
        let knowing = self.subclusters.iter().filter(|(_, subcluster)| subcluster.report(application).is_some());
        knowing.map(|(name, _)| name.as_str()).collect()
    }

    /// The user `alice` at one Router.
    pub(crate) fn client(&self, router: usize) -> Client {
        Client::new([self.routers[router].addresses.client], "alice")
    }

    /// Starts one more Router, with nothing in its caches, and gives its index.
    pub(crate) async fn add_router(&mut self) -> usize {
        let addresses = Addresses::ephemeral(unshared_ip().into());
        let mut config = plait_router::Config::new(addresses, Secret::new(OPERATOR_SECRET), Secret::new(NODE_SECRET));
        config.limits = self.limits;
        let (store, stop) = (Store::on(self.backend.clone()).await.unwrap(), self.stop.child_token());
        let handle = plait_router::start(config, store, stop.clone()).await.unwrap();
        eventually("the Router's probes", async || handle.router.is_ready().then_some(())).await;
        self.routers.push(handle);
        self.router_stops.push(stop);
        self.routers.len() - 1
    }

    pub(crate) async fn stop_router(&self, router: usize) {
        self.router_stops[router].cancel();
        self.routers[router].stopped().await;
    }

    /// Returns once the policy is in force on every Router.
    pub(crate) async fn apply_policy(&self, text: &str) {
        plait_policy::Policy::parse(text).unwrap();
        let applied = Some(Arc::new(self.store.apply_policy(text, "test", "", None).await.unwrap()));
        self.on_every_router("the policy", |federation| federation.view.policy == applied).await;
    }

    /// Waits until every Router's probes find the sub-cluster down, or up.
    pub(crate) async fn seen_down(&self, name: &str, down: bool) {
        self.on_every_router("a probe", |federation| federation.upstream(name).unwrap().is_down() == down).await;
    }

    async fn on_every_router(&self, what: &str, holds: impl Fn(&plait_router::Federation) -> bool) {
        let everywhere = || self.routers.iter().all(|handle| holds(&handle.router.federation()));
        eventually(what, async || everywhere().then_some(())).await;
    }
}

impl Drop for Federation {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
