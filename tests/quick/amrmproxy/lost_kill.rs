//! A stock ResourceManager that restarts can forget a kill that it has called complete.

use plait_harness::eventually;
use plait_proto::SECONDARY_TAG;
use plait_proto::yarn::*;
use plait_store::{AppRecord, Ended, Outcome, Secondary};
use prost::Message;

use crate::federation::{Federation, ScriptedRm, id};

#[tokio::test]
async fn a_secondary_is_killed_again_until_its_rm_reports_it_as_ended() {
    let application_report = ApplicationReport {
        user: "ada".into(),
        application_tags: vec![SECONDARY_TAG.into()],
        yarn_application_state: YarnApplicationState::Running.into(),
        ..Default::default()
    };
    let forgetful = ScriptedRm::replying([
        ("getApplicationReport", GetApplicationReportResponse { application_report }.encode_to_vec()),
        ("forceKillApplication", KillApplicationResponse { is_kill_completed: true }.encode_to_vec()),
        ("getClusterMetrics", Vec::new()),
    ]);
    let forgetful = forgetful.await;
    let federation = Federation::builder().member("b", std::slice::from_ref(&forgetful.address)).start().await;
    let mut record = AppRecord::new(ApplicationId::new(1, 1), id("a"));
    record.job.user = "ada".into();
    record.secondaries.insert(id("b"), Secondary::default());
    record.ended = Some(Ended { outcome: Outcome::Killed, at_ms: 1 });

    federation.store.adopt(&record).await.unwrap();

    eventually("a second kill", async || (forgetful.seen("forceKillApplication").len() > 1).then_some(())).await;
    assert!(!federation.store.app(record.id).await.unwrap().unwrap().secondaries["b"].ended);
}
