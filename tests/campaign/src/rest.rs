//! A client of the REST API that moves on to the next Router when one fails, as scripts behind a balancer do.

use std::net::Ipv4Addr;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use plait_proto::yarn::ApplicationSubmissionContext;
use serde_json::json;
use tokio::time::{sleep, timeout};

/// Shorter than most faults, so that calls are repeated while their first copy is still on its way.
pub(crate) const HASTE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(300);

/// Returns once a Router has taken the job, or with the answer that turned it down.
pub(crate) async fn submit(routers: [Ipv4Addr; 2], context: &ApplicationSubmissionContext) -> Result<(), String> {
    let body = json!({
        "application-id": context.application_id,
        "application-name": context.application_name,
        "queue": context.queue,
        "max-app-attempts": context.max_app_attempts,
        "resource": context.resource.as_ref().map(|it| json!({ "memory": it.memory, "vCores": it.virtual_cores })),
        "am-container-spec": { "commands": { "command": context.am_container_spec.command.join(" ") } },
    });
    let mut turn = 0;
    loop {
        let request = Request::post(format!("http://{}:8089/ws/v1/cluster/apps?user.name=ada", routers[turn % 2]));
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string()).expect("a request");
        match timeout(HASTE, plait_harness::http::send(request)).await {
            Ok(Ok(answer)) if answer.status() == StatusCode::ACCEPTED => return Ok(()),
            Ok(Ok(answer)) if !answer.status().is_server_error() => return Err(answer.into_body()),
            _ => sleep(PAUSE).await,
        }
        turn += 1;
    }
}

/// Whether this Router says that there is no such application.
pub(crate) async fn denies(router: Ipv4Addr, app: impl std::fmt::Display) -> bool {
    let url = format!("http://{router}:8089/ws/v1/cluster/apps/{app}/state");
    let answer = timeout(HASTE, plait_harness::http::get(&url)).await;
    matches!(answer, Ok(Ok(answer)) if answer.status() == StatusCode::NOT_FOUND)
}
