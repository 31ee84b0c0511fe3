//! `plait up` runs an agent for each sub-cluster that an operator adds, and its proxy serves that one's masters.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_amrmproxy::Home;
use plait_ipc::Keyring;
use plait_policy::SubclusterId;
use plait_proto::site::RmAddress;
use plait_store::{Store, View, Watch};
use plait_subcluster::agent;
use tokio_util::sync::{CancellationToken, DropGuard};

/// How soon an agent that could not start is tried again.
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    /// Those on the command line, which have their agents and folders.
    pub named: Vec<SubclusterId>,
    pub store: Store,
    pub keyring: Keyring,
}

impl Follower {
    pub(super) fn homes(&self, view: &View) -> Vec<Home> {
        let others = view.members.values().filter(|member| !self.named.contains(&member.id));
        let added = others.filter_map(|member| Some((member, member.added.as_ref()?.local_dirs.clone())));
        added.map(|(member, local_dirs)| Home { id: member.id.clone(), rms: member.rms.clone(), local_dirs }).collect()
    }

    /// It never ends. The agents stop when it is dropped.
    pub(super) async fn run(self, mut watch: Watch, proxy: plait_amrmproxy::Handle) {
        let mut agents = BTreeMap::<SubclusterId, (Vec<RmAddress>, DropGuard)>::new();
        loop {
            let homes = self.homes(&watch.current());
            agents.retain(|id, (rms, _)| homes.iter().any(|home| home.id == *id && home.rms == *rms));
            for home in homes {
                let (id, rms) = (home.id.clone(), home.rms.clone());
                proxy.serve_home(home);
                if agents.contains_key(&id) {
                    continue;
                }
                let (config, stop) = (agent::Config { id: id.clone(), rms: rms.clone() }, CancellationToken::new());
                match agent::start_with(config, &self.keyring, self.store.clone(), stop.clone()).await {
                    Ok(_) => drop(agents.insert(id, (rms, stop.drop_guard()))),
                    Err(error) => tracing::warn!(subcluster = %id, %error, "cannot start its agent"),
                }
            }
            let _ = tokio::time::timeout(RETRY, watch.changed()).await;
        }
    }
}
