//! The part of `plait policy show` that tells what the generator has made of the policy.

use plait_policy::{Quota, Resources, format_quota};
use plait_proto::control::operator::{Generated, QueueStanding, TunedWeight};

use super::{count, time};
use crate::output::table;

/// `None` if the policy gives the generator nothing to do.
pub(super) fn describe(generated: &Generated) -> Option<String> {
    let Generated { leader, written_ms, rationing, weights, unlisted_queues, quotas } = generated;
    let mut parts = vec![match leader {
        Some(leader) => format!("The generator {leader} leads, and has laid this beside the policy."),
        None if *written_ms == 0 => "No generator has run yet. Start one with `plait gpg`.".to_owned(),
        None => format!("No generator is running. This is what the last one left, at {}.", time(*written_ms)),
    }];
    if !weights.is_empty() {
        parts.push(table(["QUEUE", "SUB-CLUSTER", "WEIGHT", "TUNED", "WHY"], weights.iter().map(weight_row)));
    }
    if *unlisted_queues > 0 {
        parts.push(format!(
            "And {}. `plait policy explain` shows any one.",
            count(*unlisted_queues, "more tuned queue")
        ));
    }
    if !quotas.is_empty() {
        let header = ["QUEUE", "GUARANTEE", "LIMIT", "SHARE NOW", "USED", "WAITING", "BEING RECALLED"];
        parts.push(table(header, quotas.iter().map(quota_row)));
    }
    if *rationing {
        parts.push("A queue with a guarantee is short, so every job is held to its queue's share.".to_owned());
    }
    (parts.len() > 1).then(|| parts.join("\n\n"))
}

fn weight_row(it: &TunedWeight) -> [String; 5] {
    // To six figures, which drops what multiplying leaves behind.
    let number = |weight: f64| format!("{weight:.5e}").parse().unwrap_or(weight).to_string();
    let reason = it.reason.clone().unwrap_or("-".to_owned());
    [it.queue.clone(), it.subcluster.clone(), number(it.weight), number(it.tuned), reason]
}

fn quota_row(it: &QueueStanding) -> [String; 7] {
    let [guarantee, limit, share] = [&it.guarantee, &it.limit, &it.share].map(amounts);
    let [used, waiting, recalled] = [&it.used, &it.waiting, &it.recalled].map(|resources| {
        let resources = Resources::from(resources.clone().unwrap_or_default());
        if resources == Default::default() { "-".to_owned() } else { resources.to_string() }
    });
    [it.queue.clone(), guarantee, limit, share, used, waiting, recalled]
}

fn amounts(quota: &Quota) -> String {
    if quota.is_empty() { "-".to_owned() } else { format_quota(quota) }
}
