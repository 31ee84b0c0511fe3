//! The record that each of an operator's changes leaves, in the log and in the store.

use std::net::SocketAddr;

use plait_ipc::Caller;
use plait_store::{AuditRecord, now_ms};

use crate::Router;

/// Who makes a change.
#[derive(Debug, Clone)]
pub(crate) struct Actor {
    pub name: String,
    /// What stands behind the name. With `secret` and `none`, it is only what the caller said.
    pub proof: String,
    pub peer: SocketAddr,
}

impl From<&Caller> for Actor {
    fn from(caller: &Caller) -> Self {
        let proof = match (&caller.principal, &caller.token) {
            (Some(principal), _) => format!("kerberos {principal}"),
            (None, Some(_)) => "token".to_owned(),
            (None, None) => "none".to_owned(),
        };
        Self { name: caller.user.clone(), proof, peer: caller.peer }
    }
}

impl Router {
    /// Call it once the change is made. The log has the record even if the store is away.
    pub(crate) async fn audit(&self, actor: &Actor, action: &str, detail: &str) {
        let record = AuditRecord {
            time_ms: now_ms(),
            author: format!("{:.200}", actor.name),
            proof: actor.proof.clone(),
            address: actor.peer.ip().to_string(),
            action: action.to_owned(),
            detail: format!("{detail:.1200}"),
            ..AuditRecord::default()
        };
        let AuditRecord { author, proof, address, detail, .. } = &record;
        tracing::info!(target: "plait_audit", ?author, ?proof, %address, action, ?detail, "a change was made");
        if let Err(error) = self.store.audit(&record).await {
            tracing::error!(target: "plait_audit", %error, ?author, action, ?detail, "the store lacks this record");
        }
    }
}
