//! Calls about something that one sub-cluster holds: a reservation, or a delegation token.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use plait_harness::eventually;
use plait_ipc::{Exception, Request, class};
use plait_proto::yarn::*;
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::{impatient, over, preferring, thrown};
use crate::federation::{ScriptedRm, context, id};

const RESERVATION: ReservationId = ReservationId { cluster_timestamp: 5, id: 1 };

/// An RM that takes one reservation if it has room, and throws as a stock one does otherwise.
async fn planner(has_room: bool) -> ScriptedRm {
    let held = Arc::new(Mutex::new(false));
    let answer = move |request: Request| {
        let mut held = held.lock().unwrap();
        match request.method.as_str() {
            "submitReservation" if has_room => *held = true,
            "submitReservation" => return Err(Exception::new(class::YARN, "The request cannot be satisfied")),
            "updateReservation" | "deleteReservation" if !*held => {
                return Err(Exception::new(class::YARN, "The specified reservation is unknown."));
            }
            "deleteReservation" => *held = false,
            "listReservations" if *held => {
                return Ok(ReservationListResponse { reservations: vec![Bytes::new()] }.encode_to_vec().into());
            }
            "getApplicationReport" => return Err(Exception::new(class::APPLICATION_NOT_FOUND, "")),
            _ => {}
        }
        Ok(Bytes::new())
    };
    ScriptedRm::start(move |request| std::future::ready(answer(request))).await
}

#[tokio::test]
async fn a_reservation_goes_where_there_is_room_and_all_else_follows_it() {
    let rms = [planner(false).await, planner(true).await, planner(true).await];
    let federation = over(&rms).start().await;
    federation.apply_policy(&preferring(&["sc0", "sc1", "sc2"])).await;
    let (client, reservation_id) = (federation.client(0), Some(RESERVATION));
    let seen = |method| rms.each_ref().map(|rm| rm.seen(method).len());
    let submit_job = async || {
        let job = ApplicationSubmissionContext { reservation_id, ..context(client.new_id().await, "etl") };
        client.submit(job).await.unwrap();
    };

    for _ in 0..2 {
        client.call(&submission()).await.unwrap();
    }
    client.call(&ReservationUpdateRequest { reservation_id, ..Default::default() }).await.unwrap();
    submit_job().await;
    assert_eq!(federation.store.reservation_home(RESERVATION).await.unwrap(), Some(id("sc1")));
    assert_eq!((seen("submitReservation"), seen("updateReservation")), ([1, 2, 0], [0, 1, 0]));

    federation.store.remove_reservation(RESERVATION).await.unwrap();
    submit_job().await;
    assert_eq!(seen("submitApplication"), [0, 2, 0]);
    client.call(&ReservationDeleteRequest { reservation_id }).await.unwrap();
    thrown(client.call(&ReservationDeleteRequest { reservation_id }).await, class::YARN);
}

fn submission() -> ReservationSubmissionRequest {
    ReservationSubmissionRequest { queue: Some("etl".into()), reservation_id: Some(RESERVATION), ..Default::default() }
}

#[tokio::test]
async fn a_refused_reservation_does_not_move_while_a_copy_may_still_get_in() {
    let (copies, second_came) = (AtomicUsize::new(0), CancellationToken::new());
    let finds_room_for_the_second = ScriptedRm::start(move |request| {
        let copy = (request.method == "submitReservation").then(|| copies.fetch_add(1, Ordering::Relaxed));
        let second_came = second_came.clone();
        async move {
            if copy == Some(0) {
                second_came.cancelled().await;
                return Err(Exception::new(class::YARN, "The request cannot be satisfied"));
            }
            if copy.is_some() {
                second_came.cancel();
            }
            Ok(Bytes::new())
        }
    });
    let rms = [finds_room_for_the_second.await, planner(true).await];
    let federation = over(&rms).routers(2).start().await;
    federation.apply_policy(&preferring(&["sc0", "sc1"])).await;
    let copy = async {
        eventually("the first copy", async || rms[0].seen("submitReservation").pop()).await;
        federation.client(1).call(&submission()).await
    };

    let (first, second) = tokio::join!(async { federation.client(0).call(&submission()).await }, copy);

    thrown(first, class::YARN);
    second.unwrap();
    assert!(rms[1].seen("submitReservation").is_empty());
    assert_eq!(federation.store.reservation_home(RESERVATION).await.unwrap(), Some(id("sc0")));
}

#[tokio::test]
async fn a_repeated_reservation_whose_record_was_lost_goes_to_its_holder() {
    let rms = [planner(true).await, planner(true).await];
    let federation = over(&rms).start().await;

    for preferred in ["sc1", "sc0"] {
        federation.apply_policy(&preferring(&[preferred])).await;
        federation.client(0).call(&submission()).await.unwrap();
        federation.store.remove_reservation(RESERVATION).await.unwrap();
    }

    assert_eq!(rms.each_ref().map(|rm| rm.seen("submitReservation").len()), [0, 2]);
}

#[tokio::test]
async fn while_its_holder_is_silent_a_reservation_whose_record_was_lost_waits_but_a_new_one_does_not() {
    let rms = [planner(true).await, ScriptedRm::start(async |_| Ok(Bytes::new())).await];
    let federation = over(&rms).limits(impatient).start().await;
    federation.apply_policy(&preferring(&["sc0", "sc1"])).await;
    let client = federation.client(0);
    let new = async || {
        let reservation_id = Some(client.call(&GetNewReservationRequest {}).await.unwrap().reservation_id);
        ReservationSubmissionRequest { reservation_id, ..submission() }
    };
    let (before, lost) = (federation.backend.commits().await, new().await);
    client.call(&lost).await.unwrap();

    federation.backend.fail_over_to(before).await;
    let [holder, other] = rms;
    drop(holder);
    federation.seen_down("sc0", true).await;

    eventually("a new reservation to be taken", async || client.call(&new().await).await.ok()).await;
    assert!(thrown(client.call(&lost).await, class::STANDBY).message.contains("sc0"));
    assert_eq!(other.seen("submitReservation").len(), 1);
}

#[tokio::test]
async fn a_token_is_renewed_by_its_issuer_whose_refusal_also_wins() {
    let refuse = |message: &str| Err(Exception::new(class::YARN, message));
    let other = move |_| std::future::ready(refuse(&format!("{}: unknown token", class::INVALID_TOKEN)));
    let issuer = move |request: Request| {
        std::future::ready(if request.method == "cancelDelegationToken" {
            refuse("not yours")
        } else {
            Ok(Bytes::new())
        })
    };
    let rms = [ScriptedRm::start(other).await, ScriptedRm::start(issuer).await];
    let federation = over(&rms).start().await;
    let client = federation.client(0);

    client.call(&RenewDelegationTokenRequest::default()).await.unwrap();
    assert_eq!(thrown(client.call(&CancelDelegationTokenRequest::default()).await, class::YARN).message, "not yours");
}
