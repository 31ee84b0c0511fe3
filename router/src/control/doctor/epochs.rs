//! ResourceManagers with one epoch give a job the same container ids.

use plait_proto::control::operator::Finding;

use super::facts::{Cluster, Facts};

const EPOCH: &str = "yarn.resourcemanager.epoch";
const RECOVERY: &str = "yarn.resourcemanager.recovery.enabled";
/// Each restart and failover adds 1, so epochs that are closer than this may soon meet.
const NEAR: i64 = 10;
const SPACING: i64 = 1000;

pub(super) fn clashes(facts: &Facts) -> Vec<Finding> {
    let mut epochs: Vec<_> = facts.clusters.iter().filter_map(|cluster| Some((epoch(cluster)?, cluster))).collect();
    epochs.sort_by_key(|(epoch, _)| *epoch);
    let mut free = epochs.last().map_or(0, |(highest, _)| *highest) / SPACING * SPACING;
    let mut findings = Vec::new();
    for (&(lower, other), &(epoch, cluster)) in epochs.iter().zip(epochs.iter().skip(1)) {
        let problem = match epoch - lower {
            0 => format!(
                "It has epoch {epoch}, and so has {}. Their container ids clash, and a job that spans both loses \
                 time while its proxy hands the duplicates back.",
                other.id
            ),
            gap if gap < NEAR && keeps_epoch(other) => format!(
                "It has epoch {epoch}, and {} has {lower} and gains 1 at each restart. When they meet, their \
                 container ids will clash.",
                other.id
            ),
            _ => continue,
        };
        let basis = if cluster.seen_epoch.and(other.seen_epoch).is_some() { "" } else { " This is by the settings." };
        free = free.saturating_add(SPACING);
        findings.push(Finding::warning("epochs", &cluster.id, problem + basis, cure(cluster, free)));
    }
    findings
}

/// The settings stand in until a container is seen. They cannot tell how often the ResourceManager has restarted.
fn epoch(cluster: &Cluster) -> Option<i64> {
    cluster.seen_epoch.or_else(|| {
        let federated = cluster.setting("yarn.federation.enabled") == Some(true);
        let heeds_setting = if cluster.setting(RECOVERY)? { keeps_epoch(cluster) } else { federated };
        Some(cluster.setting(EPOCH).filter(|_| heeds_setting).unwrap_or(0)).filter(|epoch| *epoch >= 0)
    })
}

fn keeps_epoch(cluster: &Cluster) -> bool {
    cluster.setting(RECOVERY) == Some(true)
        && cluster.setting("yarn.resourcemanager.work-preserving-recovery.enabled") != Some(false)
}

/// A ResourceManager reads the setting only while its state store holds no epoch.
fn cure(cluster: &Cluster, free: i64) -> String {
    let set = format!("Set {EPOCH} to {free} and {EPOCH}.range to {SPACING}");
    if !keeps_epoch(cluster) {
        return format!(
            "{set}. They count only with work-preserving recovery, so turn {RECOVERY} on too, and restart."
        );
    }
    let setting = |name| cluster.text(&format!("yarn.resourcemanager.{name}")).unwrap_or_default();
    let forget = match setting("store.class").rsplit('.').next() {
        Some("ZKRMStateStore") => {
            format!("delete the znode {}/ZKRMStateRoot/EpochNode", setting("zk-state-store.parent-path"))
        }
        Some("FileSystemRMStateStore") => format!("delete {}/FSRMStateRoot/EpochNode", setting("fs.state-store.uri")),
        _ => "run `yarn resourcemanager -format-state-store`, which forgets every application, so drain first".into(),
    };
    format!("{set}. The stored epoch overrides them: stop its ResourceManagers, {forget}, and start them.")
}
