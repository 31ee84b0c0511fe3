//! Global quota, from the generator through a Router to the proxy.

use plait_policy::RECALL_NOTICE;
use plait_proto::exit_status::PREEMPTED;
use plait_proto::yarn::{AllocateRequest, ContainerId, FinalApplicationStatus, Priority, Resource, ResourceRequest};
use tokio::time::Instant;

use super::*;

/// Ten containers.
const LIMIT: &str = "[queue.etl]\nlimit = { memory = '1280MiB' }";

impl Site {
    async fn job_in(&self, queue: &str) -> Master {
        self.attempt(self.submit(|context| context.queue = queue.into()).await, 1, &self.proxy).await
    }

    fn containers(&self) -> i64 {
        self.names.iter().map(|name| self.rm(name).usage().containers).sum()
    }
}

#[tokio::test]
async fn jobs_on_two_proxies_fill_a_limit_and_share_it() {
    let site = Site::of(&[("a", 6), ("b", 20)]).await;
    let _generator = site.federation.start_generator().await;
    site.span(LIMIT).await;
    let other_proxy = site.federation.start_proxy(site.federation.proxy_config()).await;
    let mut first = site.job_in("etl").await;
    let mut second = site.attempt(site.submit(|context| context.queue = "etl".into()).await, 1, &other_proxy).await;
    first.send(asking([ask("*", 300)])).await;
    second.send(asking([ask("*", 300)])).await;

    // Either may have had the whole limit before the other was heard of. It gives up what ends.
    let mut even_out = async || {
        for master in [&mut first, &mut second] {
            let release = master.running.keys().skip(4).copied().collect();
            master.send(AllocateRequest { release, ..AllocateRequest::default() }).await;
        }
        // An ask that moves may be granted in both places for a moment, so the RMs' count is only awaited.
        let held = [first.running.len(), second.running.len()];
        assert!(held[0] + held[1] <= 9, "{held:?}");
        (held == [4, 4] && site.containers() == 10).then_some(())
    };
    eventually("equal parts", &mut even_out).await;
    assert_eq!(second.replies.last().unwrap().limit.as_ref().unwrap().memory, 0, "no headroom is shown");

    first.finish(FinalApplicationStatus::AppSucceeded).await;
    second.until_running(9).await;
}

#[tokio::test]
async fn asks_that_an_rm_rounds_up_count_at_their_real_size() {
    let site = Site::of(&[("a", 100)]).await;
    let _generator = site.federation.start_generator().await;
    site.span(LIMIT).await;
    let mut master = site.job_in("etl").await;
    let capability = Resource { memory: 16, virtual_cores: 1, ..Resource::default() };
    master.send(asking([ResourceRequest { capability, ..ask("*", 80) }])).await;
    master.until("the limit", |master| master.running.len() >= 9).await;
    site.settle(&mut master).await;
    let granted = master.running.keys().map(|id| id.id & 0xffff).max();
    assert_eq!((master.running.len(), granted), (9, Some(10)), "no container was granted and thrown away");
}

#[tokio::test]
async fn with_no_generator_jobs_span_and_a_limit_still_binds() {
    let site = Site::of(&[("a", 4), ("b", 40)]).await;
    site.span(&format!("tune = true\nguarantee = {{ memory = '1GiB' }}\n{LIMIT}")).await;
    let (mut free, mut limited) = (site.job().await, site.job_in("etl").await);
    free.get(12).await;
    assert_eq!(site.spread(free.application()), [2, 10]);
    let reporting =
        async || site.federation.store.usage().await.unwrap().into_iter().flat_map(|(_, it)| it.into_keys());
    assert!(reporting().await.all(|id| id == limited.application()), "a job without a limit reports nothing");

    limited.send(asking([ask("*", 30)])).await;
    limited.until("the limit", |master| master.running.len() >= 9).await;
    site.settle(&mut limited).await;
    assert_eq!(limited.running.len(), 9);
}

#[tokio::test]
async fn a_borrower_that_ignores_its_notice_loses_its_least_urgent_containers() {
    let site = Site::of(&[("a", 6), ("b", 6)]).await;
    let _generator = site.federation.start_generator().await;
    site.span("[queue.etl]\nspan = 'home'\nguarantee = { memory = '512MiB' }").await;
    let (mut owner, mut borrower) = (site.job_in("etl").await, site.job_in("adhoc").await);
    borrower.send(asking([ResourceRequest { priority: Priority { priority: 9 }, ..ask("*", 3) }])).await;
    borrower.until_running(3).await;
    let least_urgent: Vec<_> = borrower.running.keys().copied().collect();
    borrower.send(asking([ask("*", 50)])).await;
    borrower.until_running(10).await;

    owner.send(asking([ask("*", 3)])).await;
    let mut warned = None;
    let mut step = async || {
        owner.send(AllocateRequest::default()).await;
        let before = Instant::now();
        borrower.send(AllocateRequest::default()).await;
        let contract = borrower.replies.last().unwrap().preempt.clone().and_then(|it| it.strict_contract);
        let named = contract.map(|it| Vec::from_iter(it.container.iter().map(|it| it.id)));
        warned = warned.take().or(named.map(|named| (before, named)));
        (owner.running.len() == 3 && borrower.completed.len() >= 3).then_some(())
    };
    eventually("the guarantee", &mut step).await;

    let (warned_at, named): (Instant, Vec<ContainerId>) = warned.unwrap();
    assert!(warned_at.elapsed() >= RECALL_NOTICE / 2);
    assert_eq!(named, least_urgent);
    let ended: Vec<_> = borrower.completed.iter().map(|it| (it.container_id, it.exit_status)).collect();
    assert_eq!(ended, Vec::from_iter(least_urgent.into_iter().map(|id| (id, PREEMPTED))));
}

#[tokio::test]
async fn a_job_that_may_be_restarted_keeps_one_subcluster_free() {
    let site = Site::of(&[("a", 2), ("b", 4), ("c", 4)]).await;
    let policy = "[queue.'*']\nroute = 'priority'\nweights = { a = 3, b = 2, c = 1 }\non_lost = 'resubmit'";
    site.federation.apply_policy(policy).await;
    let _generator = site.federation.start_generator().await;
    let mut master = site.job().await;
    let application = master.application();
    master.send(asking([ask("*", 9)])).await;
    master.until_running(5).await;
    let spent = site.federation.knowing(application)[1];

    site.rm("a").stop().await;
    let record = async || site.federation.store.app(application).await.unwrap().filter(|it| it.home.as_str() != "a");
    assert_ne!(eventually("the restart", record).await.home.as_str(), spent);
    site.ends_as(spent, application, YarnApplicationState::Killed).await;
}
