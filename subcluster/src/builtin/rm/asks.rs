//! What one application has asked for, and where that lets its next container go.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::Size;
use super::nodes::{Node, Nodes};

/// The name of an ask for any node.
pub(super) const ANY: &str = "*";

/// Asks with one key describe the same containers. Lower keys are served first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) priority: i32,
    pub(super) request_id: i64,
}

#[derive(Clone, Default)]
pub(super) struct Ask {
    pub(super) count: i64,
    pub(super) size: Size,
    pub(super) relax_locality: bool,
    pub(super) label: String,
}

#[derive(Default)]
pub(super) struct Asks {
    /// The asks for `*`: how many containers are wanted, and of what kind.
    totals: BTreeMap<Key, Ask>,
    /// The asks for hosts and racks. They outlive their total, as on a stock ResourceManager.
    located: BTreeMap<Key, BTreeMap<String, Ask>>,
    pub(super) blacklist: HashSet<String>,
    pub(super) pending: Size,
    pub(super) pending_containers: i64,
}

/// A container that could be granted now.
pub(super) struct Placement {
    pub(super) key: Key,
    pub(super) size: Size,
    pub(super) node: usize,
    locality: Locality,
}

#[derive(Clone, Copy)]
enum Locality {
    Host,
    Rack,
    Any,
}

impl Asks {
    /// Replaces an ask. A count of zero cancels it.
    pub(super) fn set(&mut self, key: Key, name: &str, ask: Ask) {
        if name == ANY {
            if let Some(old) = self.totals.remove(&key) {
                self.count_pending(old.size, -old.count);
            }
            if ask.count > 0 {
                self.count_pending(ask.size, ask.count);
                self.totals.insert(key, ask);
            }
        } else if ask.count > 0 {
            self.located.entry(key).or_default().insert(name.to_owned(), ask);
        } else {
            self.lower_located(key, name, i64::MAX);
        }
    }

    pub(super) fn totals(&self) -> impl Iterator<Item = &Ask> {
        self.totals.values()
    }

    /// The first ask that fits in `headroom` and on some node, as close to where it was wanted as can be.
    pub(super) fn place(&self, nodes: &Nodes, headroom: Size) -> Option<Placement> {
        self.totals.iter().filter(|(_, total)| total.size.fits_in(headroom)).find_map(|(&key, total)| {
            let usable = |node: &Node| {
                total.size.fits_in(node.free)
                    && node.label == total.label
                    && !self.blacklist.contains(&node.id.host)
                    && !self.blacklist.contains(&node.rack)
            };
            let nearby = self.located.get(&key).and_then(|located| place_nearby(located, total.size, nodes, &usable));
            let anywhere = || {
                let node = total.relax_locality.then(|| nodes.with_room(total.size).find(|node| usable(node)))??;
                Some((node.index, Locality::Any))
            };
            let (node, locality) = nearby.or_else(anywhere)?;
            Some(Placement { key, size: total.size, node, locality })
        })
    }

    /// Lowers the counts that a grant has served.
    pub(super) fn grant(&mut self, placement: &Placement, node: &Node) {
        let key = placement.key;
        if let Locality::Host = placement.locality {
            self.lower_located(key, &node.id.host, 1);
        }
        if let Locality::Host | Locality::Rack = placement.locality {
            self.lower_located(key, &node.rack, 1);
        }
        self.count_pending(placement.size, -1);
        if let Some(total) = self.totals.get_mut(&key) {
            total.count -= 1;
            if total.count == 0 {
                self.totals.remove(&key);
            }
        }
    }

    fn lower_located(&mut self, key: Key, name: &str, by: i64) {
        let Some(located) = self.located.get_mut(&key) else { return };
        match located.get_mut(name) {
            Some(ask) if ask.count > by => ask.count -= by,
            _ => drop(located.remove(name)),
        }
        if located.is_empty() {
            self.located.remove(&key);
        }
    }

    fn count_pending(&mut self, size: Size, containers: i64) {
        self.pending += size.times(containers);
        self.pending_containers += containers;
    }
}

/// A host counts only if its rack is asked for too. A rack counts only if its ask relaxes locality.
fn place_nearby(
    located: &BTreeMap<String, Ask>,
    size: Size,
    nodes: &Nodes,
    usable: &impl Fn(&Node) -> bool,
) -> Option<(usize, Locality)> {
    let mut named = located.keys().flat_map(|name| nodes.on_host(name));
    if let Some(node) = named.find(|node| usable(node) && located.contains_key(&node.rack)) {
        return Some((node.index, Locality::Host));
    }
    let relaxed = located.iter().filter(|(name, ask)| ask.relax_locality && nodes.has_rack(name));
    let racks: BTreeSet<&String> = relaxed.map(|(name, _)| name).collect();
    if racks.is_empty() {
        return None;
    }
    let node = nodes.with_room(size).find(|node| racks.contains(&node.rack) && usable(node))?;
    Some((node.index, Locality::Rack))
}
