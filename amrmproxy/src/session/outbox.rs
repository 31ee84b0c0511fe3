//! What waits for the AM's next call, and how the RMs' replies merge into one.

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use plait_policy::convert_units;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{
    AllocateResponse as Reply, ContainerId, EnhancedHeadroom, PreemptionContainer, PreemptionMessage, Priority,
    RegisterApplicationMasterResponse as Welcome, Resource,
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::ledger::Claim;
use super::link::Gauges;
use super::messages::Granted;
use super::{HOME, Session, SiteIndex};

/// What a message of the usual size gains as a field.
pub(super) const KEY_AND_LENGTH: usize = 3;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Outbox {
    /// These can still be taken back, so that the AM never sees them.
    pub grants: BTreeMap<ContainerId, Grant>,
    /// Containers of earlier attempts.
    pub inherited: Vec<Bytes>,
    pub nm_tokens: Vec<Bytes>,
    /// Whole fields of the reply: completions, updates and the like.
    fields: BytesMut,
    /// The home's latest word on these stands in every reply.
    pub priority: Bytes,
    pub collector: Bytes,
    /// Whole fields from the home that we do not know.
    #[serde(skip)]
    pub unknown: Vec<u8>,
    /// Each RM's latest message. RMs repeat them for as long as they mean them.
    #[serde(skip)]
    pub preemptions: BTreeMap<SiteIndex, PreemptionMessage>,
    #[serde(skip)]
    pub prune_ledger: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub site: SiteIndex,
    pub container: Bytes,
    /// Absent if it answers a scheduling request.
    pub claim: Option<Claim>,
}

impl Grant {
    pub(super) fn read(&self) -> Granted {
        Granted::read(self.container.clone()).expect("it was read when it arrived")
    }
}

impl Outbox {
    pub(super) fn add(&mut self, number: u32, message: &[u8]) {
        wire::put(&mut self.fields, number, Value::Bytes(message));
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.fields.reserve(bytes);
    }

    /// The application's, as the home last gave it. Higher is more important.
    pub(super) fn priority(&self) -> i32 {
        Priority::decode(&*self.priority).unwrap_or_default().priority
    }

    /// About how many bytes a reply will take, so that it is not moved as it grows.
    pub(super) fn reply_bytes(&self) -> usize {
        const GAUGES: usize = 128;
        let messages = self.grants.values().map(|grant| &grant.container).chain(&self.nm_tokens);
        GAUGES + self.fields.len() + messages.map(|message| KEY_AND_LENGTH + message.len()).sum::<usize>()
    }

    fn has_news(&self) -> bool {
        !(self.grants.is_empty() && self.inherited.is_empty() && self.nm_tokens.is_empty() && self.fields.is_empty())
    }
}

fn put_all<'a>(out: &mut Vec<u8>, number: u32, messages: impl IntoIterator<Item = &'a Bytes>) {
    messages.into_iter().for_each(|message| wire::put(out, number, Value::Bytes(message)));
}

impl Session {
    /// The home's register reply, with what earlier attempts left in any sub-cluster.
    pub(super) fn merge_welcome(&mut self) -> Bytes {
        let mut out = self.master.confirmation.as_deref().unwrap_or_default().to_vec();
        put_all(&mut out, Welcome::CONTAINERS_FROM_PREVIOUS_ATTEMPTS, &std::mem::take(&mut self.outbox.inherited));
        // They stay for the first allocate reply too, because MapReduce ignores them here.
        put_all(&mut out, Welcome::NM_TOKENS_FROM_PREVIOUS_ATTEMPTS, &self.outbox.nm_tokens);
        out.into()
    }

    pub(super) fn merge_reply(&mut self, response_id: i32) -> Bytes {
        let mut out = Vec::with_capacity(self.outbox.reply_bytes());
        wire::put(&mut out, Reply::RESPONSE_ID, i64::from(response_id).into());
        self.put_gauges(&mut out);
        if let Some(preemption) = self.merge_preemptions() {
            wire::put_message(&mut out, Reply::PREEMPT, &preemption);
        }

        let outbox = &mut self.outbox;
        wire::put(&mut out, Reply::APPLICATION_PRIORITY, Value::Bytes(&outbox.priority));
        put_all(&mut out, Reply::COLLECTOR_INFO, Some(&outbox.collector).filter(|it| !it.is_empty()));
        out.append(&mut outbox.unknown);
        if outbox.has_news() {
            put_all(&mut out, Reply::ALLOCATED_CONTAINERS, outbox.grants.values().map(|grant| &grant.container));
            put_all(&mut out, Reply::CONTAINERS_FROM_PREVIOUS_ATTEMPTS, &std::mem::take(&mut outbox.inherited));
            put_all(&mut out, Reply::NM_TOKENS, &std::mem::take(&mut outbox.nm_tokens));
            out.extend_from_slice(&std::mem::take(&mut outbox.fields));
            outbox.grants.clear();
            outbox.prune_ledger = true;
            self.unsaved = true;
        }
        if std::mem::take(&mut outbox.prune_ledger) {
            self.ledger.prune();
        }
        out.into()
    }

    /// Headroom, nodes and load are sums of each answering RM's last figures.
    fn put_gauges(&self, out: &mut Vec<u8>) {
        let gauges = || {
            let counted = self.links().filter(|(site, link)| *site == HOME || link.is_answering(self.now));
            counted.map(|(_, link)| &link.gauges)
        };
        let sum = |of: fn(&Gauges) -> i32| gauges().map(of).fold(0, i32::saturating_add);
        wire::put(out, Reply::NUM_CLUSTER_NODES, i64::from(sum(|it| it.nodes)).into());
        let load =
            EnhancedHeadroom { total_pending_count: sum(|it| it.pending), total_active_cores: sum(|it| it.cores) };
        wire::put_message(out, Reply::ENHANCED_HEADROOM, &load);

        let leeway = self.leeway();
        match (gauges().next(), gauges().nth(1)) {
            (Some(home), None) if leeway.is_unlimited() => wire::put(out, Reply::LIMIT, Value::Bytes(&home.limit)),
            _ => {
                let mut headroom = gauges().map(Gauges::headroom).fold(Resource::default(), add);
                leeway.cap(&mut headroom);
                wire::put_message(out, Reply::LIMIT, &headroom);
            }
        }
    }

    fn merge_preemptions(&mut self) -> Option<PreemptionMessage> {
        let mut merged = PreemptionMessage::default();
        for (site, mut message) in std::mem::take(&mut self.outbox.preemptions) {
            let is_held = |container: &PreemptionContainer| self.containers.site_of(container.id) == Some(site);
            message.strict_contract.iter_mut().for_each(|contract| contract.container.retain(is_held));
            message.contract.iter_mut().for_each(|contract| contract.container.retain(is_held));
            // Protobuf's merge joins the lists of both contracts.
            merged.merge(message.encode_to_vec().as_slice()).expect("it was encoded just now");
        }
        let recalled = self.meter.iter().flat_map(|meter| meter.recalled());
        for id in recalled.filter(|id| self.containers.site_of(*id).is_some()) {
            merged.strict_contract.get_or_insert_default().container.push(PreemptionContainer { id });
        }
        (merged != PreemptionMessage::default()).then_some(merged)
    }
}

/// One RM's negative headroom takes nothing from another's.
fn add(mut sum: Resource, part: Resource) -> Resource {
    sum.memory = sum.memory.saturating_add(part.memory.max(0));
    sum.virtual_cores = sum.virtual_cores.saturating_add(part.virtual_cores.max(0));
    for mut entry in part.resource_value_map {
        entry.value = entry.value.max(0);
        match sum.resource_value_map.iter_mut().find(|known| known.key == entry.key) {
            Some(known) => {
                known.value = known.value.saturating_add(convert_units(entry.value, &entry.units, &known.units))
            }
            None => sum.resource_value_map.push(entry),
        }
    }
    sum
}
