use std::sync::Arc;

use plait_policy::{Policy, QueueSnapshot, Resources, Scheduler, Snapshot};
use plait_proto::control::operator::Finding;
use plait_proto::site::Site;
use plait_store::backend::ServerInfo;

use super::examine;
use super::facts::{ClosedPort, Cluster, Facts};

/// A sound federation of `a` and `b`.
fn sound() -> Facts {
    let cluster = |(id, epoch): (&str, &str)| {
        let queue = |(name, parent): (&str, bool)| (name.to_owned(), QueueSnapshot { parent, ..Default::default() });
        let snapshot = Snapshot {
            scheduler: Scheduler::Capacity,
            nodes: 1,
            capacity: Resources::new(1000, 10),
            queues: [("root", true), ("root.default", false), ("root.etl", false)].map(queue).into(),
            ..Snapshot::default()
        };
        let mut site = Site::default();
        for (key, value) in [
            ("fs.defaultFS", "hdfs://one"),
            ("yarn.resourcemanager.epoch", epoch),
            ("yarn.resourcemanager.recovery.enabled", "true"),
            ("yarn.resourcemanager.store.class", "org.apache.ZKRMStateStore"),
            ("yarn.resourcemanager.zk-state-store.parent-path", "/rmstore"),
            ("yarn.am.liveness-monitor.expiry-interval-ms", "900000"),
            ("yarn.nm.liveness-monitor.expiry-interval-ms", "600000"),
            ("yarn.log-aggregation-enable", "true"),
            ("yarn.nodemanager.remote-app-log-dir", "/logs"),
        ] {
            site.set(key, value);
        }
        let (snapshot, version) = (Some(snapshot), Some("3.4.2".to_owned()));
        Cluster { snapshot, version, settings: Ok(site), ..Cluster::new(id.parse().unwrap()) }
    };
    Facts {
        clusters: [("a", "0"), ("b", "1000")].map(cluster).into(),
        policy: Arc::default(),
        store: Ok(Some(ServerInfo { append_only: true, replicas: 1, ..ServerInfo::default() })),
        store_ahead_ms: 0,
        own_name: "plait".into(),
    }
}

fn findings(plant: impl FnOnce(&mut Facts)) -> Vec<String> {
    let mut facts = sound();
    plant(&mut facts);
    let line = |it: Finding| format!("{} {} {}: {} {}", it.severity, it.check, it.subject, it.problem, it.cure);
    examine(&facts).into_iter().map(line).collect()
}

/// The planted fault gives one finding, which starts with `head` and has `words`.
#[track_caller]
fn finds(head: &str, words: &str, plant: impl FnOnce(&mut Facts)) {
    let found = findings(plant);
    assert!(matches!(&found[..], [one] if one.starts_with(head) && one.contains(words)), "{found:#?}");
}

#[track_caller]
fn finds_nothing(plant: impl FnOnce(&mut Facts)) {
    assert_eq!(findings(plant), Vec::<String>::new());
}

fn b(facts: &mut Facts) -> &mut Cluster {
    &mut facts.clusters[1]
}

fn set(facts: &mut Facts, key: &str, value: &str) {
    b(facts).settings.as_mut().unwrap().set(key, value);
}

fn etl(facts: &mut Facts) -> std::collections::btree_map::OccupiedEntry<'_, String, QueueSnapshot> {
    b(facts).snapshot.as_mut().unwrap().queues.last_entry().unwrap()
}

fn without_etl(policy: &'static str) -> impl FnOnce(&mut Facts) {
    move |facts| {
        etl(facts).remove();
        facts.policy = Arc::new(Policy::parse(policy).unwrap());
    }
}

#[test]
fn a_sound_federation_has_no_findings() {
    finds_nothing(|_| {});
}

#[test]
fn whatever_cannot_be_reached_is_named() {
    let closed = |has_stand_in| vec![ClosedPort { role: "admin", cause: "rm2:8033".into(), has_stand_in }];
    finds("fault reachability b", "remove b --force", |it| b(it).down = Some("refused".into()));
    finds("fault reachability b", "admin port", |it| b(it).closed_ports = closed(false));
    finds("warning reachability b", "no standby: rm2:8033", |it| b(it).closed_ports = closed(true));
    finds("warning reachability b", "plait agent", |it| b(it).agent_problem = Some("silent".into()));
    finds("warning reachability b", "no running node", |it| b(it).snapshot.as_mut().unwrap().nodes = 0);
    finds("warning reachability b", "not checked: 403", |it| b(it).settings = Err("403".into()));
    finds("fault reachability store", "Start Redis", |it| it.store = Err("refused".into()));
    finds("fault reachability federation", "no sub-cluster", |it| it.clusters.clear());
}

#[test]
fn versions_differ_only_beyond_their_patch_level() {
    finds_nothing(|it| b(it).version = Some("3.4.0-vendor7".into()));
    finds("warning versions", "3.3 in b; 3.4 in a", |it| b(it).version = Some("3.3.6".into()));
    assert!(findings(|it| b(it).version = Some("2.9.2".into()))[0].contains("older than 2.10"));
}

#[test]
fn equal_epochs_get_the_cure_that_fits_the_state_store() {
    finds("warning epochs b", "znode /rmstore/ZKRMStateRoot/EpochNode", |it| b(it).seen_epoch = Some(0));
    finds("warning epochs b", "When they meet", |it| b(it).seen_epoch = Some(3));
    finds("warning epochs b", "recovery.enabled on", |it| set(it, "yarn.resourcemanager.recovery.enabled", "false"));
    finds("warning epochs b", "-format-state-store", |it| {
        set(it, "yarn.resourcemanager.epoch", "0");
        set(it, "yarn.resourcemanager.store.class", "org.apache.LeveldbRMStateStore");
    });
}

#[test]
fn a_missing_queue_is_a_fault_only_where_the_policy_counts_on_it() {
    finds("note queues b", "has no queue root.etl", without_etl(""));
    finds("fault queues b", "has no queue root.etl", without_etl("[queue.etl]\nweights = { a = 1, b = 1 }"));
    finds_nothing(without_etl("[queue.etl]\nweights = { a = 1 }"));
    finds("warning queues policy", "line 2", without_etl("[queue.etl]\nweights = { a = 1, gone = 1 }"));
    finds("note queues b", "stopped queue root.etl", |it| etl(it).get_mut().stopped = true);
}

#[test]
fn a_cap_far_below_the_others_stands_out() {
    finds("warning queues b", "root.etl at 10% (100%", |it| etl(it).get_mut().max = Some(Resources::new(100, 0)));
    finds_nothing(|it| etl(it).get_mut().max = Some(Resources::new(800, 0)));
}

#[test]
fn missing_proxy_rights_name_the_keys() {
    finds("fault proxy-user b", "hadoop.proxyuser.plait.hosts", |it| b(it).proxy_refusal = Some("no".into()));
    finds("warning proxy-user b", "doAs", |it| b(it).web_ignores_proxies = true);
}

#[test]
fn an_am_must_outlast_a_silent_node_of_any_other_subcluster() {
    finds("warning expiry b", "after 600 s", |it| set(it, "yarn.am.liveness-monitor.expiry-interval-ms", "600000"));
    finds("warning expiry a", "in b", |it| set(it, "yarn.nm.liveness-monitor.expiry-interval-ms", "1000000"));
}

#[test]
fn log_folders_are_compared_with_their_file_systems() {
    finds("warning log-folders", "hdfs://two/logs", |it| set(it, "fs.defaultFS", "hdfs://two"));
    finds("warning log-folders", "no aggregation in b", |it| set(it, "yarn.log-aggregation-enable", "false"));
    finds_nothing(|it| {
        set(it, "fs.defaultFS", "hdfs://two");
        set(it, "yarn.nodemanager.remote-app-log-dir", "hdfs://one/logs/");
    });
}

#[test]
fn a_clock_may_be_two_seconds_off() {
    finds_nothing(|it| b(it).ahead_ms = 2000);
    finds("warning clocks b", "7 s behind", |it| b(it).ahead_ms = -7000);
    finds("warning clocks store", "3 s ahead", |it| it.store_ahead_ms = 3000);
}

#[test]
fn each_way_for_redis_to_lose_data_is_named() {
    fn redis(facts: &mut Facts) -> &mut ServerInfo {
        facts.store.as_mut().unwrap().as_mut().unwrap()
    }
    finds("warning redis", "appendonly yes", |it| redis(it).append_only = false);
    finds("fault redis", "allkeys-lru", |it| redis(it).eviction = Some("allkeys-lru".into()));
    finds("fault redis", "disk", |it| redis(it).disk_failed = true);
    finds("note redis", "replica", |it| redis(it).replicas = 0);
}
