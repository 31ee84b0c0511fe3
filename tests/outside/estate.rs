//! The lab that most tests share: two stock clusters of 2 GB behind `plait up`.

use plait_harness::{Client, Cluster, Lab, Lease, Plait, Router, Scheduler, Shared};

pub(crate) struct Estate {
    /// `sc1` runs the Capacity scheduler, and `sc2` the Fair scheduler.
    pub lab: Lab,
    pub up: Router,
    /// Stock clients that talk to Plait.
    pub client: Client,
}

pub(crate) fn plait(lab: &Lab) -> Plait {
    Plait::new(env!("CARGO_BIN_EXE_plait"), lab.sandbox())
}

/// A policy under which every job's home is `id`, and it may span to both `sc1` and `sc2`.
pub(crate) fn home_in(id: &str) -> String {
    format!("[queue.\"*\"]\nroute = \"priority\"\nweights = {{ {id} = 1 }}\nspan_weights = {{ sc1 = 1, sc2 = 1 }}\n")
}

impl Estate {
    /// Sole use of the shared estate: idle, and under the default policy. Leave its daemons running and its jobs ended.
    pub(crate) async fn shared() -> Lease<'static, Self> {
        static ESTATE: Shared<Estate> = Shared::empty();
        let estate = ESTATE.lease(Self::start).await;
        estate.up.apply_policy("[queue.\"*\"]").await;
        estate.lab.idle().await;
        estate
    }

    /// `plait up` in front of a proxied lab of the test's own.
    pub(crate) async fn over(lab: Lab) -> Self {
        let up = plait(&lab).up(&lab).await;
        Self { client: lab.client(&up.client_settings()), up, lab }
    }

    async fn start() -> Self {
        let lab = Lab::builder("estate")
            .cluster(Cluster::new("sc1", Scheduler::Capacity))
            .cluster(Cluster::new("sc2", Scheduler::Fair))
            .proxied();
        Self::over(lab.start().await).await
    }
}
