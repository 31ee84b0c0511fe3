//! The checks on whether the sub-clusters answer, and on settings that they must share.

use std::collections::BTreeMap;

use plait_policy::Release;
use plait_proto::control::operator::Finding;

use super::facts::{ClosedPort, Cluster, Facts};
use super::some_of;

const OLDEST_TESTED: Release = Release { major: 2, minor: 10 };
const AM_EXPIRY: &str = "yarn.am.liveness-monitor.expiry-interval-ms";
const NODE_EXPIRY: &str = "yarn.nm.liveness-monitor.expiry-interval-ms";
const AGGREGATION: &str = "yarn.log-aggregation-enable";
const LOG_DIR: &str = "yarn.nodemanager.remote-app-log-dir";

pub(super) fn reachability(facts: &Facts) -> Vec<Finding> {
    const CHECK: &str = "reachability";
    if facts.clusters.is_empty() {
        return vec![Finding::fault(CHECK, "federation", "It has no sub-cluster.", "Start `plait agent` for each.")];
    }
    let mut findings = Vec::new();
    for cluster @ Cluster { id, .. } in &facts.clusters {
        if let Some(cause) = &cluster.down {
            let cure = format!(
                "Start its ResourceManager, or open the way to it. If it is gone for good, run \
                 `plait subcluster remove {id} --force`."
            );
            findings.push(Finding::fault(CHECK, id, format!("It is down, so nothing else was checked: {cause}"), cure));
            continue;
        }
        for ClosedPort { role, cause, has_stand_in } in &cluster.closed_ports {
            findings.push(if *has_stand_in {
                let problem = format!("One of its ResourceManagers is away, so it may have no standby: {cause}");
                Finding::warning(CHECK, id, problem, "Start that ResourceManager.")
            } else {
                let cure = "Open that port to the Routers. If the address is wrong, start the agent with the \
                            ResourceManager's own configuration folder.";
                Finding::fault(CHECK, id, format!("Its {role} port cannot be used: {cause}"), cure)
            });
        }
        if let Some(problem) = &cluster.agent_problem {
            let cure =
                format!("Unless it has only just joined, start a `plait agent` for {id}, or read that agent's log.");
            findings.push(Finding::warning(CHECK, id, format!("Its load is not known: {problem}"), cure));
        }
        if cluster.snapshot.as_ref().is_some_and(|snapshot| snapshot.nodes == 0) {
            findings.push(Finding::warning(CHECK, id, "It has no running node.", "Start its NodeManagers."));
        }
        if let Some(why) = cluster.settings.as_ref().err().filter(|_| !cluster.is_built_in()) {
            let problem = format!("Its expiry intervals, log folders and configured epoch were not checked: {why}");
            let cure = format!("Let {} read /conf on its ResourceManager's web port.", facts.own_name);
            findings.push(Finding::warning(CHECK, id, problem, cure));
        }
    }
    findings
}

pub(super) fn versions(facts: &Facts) -> Vec<Finding> {
    let release = |cluster: &Cluster| Release::of(cluster.version.as_ref()?);
    let old = facts.clusters.iter().filter(|cluster| release(cluster).is_some_and(|it| it < OLDEST_TESTED));
    let untested = |cluster: &Cluster| {
        let problem = format!("Plait is not tested with a Hadoop older than {OLDEST_TESTED}.");
        let cure = "Upgrade it. Until then, give the queues that use it span = \"home\" in the policy.";
        Finding::warning("versions", &cluster.id, problem, cure)
    };
    let mixed = differing(facts, |cluster| release(cluster).map(|it| it.to_string())).map(|releases| {
        let problem = format!("A job may start on other jars than its client's, and spans only its own: {releases}.");
        let cure = "Keep each queue's weights to one version. Or have jobs bring their own jars \
                    (mapreduce.application.framework.path, spark.yarn.archive), and set span_versions = \"any\".";
        Finding::warning("versions", "federation", problem, cure)
    });
    old.map(untested).chain(mixed).collect()
}

pub(super) fn proxy_user(facts: &Facts) -> Vec<Finding> {
    let (mut findings, name) = (Vec::new(), &facts.own_name);
    for cluster in &facts.clusters {
        if let Some(refusal) = &cluster.proxy_refusal {
            let cure = format!(
                "In its core-site.xml, set hadoop.proxyuser.{name}.hosts to the Routers' hosts and \
                 hadoop.proxyuser.{name}.groups to the users' groups. Then run `yarn rmadmin \
                 -refreshSuperUserGroupsConfiguration` there. If that user needs no access, pass another --user."
            );
            let problem = format!("The Router may not act for users: {refusal}");
            findings.push(Finding::fault("proxy-user", &cluster.id, problem, cure));
        }
        if cluster.web_ignores_proxies {
            let problem = "Its web port ignores doAs, so the Router cannot make REST calls for users.";
            let cure = "Set yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled to true there.";
            findings.push(Finding::warning("proxy-user", &cluster.id, problem, cure));
        }
    }
    findings
}

/// Nobody heartbeats a job's secondaries from the loss of its AM's node until its home notices that.
pub(super) fn expiry(facts: &Facts) -> Vec<Finding> {
    let too_short = |cluster: &Cluster| {
        let masters: i64 = cluster.setting(AM_EXPIRY)?;
        let homes = facts.clusters.iter().filter(|home| home.id != cluster.id);
        let (nodes, home) = homes.filter_map(|home| Some((home.setting::<i64>(NODE_EXPIRY)?, &home.id))).max()?;
        let problem = format!(
            "It gives up on a silent AM after {} s, and {home} on a silent node only after {} s. A job that loses \
             its AM's node there loses its share here for good.",
            masters / 1000,
            nodes / 1000
        );
        let cure = format!("Raise {AM_EXPIRY} here well above {nodes}, or lower {NODE_EXPIRY} in {home}.");
        (masters <= nodes).then(|| Finding::warning("expiry", &cluster.id, problem, cure))
    };
    facts.clusters.iter().filter_map(too_short).collect()
}

pub(super) fn log_folders(facts: &Facts) -> Vec<Finding> {
    let differ = |folders| {
        let problem = format!("`yarn logs` will find only a part of a job that spans: {folders}.");
        let cure = format!("On all nodes, set {AGGREGATION} to true, and {LOG_DIR} to one URL with its file system.");
        Finding::warning("log-folders", "federation", problem, cure)
    };
    differing(facts, log_folder).map(differ).into_iter().collect()
}

fn log_folder(cluster: &Cluster) -> Option<String> {
    if !cluster.setting::<bool>(AGGREGATION)? {
        return Some("no aggregation".to_owned());
    }
    let dir = cluster.text(LOG_DIR)?;
    let system = cluster.text("fs.defaultFS").filter(|_| dir.starts_with('/')).unwrap_or_default();
    let system = system.strip_suffix('/').unwrap_or(&system);
    let suffix = cluster.text(&format!("{LOG_DIR}-suffix")).unwrap_or_default();
    Some(format!("{system}{} with suffix {suffix:?}", dir.trim_end_matches('/')))
}

/// Which sub-clusters have which value, if they do not all agree.
fn differing(facts: &Facts, value: impl Fn(&Cluster) -> Option<String>) -> Option<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (value, id) in facts.clusters.iter().filter_map(|cluster| Some((value(cluster)?, &cluster.id))) {
        groups.entry(value).or_default().push(id);
    }
    let described: Vec<_> = groups.iter().map(|(value, ids)| format!("{value} in {}", some_of(ids))).collect();
    (groups.len() > 1).then(|| described.join("; "))
}
