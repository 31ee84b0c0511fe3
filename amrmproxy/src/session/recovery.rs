//! The record that carries a session over a restart of the proxy, unnoticed by the AM.
//!
//! A session is saved before the AM or an RM can act on any change. Idle heartbeats change only response ids, and
//! are not saved: the AM's next call shows its id, and an RM names its own when it gets a wrong one.

use xxhash_rust::xxh3::xxh3_64;

use super::federation::Site;
use super::{Action, Session, Settings, Time};

const MAGIC: &[u8; 8] = b"plait-s1";
const HEADER: usize = MAGIC.len() + size_of::<u64>();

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
        let mut record = Vec::with_capacity(4096);
        record.extend_from_slice(MAGIC);
        record.resize(HEADER, 0);
        // With names, so that a later version can add fields.
        rmp_serde::encode::write_named(&mut record, self).expect("a session has only plain data");
        let checksum = xxh3_64(&record[HEADER..]);
        record[MAGIC.len()..HEADER].copy_from_slice(&checksum.to_le_bytes());
        record
    }

    pub fn restore(record: &[u8], settings: Settings, now: Time) -> Result<Self, BadRecord> {
        let rest = record.strip_prefix(MAGIC).ok_or(BadRecord::Foreign)?;
        let (checksum, body) = rest.split_first_chunk().ok_or(BadRecord::Damaged)?;
        if xxh3_64(body) != u64::from_le_bytes(*checksum) {
            return Err(BadRecord::Damaged);
        }
        let stored: Self = rmp_serde::from_slice(body).map_err(|_| BadRecord::Foreign)?;
        let mut session = Self { settings, now, ..stored };
        session.master.resume();
        session.lifetime.resume(now);
        session.sites.iter_mut().for_each(Site::resume);
        session.actions.push_back(Action::Watch);
        session.advance();
        Ok(session)
    }
}
