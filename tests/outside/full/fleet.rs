//! Several Routers on one Redis, while they and Redis fail. The ResourceManagers themselves are the judges.

use std::time::Duration;

use futures::{StreamExt, stream};
use plait_campaign::Sighting;
use plait_harness::{Cluster, Daemon, Lab, PATIENCE, Plait, Redis, Router, Scheduler, eventually};
use plait_job::Client;
use plait_proto::yarn::{
    ApplicationId, ApplicationSubmissionContext, GetApplicationsRequest, SubmitApplicationRequest, YarnApplicationState,
};
use tokio::sync::watch;

/// A job whose record is lost would then go to the other cluster every second time.
const RANDOM: &str = "[queue.\"*\"]\nroute = \"random\"\n";
const JOBS: usize = 2_000;

struct Fleet {
    routers: Vec<Router>,
    _agents: Vec<Daemon>,
}

impl Fleet {
    async fn start(lab: &Lab, redis: &Redis) -> Self {
        let plait = Plait::new(env!("CARGO_BIN_EXE_plait"), lab.sandbox());
        let agents = lab.clusters.iter().map(|cluster| plait.agent(&redis.url, cluster)).collect();
        let store = plait_store::Store::open(&redis.url).await.unwrap();
        store.apply_policy(RANDOM, "ada", "", None).await.unwrap();
        let watch = store.watch().await.unwrap();
        eventually("both agents", async || (watch.current().reports.len() == 2).then_some(())).await;
        let routers = stream::iter(0..3).then(|_| plait.router(&redis.url, &[])).collect().await;
        Self { routers, _agents: agents }
    }

    /// For each Router, a client that starts there and fails over to the others.
    fn roaming_clients(&self) -> Vec<Client> {
        let from = |first| self.routers.iter().cycle().skip(first).take(3).map(Router::client_address);
        (0..3).map(|first| Client::new(from(first), "ada").with_patience(PATIENCE)).collect()
    }

    /// For each Router, a client that knows no other.
    fn pinned_clients(&self) -> Vec<Client> {
        self.routers
            .iter()
            .map(|router| Client::new([router.client_address()], "ada").with_patience(PATIENCE))
            .collect()
    }
}

async fn two_clusters(name: &str) -> Lab {
    let clusters = [("sc1", Scheduler::Capacity), ("sc2", Scheduler::Fair)];
    let lab = clusters.into_iter().fold(Lab::builder(name), |lab, (id, kind)| lab.cluster(Cluster::new(id, kind)));
    lab.set("yarn.resourcemanager.recovery.enabled", false).start().await
}

/// An unmanaged application starts no process.
async fn send(client: &Client, application_id: ApplicationId) {
    let context = ApplicationSubmissionContext { application_id, unmanaged_am: true, ..Default::default() };
    let sent = client.call(&SubmitApplicationRequest { application_submission_context: context }).await;
    sent.unwrap_or_else(|error| panic!("{application_id} was not accepted: {error}"));
}

async fn new_id(client: &Client) -> ApplicationId {
    client.new_application().await.unwrap().application_id
}

async fn assert_each_runs_once(lab: &Lab, ids: &[ApplicationId]) {
    let homes = Sighting::of(lab).await.homes();
    let wrong: Vec<_> =
        ids.iter().map(|id| (id, homes.get(id))).filter(|(_, at)| at.is_none_or(|at| at.len() != 1)).collect();
    assert!(wrong.is_empty(), "{} applications are lost or doubled: {wrong:?}", wrong.len());
    assert_eq!(homes.len(), ids.len(), "the clusters have applications that nobody submitted");
}

/// How many records the primary has that no replica has.
async fn unreplicated(redis: &Redis) -> usize {
    let mut counts = Vec::new();
    for server in &redis.servers {
        counts.push(server.cli(&["HLEN", "{plait}:apps"]).await.parse::<usize>().unwrap_or(0));
    }
    let on_primary = counts.remove(redis.primary().await);
    on_primary.saturating_sub(counts.into_iter().max().unwrap_or(0))
}

#[tokio::test]
async fn repeated_submissions_run_once_while_routers_die_and_redis_loses_writes() {
    let lab = two_clusters("fleet").await;
    let mut redis = Redis::sentinel(lab.sandbox()).await;
    let mut fleet = Fleet::start(&lab, &redis).await;
    let clients = &fleet.roaming_clients();
    let (allowed, accepted) = (&watch::Sender::new(0), &watch::Sender::new(Vec::new()));

    // Each job goes to two Routers at once, and to the third after 200 more jobs, which is after the next fault.
    let traffic = stream::iter(0..JOBS).for_each_concurrent(32, async |job| {
        allowed.subscribe().wait_for(|&allowed| job < allowed).await.unwrap();
        let id = new_id(&clients[job % 3]).await;
        tokio::join!(send(&clients[job % 3], id), send(&clients[(job + 1) % 3], id));
        accepted.send_modify(|ids| ids.push(id));
    });
    let repeats = stream::iter(0..JOBS).for_each_concurrent(32, async |job| {
        allowed.subscribe().wait_for(|&allowed| job + 200 < allowed).await.unwrap();
        let id = accepted.subscribe().wait_for(|ids| job < ids.len()).await.unwrap()[job];
        send(&clients[(job + 2) % 3], id).await;
    });
    let faults = async {
        let run_to = async |jobs: usize, then_allow: usize| {
            allowed.send_modify(|allowed| *allowed = jobs.max(*allowed));
            accepted.subscribe().wait_for(|ids| ids.len() >= jobs).await.unwrap();
            allowed.send_modify(|allowed| *allowed = (*allowed).max(then_allow));
        };
        let mut crash = async |router: usize, at: usize| {
            run_to(0, at + 100).await;
            run_to(at, 0).await;
            fleet.routers[router].daemon.start();
            fleet.routers[router].ready().await;
        };
        for (round, from) in [0, 900].into_iter().enumerate() {
            crash(round, from + 200).await;
            run_to(from + 400, 0).await;
            redis.cut_off_replicas().await;
            run_to(from + 500, 0).await;
            let lost = unreplicated(&redis).await;
            assert!(lost >= 100, "the failover would lose only {lost} records");
            // The next jobs are in flight during the failover, and those just lost are repeated after it.
            run_to(0, from + 600).await;
            if round == 0 {
                redis.kill_primary().await
            } else {
                redis.depose_primary().await
            }
            crash(2, from + 700).await;
        }
        run_to(JOBS, usize::MAX).await;
    };
    tokio::join!(traffic, repeats, faults);

    let ids = accepted.borrow().clone();
    assert_each_runs_once(&lab, &ids).await;
    let in_first = Sighting::of(&lab).await.homes().values().filter(|at| at[0] == "sc1").count();
    assert!((JOBS / 4..JOBS * 3 / 4).contains(&in_first), "sc1 got {in_first} jobs, so routing was not random");
    for client in &fleet.pinned_clients() {
        let find = async |&id| assert_eq!(client.report(id).await.unwrap().application_id, id);
        stream::iter(&ids).for_each_concurrent(32, find).await;
    }
}

#[tokio::test]
async fn with_redis_down_jobs_and_calls_go_on_and_a_submission_waits() {
    let lab = two_clusters("no-redis").await;
    let mut redis = Redis::single(lab.sandbox()).await;
    let fleet = Fleet::start(&lab, &redis).await;
    let clients = fleet.pinned_clients();
    let earlier = new_id(&clients[0]).await;
    send(&clients[0], earlier).await;
    let stock = lab.client(&fleet.routers[0].client_settings());
    let go_on = lab.sandbox().dir().join("go-on");
    let mut job = stock.shell(&format!("until [ -e {} ]; do sleep 1; done", go_on.display()), 1, &[]);
    let running = job.application().await;

    redis.servers[0].daemon.kill();
    let waiting = new_id(&clients[1]).await;
    let submissions = futures::future::join_all(clients.iter().map(|client| send(client, waiting)));
    let meanwhile = async {
        for client in &clients {
            send(client, earlier).await;
            assert_eq!(client.report(earlier).await.unwrap().application_id, earlier);
            assert_eq!(client.call(&GetApplicationsRequest::default()).await.unwrap().applications.len(), 2);
        }
        clients[2].kill(earlier).await.unwrap();
        let state = async || clients[1].report(earlier).await.unwrap().yarn_application_state();
        eventually("the kill", async || (state().await == YarnApplicationState::Killed).then_some(())).await;
        std::fs::write(&go_on, "").unwrap();
        job.succeed().await;
        assert_each_runs_once(&lab, &[earlier, running]).await;
        // It comes back empty.
        redis.servers[0].daemon.start();
    };
    tokio::join!(submissions, meanwhile);

    send(&clients[1], earlier).await;
    assert_each_runs_once(&lab, &[earlier, running, waiting]).await;
    let store = plait_store::Store::open(&redis.url).await.unwrap();
    assert_eq!(store.policy().await.unwrap().unwrap().text, RANDOM);
    for router in &fleet.routers {
        assert!(!router.daemon.log().contains(Redis::PASSWORD));
    }
}

#[tokio::test]
async fn a_frozen_resource_manager_is_avoided_within_ten_seconds_and_taken_back() {
    let mut lab = two_clusters("frozen").await;
    let redis = Redis::single(lab.sandbox()).await;
    let fleet = Fleet::start(&lab, &redis).await;
    let clients = fleet.pinned_clients();
    fleet.routers[0].apply_policy("[queue.\"*\"]\nroute = \"priority\"\nweights = { sc1 = 1, sc2 = 2 }").await;
    let submit = async |client: &Client| {
        let id = new_id(client).await;
        send(client, id).await;
        id
    };
    let all_choose_sc2 = async |lab: &Lab| {
        for client in &clients {
            eventually("a job in sc2", async || lab.cluster("sc2").application(submit(client).await).await).await;
        }
    };
    all_choose_sc2(&lab).await;

    // Like a machine without power, it refuses nothing. A job sent there would wait for it.
    lab.cluster_mut("sc2").rms[0].daemon.pause();
    tokio::time::sleep(Duration::from_secs(10)).await;
    for client in &clients {
        assert!(lab.cluster("sc1").application(submit(client).await).await.is_some());
    }

    lab.cluster_mut("sc2").rms[0].daemon.resume();
    all_choose_sc2(&lab).await;
}
