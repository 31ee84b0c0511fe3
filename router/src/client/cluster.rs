//! The calls about the whole cluster: nodes, labels, queues and tokens.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{CallError, class};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{GetQueueInfoRequest, GetQueueInfoResponse, QueueInfo};

use super::Call;
use super::listing::Rows;
use crate::merge::{Part, Rules, merge, tables};
use crate::{Result, Upstream};

/// How an RM says that another issued a token. Both come wrapped in a `YarnException`.
const NOT_THE_ISSUER: [&str; 2] = [class::INVALID_TOKEN, "wrong password"];

impl Call<'_> {
    pub(super) async fn merged(&self, rules: &Rules) -> Result<Bytes> {
        let gathered = self.router.gather(|upstream| self.forward(upstream)).await?;
        self.merge(rules, &gathered.answers)
    }

    pub(super) fn merge(&self, rules: &Rules, replies: &[(Arc<Upstream>, Bytes)]) -> Result<Bytes> {
        match replies {
            [(_, only)] => Ok(only.clone()),
            _ => Ok(merge(rules, &self.parts(replies))?.into()),
        }
    }

    pub(super) fn parts<'a>(&self, replies: &'a [(Arc<Upstream>, Bytes)]) -> Vec<Part<'a>> {
        let federation = self.router.federation();
        replies.iter().map(|(upstream, message)| Part { message, size: federation.size(&upstream.id) }).collect()
    }

    pub(super) async fn queue(&self) -> Result<Bytes> {
        const QUEUE: u32 = GetQueueInfoResponse::QUEUE_INFO;
        let request: GetQueueInfoRequest = self.decode()?;
        let ask = |upstream: Arc<Upstream>| {
            let renamed = self.router.queue_in(&self.user, &request.queue_name, &upstream.id);
            self.send_renamed(upstream, &[GetQueueInfoRequest::QUEUE_NAME], renamed)
        };
        let replies = match request.sub_cluster_id().trim() {
            "" => self.router.gather(ask).await?.answers,
            id => {
                let only = [self.router.federation().upstream(id)?.clone()];
                vec![(only[0].clone(), self.router.at_holder(&only, |_| false, ask).await?)]
            }
        };

        // An RM that lacks the queue answers with an empty reply.
        let replies = self.parts(&replies);
        let mut queues = Vec::new();
        for reply in &replies {
            let queue = wire::find(reply.message, QUEUE)?.and_then(Value::bytes);
            queues.extend(queue.map(|message| Part { message, ..*reply }));
        }
        let mut out = wire::without(&merge(&tables::FIRST, &replies)?, &[QUEUE])?;
        if !queues.is_empty() {
            let rows = Rows::read(&queues, QueueInfo::APPLICATIONS)?;
            let mut queue = merge(&tables::QUEUE, &rows.rests())?;
            rows.write(&mut queue, QueueInfo::APPLICATIONS, &self.router.web_url)?;
            wire::put(&mut out, QUEUE, Value::Bytes(&queue));
        }
        Ok(out.into())
    }

    /// With security off, an RM issues delegation tokens to anyone, and only that RM can renew or cancel them.
    pub(super) async fn at_issuer(&self) -> Result<Bytes> {
        let denies = |error: &CallError| NOT_THE_ISSUER.iter().any(|words| error.to_string().contains(words));
        self.router.at_holder(&self.router.federation().upstreams, denies, |upstream| self.forward(upstream)).await
    }
}
