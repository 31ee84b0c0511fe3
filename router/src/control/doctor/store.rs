//! The checks on Redis, and on the clocks by which records, leases and tokens expire.

use plait_proto::control::operator::Finding;

use super::facts::Facts;

pub(super) fn clocks(facts: &Facts) -> Vec<Finding> {
    let clusters = facts.clusters.iter().map(|cluster| (cluster.id.as_str(), cluster.ahead_ms));
    let clocks = clusters.chain([("store", facts.store_ahead_ms)]);
    clocks.filter_map(|(subject, ahead_ms)| Finding::skew(subject, ahead_ms, "a Router")).collect()
}

pub(super) fn persistence(facts: &Facts) -> Vec<Finding> {
    const CHECK: &str = "redis";
    let server = match &facts.store {
        Ok(Some(server)) => server,
        Ok(None) => return Vec::new(),
        Err(error) => {
            let problem = format!("No new job can be submitted: {error}");
            return vec![Finding::fault("reachability", "store", problem, "Start Redis, or open the way to it.")];
        }
    };
    let eviction = server.eviction.as_ref().map(|policy| {
        let problem = format!("Its maxmemory-policy is {policy}, so it may drop Plait's keys when it is full.");
        Finding::fault(CHECK, "store", problem, "Set `maxmemory-policy noeviction` in redis.conf, on replicas too.")
    });
    let disk = server.disk_failed.then(|| {
        Finding::fault(CHECK, "store", "Its last write to disk failed.", "Read Redis's log, and free or mend its disk.")
    });
    let log = (!server.append_only).then(|| {
        let problem =
            "It does not log writes to disk. If it restarts with the Routers, policy and cordons may be lost.";
        Finding::warning(CHECK, "store", problem, "Run `CONFIG SET appendonly yes`, and set the same in redis.conf.")
    });
    let alone = (server.replicas == 0).then(|| {
        let problem = "It has no replica, so new jobs wait for as long as it is down.";
        Finding::note(CHECK, "store", problem, "Add a replica, with Sentinel or Cluster.")
    });
    [eviction, disk, log, alone].into_iter().flatten().collect()
}
