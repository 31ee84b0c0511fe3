//! Secondaries whose application waits for its next master.

use std::time::Duration;

use plait_harness::eventually;
use plait_proto::yarn::YarnApplicationState;
use plait_subcluster::builtin::Port;

use super::Site;
use crate::federation::Federation;

const AM_EXPIRY_MS: i64 = 15 * 60_000;

#[tokio::test]
async fn a_secondary_outlives_the_am_expiry_unless_it_holds_containers_that_nobody_will_use() {
    let builder = Federation::builder().limits(|limits| limits.keep_alive_pause = Duration::from_millis(100));
    let site = Site::on(builder, &[("a", 2), ("b", 10)], |_| {}).await;
    let mut masters = Vec::new();
    for keeps in [true, false] {
        let job = site.submit(|it| (it.keep_containers_across_application_attempts, it.max_app_attempts) = (keeps, 2));
        masters.push(site.attempt(job.await, 1, &site.proxy).await);
    }
    for master in &mut masters {
        master.get(2).await;
    }
    site.proxy.stop().await;
    masters.iter().for_each(|master| site.rm("a").complete_container(master.attempt.container(0, 1), 137));
    let more_heartbeats = async || {
        let enough = site.rm("b").calls(Port::Scheduler) + 3;
        eventually("the Router's calls", async || (site.rm("b").calls(Port::Scheduler) >= enough).then_some(())).await;
    };

    more_heartbeats().await;
    let meanwhile = site.rm("b").with_rm(|_, now| now);
    more_heartbeats().await;
    site.rm("b").with_rm(|rm, _| rm.tick(meanwhile + AM_EXPIRY_MS));

    let [kept, dropped] = [0, 1].map(|index| masters[index].application());
    site.ends_as("b", dropped, YarnApplicationState::Failed).await;
    let other_node = site.federation.start_proxy(site.federation.proxy_config()).await;
    let mut second = site.attempt(kept, 2, &other_node).await;
    second.until_running(2).await;
    assert!(second.running.keys().eq(masters[0].running.keys()));
}
