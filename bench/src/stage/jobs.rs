//! The applications that the workloads are about.

use std::{fs, path::Path};

use plait_harness::eventually;
use plait_ipc::{
    Client, Identity,
    token::{AM_RM_KIND, Credentials},
};
use plait_proto::yarn::*;

use super::{CLUSTERS, Side, Stage};
use crate::callers::CALL_LIMIT;

/// Application types, which the policy tells apart.
pub(crate) const USUAL: &str = "USUAL";
pub(crate) const AT_HOME: &str = "AT-HOME";
pub(crate) const SPANNING: &str = "SPANNING";

pub(super) const POLICY: &str = r#"
[queue.etl]
weights = { sc1 = 1 }
span_weights = { sc1 = 1, sc2 = 1 }

[[rule]]
match = { type = "AT-HOME" }
span = "home"

[[rule]]
match = { type = "SPANNING" }
span = "weighted"
"#;

pub(crate) const COMMAND: &str = "exec sleep 3600";
pub(crate) const MEMORY_MB: i64 = 128;

#[derive(Clone, Copy)]
pub(crate) struct Application {
    pub id: ApplicationId,
    pub home: usize,
}

pub(crate) fn listed_type(count: usize) -> String {
    format!("ONE-OF-{count}")
}

pub(crate) fn container_size() -> Resource {
    Resource { memory: MEMORY_MB, virtual_cores: 1, ..Default::default() }
}

/// Gives a submission a usual size, of about a kilobyte.
pub(crate) fn environment() -> impl Iterator<Item = (String, String)> {
    (0..12).map(|number| (format!("SETTING_{number}"), "/opt/warehouse/nightly/lib/*:".repeat(2)))
}

pub(crate) async fn new_id(client: &Client) -> anyhow::Result<ApplicationId> {
    Ok(client.call(&GetNewApplicationRequest {}, CALL_LIMIT).await?.application_id)
}

pub(crate) async fn submit(client: &Client, queue: &str, application_type: &str) -> anyhow::Result<ApplicationId> {
    let application_id = new_id(client).await?;
    let application_submission_context = ApplicationSubmissionContext {
        application_id,
        application_name: format!("Nightly report {}", application_id.id),
        application_type: application_type.to_owned(),
        queue: queue.to_owned(),
        max_app_attempts: 1,
        resource: Some(container_size()),
        am_container_spec: ContainerLaunchContext {
            command: vec![COMMAND.to_owned()],
            environment: environment().map(|(key, value)| StringStringMap { key, value }).collect(),
            ..Default::default()
        },
        ..Default::default()
    };
    client.call(&SubmitApplicationRequest { application_submission_context }, CALL_LIMIT).await?;
    Ok(application_id)
}

impl Stage {
    /// Hadoop's Router knows only the applications that went through it. Plait finds them by asking.
    pub(crate) async fn polled(&mut self, count: usize) -> anyhow::Result<Vec<Application>> {
        let through = if self.lab.java_router.is_some() { Side::Java } else { Side::Direct };
        self.waiting(through, USUAL, count).await
    }

    pub(super) async fn listed(&mut self, count: usize) -> anyhow::Result<()> {
        self.waiting(Side::Direct, &listed_type(count), count).await.map(drop)
    }

    async fn waiting(&mut self, through: Side, kind: &str, count: usize) -> anyhow::Result<Vec<Application>> {
        let clients = [self.client(through, 0, Identity::Own)?, self.client(through, 1, Identity::Own)?];
        let first_rm = self.client(Side::Direct, 0, Identity::Own)?;
        let known = self.waiting.entry(kind.to_owned()).or_default();
        for number in known.len()..count {
            let id = submit(&clients[number % CLUSTERS.len()], "default", kind).await?;
            known.push(Application { id, home: usize::from(!has(&first_rm, id).await) });
        }
        Ok(known[..count].to_vec())
    }

    /// Has the first sub-cluster's node start masters that only sleep, and gives their tokens for the load to use.
    pub(crate) async fn masters(&self, side: Side, kind: &str, count: usize) -> anyhow::Result<Vec<Token>> {
        let (client, first_rm) = (self.client(side, 0, Identity::Own)?, self.client(Side::Direct, 0, Identity::Own)?);
        let mut applications = Vec::new();
        while applications.len() < count {
            let id = submit(&client, "etl", kind).await?;
            // Hadoop's Router picks homes at random.
            applications.extend(has(&first_rm, id).await.then_some(id));
        }
        let mut tokens = Vec::new();
        for id in applications {
            let folder = self.lab.clusters[0].nodes[0].local_dir.join(format!("nmPrivate/{id}"));
            tokens.push(eventually(&format!("the master of {id} to start"), async || token_in(&folder)).await);
        }
        Ok(tokens)
    }
}

async fn has(rm: &Client, application_id: ApplicationId) -> bool {
    rm.call(&GetApplicationReportRequest { application_id }, CALL_LIMIT).await.is_ok()
}

fn token_in(application: &Path) -> Option<Token> {
    let container = fs::read_dir(application).ok()?.next()?.ok()?;
    let file = container.path().join(container.file_name()).with_extension("tokens");
    Credentials::read(&fs::read(file).ok()?).ok()?.of_kind(AM_RM_KIND).next().cloned()
}
