//! The scheduler port: it knows an AM by its token, and hands each call to that attempt's session.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::RwLock;
use plait_ipc::{Admission, Endpoints, Exception, Protection, Request, Security, Service, TokenGrant, class};
use plait_policy::SubclusterId;
use plait_proto::protocol;
use plait_proto::yarn::{AmrmTokenIdentifier, ApplicationAttemptId};
use prost::Message;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Home;
use crate::driver::{self, Call, Mailbox};
use crate::metrics::METRICS;
use crate::records::Records;
use crate::routers::Routers;
use crate::session::{Method, Session, Settings, Time};
use crate::token_files::{self, Launch};

/// What all sessions share.
pub(crate) struct Proxy {
    pub sessions: DashMap<ApplicationAttemptId, Arc<Mailbox>>,
    pub routers: Routers,
    pub records: Records,
    pub drivers: TaskTracker,
    pub stop: CancellationToken,
    pub started: Instant,
    /// A home keeps its place, which a [`Launch`] names.
    homes: RwLock<Arc<[Home]>>,
    /// By addresses, so that after a failover one session finds the active RM for all.
    endpoints: DashMap<Vec<String>, Endpoints>,
    settings: Settings,
}

impl Proxy {
    pub(crate) fn new(
        homes: Vec<Home>,
        routers: Routers,
        records: Records,
        settings: Settings,
        stop: CancellationToken,
    ) -> Self {
        Self {
            sessions: DashMap::new(),
            routers,
            records,
            drivers: TaskTracker::new(),
            stop,
            started: Instant::now(),
            homes: RwLock::new(homes.into()),
            endpoints: DashMap::new(),
            settings,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.started.elapsed()
    }

    fn homes(&self) -> Arc<[Home]> {
        self.homes.read().clone()
    }

    pub(crate) fn serve_home(&self, home: Home) {
        let mut current = self.homes.write();
        let mut homes = current.to_vec();
        match homes.iter_mut().find(|known| known.id == home.id) {
            Some(known) => *known = home,
            None => homes.push(home),
        }
        *current = homes.into();
    }

    pub(crate) fn is_home(&self, subcluster: &SubclusterId) -> bool {
        self.homes().iter().any(|home| home.id == *subcluster)
    }

    /// A sub-cluster that is a home here goes by the configuration, and any other by what the Routers said.
    pub(crate) fn endpoints(&self, subcluster: &SubclusterId, schedulers: &[String]) -> Endpoints {
        let (addresses, protection) = match self.homes().iter().find(|home| home.id == *subcluster) {
            Some(home) => (home.rms.iter().map(|rm| rm.scheduler.clone()).collect(), protection_for([home])),
            // The AM reaches that cluster's nodes with its home's settings, so the two must have a level in common.
            None => (schedulers.to_vec(), protection_for(&*self.homes())),
        };
        let connect = |addresses| Endpoints::new(addresses).with_security(Security::for_tokens(protection));
        self.endpoints.entry(addresses.clone()).or_insert_with(|| connect(addresses)).clone()
    }

    /// Starts each stored session, and returns the files of those that it could not.
    pub(crate) async fn recover(self: &Arc<Self>) -> io::Result<Vec<PathBuf>> {
        let mut unrecovered = Vec::new();
        for (path, record) in self.records.load().await? {
            match record.and_then(|record| self.restore(&record)) {
                Ok(session) => {
                    tracing::info!(app = %session.attempt().application_id, "took up a running AM");
                    self.run(session, true);
                }
                Err(error) => {
                    let path = self.records.set_aside(path).await;
                    tracing::error!(path = %path.display(), %error, "cannot take up an AM, so its attempt will fail");
                    unrecovered.push(path);
                }
            }
        }
        Ok(unrecovered)
    }

    fn restore(&self, record: &[u8]) -> io::Result<Session> {
        let session = Session::restore(record, self.settings, self.now()).map_err(io::Error::other)?;
        if !self.is_home(session.home()) {
            return Err(io::Error::other(format!("this proxy no longer serves sub-cluster {}", session.home())));
        }
        Ok(session)
    }

    /// Keeps the attempt's running session, if it has one by now.
    fn run(self: &Arc<Self>, session: Session, confirmed: bool) -> Arc<Mailbox> {
        let entry = self.sessions.entry(session.attempt());
        entry.or_insert_with(|| driver::spawn(self.clone(), session, confirmed)).clone()
    }

    fn mailbox(&self, attempt: ApplicationAttemptId) -> Option<Arc<Mailbox>> {
        self.sessions.get(&attempt).map(|mailbox| mailbox.clone())
    }

    async fn launch(&self, attempt: ApplicationAttemptId, identifier: Bytes) -> Result<Launch, Exception> {
        let homes = self.homes();
        let found = tokio::task::spawn_blocking(move || token_files::find(&homes, attempt, &identifier)).await;
        found.ok().flatten().ok_or_else(|| {
            invalid_token(format!(
                "The AMRMProxy has no such token of {attempt}. It serves only the AMs that its own NodeManager \
                 starts: check its local dirs. An unmanaged AM must call its home ResourceManager."
            ))
        })
    }
}

pub(crate) struct Scheduler(pub Arc<Proxy>);

impl Service for Scheduler {
    fn protocol(&self) -> &'static str {
        protocol::SCHEDULER
    }

    fn admission(&self) -> Admission {
        Admission { simple: false, protection: protection_for(&*self.0.homes()), ..Admission::default() }
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        let attempt = attempt_of(&identifier)?;
        let token = match self.0.mailbox(attempt).and_then(|mailbox| mailbox.current_tokens()) {
            Some(tokens) => {
                tokens.into_iter().find(|token| token.identifier == identifier).ok_or_else(|| foreign(attempt))?
            }
            None => self.0.launch(attempt, identifier).await?.token,
        };
        Ok(TokenGrant { password: token.password, user: attempt.to_string() })
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let (Request { caller, method, body, .. }, began) = (request, Instant::now());
        let method = Method::named(&method).ok_or_else(|| Exception::no_such_method(&method, protocol::SCHEDULER))?;
        let token = caller.token.as_ref().ok_or_else(|| invalid_token("An AM must sign in with its token.".into()))?;
        let attempt = attempt_of(&token.identifier)?;
        // A session that is just ending drops the call, and its successor gets it.
        while !self.0.stop.is_cancelled() {
            let mailbox = match self.0.mailbox(attempt) {
                Some(mailbox) => mailbox,
                None => {
                    let Launch { home, container, token, .. } =
                        self.0.launch(attempt, token.identifier.clone()).await?;
                    let home = self.0.homes()[home].id.clone();
                    self.0.run(Session::new(container, token, home, self.0.settings, self.0.now()), false)
                }
            };
            let (reply, replied) = oneshot::channel();
            if mailbox.calls.send(Call { caller: caller.clone(), method, body: body.clone(), reply }).await.is_ok()
                && let Ok(result) = replied.await
            {
                METRICS.answered(began);
                return result;
            }
        }
        Err(Exception::new(class::STANDBY, "The AMRMProxy is stopping."))
    }
}

fn protection_for<'a>(homes: impl IntoIterator<Item = &'a Home>) -> Vec<Protection> {
    Protection::for_all(homes.into_iter().flat_map(|home| &home.rms).map(|rm| &rm.security))
}

fn attempt_of(identifier: &[u8]) -> Result<ApplicationAttemptId, Exception> {
    let decoded = AmrmTokenIdentifier::decode(identifier);
    decoded.map(|it| it.app_attempt_id).map_err(|_| invalid_token("This is not an AM's token.".into()))
}

pub(crate) fn foreign(attempt: ApplicationAttemptId) -> Exception {
    invalid_token(format!("This is not a current token of {attempt}."))
}

fn invalid_token(message: String) -> Exception {
    Exception::new(class::INVALID_TOKEN, message)
}
