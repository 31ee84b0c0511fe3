//! What a database server says of itself.

use ::redis::InfoDict;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ServerInfo {
    /// It logs each write to disk.
    pub append_only: bool,
    /// Its last attempt to write to disk failed.
    pub disk_failed: bool,
    /// The policy by which it drops keys when it is full, if it does.
    pub eviction: Option<String>,
    pub replicas: u32,
    pub clock_ms: Option<i64>,
}

impl From<InfoDict> for ServerInfo {
    fn from(info: InfoDict) -> Self {
        let failed = |key| info.get::<String>(key).is_some_and(|status| status != "ok");
        Self {
            append_only: info.get::<u8>("aof_enabled") == Some(1),
            disk_failed: failed("aof_last_write_status") || failed("rdb_last_bgsave_status"),
            eviction: info.get::<String>("maxmemory_policy").filter(|policy| policy != "noeviction"),
            replicas: info.get("connected_slaves").unwrap_or_default(),
            clock_ms: info.get::<i64>("server_time_usec").map(|micros| micros / 1000),
        }
    }
}
