//! A short round of the fault campaign, and proof that its checker sees what it looks for.

use std::time::Duration;

use plait_campaign::{Fault, Outcome, Part, Round, Sighting, Violation, judge};
use plait_harness::{Subcluster, eventually};
use plait_job::{Client, Scheduler};
use plait_proto::SECONDARY_TAG;
use plait_proto::yarn::*;

/// An unmanaged application, sent straight to a ResourceManager.
async fn plant(cluster: &Subcluster, application_id: ApplicationId, application_tags: Vec<String>) -> Client {
    let direct = Client::new([&cluster.rms[0].address.client], "ada");
    let queue = "root.etl".into();
    let context = ApplicationSubmissionContext { application_id, application_tags, queue, ..Default::default() };
    direct.submit(ApplicationSubmissionContext { unmanaged_am: true, ..context }).await.unwrap();
    direct
}

/// A secondary that takes one container.
async fn plant_leak(cluster: &Subcluster, app: ApplicationId) {
    let direct = plant(cluster, app, vec![SECONDARY_TAG.into()]).await;
    let token = eventually("its token", async || direct.report(app).await.unwrap().am_rm_token).await;
    let mut scheduler = Scheduler::new([&cluster.rms[0].address.scheduler], token);
    scheduler.register(RegisterApplicationMasterRequest::default()).await.unwrap();
    let capability = Resource { memory: 128, virtual_cores: 1, ..Default::default() };
    let mut ask =
        vec![ResourceRequest { resource_name: "*".into(), capability, num_containers: 1, ..Default::default() }];
    eventually("its container", async || {
        let request = AllocateRequest { ask: std::mem::take(&mut ask), ..Default::default() };
        scheduler.allocate(request).await.unwrap().allocated_containers.pop()
    })
    .await;
}

#[tokio::test]
async fn a_short_campaign_finds_nothing_wrong_but_a_planted_double_and_a_planted_leak() {
    // Filling a disk is left to the long campaign, because it needs user namespaces.
    let rounds = [
        vec![Fault::Kill(Part::Router(0)), Fault::Pause(Part::Agent(0))],
        vec![Fault::CutOff(Part::Proxy(0)), Fault::Kill(Part::Proxy(1))],
        vec![Fault::Flush, Fault::CutOff(Part::Router(1))],
        vec![Fault::Kill(Part::Primary), Fault::Pause(Part::Generator(0))],
        vec![Fault::Upgrade],
    ];
    let rounds = rounds.map(|faults| Round { faults, hold: Duration::from_secs(4), calm: Duration::from_secs(3) });

    let Outcome { summary, promises, lab } =
        plait_campaign::run(env!("CARGO_BIN_EXE_plait").as_ref(), 1, &rounds, Duration::MAX).await;

    println!("{summary}");
    assert!(summary.violations.is_empty() && summary.spanned > 0, "{summary}");

    // Plait has stopped, so nothing cleans up after the plants.
    let (homes, there) = (Sighting::of(&lab).await.homes(), lab.cluster("sc2"));
    let known_there = there.applications().await;
    let mut unknown_there = homes.into_keys().filter(|app| known_there.iter().all(|it| it["id"] != app.to_string()));
    let (doubled, leaked) = (unknown_there.next().unwrap(), unknown_there.next().unwrap());
    plant(there, doubled, Vec::new()).await;
    plant_leak(there, leaked).await;
    let expected = [
        Violation::Doubled(doubled),
        Violation::LeakedSecondary { app: leaked, cluster: "sc2".into() },
        Violation::LeakedContainers { cluster: "sc2".into(), count: 1 },
    ];
    assert_eq!(judge(&promises, &Sighting::of(&lab).await), expected);
}
