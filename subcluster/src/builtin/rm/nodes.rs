//! The nodes, indexed so that finding room does not mean looking at all of them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use plait_proto::yarn::NodeId;

use super::{NodeSpec, Size};

pub(super) struct Node {
    pub(super) index: usize,
    pub(super) id: NodeId,
    pub(super) rack: String,
    pub(super) label: String,
    pub(super) size: Size,
    pub(super) free: Size,
    pub(super) containers: i32,
}

impl Node {
    fn rank(&self) -> (Reverse<i64>, usize) {
        (Reverse(self.free.memory_mb), self.index)
    }
}

#[derive(Default)]
pub(super) struct Nodes {
    pub(super) all: Vec<Node>,
    pub(super) total: Size,
    /// The largest container that may be asked for.
    pub(super) largest: Size,
    pub(super) labels: BTreeSet<String>,
    racks: HashSet<String>,
    by_host: HashMap<String, Vec<usize>>,
    /// Nodes with a core to spare, those with the most free memory first.
    by_room: BTreeSet<(Reverse<i64>, usize)>,
}

impl Nodes {
    pub(super) fn new(specs: Vec<NodeSpec>) -> Self {
        let mut nodes = Self::default();
        for (index, NodeSpec { host, port, rack, label, size }) in specs.into_iter().enumerate() {
            nodes.total += size;
            nodes.largest = nodes.largest.each(size, i64::max);
            nodes.labels.extend(Some(label.clone()).filter(|label| !label.is_empty()));
            nodes.racks.insert(rack.clone());
            nodes.by_host.entry(host.clone()).or_default().push(index);
            let id = NodeId { host, port: port.into() };
            let node = Node { index, id, rack, label, size, free: size, containers: 0 };
            nodes.by_room.insert(node.rank());
            nodes.all.push(node);
        }
        nodes
    }

    pub(super) fn has_rack(&self, name: &str) -> bool {
        self.racks.contains(name)
    }

    pub(super) fn on_host(&self, name: &str) -> impl Iterator<Item = &Node> {
        self.by_host.get(name).into_iter().flatten().map(|&index| &self.all[index])
    }

    /// The nodes that have room for `size`, emptiest first.
    pub(super) fn with_room(&self, size: Size) -> impl Iterator<Item = &Node> {
        let nodes = self.by_room.iter().map(|&(_, index)| &self.all[index]);
        nodes.take_while(move |node| node.free.memory_mb >= size.memory_mb).filter(move |node| size.fits_in(node.free))
    }

    /// Adds to what a node runs. Negative amounts take away.
    pub(super) fn charge(&mut self, index: usize, size: Size, containers: i32) {
        let node = &mut self.all[index];
        self.by_room.remove(&node.rank());
        node.free -= size;
        node.containers += containers;
        if node.free.vcores > 0 {
            self.by_room.insert(node.rank());
        }
    }
}
