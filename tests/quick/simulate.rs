//! `plait simulate`, through the binary.

use plait_harness::{Plait, Sandbox};
use serde_json::Value;

#[tokio::test]
async fn policies_are_compared_in_json_and_on_a_page_and_one_for_another_estate_is_refused() {
    let sandbox = Sandbox::new("simulate");
    let plait = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox);
    let policy = sandbox.write("<b>.toml", "[queue.'*']\nweights = { small = 1 }");
    let (jobs, page) =
        (sandbox.write("jobs.csv", "submit_s,tasks,task_s,memory\n0,40,100,4GiB"), sandbox.dir().join("page.html"));
    let [policy, jobs, html] = [&policy, &jobs, &page].map(|path| path.to_str().unwrap());

    let words = ["simulate", policy, "--nodes", "small=1,large=4", "--workload", jobs, "--html", html, "--json"];
    let outcomes: Vec<Value> = serde_json::from_str(&plait.run(&words).succeed().await.stdout).unwrap();
    let waits: Vec<_> = outcomes.iter().map(|outcome| outcome["wait_p95_s"].as_f64().unwrap()).collect();
    assert!(
        matches!(waits[..], [pinned, defaults, ideal] if pinned > 200.0 && defaults < 10.0 && ideal <= defaults),
        "{waits:?}"
    );
    let page = std::fs::read_to_string(html).unwrap();
    assert!(page.contains("<polyline") && page.contains("&lt;b&gt;.toml") && !page.contains("<b>"));

    let refusal = plait.run(&["simulate", policy]).finish().await;
    assert!(refusal.stderr.contains("does not fit the estate, which --nodes describes: line 2"), "{refusal}");
}
