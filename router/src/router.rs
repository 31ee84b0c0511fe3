//! The state that all of a Router's ports share. Other modules add their methods to it.

use std::sync::Arc;
use std::time::Duration;

use plait_ipc::Identity;
use plait_store::{FootprintChanges, ListingChanges, Store, StoreError};
use tokio::time::{Instant, sleep};

use crate::control::Index;
use crate::federation::Follower;
use crate::homes::Homes;
use crate::ids::Ids;
use crate::owners::Owners;
use crate::placing::Tally;
use crate::restart::Seal;
use crate::room::Room;
use crate::security::Security;
use crate::users::Users;
use crate::{Config, Cost, Error, Federation, Health, Limits, Result, User};

const UPKEEP_PAUSE: Duration = Duration::from_millis(500);

/// The core of a Router. It knows no protocol of its callers, so RPC, REST and the control API share it.
pub struct Router {
    pub(crate) store: Store,
    pub(crate) limits: Limits,
    /// With no slash at the end.
    pub(crate) web_url: String,
    pub(crate) homes: Homes,
    pub(crate) ids: Ids,
    pub(crate) index: Index,
    pub(crate) owners: Owners,
    pub(crate) room: Room,
    pub(crate) tally: Tally,
    pub(crate) seal: Seal,
    pub(crate) security: Arc<Security>,
    follower: Follower,
    users: Users,
}

/// How much a Router holds in its caches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cached {
    pub users: u64,
    pub homes: u64,
}

impl Router {
    pub(crate) async fn new(store: Store, config: &Config, web_url: &str) -> Result<Self, StoreError> {
        let limits = config.limits;
        let security = Arc::new(Security::new(config.keyring.clone()));
        let follower = Follower::new(store.watch().await?, limits.calls_in_flight, security.clone());
        // No port may serve before it is known whether a member is secure.
        follower.current();
        Ok(Self {
            ids: Ids::lease(&store).await?,
            store,
            limits,
            web_url: web_url.trim().trim_end_matches('/').to_owned(),
            homes: Homes::new(limits.cached_homes),
            index: Index::default(),
            owners: Owners::default(),
            room: Room::new(limits.list_bytes),
            tally: Tally::default(),
            seal: Seal::new(config.sealing_secret.as_ref().unwrap_or(&config.operator_secret)),
            security,
            follower,
            users: Users::new(limits),
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn federation(&self) -> Arc<Federation> {
        self.follower.current()
    }

    /// Whether every sub-cluster has been probed, with whatever outcome.
    pub fn is_ready(&self) -> bool {
        self.federation().upstreams.iter().all(|upstream| upstream.health() != Health::Unprobed)
    }

    /// Lets a caller's request in, once the caller's rate allows it.
    pub(crate) async fn admit(&self, identity: &Identity, cost: Cost, request_bytes: usize) -> Result<User> {
        if request_bytes > self.limits.request_bytes {
            return Err(Error::TooLarge { bytes: request_bytes, limit: self.limits.request_bytes });
        }
        let user = self.users.get(identity);
        self.users.pace(&user, cost).await?;
        Ok(user)
    }

    /// For the calls that Plait itself makes for a user. They take none of that user's rate.
    pub fn user(&self, identity: &Identity) -> User {
        self.users.get(identity)
    }

    /// Drops what has expired, and counts the rest.
    pub fn sweep(&self) -> Cached {
        Cached { users: self.users.sweep(), homes: self.homes.sweep() }
    }

    /// The Router's work that no call drives. It never ends.
    pub(crate) async fn keep_up(self: Arc<Self>, mut changes: FootprintChanges, listings: ListingChanges) {
        let follow_footprints = async {
            loop {
                self.homes.note(changes.next().await);
            }
        };
        let tidy = async {
            loop {
                // Starts probing new members.
                self.federation();
                self.sweep();
                sleep(UPKEEP_PAUSE).await;
            }
        };
        let index = self.index.follow(&self.store, listings);
        tokio::join!(
            follow_footprints,
            tidy,
            index,
            self.keep_gauges(),
            self.ids.keep_slot(&self.store),
            self.restart_lost_jobs()
        );
    }

    pub(crate) fn hold(&self) -> Hold {
        Hold { deadline: Instant::now() + self.limits.hold, pause: Hold::FIRST_PAUSE }
    }
}

/// The wait of one call for something to come back, such as an RM that is failing over.
pub(crate) struct Hold {
    deadline: Instant,
    pause: Duration,
}

impl Hold {
    const FIRST_PAUSE: Duration = Duration::from_millis(50);
    const LONGEST_PAUSE: Duration = Duration::from_secs(1);

    /// Pauses before another try, or gives the error back if it will last or the time is up.
    pub(crate) async fn pause(&mut self, error: Error) -> Result<()> {
        if !error.is_transient() || Instant::now() >= self.deadline {
            return Err(error);
        }
        sleep(self.pause.mul_f64(rand::random_range(0.5..1.0))).await;
        self.pause = (self.pause * 2).min(Self::LONGEST_PAUSE);
        Ok(())
    }
}
