use serde_json::json;

use super::{Cli, has_line};
use crate::federation::Federation;

#[tokio::test]
async fn status_names_a_stopped_subcluster_and_leaves_it_out_of_the_total() {
    let federation = Federation::of(&["a", "b"]).start().await;
    let cli = Cli::of(&federation);
    let status = cli.ok(&["status"]).await;
    assert!(has_line(&status, "a up 2 0 MiB / 8 GiB 0 / 8") && has_line(&status, "total 4 0 MiB / 16 GiB"), "{status}");

    federation.subcluster("b").stop().await;
    federation.seen_down("b", true).await;
    let status = cli.ok(&["status"]).await;
    for line in ["b down - -", "total 2 0 MiB / 8 GiB", "Missing, and left out of the total: b"] {
        assert!(has_line(&status, line), "{status}");
    }
    assert_eq!(cli.json(&["status"]).await["missing"], json!(["b"]));
}

#[tokio::test]
async fn a_cordoned_subcluster_gets_no_new_jobs_until_it_is_uncordoned() {
    let federation = Federation::of(&["a", "b"]).start().await;
    federation.apply_policy("[queue.'*']\nroute = 'priority'\nweights = { a = 2, b = 1 }").await;
    let (cli, client) = (Cli::of(&federation), federation.client(0));
    let running = client.start("default").await;

    cli.ok(&["subcluster", "cordon", "A", "--reason", "new disks"]).await;
    assert_eq!(federation.knowing(client.start("default").await), ["b"]);
    assert_eq!(client.report(running).await.unwrap().application_id, running);
    let list = cli.ok(&["subcluster", "list"]).await;
    assert!(has_line(&list, "a up, cordoned") && list.contains("new disks"), "{list}");

    cli.ok(&["subcluster", "uncordon", "a"]).await;
    assert_eq!(federation.knowing(client.start("default").await), ["a"]);
    assert!(cli.run(&["subcluster", "cordon", "z", "-m", "x"], "").await.unwrap_err().contains("no sub-cluster \"z\""));
    assert!(cli.run(&["subcluster", "cordon", "a", "-m", " "], "").await.unwrap_err().contains("reason is missing"));
}

#[tokio::test]
async fn nothing_that_a_user_wrote_can_drive_the_terminal() {
    const TRICK: &str = "x\u{1b}[2J\u{9b}31m\r\nforged";
    let federation = Federation::of(&["a"]).start().await;
    let cli = Cli::of(&federation);
    cli.ok(&["subcluster", "cordon", "a", "-m", TRICK]).await;
    let rule = "[[rule]]\nmatch.name = \"\\u001b[2J\u{9b}\"\nroute = 'hash'\n";
    let mut outputs = vec![cli.apply(rule, &["-m", TRICK, "--author", TRICK]).await.unwrap()];
    for words in
        [&["status"][..], &["subcluster", "list"], &["policy", "history"], &["policy", "show"], &["policy", "explain"]]
    {
        outputs.extend([cli.ok(words).await, cli.ok(&[words, &["--json"]].concat()).await]);
    }
    for output in outputs {
        assert!(!output.contains(|c: char| c.is_control() && c != '\n') && !output.contains("\nforged"), "{output:?}");
    }
    assert_eq!(cli.json(&["subcluster", "list"]).await[0]["cordon"]["reason"], TRICK.replace("\r\n", " "));
}
