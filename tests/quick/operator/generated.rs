use plait_harness::eventually;
use plait_proto::yarn::Resource;

use super::*;
use crate::federation::{Client, context};

#[tokio::test]
async fn a_backlog_shifts_a_tuned_queue_and_policy_show_gives_both_weights_with_the_reason() {
    let federation = Federation::of(&["a", "b", "c"]).start().await;
    let cli = Cli::of(&federation);
    let policy =
        "[queue.etl]\nroute = 'random'\ntune = true\nweights = { a = 50, b = 50 }\nlimit = { memory = '90GiB' }\n";
    assert!(cli.apply(policy, &[]).await.unwrap().contains("no generator is running, and `limit`, `tune` needs one"));
    let _generator = federation.start_generator().await;

    let direct = Client::new([federation.subcluster("a").address().client], "bob");
    for _ in 0..5 {
        let mut big = context(direct.new_id().await, "default");
        big.resource = Some(Resource { memory: 4096, virtual_cores: 1, ..Resource::default() });
        direct.submit(big).await.unwrap();
    }
    let shifted = async || {
        let shown = cli.json(&["policy", "show"]).await;
        shown["generated"]["weights"][0]["tuned"].as_f64().is_some_and(|tuned| tuned < 3.0).then_some(shown)
    };
    let shown = eventually("the weights to shift", shifted).await;
    let [a, b] = &shown["generated"]["weights"].as_array().unwrap()[..] else { panic!("{shown}") };
    assert_eq!([&a["weight"], &b["weight"], &b["tuned"]], [50.0; 3]);
    assert!(a["reason"].as_str().unwrap().starts_with("backlog: "), "{a}");
    assert_eq!(shown["generated"]["quotas"][0]["limit"]["memory-mb"], 90 * 1024);
    assert_eq!(cli.ok(&["policy", "show"]).await, policy, "the document stays the operator's");

    let mut in_b = 0;
    for _ in 0..40 {
        in_b += u32::from(federation.knowing(federation.client(0).start("etl").await) == ["b"]);
    }
    assert!(in_b >= 30, "{in_b}");
    assert!(federation.subcluster("c").applications().is_empty());
}
