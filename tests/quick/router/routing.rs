//! Where the policy sends jobs, and how health bears on that.

use std::time::Duration;

use futures::future::join_all;
use plait_harness::eventually;
use plait_proto::yarn::*;
use plait_subcluster::builtin::{Port, QueueSpec, Recovery};

use super::preferring;
use crate::federation::{Client, Federation, context};

async fn home_of_next(federation: &Federation, client: &Client) -> String {
    federation.knowing(client.start("default").await).concat()
}

#[tokio::test]
async fn a_retry_skips_zero_weights_and_its_exclusion_ends_with_the_request() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    federation.apply_policy("[queue.\"*\"]\nroute = \"priority\"\nweights = { a = 9, b = 0, c = 1 }").await;
    let (app, a) = (federation.client(0).new_id().await, federation.subcluster("a"));
    let bob = Client::new([federation.routers[0].addresses.client], "bob");

    a.stop().await;
    bob.submit(context(app, "default")).await.unwrap();
    assert_eq!(federation.knowing(app), ["c"]);

    a.restart(Recovery::WorkPreserving).await.unwrap();
    eventually("a job in a", async || (home_of_next(&federation, &bob).await == "a").then_some(())).await;
    assert!(federation.subcluster("b").applications().is_empty());
}

#[tokio::test]
async fn a_sub_cluster_that_hangs_is_avoided_within_ten_seconds_and_taken_back() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy(&preferring(&["b", "a"])).await;
    let (client, b) = (federation.client(0), federation.subcluster("b"));
    assert_eq!(home_of_next(&federation, &client).await, "b");

    b.stall(Port::Client);
    tokio::time::timeout(Duration::from_secs(10), federation.seen_down("b", true)).await.unwrap();
    assert_eq!(home_of_next(&federation, &client).await, "a");

    b.resume(Port::Client);
    federation.seen_down("b", false).await;
    assert_eq!(home_of_next(&federation, &client).await, "b");
}

#[tokio::test]
async fn random_routing_splits_jobs_by_their_weights() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy("[queue.etl]\nroute = \"random\"\nweights = { a = 70, b = 30 }\nspan = \"home\"").await;
    let client = federation.client(0);

    join_all((0..500).map(|_| client.start("etl"))).await;

    // Six standard deviations either way.
    let [a, b] = ["a", "b"].map(|name| federation.subcluster(name).applications().len());
    assert!(a + b == 500 && (288..=412).contains(&a), "{a} and {b}");
}

#[tokio::test]
async fn a_burst_does_not_all_land_in_the_emptiest_sub_cluster() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    let client = federation.client(0);

    join_all((0..18).map(|_| client.start("default"))).await;

    let counts = ["a", "b", "c"].map(|name| federation.subcluster(name).applications().len());
    assert!(counts.iter().all(|count| (3..=9).contains(count)), "{counts:?}");
}

#[tokio::test]
async fn two_jobs_of_one_queue_each_follow_their_tag() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let rule = |tag, name| format!("[[rule]]\nmatch = {{ tag = \"{tag}\" }}\nweights = {{ {name} = 1 }}\n");
    federation.apply_policy(&(rule("gpu", "b") + &rule("disk", "a"))).await;
    let client = federation.client(0);

    for (tag, home) in [("gpu", "b"), ("disk", "a"), ("gpu", "b"), ("gpu", "b")] {
        let tagged = ApplicationSubmissionContext {
            application_tags: vec![tag.into()],
            ..context(client.new_id().await, "etl")
        };
        client.submit(tagged.clone()).await.unwrap();
        assert_eq!(federation.knowing(tagged.application_id), [home]);
    }
}

#[tokio::test]
async fn a_renamed_queue_goes_by_its_federation_name_in_every_call() {
    let queues = |config: &mut plait_subcluster::builtin::Config| {
        config.settings.queues = vec![QueueSpec::new("default", 50.0), QueueSpec::new("batch", 50.0)];
    };
    let federation = Federation::builder().builtin_with("b", queues).start().await;
    federation.apply_policy("[queue.etl]\nrename = { b = \"root.batch\" }").await;
    let client = federation.client(0);

    let (submitted, moved) = (client.start("etl").await, client.start("default").await);
    client
        .call(&MoveApplicationAcrossQueuesRequest { application_id: moved, target_queue: "etl".into() })
        .await
        .unwrap();

    let listed = client.list(GetApplicationsRequest { queues: vec!["etl".into()], ..Default::default() }).await;
    let mut listed: Vec<_> = listed.iter().map(|report| (report.application_id, report.queue.as_str())).collect();
    listed.sort();
    assert_eq!(listed, [(submitted, "root.batch"), (moved, "root.batch")]);
    let queue = GetQueueInfoRequest { queue_name: "etl".into(), include_applications: true, ..Default::default() };
    assert_eq!(client.call(&queue).await.unwrap().queue_info.unwrap().applications.len(), 2);
}

#[tokio::test]
async fn a_master_that_asks_for_a_host_goes_to_its_owner() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    federation.apply_policy("[queue.\"*\"]\nroute = \"locality\"").await;
    let client = federation.client(0);

    for home in ["c", "b", "c", "c"] {
        let mut located = context(client.new_id().await, "default");
        let capability = located.resource.take().unwrap();
        let ask = |resource_name| ResourceRequest {
            resource_name,
            capability: capability.clone(),
            num_containers: 1,
            ..Default::default()
        };
        located.am_container_resource_request = vec![ask(format!("node2.{home}")), ask("*".into())];
        client.submit(located.clone()).await.unwrap();
        assert_eq!(federation.knowing(located.application_id), [home]);
    }
}
