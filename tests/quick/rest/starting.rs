//! A stock ResourceManager serves its web port before it has recovered its applications.

use axum::Json;
use http::StatusCode;
use plait_ipc::{Exception, class};
use plait_store::AppRecord;
use serde_json::json;

use super::{ScriptedWeb, get, over, refusal};
use crate::federation::{ScriptedRm, id};
use crate::router::impatient;

#[tokio::test]
async fn a_denial_on_the_web_port_is_not_passed_on_while_the_client_port_cannot_confirm_it() {
    let denial = json!({"RemoteException": {"message": "app with id: it not found"}});
    let web = ScriptedWeb::start(move |_| (StatusCode::NOT_FOUND, Json(denial.clone()))).await;
    // It answers probes, as it did when the Router last asked.
    let rm = ScriptedRm::start(async |request| match request.method.as_str() {
        "getApplicationReport" => Err(Exception::new(class::STANDBY, "not yet")),
        _ => Ok(Default::default()),
    });
    let rm = rm.await;
    let federation = over(&[&web], &rm).limits(impatient).start().await;
    let app = federation.routers[0].router.new_application_id();
    federation.store.adopt(&AppRecord { accepted: true, ..AppRecord::new(app, id("sc0")) }).await.unwrap();

    refusal(&get(&federation, &format!("/apps/{app}/state")).await, 503);

    assert!(!web.take_requests().is_empty());
}
