//! An open connection: calls queue their frames, and one task writes them together and hands out the replies.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use plait_proto::rpc::RpcRequestHeader;
use tokio::{
    sync::oneshot,
    time::{Instant, Sleep, sleep_until},
};

use crate::{
    CallError, frame,
    transport::{Broken, Transport},
};

/// An idle connection closes after one to two of these: before the 20 s after which a busy server would close it.
const IDLE_TIME: Duration = Duration::from_secs(8);
const MAX_QUEUED_BYTES: usize = 64 << 20;

pub(super) struct Connection {
    pub address_index: usize,
    address: String,
    protocol: &'static str,
    client_id: Bytes,
    queue: Mutex<Queue>,
    driver: AtomicWaker,
    /// It takes no new calls, and closes when the last open one ends. Set only under the queue's lock.
    retired: AtomicBool,
    given_up: AtomicBool,
}

#[derive(Default)]
struct Queue {
    frames: Vec<u8>,
    open_calls: BTreeMap<i32, Awaited>,
    /// No open call has an earlier deadline. One timer serves them all.
    first_deadline: Option<Instant>,
    last_call_id: i32,
    replies: u64,
}

/// Dropping it tells its caller that the time is up.
struct Awaited {
    reply: oneshot::Sender<Result<Bytes, CallError>>,
    deadline: Instant,
}

impl Connection {
    pub(super) fn spawn(
        transport: Transport,
        protocol: &'static str,
        client_id: Bytes,
        address: &str,
        address_index: usize,
    ) -> Arc<Self> {
        let connection = Arc::new(Self {
            address_index,
            address: address.to_owned(),
            protocol,
            client_id,
            queue: Mutex::default(),
            driver: AtomicWaker::new(),
            retired: AtomicBool::new(false),
            given_up: AtomicBool::new(false),
        });
        tokio::spawn(connection.clone().drive(transport));
        connection
    }

    pub(super) fn takes_calls(&self) -> bool {
        !self.retired.load(Ordering::Relaxed)
    }

    pub(super) fn retire(&self) {
        let _queue = self.queue.lock();
        self.retired.store(true, Ordering::Relaxed);
        self.driver.wake();
    }

    /// Retires the connection because its server seems hung or on standby, so that another is tried first.
    pub(super) fn give_up(&self) {
        self.given_up.store(true, Ordering::Relaxed);
        self.retire();
    }

    pub(super) fn was_given_up(&self) -> bool {
        self.given_up.load(Ordering::Relaxed)
    }

    pub(super) async fn call(
        &self,
        method: &str,
        request: &[u8],
        caller_context: Option<Bytes>,
        deadline: Instant,
    ) -> Result<Bytes, CallError> {
        let (sender, reply) = oneshot::channel();
        let (mut call, replies_before) = {
            let mut queue = self.queue.lock();
            if !self.takes_calls() || queue.frames.len() > MAX_QUEUED_BYTES {
                return Err(CallError::NotSent(format!("the connection to {} is closed or full", self.address)));
            }
            let id = queue.last_call_id.wrapping_add(1) & i32::MAX;
            queue.last_call_id = id;
            queue.open_calls.insert(id, Awaited { reply: sender, deadline });
            queue.first_deadline = Some(queue.first_deadline.map_or(deadline, |first| first.min(deadline)));
            let header = RpcRequestHeader { caller_context, ..frame::request_header(id, self.client_id.clone()) };
            frame::put_call(&mut queue.frames, &header, self.protocol, method, request);
            (OpenCall { connection: self, id: Some(id) }, queue.replies)
        };
        self.driver.wake();
        if let Ok(outcome) = reply.await {
            call.id = None;
            return outcome;
        }
        // A server that lost power or hangs never closes its end, so silence is the only sign.
        if self.queue.lock().replies == replies_before {
            self.give_up();
        }
        Err(CallError::Unanswered(format!("{} did not answer {method} in time", self.address)))
    }

    async fn drive(self: Arc<Self>, mut transport: Transport) {
        let (mut last_call_id, mut idle_check) = (0, Instant::now() + IDLE_TIME);
        let mut alarm = pin!(sleep_until(idle_check));
        let broken = loop {
            if let Err(broken) = poll_fn(|context| self.poll_traffic(context, &mut transport, alarm.as_mut())).await {
                break broken;
            }
            let (mut queue, now) = (self.queue.lock(), Instant::now());
            queue.open_calls.retain(|_, call| now < call.deadline);
            queue.first_deadline = queue.open_calls.values().map(|call| call.deadline).min();
            if now >= idle_check {
                idle_check = now + IDLE_TIME;
                let was_used = std::mem::replace(&mut last_call_id, queue.last_call_id) != queue.last_call_id;
                self.retired.fetch_or(!was_used && queue.open_calls.is_empty(), Ordering::Relaxed);
            }
            alarm.as_mut().reset(idle_check);
        };
        self.retire();
        let error = match broken {
            Broken::Fatal(fatal) if fatal.refuses_caller() => CallError::Remote(fatal.exception),
            cause => CallError::Unanswered(format!("lost the connection to {}: {cause}", self.address)),
        };
        for call in std::mem::take(&mut *self.queue.lock()).open_calls.into_values() {
            let _ = call.reply.send(Err(error.clone()));
        }
    }

    /// Reads and writes until the alarm rings.
    fn poll_traffic(
        &self,
        context: &mut Context<'_>,
        transport: &mut Transport,
        mut alarm: Pin<&mut Sleep>,
    ) -> Poll<Result<(), Broken>> {
        self.driver.register(context.waker());
        while let Poll::Ready(frame) = transport.poll_frame(context) {
            let (id, outcome) = frame::parse_reply(frame?)?;
            let mut queue = self.queue.lock();
            queue.replies += 1;
            if let Some(call) = queue.open_calls.remove(&id) {
                let _ = call.reply.send(outcome.map_err(CallError::Remote));
            }
        }
        loop {
            let flushed = transport.poll_flush(context)?.is_ready();
            let mut queue = self.queue.lock();
            if !self.takes_calls() && queue.open_calls.is_empty() {
                return Poll::Ready(Err(Broken::Closed));
            }
            if !flushed || queue.frames.is_empty() {
                if let Some(first) = queue.first_deadline.filter(|first| *first < alarm.deadline()) {
                    alarm.as_mut().reset(first);
                }
                return alarm.poll(context).map(Ok);
            }
            std::mem::swap(&mut queue.frames, &mut transport.outbox);
        }
    }
}

/// Forgets a call whose caller stopped waiting.
struct OpenCall<'a> {
    connection: &'a Connection,
    id: Option<i32>,
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.connection.queue.lock().open_calls.remove(&id);
            self.connection.driver.wake();
        }
    }
}
