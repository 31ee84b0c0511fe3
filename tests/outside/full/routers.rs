//! Router processes on one Redis, in front of two ResourceManagers that only answer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use plait_harness::{Lab, PATIENCE, Redis, Router};
use plait_ipc::{Exception, Request, Service, class};
use plait_job::Client;
use plait_proto::protocol;
use plait_proto::site::RmAddress;
use plait_proto::yarn::*;
use plait_store::Store;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::estate::plait;

/// The applications with this timestamp and an even number are in `sc0`, and the odd ones in `sc1`.
const OLD: i64 = 1;

struct Agreeable(i32);

impl Service for Agreeable {
    fn protocol(&self) -> &'static str {
        protocol::CLIENT
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        if request.method != "getApplicationReport" {
            return Ok(Bytes::new());
        }
        request.answer(|GetApplicationReportRequest { application_id }| {
            if (application_id.cluster_timestamp, application_id.id % 2) != (OLD, self.0) {
                return Err(Exception::new(class::APPLICATION_NOT_FOUND, ""));
            }
            let application_report = ApplicationReport { application_id, rpc_port: self.0, ..Default::default() };
            Ok(GetApplicationReportResponse { application_report })
        })
    }
}

struct Fleet {
    routers: Vec<Router>,
    store: Store,
    _redis: Redis,
    lab: Lab,
}

impl Fleet {
    async fn start(name: &str, routers: usize, options: &[&str]) -> Self {
        let lab = Lab::builder(name).start().await;
        let redis = Redis::single(lab.sandbox()).await;
        let store = Store::open(&redis.url).await.unwrap();
        for number in 0..2 {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let rm = RmAddress { client: listener.local_addr().unwrap().to_string(), ..RmAddress::default() };
            tokio::spawn(plait_ipc::serve(listener, Arc::new(Agreeable(number)), CancellationToken::new()));
            store.register(&format!("sc{number}").parse().unwrap(), &[rm]).await.unwrap();
        }
        let plait = plait(&lab);
        let routers = stream::iter(0..routers).then(|_| plait.router(&redis.url, options)).collect().await;
        Self { routers, store, _redis: redis, lab }
    }
}

fn client_of(router: &Router) -> Client {
    Client::new([router.client_address()], "ada").with_patience(PATIENCE)
}

fn resident_kb(router: &Router) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", router.daemon.pid())).unwrap();
    status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_new_policy_is_in_force_on_every_router_within_a_second() {
    let fleet = Fleet::start("policy", 3, &[]).await;

    for home in ["sc1", "sc0", "sc1", "sc0"] {
        let policy = format!("[queue.\"*\"]\nweights = {{ {home} = 1 }}");
        fleet.store.apply_policy(&policy, "ada", "", None).await.unwrap();
        tokio::time::sleep(Duration::from_secs(1)).await;

        let submit = async |router| {
            let client = client_of(router);
            let application_id = client.new_application().await.unwrap().application_id;
            let context = ApplicationSubmissionContext { application_id, ..Default::default() };
            client.call(&SubmitApplicationRequest { application_submission_context: context }).await.unwrap();
            assert_eq!(fleet.store.app(application_id).await.unwrap().unwrap().home.as_str(), home);
        };
        stream::iter(&fleet.routers).for_each_concurrent(None, submit).await;
    }
}

#[tokio::test]
async fn stock_clients_with_the_printed_settings_spread_over_the_routers_that_are_up() {
    const PROGRAM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harness/scripts/ManyClients.java");
    let mut fleet = Fleet::start("spread", 3, &[]).await;
    let routers: Vec<_> = fleet.routers.iter().map(|router| format!("--router={}", router.ip)).collect();
    let words: Vec<_> = ["client"].into_iter().chain(routers.iter().map(String::as_str)).collect();
    let stock = fleet.lab.client(&plait(&fleet.lab).site(&words).await);
    // An id's timestamp is a whole minute plus the slot of the Router that minted it.
    let shares = async || {
        let mut shares = BTreeMap::<i64, usize>::new();
        let printed = stock.java("many-clients", PROGRAM, &["300"]).succeed().await.stdout;
        for id in printed.lines().filter_map(|line| line.parse::<ApplicationId>().ok()) {
            *shares.entry(id.cluster_timestamp % 60_000).or_default() += 1;
        }
        assert_eq!(shares.values().sum::<usize>(), 300);
        shares
    };

    // Both bounds are six standard deviations below an even share.
    let of_three = shares().await;
    assert!(of_three.len() == 3 && of_three.values().all(|share| *share >= 50), "{of_three:?}");
    fleet.routers[0].daemon.kill();
    let of_two = shares().await;
    assert!(of_two.len() == 2 && of_two.values().all(|share| *share >= 98), "{of_two:?}");
}

#[tokio::test]
async fn memory_levels_off_while_ever_more_ids_get_the_right_answer() {
    // A debug build is too slow for the million.
    const IDS: i32 = if cfg!(debug_assertions) { 30_000 } else { 1_000_000 };
    const WARM_UP: i32 = 6_000;
    let fleet = Fleet::start("many-ids", 1, &["--cached-homes", "1000"]).await;
    let (router, client) = (&fleet.routers[0], client_of(&fleet.routers[0]));
    let look_up = async |ids: Range<i32>| {
        let check = async |id| assert_eq!(client.report(ApplicationId::new(OLD, id)).await.unwrap().rpc_port, id % 2);
        stream::iter(ids).for_each_concurrent(32, check).await;
        resident_kb(router)
    };

    let warm = look_up(0..WARM_UP).await;
    look_up(WARM_UP..IDS).await;
    let last = look_up(0..1_000).await;

    println!("{warm} kB after {WARM_UP} ids, {last} kB after {IDS}");
    assert!(last < warm + 4_096 && last < 128 << 10, "it grew from {warm} kB to {last} kB");
}
