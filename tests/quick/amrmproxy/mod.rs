//! Jobs that span built-in sub-clusters through a real proxy and Router. Every job is at home in `a`.
//!
//! Tests start in the order of their names. These wait on the longest timers, so it pays that they come first.

mod access;
mod ending;
mod lost_kill;
mod placing;
mod quota;
mod recovery;
mod secrets;
mod staying;
mod waiting;

use plait_harness::{asking, eventually};
use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext, ResourceRequest, YarnApplicationState};
use plait_subcluster::builtin::{self, NodeSpec, Size};

use crate::federation::{Builder, Federation, Proxy, context};

/// The size of every container, the masters' too.
const SLOT_MB: i64 = 128;

type Master = plait_harness::Master<SLOT_MB>;

fn ask(place: &str, count: i32) -> ResourceRequest {
    Master::ask(place, count)
}

struct Site {
    federation: Federation,
    proxy: Proxy,
    names: Vec<&'static str>,
}

/// Two nodes with room for `slots` containers in all.
fn with_slots(config: &mut builtin::Config, slots: i64) {
    config.nodes = NodeSpec::many(&config.id, 2, Size::new(slots / 2 * SLOT_MB, slots / 2));
}

impl Site {
    /// Sub-clusters with room for so many containers each, under the default `span`.
    async fn of(slots: &[(&'static str, i64)]) -> Self {
        Self::adjusted(slots, |_| {}).await
    }

    async fn adjusted(slots: &[(&'static str, i64)], adjust: impl Fn(&mut builtin::Config)) -> Self {
        Self::on(Federation::builder(), slots, adjust).await
    }

    async fn on(builder: Builder, slots: &[(&'static str, i64)], adjust: impl Fn(&mut builtin::Config)) -> Self {
        let add = |builder: Builder, &(name, slots): &(&str, i64)| {
            builder.builtin_with(name, |config| {
                with_slots(config, slots);
                adjust(config);
            })
        };
        let federation = slots.iter().fold(builder, add).start().await;
        let proxy = federation.start_proxy(federation.proxy_config()).await;
        let site = Self { federation, proxy, names: slots.iter().map(|(name, _)| *name).collect() };
        site.span("").await;
        site
    }

    /// Applies these span settings to every queue.
    async fn span(&self, settings: &str) {
        let equal: Vec<_> = self.names.iter().map(|name| format!("{name} = 1")).collect();
        let equal = format!("span_weights = {{ {} }}", equal.join(", "));
        let weights = if ["span_weights", "\"home\"", "\"reject\""].iter().any(|word| settings.contains(word)) {
            ""
        } else {
            &equal
        };
        self.federation.apply_policy(&format!("[queue.\"*\"]\nweights = {{ a = 1 }}\n{weights}\n{settings}")).await;
    }

    fn rm(&self, name: &str) -> &builtin::Handle {
        self.federation.subcluster(name)
    }

    async fn submit(&self, adjust: impl FnOnce(&mut ApplicationSubmissionContext)) -> ApplicationId {
        let client = self.federation.client(0);
        let mut context = context(client.new_id().await, "default");
        adjust(&mut context);
        let application = context.application_id;
        client.submit(context).await.unwrap();
        application
    }

    /// The registered master of a new job.
    async fn job(&self) -> Master {
        self.attempt(self.submit(|_| {}).await, 1, &self.proxy).await
    }

    async fn attempt(&self, application: ApplicationId, number: i32, proxy: &Proxy) -> Master {
        let attempt = application.attempt(number);
        Master::register(attempt, self.rm("a").master_token(attempt).await, proxy.handle.address).await
    }

    /// How many containers the job has in each sub-cluster, its master's aside.
    fn spread(&self, application: ApplicationId) -> Vec<usize> {
        let count = |name: &&str| self.rm(name).containers(application).len().saturating_sub(usize::from(*name == "a"));
        self.names.iter().map(count).collect()
    }

    /// Heartbeats until no RM has an ask left, and the RMs hold just the containers that the master has.
    async fn settle(&self, master: &mut Master) {
        let settled = |master: &Master| {
            self.names.iter().all(|name| self.rm(name).usage().pending_containers == 0)
                && self.spread(master.application()).iter().sum::<usize>() == master.running.len()
        };
        master.until("the RMs to agree with the master", settled).await;
    }

    async fn ends_as(&self, name: &str, application: ApplicationId, state: YarnApplicationState) {
        let has_ended = || self.rm(name).report(application).filter(|it| it.yarn_application_state().is_final());
        let report = eventually("the application to end", async || has_ended()).await;
        assert_eq!(report.yarn_application_state(), state);
    }
}
