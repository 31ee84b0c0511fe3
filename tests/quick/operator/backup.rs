use plait_store::{AppRecord, Secondary, SecondaryToken};
use serde_json::json;

use super::Cli;
use crate::federation::Federation;

/// Every later version must read this file as it is.
const FORMAT_1: &str = include_str!("../../fixtures/backup-format-1.json");

#[tokio::test]
async fn a_backup_of_format_1_restores_its_history_and_cordon_and_keeps_a_members_addresses() {
    let federation = Federation::of(&["a"]).start().await;
    let cli = Cli::of(&federation);

    cli.run(&["restore", "-"], FORMAT_1).await.unwrap();

    let member = &cli.json(&["subcluster", "list"]).await[0];
    assert_eq!((&member["state"], &member["cordon"]["reason"]), (&json!("up"), &json!("new disks")));
    assert!(cli.ok(&["policy", "show"]).await.contains("random"));
    assert!(cli.run(&["restore", "-"], FORMAT_1).await.unwrap().contains("was already in force, as version 7"));
    cli.ok(&["policy", "rollback"]).await;
    assert!(cli.ok(&["policy", "show"]).await.contains("hash"));
    assert!(cli.run(&["restore", "-"], FORMAT_1).await.unwrap().contains("is now in force, as version 9"));
}

#[tokio::test]
async fn an_empty_federation_routes_jobs_as_the_one_that_was_backed_up() {
    let (old, new) = (Federation::of(&["a", "b"]).start().await, Federation::builder().start().await);
    old.apply_policy("[queue.'*']\nweights = { b = 1 }").await;
    old.store.change_secrets(|secrets| secrets.node.add("a fingerprint")).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup.json").display().to_string();
    for _replacing in 0..2 {
        assert!(Cli::of(&old).ok(&["backup", &file]).await.contains("2 sub-clusters and 1 policy version"));
    }

    assert_eq!(Cli::of(&new).json(&["restore", &file]).await["added"], json!(["a", "b"]));

    assert_eq!(old.knowing(new.client(0).start("default").await), ["b"]);
    assert_eq!(new.routers[0].router.federation().view.secrets.node.successor(), Some("a fingerprint"));
}

#[tokio::test]
async fn a_backup_carries_the_records_of_jobs_without_their_tokens_and_a_restore_replaces_none() {
    let (old, new) = (Federation::of(&["a"]).start().await, Federation::builder().start().await);
    let (saved, newer) = (old.client(0).start("default").await, old.client(0).start("default").await);
    let token = Some(SecondaryToken { identifier: "id".into(), password: "sesame".into() });
    let secondary = ("b".parse().unwrap(), Secondary { token, ..Secondary::default() });
    let before = old.store.update_app(saved, |record| record.secondaries.extend([secondary.clone()])).await.unwrap();
    new.store.adopt(&AppRecord::new(newer, "elsewhere".parse().unwrap())).await.unwrap();
    let backup = Cli::of(&old).ok(&["backup", "-"]).await;

    let said = Cli::of(&new).run(&["restore", "-"], &backup).await.unwrap();

    assert!(said.contains("Put back 1 application record."), "{said}");
    assert!(!backup.contains("password"), "{backup}");
    let (before, after) = (before.unwrap(), new.store.app(saved).await.unwrap().unwrap());
    assert_eq!((after.home, after.job, after.secondaries.len()), (before.home, before.job, 1));
    assert_eq!(after.placement.unwrap().queue, "root.default");
    assert_eq!(new.store.app(newer).await.unwrap().unwrap().home.as_str(), "elsewhere");
}

#[tokio::test]
async fn a_bad_backup_changes_nothing_and_a_backup_overwrites_no_other_file() {
    let federation = Federation::of(&["a"]).start().await;
    let cli = Cli::of(&federation);
    for (text, cause) in [
        (FORMAT_1[..300].to_owned(), "not a whole file"),
        (FORMAT_1.replace("\"plait_backup\": 1", "\"plait_backup\": 2"), "it has format 2"),
        (FORMAT_1.replace("random", "rnadom"), "its policy, line 2"),
    ] {
        let refusal = cli.run(&["restore", "-"], &text).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    let status = cli.json(&["status"]).await;
    assert_eq!((&status["policy_version"], &status["subclusters"][0]["cordon"]), (&json!(0), &json!(null)));

    let other = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&other, "precious").unwrap();
    assert!(cli.run(&["backup", other.path().to_str().unwrap()], "").await.unwrap_err().contains("not a backup"));
    assert_eq!(std::fs::read_to_string(other).unwrap(), "precious");
}
