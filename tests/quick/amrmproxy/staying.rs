//! Jobs that are kept at home, or away from where they could not run.

use super::{Master, Site, ask, asking};

#[tokio::test]
async fn jobs_that_are_split_by_weight_each_stay_in_one_sub_cluster_though_it_is_full() {
    let site = Site::of(&[("a", 4), ("b", 4)]).await;
    let federation = &site.federation;
    federation.apply_policy("[queue.default]\nroute = \"random\"\nweights = { a = 70, b = 30 }\nspan = \"home\"").await;

    for _ in 0..8 {
        let application = site.submit(|_| {}).await;
        let (home, attempt) = (federation.knowing(application).concat(), application.attempt(1));
        let token = site.rm(&home).master_token(attempt).await;
        let mut master = Master::register(attempt, token, site.proxy.handle.address).await;

        master.send(asking([ask("*", 6)])).await;
        master.until_running(3).await;

        assert_eq!(site.rm(&home).usage().pending_containers, 3);
        assert_eq!(federation.knowing(application), [home.as_str()]);
        federation.client(0).kill(application).await.unwrap();
    }
}

#[tokio::test]
async fn a_job_keeps_to_its_homes_line_of_hadoop_unless_it_is_plait_run_or_has_the_policys_leave() {
    let site = Site::adjusted(&[("a", 8), ("b", 8), ("c", 8)], |config| {
        let versions = [("a", "3.4.2"), ("b", "3.4.0"), ("c", "2.10.2")];
        config.settings.version = versions.into_iter().find(|(id, _)| config.id == *id).unwrap().1;
    })
    .await;
    let cases = [
        ("MAPREDUCE", "", &["a", "b"][..]),
        ("PLAIT", "", &["a", "b", "c"][..]),
        ("MAPREDUCE", "span_versions = \"any\"", &["a", "b", "c"][..]),
    ];

    for (kind, leave, expected) in cases {
        site.span(&format!("span = \"broadcast\"\n{leave}")).await;
        let application = site.submit(|context| context.application_type = kind.into()).await;
        let mut master = site.attempt(application, 1, &site.proxy).await;

        master.send(asking([ask("*", 99)])).await;

        master.until_running(8 * expected.len() - 1).await;
        assert_eq!(site.federation.knowing(application), expected);
        site.federation.client(0).kill(application).await.unwrap();
    }
}

#[tokio::test]
async fn no_secondary_is_submitted_to_fail_for_a_queue_that_is_not_there() {
    let site = Site::adjusted(&[("a", 2), ("b", 40), ("c", 10)], |config| {
        config.settings.queues.retain(|queue| config.id != "b" || queue.name != "etl");
    })
    .await;
    let application = site.submit(|context| context.queue = "etl".into()).await;
    let mut master = site.attempt(application, 1, &site.proxy).await;

    master.get(6).await;

    assert_eq!(site.federation.knowing(application), ["a", "c"]);
}
