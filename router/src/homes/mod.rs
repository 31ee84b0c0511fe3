//! Finds an application's home: in the cache, else in the store, else by asking every sub-cluster.
//!
//! The record is a hint and the ResourceManagers know. So "not found" is said only when the recorded home says it
//! and no other has the application, or when all of them say it.

mod cache;
mod search;

use std::sync::Arc;

use cache::Entry;
pub(crate) use cache::Homes;
use plait_ipc::{CallError, class};
use plait_policy::SubclusterId;
use plait_proto::yarn::ApplicationId;
use plait_store::AppRecord;
pub(crate) use search::Search;

use crate::{Error, Failure, Result, Router, Upstream, User};

/// Where an application runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub home: SubclusterId,
    /// Ended ones too, because their usage still counts.
    pub secondaries: Vec<SubclusterId>,
    /// The home is known to have had the application, and was not merely chosen for it.
    pub(crate) confirmed: bool,
}

impl From<&AppRecord> for Footprint {
    fn from(record: &AppRecord) -> Self {
        let secondaries = record.secondaries.keys().cloned().collect();
        Self { home: record.home.clone(), secondaries, confirmed: record.accepted }
    }
}

/// Whether a call may be sent again when it is unknown whether it ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Safe,
    Unsafe,
}

enum Move {
    Call(Arc<Upstream>, Arc<Footprint>),
    /// Let this RM say that there is no such application.
    Quote(Arc<Upstream>),
    Wait(Error),
    Fail(Error),
}

impl Router {
    /// Where an application runs, as far as is known without asking its home.
    pub async fn locate(&self, user: &User, application: ApplicationId) -> Result<Arc<Footprint>> {
        let ((), footprint) = self.at_home(user, application, Repeat::Safe, |_| async { Ok(()) }).await?;
        footprint.ok_or(Error::ApplicationNotFound(application))
    }

    /// Makes a call at an application's home, and holds it while the home is away. The call must fail with
    /// `ApplicationNotFoundException` if the RM does not know the application.
    ///
    /// If no RM knows it, the call goes to one of them, which so says that in its own words. There is then no footprint.
    pub(crate) async fn at_home<T, F>(
        &self,
        user: &User,
        application: ApplicationId,
        repeat: Repeat,
        call: impl Fn(Arc<Upstream>) -> F,
    ) -> Result<(T, Option<Arc<Footprint>>)>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut known = self.recall(application).await;
        let mut hold = None;
        loop {
            let mut at_known = None;
            if let Some((home, footprint)) = known.take() {
                match call(home.clone()).await {
                    Ok(answer) => return Ok((answer, Some(footprint))),
                    Err(error) => at_known = Some((home.failure(error), footprint)),
                }
            }
            let error = match Box::pin(self.next_move(user, application, repeat, at_known, hold.is_some())).await {
                Move::Call(home, footprint) => {
                    known = Some((home, footprint));
                    continue;
                }
                Move::Quote(witness) => {
                    return Ok((call(witness.clone()).await.map_err(|error| witness.failure(error))?, None));
                }
                Move::Fail(error) => return Err(error),
                Move::Wait(error) => error,
            };
            hold.get_or_insert_with(|| self.hold()).pause(error).await?;
            known = self.recall(application).await;
        }
    }

    /// What to do when no home is known, or when the call to the known one failed.
    async fn next_move(
        &self,
        user: &User,
        application: ApplicationId,
        repeat: Repeat,
        failed: Option<(Failure, Arc<Footprint>)>,
        has_waited: bool,
    ) -> Move {
        let Some((failure, footprint)) = failed else {
            return match self.search(user, application).await {
                Search::Found(home, footprint) => Move::Call(home, footprint),
                Search::Nowhere { witness: Some(witness) } => Move::Quote(witness),
                Search::Nowhere { witness: None } => Move::Fail(Error::ApplicationNotFound(application)),
                Search::Unsure(error) => Move::Wait(error),
            };
        };
        let denied = failure.error.is(class::APPLICATION_NOT_FOUND);
        let may_repeat = failure.never_ran() || (failure.is_silence() && repeat == Repeat::Safe);
        // A home that was only chosen may since have been swapped, in a write that the store lost. One search
        // for each held call tells, and keeps a failover from loading the other RMs.
        if denied || (may_repeat && !footprint.confirmed && !has_waited) {
            match self.search(user, application).await {
                Search::Found(home, found) if home.id != footprint.home || !footprint.confirmed => {
                    return Move::Call(home, found);
                }
                // An RM that starts denies everything on its web port, until its client port opens.
                Search::Unsure(Error::HomeUnknown { application, silent })
                    if denied && silent.iter().any(|it| it.subcluster == footprint.home) =>
                {
                    return Move::Wait(Error::HomeUnknown { application, silent });
                }
                _ => {}
            }
        }
        if may_repeat { Move::Wait(failure.into()) } else { Move::Fail(failure.into()) }
    }

    /// The members in which the application has, or had, a secondary.
    pub fn secondaries(&self, footprint: &Footprint) -> Vec<Arc<Upstream>> {
        let federation = self.federation();
        footprint.secondaries.iter().filter_map(|id| federation.find(id.as_str()).cloned()).collect()
    }

    /// What the cache or the store says, unless the home that it names has left the federation.
    async fn recall(&self, application: ApplicationId) -> Option<(Arc<Upstream>, Arc<Footprint>)> {
        let footprint = match self.homes.get(application) {
            Entry::Fresh(footprint) => footprint,
            Entry::Outdated(footprint) => Box::pin(self.read(application, Some(footprint))).await?,
            Entry::Absent => Box::pin(self.read(application, None)).await?,
        };
        Some((self.federation().find(footprint.home.as_str())?.clone(), footprint))
    }

    async fn read(&self, application: ApplicationId, outdated: Option<Arc<Footprint>>) -> Option<Arc<Footprint>> {
        if self.federation().view.outage.is_some() {
            return outdated;
        }
        let stamp = self.homes.stamp(application);
        let Ok(record) = self.store.app(application).await else { return outdated };
        let footprint = record.as_ref().map(|record| Arc::new(Footprint::from(record)));
        match &footprint {
            Some(footprint) => self.homes.put(application, stamp, footprint.clone()),
            None => self.homes.forget(application),
        }
        footprint
    }
}
