//! The record that carries a session over a restart of the proxy, unnoticed by the AM.
//!
//! A session is saved before the AM or an RM can act on any change. Idle heartbeats change only response ids, and
//! are not saved: the AM's next call shows its id, and an RM names its own when it gets a wrong one.

use std::sync::Arc;

use bytes::Buf;
use plait_policy::SubclusterId;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use super::federation::Site;
use super::{Action, Session, Settings, Subcluster, Time};

const MAGIC: &[u8; 8] = b"plait-s1";
/// The magic, and the state's checksum and length.
const HEADER: usize = MAGIC.len() + 2 * size_of::<u64>();
const USUAL_STATE_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error("it is not a session record of this version of Plait")]
    Foreign,
    #[error("it does not match its checksum")]
    Damaged,
}

impl Session {
    /// Everything that [`Session::restore`] needs. It holds tokens.
    pub fn record(&self) -> Vec<u8> {
        let (mut record, nodes) = self.record_in_parts();
        record.extend_from_slice(nodes);
        record
    }

    /// The second part only ever grows.
    pub(crate) fn record_in_parts(&self) -> (Vec<u8>, &[u8]) {
        let mut state = Vec::with_capacity(USUAL_STATE_BYTES + self.master.kept_bytes() + self.outbox.reply_bytes());
        state.resize(HEADER, 0);
        // With names, so that a later version can add fields.
        rmp_serde::encode::write_named(&mut state, self).expect("a session has only plain data");
        let (header, body) = state.split_at_mut(HEADER);
        header.copy_from_slice([*MAGIC, xxh3_64(body).to_le_bytes(), (body.len() as u64).to_le_bytes()].as_flattened());
        (state, self.nodes.list())
    }

    pub fn restore(record: &[u8], settings: Settings, now: Time) -> Result<Self, BadRecord> {
        let (state, nodes) = split(record)?;
        let stored: Self = rmp_serde::from_slice(state).map_err(|_| BadRecord::Foreign)?;
        let mut session =
            Self { settings, now, linked_end: stored.sites.len(), weighted_end: stored.sites.len(), ..stored };
        session.nodes.refill(nodes).map_err(|_| BadRecord::Damaged)?;
        session.places.forget_sites_from(session.sites.len());
        session.master.resume();
        session.lifetime.resume(now);
        session.sites.iter_mut().for_each(Site::resume);
        session.actions.push_back(Action::Watch);
        session.advance();
        Ok(session)
    }
}

/// The state, checked, and the nodes.
fn split(record: &[u8]) -> Result<(&[u8], &[u8]), BadRecord> {
    let mut rest = record.strip_prefix(MAGIC).ok_or(BadRecord::Foreign)?;
    let checksum = rest.try_get_u64_le().ok();
    let length = rest.try_get_u64_le().ok().map(|it| it as usize);
    let parts = length.and_then(|length| rest.split_at_checked(length));
    parts.filter(|(state, _)| Some(xxh3_64(state)) == checksum).ok_or(BadRecord::Damaged)
}

/// A site with no link is of no use until a Router answers, and its view then describes it again.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredSite<I, S> {
    /// It holds the place, so that later sites keep their index.
    Unlinked(I),
    Linked(S),
}

pub(super) fn store_sites<S: Serializer>(sites: &[Site], serializer: S) -> Result<S::Ok, S::Error> {
    let needed = sites.iter().rposition(|site| site.link.is_some()).map_or(0, |last| last + 1);
    serializer.collect_seq(sites[..needed].iter().map(|site| match site.link {
        Some(_) => StoredSite::Linked(site),
        None => StoredSite::Unlinked(&site.info.id),
    }))
}

pub(super) fn restore_sites<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Site>, D::Error> {
    let restore = |stored: StoredSite<SubclusterId, Site>| match stored {
        StoredSite::Linked(site) => site,
        StoredSite::Unlinked(id) => Site { listed: false, ..Site::new(Arc::new(Subcluster::new(id))) },
    };
    Ok(Vec::deserialize(deserializer)?.into_iter().map(restore).collect())
}
