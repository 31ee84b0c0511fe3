//! The agent against the built-in sub-cluster. `tests/outside` has it against stock Hadoop.

use std::sync::Arc;

use plait_policy::{Resources, Scheduler};
use plait_proto::yarn::{
    ApplicationId, ApplicationSubmissionContext, KillApplicationRequest, Resource, SubmitApplicationRequest,
};
use plait_store::backend::Faulty;
use plait_store::{AppRecord, Health, Outcome, Report};
use tempfile::TempDir;
use tokio_util::sync::DropGuard;

use super::apps::{EndWatcher, Sweeper, WRITES_IN_FLIGHT};
use super::load::Reporter;
use super::rm::SLOW;
use super::*;
use crate::builtin::{self, Recovery};

/// An agent whose jobs the test runs by hand.
struct Bench {
    agent: Agent,
    cluster: builtin::Handle,
    backend: Arc<Faulty>,
    _ends: (DropGuard, TempDir),
}

impl Bench {
    async fn start() -> Self {
        let (dir, stop, backend) = (TempDir::new().unwrap(), CancellationToken::new(), Faulty::new());
        let cluster = builtin::start(builtin::Config::simulated("sc1", dir.path()), stop.clone()).await.unwrap();
        let config = Config { id: "sc1".parse().unwrap(), rms: vec![cluster.address()] };
        let agent = Agent {
            rm: Rm::new(&config.rms, &Keyring::default()),
            config,
            store: Store::on(backend.clone()).await.unwrap(),
        };
        Self { agent, cluster, backend, _ends: (stop.drop_guard(), dir) }
    }

    async fn report(&self, reporter: &mut Reporter) -> Report {
        let outcome = reporter.run(&self.agent).await;
        let report = self.agent.store.report(&self.agent.config.id).await.unwrap().unwrap();
        assert_eq!(outcome.is_ok(), report.health == Health::Healthy, "{outcome:?}");
        report
    }

    async fn claim(&self, number: i32, home: &str) -> ApplicationId {
        let id = ApplicationId::new(plait_store::now_ms(), number);
        let record = AppRecord::new(id, home.parse().unwrap());
        self.agent.store.claim(id, Default::default(), |_| Some(record.clone())).await.unwrap();
        id
    }

    async fn submit(&self, application_id: ApplicationId) {
        let resource = Some(Resource { memory: 1024, virtual_cores: 1, ..Default::default() });
        let context = ApplicationSubmissionContext { application_id, resource, ..Default::default() };
        self.agent.rm.call(SubmitApplicationRequest { application_submission_context: context }, SLOW).await.unwrap();
    }

    async fn kill(&self, application_id: ApplicationId) {
        let kill = KillApplicationRequest { application_id, diagnostics: None };
        while !self.agent.rm.call(kill.clone(), SLOW).await.unwrap().is_kill_completed {}
    }

    /// Whether the record says accepted, and how it says that the application ended.
    async fn fate(&self, id: ApplicationId) -> (bool, Option<Outcome>) {
        let record = self.agent.store.app(id).await.unwrap().unwrap();
        (record.accepted, record.ended.map(|ended| ended.outcome))
    }
}

#[tokio::test]
async fn a_report_shows_the_cluster_and_outlasts_its_outage() {
    let (bench, mut reporter) = (Bench::start().await, Reporter::default());
    let up = bench.report(&mut reporter).await;
    let snapshot = up.snapshot.as_ref().unwrap();
    assert_eq!((snapshot.scheduler, snapshot.nodes), (Scheduler::Capacity, 2));
    assert_eq!((&snapshot.capacity, snapshot.maps_queues), (&Resources::new(8192, 8), Some(false)));
    assert_eq!(Vec::from_iter(snapshot.queues.keys()), ["root", "root.adhoc", "root.default", "root.etl"]);
    assert_eq!(bench.agent.store.nodes(&bench.agent.config.id).await.unwrap().unwrap().ids.len(), 2);

    bench.cluster.stop().await;
    let down = bench.report(&mut reporter).await;
    assert!(matches!(down.health, Health::Unreachable(_)));
    assert_eq!((&down.snapshot, down.snapshot_ms), (&up.snapshot, up.snapshot_ms));

    bench.cluster.restart(Recovery::WorkPreserving).await.unwrap();
    assert_eq!(bench.report(&mut reporter).await.health, Health::Healthy);
}

#[tokio::test]
async fn an_emptied_store_gets_its_member_back_but_a_removed_member_stays_out() {
    let (bench, mut reporter) = (Bench::start().await, Reporter::default());
    let (store, id) = (&bench.agent.store, &bench.agent.config.id);
    bench.report(&mut reporter).await;
    bench.backend.fail_over_to(0).await;
    bench.report(&mut reporter).await;
    store.remove_member(id).await.expect("it is a member again");
    bench.report(&mut reporter).await;
    assert!(store.watch().await.unwrap().current().members.is_empty());
}

#[tokio::test]
async fn an_end_is_recorded_at_home_and_not_for_a_secondary() {
    let (bench, mut watcher) = (Bench::start().await, EndWatcher::default());
    let (at_home, secondary) = (bench.claim(1, "sc1").await, bench.claim(2, "elsewhere").await);
    for id in [at_home, secondary] {
        bench.submit(id).await;
        bench.kill(id).await;
    }
    watcher.run(&bench.agent).await.unwrap();
    let reads = bench.backend.app_reads();
    watcher.run(&bench.agent).await.unwrap();
    assert_eq!(bench.backend.app_reads(), reads, "an end is handled once");
    assert_eq!(bench.fate(at_home).await, (true, Some(Outcome::Killed)));
    assert_eq!(bench.fate(secondary).await, (false, None));
}

#[tokio::test]
async fn many_ends_are_all_recorded_a_bounded_number_at_a_time() {
    let (bench, mut watcher, mut ended) = (Bench::start().await, EndWatcher::default(), Vec::new());
    for number in 1..=2 * WRITES_IN_FLIGHT + 1 {
        let id = bench.claim(number as i32, "sc1").await;
        bench.submit(id).await;
        bench.kill(id).await;
        ended.push(id);
    }

    // Each call to this store yields once, so the commits that land in one turn were in flight together.
    let mut most_at_once = 0;
    let count = async {
        loop {
            let before = bench.backend.commits().await;
            tokio::task::yield_now().await;
            most_at_once = most_at_once.max(bench.backend.commits().await - before);
        }
    };
    tokio::select! {
        biased;
        _ = count => {}
        outcome = watcher.run(&bench.agent) => outcome.unwrap(),
    }

    assert!((2..=WRITES_IN_FLIGHT).contains(&most_at_once), "{most_at_once}");
    for id in ended {
        assert_eq!(bench.fate(id).await, (true, Some(Outcome::Killed)));
    }
}

#[tokio::test]
async fn a_sweep_ends_records_only_on_proof() {
    let bench = Bench::start().await;
    let [running, missed, on_its_way] =
        [bench.claim(1, "sc1").await, bench.claim(2, "sc1").await, bench.claim(3, "sc1").await];
    bench.submit(running).await;
    bench.submit(missed).await;
    bench.kill(missed).await;
    Sweeper.run(&bench.agent).await.unwrap();
    assert_eq!(bench.fate(missed).await, (true, Some(Outcome::Killed)));
    assert_eq!(bench.fate(on_its_way).await, (false, None));

    bench.cluster.stop().await;
    assert!(Sweeper.run(&bench.agent).await.is_err());
    assert_eq!(bench.fate(running).await, (true, None));

    bench.cluster.restart(Recovery::Forget).await.unwrap();
    Sweeper.run(&bench.agent).await.unwrap();
    assert_eq!(bench.fate(running).await, (true, Some(Outcome::Unknown)));
    bench.submit(running).await;
    Sweeper.run(&bench.agent).await.unwrap();
    assert_eq!(bench.fate(running).await, (true, None));
}
