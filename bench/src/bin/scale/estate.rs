//! The simulated estate: its sizes, names, tokens and policy.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use plait_ipc::token::{self, AM_RM_KIND};
use plait_proto::yarn::{AmrmTokenIdentifier, ApplicationAttemptId, NodeId, Resource, ResourceInformation, Token};

// Each of these is for one sub-cluster.
pub(crate) const NODES: usize = 2_000;
pub(crate) const MASTERS: usize = 200;
pub(crate) const PROXIES: usize = 20;
pub(crate) const GRANTS_A_SECOND: f64 = 5_000.0;

pub(crate) const GRANTS_IN_A_REPLY: usize = 100;
const ONE_IN_THIS_MANY_SPANS: usize = 5;
const SPAN: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Estate {
    pub subclusters: usize,
}

impl Estate {
    pub(crate) fn masters(self) -> usize {
        self.subclusters * MASTERS
    }

    pub(crate) fn spanning_masters(self) -> usize {
        if self.subclusters < SPAN { 0 } else { self.masters() / ONE_IN_THIS_MANY_SPANS }
    }

    /// The tag by which the policy knows that a job spans, and from where.
    pub(crate) fn tag_of(self, job: usize) -> Option<String> {
        (job < self.spanning_masters()).then(|| span_tag(job % self.subclusters))
    }

    /// A job with no tag may spill anywhere, as by default.
    pub(crate) fn policy(self) -> String {
        let mut policy = String::from("[queue.\"*\"]\nroute = \"round-robin\"\n");
        for home in (0..self.subclusters).filter(|_| self.spanning_masters() > 0) {
            let weight = |step| format!("{} = 1", name((home + step) % self.subclusters));
            let (tag, at_home, spread) = (span_tag(home), weight(0), Vec::from_iter((0..SPAN).map(weight)).join(", "));
            let _ = writeln!(policy, "[[rule]]\nmatch = {{ tag = \"{tag}\" }}\nweights = {{ {at_home} }}");
            let _ = writeln!(policy, "span = \"weighted\"\nspan_weights = {{ {spread} }}");
        }
        policy
    }
}

fn span_tag(home: usize) -> String {
    format!("from-{}", name(home))
}

pub(crate) fn name(subcluster: usize) -> String {
    format!("sc{subcluster:02}")
}

pub(crate) fn node_id(subcluster: usize, node: usize) -> NodeId {
    NodeId { host: format!("node{node:04}.{}.example.com", name(subcluster)), port: 8041 }
}

/// The sub-cluster and the node that [`node_id`] gave this host.
pub(crate) fn locate(host: &str) -> Option<(usize, usize)> {
    Some((host.get(11..13)?.parse().ok()?, host.get(4..8)?.parse().ok()?))
}

/// One bit for each node of a sub-cluster.
#[derive(Default)]
pub(crate) struct NodeSet([u64; NODES.div_ceil(64)]);

impl NodeSet {
    /// Returns whether it is new.
    pub(crate) fn insert(&mut self, node: usize) -> bool {
        let (word, bit) = (&mut self.0[node / 64], 1 << (node % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }
}

/// Where the nodes of a sub-cluster keep their masters' tokens.
pub(crate) fn local_dir(sandbox: &Path, subcluster: usize) -> PathBuf {
    sandbox.join("nodes").join(name(subcluster))
}

pub(crate) fn password(subcluster: usize, identifier: &[u8]) -> bytes::Bytes {
    token::sign(name(subcluster).as_bytes(), identifier)
}

pub(crate) fn master_token(subcluster: usize, app_attempt_id: ApplicationAttemptId) -> Token {
    token::issue(name(subcluster).as_bytes(), AM_RM_KIND, &AmrmTokenIdentifier { app_attempt_id, key_id: 1 })
}

/// So many containers' worth. As in Hadoop, the list repeats memory and cores.
pub(crate) fn slots(count: usize) -> Resource {
    let (memory, cores) = (count as i64 * 2048, count as i64);
    let entry = |key: &str, value, units: &str| ResourceInformation { key: key.into(), value, units: units.into() };
    let resource_value_map = vec![entry("memory-mb", memory, "Mi"), entry("vcores", cores, "")];
    Resource { memory, virtual_cores: cores as i32, resource_value_map }
}
