//! The suite on the back ends that need no server, and what the store does when writes are lost.
//! `tests/outside` runs the same suite on Redis.

mod format_1;
mod losses;
mod suite;

use std::os::unix::fs::PermissionsExt;

use plait_store::Store;
use plait_store::backend::Faulty;
use suite::{app, home_after_claim, sc};

#[tokio::test]
async fn the_embedded_store_passes_the_suite() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::embedded(&dir.path().join("store")).await.unwrap();
    suite::run(async || store.clone()).await;
}

#[tokio::test]
async fn the_stand_in_for_redis_passes_the_suite() {
    let backend = Faulty::new();
    suite::run(async || Store::on(backend.clone()).await.unwrap()).await;
}

#[tokio::test]
async fn the_file_is_private_to_one_process_and_outlives_it() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("store");
    let store = Store::embedded(&path).await.unwrap();
    home_after_claim(&store, app(1), "a").await;
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let error = Store::embedded(&path).await.err().unwrap().to_string();
    assert!(error.contains("another process has it open"), "{error}");

    drop(store);
    assert_eq!(home_after_claim(&Store::embedded(&path).await.unwrap(), app(1), "b").await, sc("a"));
}

#[tokio::test]
async fn a_file_of_another_format_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("store");
    let database = redb::Database::create(&path).unwrap();
    let write = database.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, &[u8]>::new("meta");
    write.open_table(meta).unwrap().insert("format", &b"2"[..]).unwrap();
    write.commit().unwrap();
    drop(database);

    let error = Store::embedded(&path).await.err().unwrap().to_string();
    assert!(error.contains("has format 2, and this Plait reads format 1"), "{error}");
}

#[tokio::test]
async fn a_file_of_format_1_opens() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("store");
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/store-format-1.redb"), &path).unwrap();
    format_1::check(&Store::embedded(&path).await.unwrap()).await;
}
