//! Runs one session: a task that feeds it calls, answers and the time, and carries out its actions in order.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered, StreamFuture};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use plait_ipc::{Caller, Client, Exception, Identity};
use plait_policy::SubclusterId;
use plait_proto::protocol;
use plait_proto::yarn::{ApplicationAttemptId, Token};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep_until;

use crate::metrics::METRICS;
use crate::records::Record;
use crate::routers::Asker;
use crate::service::{Proxy, foreign};
use crate::session::{Action, CallId, Input, Method, Notice, Session, Time};

/// An allocate call that times out is just sent again, to the other RM of a pair if that one has taken over.
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// An RM answers a managed AM's registration only once, so that answer is worth a long wait.
const REGISTER_TIMEOUT: Duration = Duration::from_secs(110);
/// A quiet session would otherwise stay unsaved for good, after a moment of a full disk.
const SAVE_AGAIN_AFTER: Duration = Duration::from_secs(1);
const WAITING_CALLS: usize = 8;
/// An RM takes its current key and the next. One more covers a token that the AM has yet to fetch.
const CURRENT_TOKENS: usize = 3;

type Reply = oneshot::Sender<Result<Bytes, Exception>>;

pub(crate) struct Call {
    pub caller: Arc<Caller>,
    pub method: Method,
    pub body: Bytes,
    pub reply: Reply,
}

/// A session as the port sees it.
pub(crate) struct Mailbox {
    pub calls: mpsc::Sender<Call>,
    tokens: Mutex<Option<Vec<Token>>>,
}

impl Mailbox {
    /// The tokens that a new connection may show. `None` until the home has confirmed the first.
    pub(crate) fn current_tokens(&self) -> Option<Vec<Token>> {
        self.tokens.lock().clone()
    }

    fn admit(&self, tokens: &[Token]) {
        let (current, mut admitted) = (&tokens[tokens.len().saturating_sub(CURRENT_TOKENS)..], self.tokens.lock());
        if admitted.as_deref() != Some(current) {
            *admitted = Some(current.to_vec());
        }
    }
}

struct Driver {
    proxy: Arc<Proxy>,
    mailbox: Arc<Mailbox>,
    attempt: ApplicationAttemptId,
    session: Session,
    save_again_at: Option<Time>,
    record: Record,
    last_call: CallId,
    replies: Vec<(CallId, Reply)>,
    clients: Vec<(SubclusterId, Client)>,
    pending: FuturesUnordered<BoxFuture<'static, Input>>,
    /// One stream at most. In here it is polled only when it has news, and not at every heartbeat.
    views: FuturesUnordered<StreamFuture<BoxStream<'static, Input>>>,
}

pub(crate) fn spawn(proxy: Arc<Proxy>, session: Session, confirmed: bool) -> Arc<Mailbox> {
    let (calls, inbox) = mpsc::channel(WAITING_CALLS);
    let mailbox = Arc::new(Mailbox { calls, tokens: Mutex::default() });
    if confirmed {
        mailbox.admit(session.master_tokens());
    }
    let driver = Driver {
        proxy: proxy.clone(),
        mailbox: mailbox.clone(),
        attempt: session.attempt(),
        record: proxy.records.of(session.attempt()),
        session,
        save_again_at: None,
        last_call: 0,
        replies: Vec::new(),
        clients: Vec::new(),
        pending: FuturesUnordered::new(),
        views: FuturesUnordered::new(),
    };
    METRICS.sessions.inc();
    proxy.drivers.spawn(driver.run(inbox));
    mailbox
}

impl Driver {
    async fn run(mut self, mut inbox: mpsc::Receiver<Call>) {
        let mut stopped = pin!(self.proxy.stop.clone().cancelled_owned());
        let mut timer = pin!(sleep_until(self.proxy.started));
        while self.act().await {
            // A timer that fires early costs one idle tick, which is cheaper than moving it at every heartbeat.
            let deadline = self.proxy.started + self.save_again_at.into_iter().fold(self.session.deadline(), Time::min);
            if timer.is_elapsed() || deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
            let input = tokio::select! {
                biased;
                Some(input) = self.pending.next() => input,
                Some(call) = inbox.recv() => self.take(call),
                () = &mut timer => Input::Tick,
                Some((Some(input), views)) = self.views.next() => {
                    self.views.push(views.into_future());
                    input
                }
                () = &mut stopped => return,
            };
            self.session.handle(input, self.proxy.now());
            if !self.session.is_running() {
                self.views.clear();
            }
        }
        if let Err(error) = self.record.delete().await {
            tracing::warn!(app = %self.attempt.application_id, attempt = self.attempt.attempt_id, %error, "cannot delete an ended session's record");
        }
    }

    /// A connection may have signed in before the session began, with a token that a user planted.
    fn take(&mut self, Call { caller, method, body, reply }: Call) -> Input {
        let is_shown = |token: &Token| {
            caller.token.as_ref().is_some_and(|it| it.identifier == token.identifier && it.password == token.password)
        };
        if !self.session.master_tokens().iter().any(is_shown) {
            let _ = reply.send(Err(foreign(self.attempt)));
            return Input::Tick;
        }
        self.last_call += 1;
        self.replies.push((self.last_call, reply));
        Input::Master { call: self.last_call, method, body }
    }

    /// Returns whether the session goes on.
    async fn act(&mut self) -> bool {
        if self.save_again_at.is_some_and(|due| due <= self.proxy.now()) {
            self.save().await;
        }
        while let Some(action) = self.session.poll() {
            let answer = match action {
                Action::End => return false,
                Action::Save => {
                    self.save().await;
                    continue;
                }
                Action::Reply { call, result } => {
                    if let Some(index) = self.replies.iter().position(|(id, _)| *id == call) {
                        // The AM may have hung up. It gets the same reply when it calls again.
                        let _ = self.replies.swap_remove(index).1.send(result);
                    }
                    continue;
                }
                Action::Watch => {
                    let views = self.proxy.routers.watch(self.attempt, self.session.home(), self.session.queue());
                    self.views.push(views.boxed().into_future());
                    continue;
                }
                Action::Report { subcluster, notice } => {
                    self.log(&subcluster, &notice);
                    continue;
                }
                Action::Call { subcluster, method, body } => self.call(subcluster, method, body).boxed(),
                Action::Verify => {
                    let client = self.connect(self.session.home());
                    async move { Input::Verified(client.connect(CALL_TIMEOUT).await) }.boxed()
                }
                Action::Survey { queues, places } => self.proxy.routers.clone().survey(queues, places).boxed(),
                Action::Meter(usage) => self.proxy.routers.clone().meter(self.attempt.application_id, usage).boxed(),
                Action::Open { subcluster, acls } => self.asker().open(subcluster, acls).boxed(),
                Action::Publish { subcluster, token } => self.asker().publish(subcluster, token).boxed(),
            };
            self.pending.push(answer);
        }
        true
    }

    async fn save(&mut self) {
        self.mailbox.admit(self.session.master_tokens());
        let (state, nodes) = self.session.record_in_parts();
        let saved = self.record.save(state, nodes).await;
        if let (Err(error), None) = (&saved, self.save_again_at) {
            tracing::error!(app = %self.attempt.application_id, attempt = self.attempt.attempt_id, %error, "cannot save a session, so for now it would not survive a restart");
        }
        self.save_again_at = saved.err().map(|_| self.proxy.now() + SAVE_AGAIN_AFTER);
    }

    fn call(&mut self, subcluster: SubclusterId, method: Method, body: Bytes) -> impl Future<Output = Input> + use<> {
        let (token, schedulers) = self.route(&subcluster);
        let is_current = |client: &Client| {
            matches!(client.identity(), Identity::Token(used) if used == token)
                && (client.endpoints().addresses() == schedulers || self.proxy.is_home(&subcluster))
        };
        let known = self.clients.iter().find(|(id, client)| *id == subcluster && is_current(client));
        let client = known.map(|(_, client)| client.clone()).unwrap_or_else(|| {
            let client = self.connect(&subcluster);
            self.clients.retain(|(id, _)| *id != subcluster);
            self.clients.push((subcluster.clone(), client.clone()));
            client
        });
        let timeout = if method == Method::Register { REGISTER_TIMEOUT } else { CALL_TIMEOUT };
        async move { Input::Answered { result: client.forward(method.name(), body, timeout).await, subcluster } }
    }

    fn route(&self, subcluster: &SubclusterId) -> (&Token, &[String]) {
        self.session.route(subcluster).expect("a session calls only where it has a token")
    }

    fn connect(&self, subcluster: &SubclusterId) -> Client {
        let (token, schedulers) = self.route(subcluster);
        Client::new(self.proxy.endpoints(subcluster, schedulers), protocol::SCHEDULER, Identity::Token(token.clone()))
    }

    fn asker(&self) -> Asker {
        let home = self.session.home();
        Asker { routers: self.proxy.routers.clone(), home: home.clone(), master_token: self.route(home).0.clone() }
    }

    fn log(&self, subcluster: &SubclusterId, notice: &Notice) {
        METRICS.noticed(notice);
        match notice {
            Notice::Joined | Notice::Restarted | Notice::Recalled(_) => {
                tracing::info!(app = %self.attempt.application_id, attempt = self.attempt.attempt_id, %subcluster, "{notice}")
            }
            _ => {
                tracing::warn!(app = %self.attempt.application_id, attempt = self.attempt.attempt_id, %subcluster, "{notice}")
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.proxy.sessions.remove(&self.attempt);
        METRICS.sessions.dec();
    }
}
