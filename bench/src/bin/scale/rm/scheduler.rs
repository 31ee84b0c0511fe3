//! Grants containers at a bounded rate, and ends them after a while.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use plait_ipc::{Exception, class};
use plait_proto::yarn::{AllocateRequest, AllocateResponse, ApplicationAttemptId, Priority};
use prost::Message;
use tokio::time::Instant;

use super::SLOTS_ON_A_NODE;
use super::pieces::Pieces;
use crate::estate::{self, GRANTS_A_SECOND, GRANTS_IN_A_REPLY, NODES, NodeSet};

const CONTAINER_LASTS: Duration = Duration::from_millis(3500);

pub(super) struct Scheduler {
    index: usize,
    pieces: Pieces,
    /// How many grants it may still make, as of `credited_at`. It saves up for one second at most.
    credit: f64,
    credited_at: Instant,
    running: usize,
}

#[derive(Default)]
pub(super) struct Attempt {
    response_id: i32,
    last_reply: Bytes,
    wanted: usize,
    granted: i64,
    /// Each container's number, with when it ends.
    running: VecDeque<(i64, Instant)>,
    nodes_with_tokens: NodeSet,
}

impl Scheduler {
    pub(super) fn new(index: usize) -> Self {
        Self { index, pieces: Pieces::new(index), credit: 0.0, credited_at: Instant::now(), running: 0 }
    }

    pub(super) fn running(&self) -> usize {
        self.running
    }

    /// As in a real RM, a reply holds only what was asked for in earlier calls.
    pub(super) fn allocate(
        &mut self,
        id: ApplicationAttemptId,
        attempt: &mut Attempt,
        request: AllocateRequest,
        now: Instant,
    ) -> Result<Bytes, Exception> {
        if request.response_id == attempt.response_id - 1 {
            return Ok(attempt.last_reply.clone());
        }
        if request.response_id != attempt.response_id {
            return Err(Exception::new(class::INVALID_MASTER_REQUEST, "The proxy has sent a wrong response id."));
        }
        attempt.response_id += 1;
        let mut reply = AllocateResponse {
            response_id: attempt.response_id,
            limit: Some(estate::slots((NODES * SLOTS_ON_A_NODE).saturating_sub(self.running))),
            num_cluster_nodes: NODES as i32,
            application_priority: Some(Priority::default()),
            ..Default::default()
        }
        .encode_to_vec();

        self.running -= attempt.running.len();
        let container = |number| id.container(self.index as i64, number);
        attempt.running.retain(|&(number, ends_at)| {
            let ends = now >= ends_at || request.release.iter().any(|released| released.counter() == number);
            if ends {
                self.pieces.put_completion(&mut reply, container(number));
            }
            !ends
        });
        self.credit = GRANTS_A_SECOND.min(self.credit + (now - self.credited_at).as_secs_f64() * GRANTS_A_SECOND);
        self.credited_at = now;
        let count = attempt.wanted.min(GRANTS_IN_A_REPLY).min(self.credit as usize);
        reply.reserve(count * Pieces::GRANT_BYTES);
        for node in rand::random_iter::<u32>().take(count).map(|random| random as usize % NODES) {
            attempt.granted += 1;
            // The first is the master's.
            let number = attempt.granted + 1;
            attempt.running.push_back((number, now + CONTAINER_LASTS));
            self.pieces.put_grant(&mut reply, container(number), node, attempt.nodes_with_tokens.insert(node));
        }
        self.credit -= count as f64;
        self.running += attempt.running.len();
        attempt.wanted = request.ask.last().map_or(attempt.wanted - count, |ask| ask.num_containers as usize);
        attempt.last_reply = reply.into();
        Ok(attempt.last_reply.clone())
    }
}
