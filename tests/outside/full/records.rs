//! The store at size.

use plait_harness::{Redis, Sandbox};
use plait_proto::yarn::ApplicationId;
use plait_store::Store;

/// Writes 100,000 records as the store would, in a fraction of the time.
const FILL: &str = r#"
for id = ARGV[1] * 100000 + 1, (ARGV[1] + 1) * 100000 do
  local key = string.format('%019d_%010d', 7, id)
  redis.call('HSET', '{plait}:apps', key, '{"id":"application_7_' .. id .. '","home":"sc1","created_ms":7}')
  redis.call('ZADD', '{plait}:apps:keys', 0, key)
end"#;

#[tokio::test]
async fn a_million_records_are_listed_and_cleaned_in_bounded_pages() {
    let redis = Redis::single(&Sandbox::new("records")).await;
    for part in 0..10 {
        redis.servers[0].cli(&["EVAL", FILL, "0", &part.to_string()]).await;
    }
    let store = Store::open(&redis.url).await.unwrap();
    let page = async |before: Option<i32>| {
        let records = store.apps(before.map(|id| ApplicationId::new(7, id)), usize::MAX).await.unwrap();
        Vec::from_iter(records.iter().map(|record| record.id.id))
    };
    assert!(page(None).await.into_iter().eq((999_001..=1_000_000).rev()));
    assert!(page(Some(500_001)).await.into_iter().eq((499_001..=500_000).rev()));

    for id in page(Some(500_001)).await {
        assert_eq!(store.remove_app(ApplicationId::new(7, id), |_| true).await, Ok(true));
    }
    assert!(page(Some(500_001)).await.into_iter().eq((498_001..=499_000).rev()));
    assert_eq!(redis.servers[0].cli(&["ZCARD", "{plait}:apps:keys"]).await, "999000");
}
