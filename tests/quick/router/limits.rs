//! What a Router keeps from its RMs, and what it keeps for itself.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use plait_harness::eventually;
use plait_ipc::{Exception, Request, class};
use plait_proto::yarn::*;
use prost::Message;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{impatient, over, thrown};
use crate::federation::{Client, Federation, ScriptedRm, context};

/// An RM that has every application whose number leaves this remainder when divided by three.
fn every_third(remainder: i32, request: &Request) -> Result<Bytes, Exception> {
    request.answer(|GetApplicationReportRequest { application_id }| {
        let application_report = ApplicationReport { application_id, rpc_port: remainder, ..Default::default() };
        let is_mine = application_id.id % 3 == remainder;
        let report = is_mine.then_some(GetApplicationReportResponse { application_report });
        report.ok_or_else(|| Exception::new(class::APPLICATION_NOT_FOUND, ""))
    })
}

#[tokio::test]
async fn a_submission_just_over_the_size_limit_is_refused_before_anything_is_stored() {
    let federation = Federation::of(&["a"]).start().await;
    let (client, limit) = (federation.client(0), federation.routers[0].router.limits().request_bytes);
    let mut request =
        SubmitApplicationRequest { application_submission_context: context(client.new_id().await, "etl") };
    let app = request.application_submission_context.application_id;
    let mut pad_to = |size: usize| {
        for _ in 0..3 {
            let excess = request.encoded_len() as isize - size as isize;
            let command = &mut request.application_submission_context.am_container_spec.command[0];
            *command = "x".repeat(command.len().strict_add_signed(-excess));
        }
        request.clone()
    };

    let error = thrown(client.call(&pad_to(limit + 1)).await, class::YARN);
    assert!(error.message.contains(&format!("{} bytes", limit + 1)), "{error}");
    assert_eq!((federation.knowing(app), federation.store.app(app).await.unwrap()), (vec![], None));

    client.call(&pad_to(limit)).await.unwrap();
}

#[tokio::test]
async fn a_user_over_the_rate_is_slowed_then_told_to_retry_and_others_are_not() {
    let limits = |limits: &mut plait_router::Limits| {
        limits.user_rate = NonZeroU32::new(100).unwrap();
        impatient(limits);
    };
    let federation = Federation::of(&["a"]).limits(limits).start().await;
    let (alice, bob) = (federation.client(0), Client::new([federation.routers[0].addresses.client], "bob"));
    let metrics = GetClusterMetricsRequest {};

    for _ in 0..7 {
        alice.call(&metrics).await.unwrap();
    }
    let (flood, other) = tokio::join!(join_all((0..300).map(|_| alice.call(&metrics))), bob.call(&metrics));

    let refused: Vec<_> = flood.into_iter().filter(Result::is_err).collect();
    assert!(refused.len() > 200 && other.is_ok(), "{} refused", refused.len());
    assert!(thrown(refused[0].clone(), class::STANDBY).message.contains("100 calls a second"));
}

#[tokio::test]
async fn a_slow_rm_gets_a_bounded_number_of_calls_and_stalls_no_other() {
    let release = CancellationToken::new();
    let gate = release.clone();
    let slow = ScriptedRm::start(move |request| {
        let gate = gate.clone();
        async move {
            if request.method == "forceKillApplication" {
                gate.cancelled().await;
                return Ok(Bytes::new());
            }
            every_third(0, &request)
        }
    });
    let rms = [slow.await, ScriptedRm::start(|request| std::future::ready(every_third(1, &request))).await];
    let federation = over(&rms).limits(|limits| limits.calls_in_flight = 4).start().await;
    let (client, [in_slow, in_quick]) = (federation.client(0), [3, 4].map(|id| ApplicationId::new(1, id)));
    client.report(in_slow).await.unwrap();

    let meanwhile = async {
        eventually("the calls", async || (rms[0].seen("forceKillApplication").len() == 4).then_some(())).await;
        for _ in 0..20 {
            client.report(in_quick).await.unwrap();
        }
        assert_eq!(rms[0].seen("forceKillApplication").len(), 4);
        release.cancel();
    };
    let (kills, ()) = tokio::join!(join_all((0..50).map(|_| client.kill(in_slow))), meanwhile);

    assert!(kills.iter().all(Result::is_ok));
}

#[tokio::test]
async fn long_lists_that_do_not_fit_together_take_turns_and_all_arrive_whole() {
    let node = NodeReport { health_report: "x".repeat(1 << 20), ..Default::default() };
    let nodes = GetClusterNodesResponse { node_reports: vec![node] };
    let (reply, open_calls) = (Bytes::from(nodes.encode_to_vec()), Arc::new(()));
    let most_at_once = Arc::new(AtomicUsize::new(0));
    let most = most_at_once.clone();
    let rm = ScriptedRm::start(move |request| {
        let open = (request.method == "getClusterNodes").then(|| open_calls.clone());
        most.fetch_max(Arc::strong_count(&open_calls) - 1, Ordering::Relaxed);
        let reply = reply.clone();
        async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(open.map_or(Bytes::new(), |_| reply))
        }
    });
    let rms = [rm.await];
    let federation = over(&rms).limits(|limits| limits.list_bytes = 3 << 20).start().await;
    let (client, request) = (federation.client(0), GetClusterNodesRequest::default());

    let lists = join_all((0..12).map(|_| client.call(&request))).await;

    assert!(lists.iter().all(|list| list.as_ref() == Ok(&nodes)));
    assert!(most_at_once.load(Ordering::Relaxed) <= 3, "{most_at_once:?}");
}

#[tokio::test]
async fn five_thousand_users_leave_no_connection_or_task_behind() {
    let rms = [ScriptedRm::start(|request| std::future::ready(every_third(0, &request))).await];
    let limits =
        |limits: &mut plait_router::Limits| (limits.cached_users, limits.user_idle) = (100, Duration::from_secs(1));
    let federation = over(&rms).limits(limits).start().await;
    let router = &federation.routers[0];
    // Both ends of each connection are tasks of this test's runtime.
    let tasks = || Handle::current().metrics().num_alive_tasks();
    let baseline = tasks();

    for batch in 0..50 {
        let users = (0..100).map(|user| Client::new([router.addresses.client], &format!("user-{batch}-{user}")));
        let reports = join_all(users.map(async |user| user.report(ApplicationId::new(1, 3)).await)).await;
        assert!(reports.iter().all(Result::is_ok));
        assert!(router.router.sweep().users <= 100);
    }

    let is_back = || router.router.sweep().users == 0 && tasks() <= baseline;
    eventually("the baseline", async || is_back().then_some(())).await;
}

#[tokio::test]
async fn many_more_ids_than_the_cache_holds_all_get_the_right_answer() {
    let rms =
        join_all([0, 1].map(|it| ScriptedRm::start(move |request| std::future::ready(every_third(it, &request)))));
    let rms = rms.await;
    let federation = over(&rms).limits(|limits| limits.cached_homes = 100).start().await;
    let client = &federation.client(0);

    let look_up = |id| async move {
        let report = client.report(ApplicationId::new(1, id)).await;
        match id % 3 {
            2 => drop(thrown(report, class::APPLICATION_NOT_FOUND)),
            home => assert_eq!(report.unwrap().rpc_port, home),
        }
    };
    stream::iter((1..=1500).chain(1..=1500)).for_each_concurrent(32, look_up).await;

    assert_eq!(federation.routers[0].router.sweep().homes, 100);
}
