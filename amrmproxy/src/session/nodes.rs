//! The nodes that the AM has been given in secondaries. A long job comes to know thousands, so they are kept packed.

use std::collections::HashSet;

use plait_proto::wire::{self, Malformed};
use plait_proto::yarn::NodeId;
use prost::Message;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::SiteIndex;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Nodes {
    /// A protobuf message, with each node under its site's number. It only grows, so a save need only add to it.
    #[serde(skip)]
    list: Vec<u8>,
    #[serde(skip)]
    hashes: HashSet<u64>,
    /// The sum of `hashes`.
    digest: u64,
}

impl Nodes {
    /// Returns whether it is new.
    pub(super) fn insert(&mut self, secondary: SiteIndex, node: &NodeId) -> bool {
        let end = self.list.len();
        wire::put_message(&mut self.list, secondary as u32, node);
        let hash = xxh3_64(&self.list[end..]);
        let is_new = self.hashes.insert(hash);
        if is_new {
            self.digest = self.digest.wrapping_add(hash);
        } else {
            self.list.truncate(end);
        }
        is_new
    }

    pub(super) fn of(&self, secondary: SiteIndex) -> Vec<NodeId> {
        wire::repeated(&self.list, secondary as u32).filter_map(|node| NodeId::decode(node.ok()?).ok()).collect()
    }

    pub(super) fn list(&self) -> &[u8] {
        &self.list
    }

    /// Takes back the list that was saved beside it.
    pub(super) fn refill(&mut self, list: &[u8]) -> Result<(), Malformed> {
        let saved = std::mem::take(self).digest;
        for field in wire::fields(list) {
            let field = field?;
            self.insert(field.number as SiteIndex, &field.value.message()?);
        }
        if self.digest == saved { Ok(()) } else { Err(Malformed) }
    }
}
