//! Who changed what.

use serde::{Deserialize, Serialize};

use crate::backend::Table;
use crate::store::{END, decode};
use crate::{Result, Store};

const RECORDS: Table = Table("audit");
const COUNT: Table = Table("audit-count");
const RECORDS_KEPT: u64 = 100_000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AuditRecord {
    /// Counts from 1. The store sets it.
    pub number: u64,
    pub time_ms: i64,
    pub author: String,
    /// What the author showed.
    pub proof: String,
    pub address: String,
    pub action: String,
    pub detail: String,
}

impl Store {
    pub async fn audit(&self, record: &AuditRecord) -> Result<()> {
        let append = self.tables.change(COUNT, "last".into(), |last: Option<u64>, batch| {
            let number = last.unwrap_or(0) + 1;
            batch.put(COUNT, "last".into(), &number);
            batch.put(RECORDS, key(number), &AuditRecord { number, ..record.clone() });
            batch.delete(RECORDS, key(number.saturating_sub(RECORDS_KEPT)));
            Ok(())
        });
        append.await
    }

    /// Newest first, and at most 1,000 at a time.
    pub async fn audit_records(&self, before: Option<u64>, limit: usize) -> Result<Vec<AuditRecord>> {
        let entries = self.tables.scan(RECORDS, String::new(), before.map_or(END.into(), key), limit).await?;
        entries.iter().map(|(key, value)| decode(RECORDS, key, value)).collect()
    }
}

fn key(number: u64) -> String {
    format!("{number:020}")
}
