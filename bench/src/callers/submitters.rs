//! Callers that ask for an id and submit an application, to the queue that never starts one.

use anyhow::ensure;
use async_trait::async_trait;
use http::Method;
use plait_ipc::Client;
use plait_proto::yarn::{ApplicationId, GetApplicationReportRequest};
use serde_json::json;

use super::{CALL_LIMIT, Caller, Web};
use crate::stage::jobs::{self, COMMAND, MEMORY_MB, USUAL};

const QUEUE: &str = "adhoc";

pub(super) struct Submitter {
    /// It always fetches the id, as Hadoop's Router fails every request for one over REST.
    pub client: Client,
    pub web: Option<Web>,
}

impl Submitter {
    async fn submit(&self) -> anyhow::Result<ApplicationId> {
        let Some(web) = &self.web else { return jobs::submit(&self.client, QUEUE, USUAL).await };
        let id = jobs::new_id(&self.client).await?;
        let variables: Vec<_> = jobs::environment().map(|(key, value)| json!({ "key": key, "value": value })).collect();
        let submission = json!({
            "application-id": id.to_string(),
            "application-name": format!("Nightly report {}", id.id),
            "application-type": USUAL,
            "queue": QUEUE,
            "max-app-attempts": 1,
            "resource": { "memory": MEMORY_MB, "vCores": 1 },
            "am-container-spec": { "commands": { "command": COMMAND }, "environment": { "entry": variables } },
        });
        web.send(Method::POST, "apps", submission.to_string().into()).await?;
        Ok(id)
    }
}

#[async_trait]
impl Caller for Submitter {
    async fn call(&self) -> anyhow::Result<usize> {
        self.submit().await.map(|_| 0)
    }

    async fn checked_call(&self) -> anyhow::Result<usize> {
        let application_id = self.submit().await?;
        let reply = self.client.call(&GetApplicationReportRequest { application_id }, CALL_LIMIT).await?;
        let queue = reply.application_report.queue;
        ensure!(queue.ends_with(QUEUE), "{application_id} went to the queue {queue}");
        Ok(0)
    }
}
