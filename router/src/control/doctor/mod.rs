//! `plait doctor`. `gather` reads the [`Facts`], and each check is a pure function of them.

mod clusters;
mod epochs;
mod facts;
mod gather;
mod queues;
mod store;
#[cfg(test)]
mod tests;

use plait_proto::control::operator::{Diagnosis, Finding};
use plait_store::now_ms;

use self::facts::Facts;
use crate::Router;

type Check = fn(&Facts) -> Vec<Finding>;

const CHECKS: [Check; 9] = [
    clusters::reachability,
    clusters::versions,
    epochs::clashes,
    queues::gaps,
    clusters::proxy_user,
    clusters::expiry,
    clusters::log_folders,
    store::clocks,
    store::persistence,
];

impl Router {
    /// It changes nothing. `user` is somebody for whom this Router should be able to act.
    pub(crate) async fn doctor(&self, user: &str) -> Diagnosis {
        let facts = self.gather_facts(user).await;
        let findings = plait_proto::aside(move || examine(&facts)).await;
        Diagnosis { findings, version: env!("CARGO_PKG_VERSION").to_owned(), now_ms: now_ms() }
    }
}

fn examine(facts: &Facts) -> Vec<Finding> {
    CHECKS.iter().flat_map(|check| check(facts)).collect()
}

/// The first few of a list, and how many more there are.
fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 8;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
