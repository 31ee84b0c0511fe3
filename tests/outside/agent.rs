//! The agent against a stock ResourceManager with each scheduler.

use std::time::Duration;

use plait_harness::{Cluster, Lab, Scheduler, Subcluster, eventually};
use plait_ipc::{Client, Endpoints, Identity};
use plait_policy::{AutoCreation, Resources, Snapshot, SubclusterId};
use plait_proto::protocol;
use plait_proto::yarn::{
    ApplicationId, ApplicationSubmissionContext, KillApplicationRequest, Resource, SubmitApplicationRequest,
};
use plait_store::{AppRecord, Health, Outcome, Report, Store};
use plait_subcluster::agent;
use tokio_util::sync::CancellationToken;

const CALL: Duration = Duration::from_secs(60);
const GPU: &str = "example.com/gpu";

struct Watched {
    id: SubclusterId,
    store: Store,
    client: Client,
}

impl Watched {
    /// Starts two agents, as a careful operator would.
    async fn start(cluster: &Subcluster) -> Self {
        let (id, store) = (cluster.id.parse::<SubclusterId>().unwrap(), Store::in_memory());
        let rms: Vec<_> = cluster.rms.iter().map(|rm| rm.address.clone()).collect();
        for _ in 0..2 {
            let config = agent::Config { id: id.clone(), rms: rms.clone() };
            agent::start(config, store.clone(), CancellationToken::new()).await.unwrap();
        }
        let endpoints = Endpoints::new(rms.iter().map(|rm| &rm.client));
        Self { id, store, client: Client::new(endpoints, protocol::CLIENT, Identity::user("ada")) }
    }

    async fn report(&self, what: &str, holds: impl Fn(&Report) -> bool) -> Report {
        let what = format!("{what} in {}", self.id);
        eventually(&what, async || self.store.report(&self.id).await.unwrap().filter(&holds)).await
    }

    async fn snapshot(&self, what: &str, holds: impl Fn(&Snapshot) -> bool) -> Snapshot {
        let healthy =
            |report: &Report| report.health == Health::Healthy && report.snapshot.as_ref().is_some_and(&holds);
        self.report(what, healthy).await.snapshot.unwrap()
    }

    /// Its master is a plain `sleep`, which fills the node.
    async fn submit(&self, number: i32) -> ApplicationId {
        let id = ApplicationId::new(1, number);
        self.store.adopt(&AppRecord::new(id, self.id.clone())).await.unwrap();
        let mut context =
            ApplicationSubmissionContext { application_id: id, queue: "etl".into(), ..Default::default() };
        context.resource = Some(Resource { memory: 2048, virtual_cores: 1, ..Default::default() });
        context.am_container_spec.command = vec!["sleep 300".into()];
        let request = SubmitApplicationRequest { application_submission_context: context };
        self.client.call(&request, CALL).await.unwrap();
        id
    }

    async fn outcome(&self, id: ApplicationId) -> Outcome {
        eventually("the end of an application", async || self.store.app(id).await.unwrap()?.ended).await.outcome
    }

    /// What holds with every scheduler. It returns the snapshot with one application running and one waiting.
    async fn sees_load_nodes_and_ends(&self, cluster: &Subcluster, queue: &str) -> Snapshot {
        let idle = self.snapshot("a node", |snapshot| snapshot.capacity.memory_mb == 2048).await;
        assert_eq!((idle.nodes, &idle.capacity), (1, &Resources::new(2048, 64).with(GPU, 2)));
        assert_eq!(idle.largest_container, Some(Resources::new(2048, 4).with(GPU, 2)));
        assert_eq!((&idle.used, &idle.pending), (&Resources::default(), &Resources::default()));
        assert!(idle.queues["root"].parent && !idle.queues[queue].parent && !idle.queues[queue].stopped);
        let nodes = self.store.nodes(&self.id).await.unwrap().unwrap();
        assert_eq!(nodes.hosts().collect::<Vec<_>>(), [cluster.nodes[0].ip.to_string()]);
        assert_eq!(Vec::from_iter(&nodes.racks), ["/default-rack"]);
        let report = self.report("a report", |_| true).await;
        assert_eq!((report.hadoop_version.as_str(), report.nodes_digest), ("3.4.2", nodes.digest()));

        let running = self.submit(1).await;
        self.snapshot("use", |snapshot| snapshot.queues[queue].used == Resources::new(2048, 1)).await;
        self.submit(2).await;
        let busy = self.snapshot("a backlog", |snapshot| snapshot.queues[queue].pending.memory_mb == 2048).await;
        assert_eq!(busy.pending, Resources::new(2048, 1));
        assert!(busy.used.memory_mb >= 2048, "{busy:?}");

        self.client.call(&KillApplicationRequest { application_id: running, diagnostics: None }, CALL).await.unwrap();
        assert_eq!(self.outcome(running).await, Outcome::Killed);
        busy
    }
}

fn with_gpus(id: &str, scheduler: Scheduler) -> Cluster {
    Cluster::new(id, scheduler).set("yarn.resource-types", GPU).set(&format!("yarn.nodemanager.resource-type.{GPU}"), 2)
}

#[tokio::test]
async fn capacity_queues_their_rules_and_a_forgotten_application_are_seen() {
    let queues = "yarn.scheduler.capacity.root";
    let cluster = with_gpus("sc1", Scheduler::Capacity)
        .set("yarn.resourcemanager.recovery.enabled", false)
        .set(
            "yarn.scheduler.capacity.resource-calculator",
            "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        )
        .set("yarn.webapp.filter-entity-list-by-user", true)
        .set("yarn.scheduler.configuration.store.class", "memory")
        .set("yarn.scheduler.capacity.queue-mappings", "u:bob:etl")
        .set(&format!("{queues}.default.state"), "STOPPED")
        .set(&format!("{queues}.default.maximum-capacity"), 50)
        .set(&format!("{queues}.default.maximum-allocation-mb"), 512)
        .set(&format!("{queues}.adhoc.auto-queue-creation-v2.enabled"), true);
    let mut lab = Lab::builder("agent-capacity").cluster(cluster).start().await;
    let watched = Watched::start(lab.cluster("sc1")).await;
    let busy = watched.sees_load_nodes_and_ends(lab.cluster("sc1"), "root.etl").await;

    assert_eq!((busy.scheduler, busy.maps_queues), (plait_policy::Scheduler::Capacity, Some(true)));
    assert!(!busy.open_lists);
    let (default, adhoc) = (&busy.queues["root.default"], &busy.queues["root.adhoc"]);
    assert!(default.stopped);
    let memory = |amount: &Option<Resources>| amount.as_ref().map(|amount| amount.memory_mb);
    assert_eq!((memory(&default.max), memory(&default.largest_container)), (Some(1024), Some(512)));
    assert_eq!((adhoc.parent, adhoc.creates), (true, AutoCreation::Flexible));
    assert_eq!(busy.queues["root.etl"].labels, Some(["*".into()].into()));

    let rm = &mut lab.cluster_mut("sc1").rms[0].daemon;
    rm.kill();
    let away = watched.report("an outage", |report| matches!(report.health, Health::Unreachable(_))).await;
    assert_eq!(away.snapshot.unwrap().capacity.memory_mb, 2048, "the last snapshot stays");
    assert_eq!(watched.store.app(ApplicationId::new(1, 2)).await.unwrap().unwrap().ended, None);
    rm.start();
    assert_eq!(watched.outcome(ApplicationId::new(1, 2)).await, Outcome::Unknown);
}

#[tokio::test]
async fn fair_queues_are_seen_through_a_failover() {
    let cluster = with_gpus("sc1", Scheduler::Fair).ha_pair().set("yarn.scheduler.fair.allow-undeclared-pools", false);
    let mut lab = Lab::builder("agent-fair").cluster(cluster).start().await;
    let watched = Watched::start(lab.cluster("sc1")).await;
    let busy = watched.sees_load_nodes_and_ends(lab.cluster("sc1"), "root.etl").await;
    assert_eq!((busy.scheduler, busy.creates_queues), (plait_policy::Scheduler::Fair, Some(false)));
    assert!(busy.open_lists);
    assert_eq!(Vec::from_iter(busy.queues.keys()), ["root", "root.adhoc", "root.default", "root.etl"]);

    let active = lab.cluster("sc1").active().await;
    lab.cluster_mut("sc1").rms[active].daemon.terminate().await;
    let failed_over_ms = plait_store::now_ms();
    let recovered = |report: &Report| report.snapshot_ms > failed_over_ms && report.health == Health::Healthy;
    watched.report("the other ResourceManager", recovered).await;
}

#[tokio::test]
async fn the_one_fifo_queue_is_seen() {
    let lab = Lab::builder("agent-fifo").cluster(with_gpus("sc1", Scheduler::Fifo)).start().await;
    let watched = Watched::start(lab.cluster("sc1")).await;
    let busy = watched.sees_load_nodes_and_ends(lab.cluster("sc1"), "root.default").await;
    assert_eq!((busy.scheduler, busy.queues.len()), (plait_policy::Scheduler::Fifo, 2));
}
