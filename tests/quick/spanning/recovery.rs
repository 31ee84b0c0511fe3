//! Restarts of each party, key rolls and outages.

use super::Site;

#[tokio::test]
async fn a_master_does_not_notice_a_restart_of_its_proxy_and_later_releases_reach_the_right_rm() {
    let mut site = Site::of(&[("a", 4), ("b", 10)]).await;
    let mut master = site.job().await;
    master.get(7).await;

    site.proxy.restart().await;

    master.release(master.in_subcluster("b")[..3].to_vec()).await;
    site.settle(&mut master).await;
    assert_eq!(site.spread(master.application()), [3, 1]);
    master.get(5).await;
}
