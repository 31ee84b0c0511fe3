//! Where asks go, and when they move.

use plait_proto::yarn::{FinalApplicationStatus, YarnApplicationState};

use super::Site;

#[tokio::test]
async fn a_job_spills_only_what_its_home_has_no_room_for() {
    let site = Site::of(&[("a", 6), ("b", 20), ("c", 10)]).await;
    let mut master = site.job().await;
    let application = master.application();

    master.get(3).await;
    assert_eq!(site.federation.knowing(application), ["a"]);
    master.get(10).await;
    site.settle(&mut master).await;
    assert_eq!(site.spread(application), [5, 8, 0]);

    master.release(master.in_subcluster("b")).await;
    assert_eq!(site.spread(application), [5, 0, 0]);
    master.finish(FinalApplicationStatus::AppSucceeded).await;
    site.ends_as("b", application, YarnApplicationState::Finished).await;
    assert!(master.welcome.containers_from_previous_attempts.is_empty());
}
