use std::collections::BTreeMap;

use super::*;
use crate::{AutoCreation, QueueSnapshot};

const GPU: &str = "yarn.io/gpu";

/// Sub-clusters `sc1`, `sc2` and so on.
struct Estate(Vec<(SubclusterId, Option<Snapshot>, Availability<'static>)>);

impl Estate {
    fn of(snapshots: impl IntoIterator<Item = Snapshot>) -> Self {
        let member = |(n, snapshot)| (format!("sc{n}").parse().unwrap(), Some(snapshot), Availability::Ready);
        Self((1..).zip(snapshots).map(member).collect())
    }

    fn alike(count: usize) -> Self {
        Self::of(vec![capacity(&["root.default", "root.etl"]); count])
    }

    fn snapshot(&mut self, index: usize) -> &mut Snapshot {
        self.0[index].1.as_mut().unwrap()
    }

    fn members(&self) -> Vec<Member<'_>> {
        let members = self.0.iter();
        members
            .map(|(id, snapshot, availability)| Member {
                id,
                snapshot: snapshot.as_ref(),
                availability: *availability,
                placed: Placed::default(),
            })
            .collect()
    }

    fn route(&self, keys: &str, job: &Job) -> Placement {
        policy(keys).route(job, &self.members(), 1, |_| 0)
    }

    /// The homes of a burst of jobs, none of which shows in a snapshot yet.
    fn burst(&self, policy: &Policy, job: &Job, count: u64) -> Vec<String> {
        let mut members = self.members();
        let place = |n| {
            let home = policy.route(job, &members, n, |_| n).candidates.remove(0).id;
            members.iter_mut().find(|member| *member.id == home).unwrap().placed.add(job);
            home.to_string()
        };
        (0..count).map(place).collect()
    }
}

fn policy(keys: &str) -> Policy {
    Policy::parse(&format!("[queue.'*']\n{keys}")).unwrap()
}

fn capacity(leaves: &[&str]) -> Snapshot {
    let mut queues = BTreeMap::new();
    for leaf in leaves {
        for path in crate::queue::lineage(leaf) {
            queues.insert(path.to_owned(), QueueSnapshot { parent: path != *leaf, ..QueueSnapshot::default() });
        }
    }
    Snapshot { scheduler: Scheduler::Capacity, capacity: Resources::new(100 << 10, 100), queues, ..Snapshot::default() }
}

fn fair(leaves: &[&str]) -> Snapshot {
    Snapshot { scheduler: Scheduler::Fair, ..capacity(leaves) }
}

fn job(queue: &str) -> Job {
    Job { queue: queue.into(), am: Resources::new(1024, 1), ..Job::default() }
}

fn order(placement: &Placement) -> Vec<&str> {
    placement.candidates.iter().map(|candidate| candidate.id.as_str()).collect()
}

fn reasons(placement: &Placement) -> Vec<String> {
    placement.ruled_out.iter().map(|out| format!("{} {}", out.id, out.reason)).collect()
}

fn count(homes: &[String], id: &str) -> usize {
    homes.iter().filter(|home| *home == id).count()
}

#[test]
fn random_follows_the_weights() {
    let policy = policy("route = 'random'\nweights = { sc1 = 70, sc2 = 30 }");
    let homes = Estate::alike(3).burst(&policy, &job("etl"), 5000);
    assert!((3400..3600).contains(&count(&homes, "sc1")), "{}", count(&homes, "sc1"));
    assert_eq!(count(&homes, "sc3"), 0);
}

#[test]
fn round_robin_is_exact_and_smooth() {
    let estate = Estate::alike(3);
    let homes = estate.burst(&policy("route = 'round-robin'"), &job("etl"), 300);
    assert!(homes.chunks(3).all(|round| round == ["sc1", "sc2", "sc3"]), "{homes:?}");

    let homes = estate.burst(&policy("route = 'round-robin'\nweights = { sc1 = 0.7, sc2 = 0.3 }"), &job("etl"), 1000);
    assert!(homes.chunks(10).all(|round| count(round, "sc1") == 7));
    assert!(homes.windows(4).all(|run| count(run, "sc2") > 0));
}

#[test]
fn hash_moves_only_the_queues_of_a_subcluster_that_leaves() {
    let mut estate = Estate::of(vec![Snapshot { scheduler: Scheduler::Fifo, ..Snapshot::default() }; 3]);
    let policy = policy("route = 'hash'\nweights = { sc1 = 2, sc2 = 1, sc3 = 1 }");
    let homes = |estate: &Estate, seed| -> Vec<_> {
        let home =
            |n| policy.route(&job(&format!("q{n}")), &estate.members(), seed, |_| 0).candidates[0].id.to_string();
        (0..2000).map(home).collect()
    };
    let before = homes(&estate, 1);
    assert!((920..1080).contains(&count(&before, "sc1")));
    estate.0[2].2 = Availability::Unreachable;
    assert!(before.iter().zip(homes(&estate, 2)).all(|(before, after)| (*before == after) != (before == "sc3")));
}

#[test]
fn priority_passes_over_a_dead_favourite_but_never_to_a_zero_weight() {
    let keys = "route = 'priority'\nweights = { sc1 = 9, sc2 = 0, sc3 = 1, sc4 = 5 }";
    let mut estate = Estate::alike(4);
    assert_eq!(order(&estate.route(keys, &job("etl"))), ["sc1", "sc4", "sc3"]);
    estate.0[0].2 = Availability::Unreachable;
    let placement = estate.route(keys, &job("etl"));
    assert_eq!(order(&placement), ["sc4", "sc3"]);
    assert_eq!(reasons(&placement), ["sc2 has no weight in the policy", "sc1 does not answer"]);
}

#[test]
fn locality_prefers_the_owner_and_a_strict_request_binds_every_kind() {
    let estate = Estate::alike(3);
    let near = Job { near: vec!["sc3".parse().unwrap()], ..job("etl") };
    assert_eq!(count(&estate.burst(&policy("route = 'locality'"), &near, 20), "sc3"), 20);
    assert_eq!(order(&estate.route("route = 'locality'\nweights = { sc1 = 1 }", &near)), ["sc1"]);
    assert_eq!(order(&estate.route("route = 'random'", &Job { only_near: true, ..near })), ["sc3"]);
}

#[test]
fn jobs_in_one_queue_follow_their_tags() {
    let rules =
        "[[rule]]\nmatch.tag = 'red'\nweights = { sc1 = 1 }\n[[rule]]\nmatch.tag = 'blue'\nweights = { sc2 = 1 }";
    for (tag, home) in [("red", "sc1"), ("blue", "sc2")] {
        assert_eq!(order(&Estate::alike(3).route(rules, &Job { tags: vec![tag.into()], ..job("etl") })), [home]);
    }
}

#[test]
fn load_sends_a_job_where_it_fits_and_not_to_the_most_free_memory() {
    let mut estate = Estate::alike(2);
    estate.snapshot(0).used = Resources::new(1024, 100);
    estate.snapshot(1).used = Resources::new(95 << 10, 10);
    let placement = estate.route("weights = { sc1 = 100, sc2 = 1 }", &job("etl"));
    assert_eq!(order(&placement), ["sc2", "sc1"]);
    assert_eq!(placement.candidates[0].to_string(), "has room, load 96%");
}

#[test]
fn load_ignores_the_cores_of_a_scheduler_that_hands_out_more_than_there_are() {
    let mut estate = Estate::alike(2);
    estate.snapshot(0).used = Resources::new(30 << 10, 250);
    estate.snapshot(1).used = Resources::new(95 << 10, 10);
    assert_eq!(estate.route("", &job("etl")).candidates[0].to_string(), "has room, load 31%");
}

#[test]
fn waiting_asks_count_against_room_only_in_a_full_subcluster() {
    let room_in_gib = |used_gib: i64| {
        let mut snapshot = Snapshot { used: Resources::new(used_gib << 10, 1), ..capacity(&["root.etl", "root.idle"]) };
        snapshot.queues.get_mut("root.etl").unwrap().pending = Resources::new(60 << 10, 1);
        ["root.etl", "root.idle"].map(|queue| snapshot.room(queue).memory_mb >> 10)
    };
    assert_eq!((room_in_gib(50), room_in_gib(97)), ([50, 50], [-57, 3]));
}

#[test]
fn load_weighs_a_named_resource_only_for_jobs_that_need_it() {
    let mut estate = Estate::alike(2);
    for (index, memory, gpus) in [(0, 0, 8), (1, 50 << 10, 0)] {
        estate.snapshot(index).capacity.other.insert(GPU.into(), 8);
        estate.snapshot(index).used = Resources::new(memory, 0).with(GPU, gpus);
    }
    assert_eq!(order(&estate.route("", &job("etl")))[0], "sc1");
    assert_eq!(order(&estate.route("", &Job { am: Resources::new(1024, 1).with(GPU, 1), ..job("etl") }))[0], "sc2");
}

#[test]
fn load_avoids_a_queue_that_is_backed_up_or_at_its_cap() {
    let troubles = [
        QueueSnapshot { pending: Resources::new(200 << 10, 1), ..QueueSnapshot::default() },
        QueueSnapshot { pending_apps: 80, ..QueueSnapshot::default() },
        QueueSnapshot { max: Some(Resources::new(4096, 0)), used: Resources::new(4096, 4), ..QueueSnapshot::default() },
    ];
    for queue in troubles {
        let mut estate = Estate::alike(2);
        estate.snapshot(0).queues.insert("root.etl".into(), queue);
        estate.snapshot(1).used = Resources::new(60 << 10, 60);
        assert_eq!(order(&estate.route("", &job("etl")))[0], "sc2");
        assert_eq!(order(&estate.route("", &job("default")))[0], "sc1");
    }
}

#[test]
fn a_burst_spreads_by_capacity_and_weight() {
    let mut estate = Estate::alike(2);
    assert_eq!(count(&estate.burst(&policy("weights = { sc1 = 3, sc2 = 1 }"), &job("etl"), 40), "sc1"), 30);
    estate.snapshot(1).capacity = Resources::new(300 << 10, 300);
    assert_eq!(count(&estate.burst(&Policy::default(), &job("etl"), 80), "sc1"), 20);
    assert_eq!(
        count(&estate.burst(&Policy::default(), &Job { am: Resources::default(), ..job("etl") }, 80), "sc1"),
        20
    );
}

#[test]
fn missing_or_absurd_figures_are_not_read_as_idle() {
    let mut estate = Estate::alike(4);
    estate.0[0].1 = None;
    estate.snapshot(1).capacity = Resources::default();
    estate.snapshot(2).used = Resources::new(90 << 10, -5);
    estate.snapshot(3).used = Resources::new(i64::MAX, i64::MAX);
    assert_eq!(order(&estate.route("", &job("")))[..2], ["sc3", "sc1"]);
}

#[test]
fn a_capacity_scheduler_takes_the_names_that_it_has_or_would_create() {
    let mut snapshot = capacity(&["root.a.x", "root.b.x", "root.a.y", "root.shut", "root.old.q", "root.new.q"]);
    snapshot.maps_queues = Some(false);
    snapshot.queues.get_mut("root.shut").unwrap().stopped = true;
    snapshot.queues.get_mut("root.old").unwrap().creates = AutoCreation::Legacy;
    snapshot.queues.get_mut("root.new").unwrap().creates = AutoCreation::Flexible;
    let estate = Estate::of([snapshot]);
    for queue in ["root.a.x", "y", "root.new.ann", "new.ann", "root.new.team.ann"] {
        assert_eq!(order(&estate.route("", &job(queue))), ["sc1"], "{queue}");
    }
    let refused = [
        ("x", "has several queues named x"),
        ("a.x", "has no queue a.x"),
        ("a", "has root.a as a parent of other queues"),
        ("shut", "has stopped queue root.shut"),
        ("root.old.q", "would have to map the job to a queue"),
        ("root.old.team.ann", "has no queue root.old.team.ann"),
        ("root.a.x.z", "has no queue root.a.x.z"),
        ("", "has no queue default"),
    ];
    for (queue, reason) in refused {
        let refusal = estate.route("", &job(queue)).refusal();
        assert!(
            matches!(&refusal, Some(Refusal::NoSuchQueue { reasons, .. }) if reasons.ends_with(reason)),
            "{refusal:?}"
        );
    }
}

#[test]
fn a_subcluster_known_to_have_the_queue_comes_before_one_that_might_create_it() {
    let mut estate = Estate::of([fair(&["root.other"]), capacity(&["root.etl"]), capacity(&["root.default"])]);
    estate.snapshot(1).used = Resources::new(90 << 10, 90);
    let placement = estate.route("", &job("etl"));
    assert_eq!((order(&placement), reasons(&placement)), (vec!["sc2", "sc1"], vec!["sc3 has no queue etl".to_owned()]));
    assert_eq!(order(&estate.route("weights = { sc1 = 1, sc2 = 1 }", &job("etl"))), ["sc1", "sc2"]);
    assert_eq!(order(&estate.route("route = 'round-robin'", &job("default"))), ["sc1", "sc3"]);
}

#[test]
fn a_job_waits_for_its_queue_rather_than_fail_elsewhere() {
    let mut estate = Estate::of([capacity(&["root.etl"]), capacity(&["root.default"])]);
    estate.0[0].2 = Availability::Unreachable;
    assert!(matches!(estate.route("", &job("etl")).refusal(), Some(Refusal::Unavailable { .. })));
    estate.0[0].2 = Availability::Cordoned("new disks");
    let refusal = estate.route("", &job("etl")).refusal().unwrap();
    assert!(matches!(refusal, Refusal::Cordoned { .. }) && refusal.to_string().contains("sc1 is cordoned (new disks)"));
    assert!(matches!(Estate::alike(0).route("", &job("etl")).refusal(), Some(Refusal::Unavailable { .. })));
}

#[test]
fn an_rm_has_the_last_word_when_none_seems_able_to_run_the_job() {
    let placement = Estate::alike(2).route("", &job("mapped"));
    assert_eq!(placement.candidates.len(), 2);
    assert_eq!(placement.candidates[0].doubt, Some(Obstacle::NoQueue("mapped".into())));
}

#[test]
fn size_labels_and_resource_types_rule_subclusters_out() {
    let mut estate = Estate::alike(2);
    estate.snapshot(0).largest_container = Some(Resources::new(2048, 4));
    estate.snapshot(0).labels = Some(["ssd".to_owned()].into());
    estate.snapshot(0).queues.get_mut("root.etl").unwrap().labels = Some([].into());
    estate.snapshot(1).capacity.other.insert(GPU.into(), 4);
    let cases = [
        (
            Job { am: Resources::new(4096, 1), ..job("etl") },
            "sc1 can give a container 2048 memory-mb, and the AM needs 4096",
        ),
        (
            Job { am: Resources::new(1, 1).with(GPU, 1), ..job("etl") },
            "sc1 can give a container 0 yarn.io/gpu, and the AM needs 1",
        ),
        (Job { labels: vec!["fast".into()], ..job("etl") }, "sc1 has no node label fast"),
        (Job { labels: vec!["ssd".into()], ..job("etl") }, "sc1 does not let the queue use node label ssd"),
    ];
    for (job, reason) in cases {
        let placement = estate.route("", &job);
        assert_eq!((order(&placement), reasons(&placement)), (vec!["sc2"], vec![reason.to_owned()]));
    }
}

#[test]
fn a_renamed_queue_is_checked_and_submitted_under_its_local_name() {
    let estate = Estate::of([capacity(&["root.default"]), capacity(&["root.batch.nightly"])]);
    let placement = estate.route("[queue.etl]\nrename = { sc2 = 'root.batch.nightly' }", &job("etl"));
    assert_eq!(
        (order(&placement), placement.candidates[0].queue.as_deref()),
        (vec!["sc2"], Some("root.batch.nightly"))
    );
    assert_eq!(serde_json::from_str::<Placement>(&serde_json::to_string(&placement).unwrap()).unwrap(), placement);
}

#[test]
fn a_short_name_does_not_slip_past_its_parents_settings() {
    let placement = Estate::of([capacity(&["root.etl.daily"])]).route("[queue.etl]\nroute = 'reject'", &job("daily"));
    let rejected = Refusal::Rejected { queue: "root.etl.daily".into(), scope: "queue root.etl".into() };
    assert_eq!(placement.refusal(), Some(rejected));
}

#[test]
fn a_replay_shows_only_the_jobs_that_a_change_touches() {
    let estate = Estate::alike(2);
    let (sc1, sc2) = (&estate.0[0].0, &estate.0[1].0);
    let jobs = [job("etl"), job("etl"), job("default"), Job { user: "bob".into(), ..job("default") }];
    let next = policy("[queue.etl]\nweights = { sc2 = 1 }\n[[rule]]\nmatch.user = 'bob'\nroute = 'reject'");
    let effects = Policy::default().effect_of(&next, jobs.iter().map(|job| (job, sc1)), &estate.members());
    let [rejected, moved] = effects.as_slice() else { panic!("{effects:?}") };
    assert_eq!((rejected.scope.as_str(), rejected.jobs, rejected.refused), ("rule 1", 1, 1));
    assert_eq!((&moved.before, &moved.after), (&[(sc1.clone(), 2)].into(), &[(sc2.clone(), 2)].into()));
}

#[test]
fn a_job_is_not_sent_where_it_must_starve() {
    let job = Job { queue: "etl".into(), am: Resources::new(4096, 1), ..Job::default() };
    let mut estate = Estate::alike(3);
    estate.snapshot(0).capacity = Resources::default();
    estate.snapshot(1).queues.get_mut("root.etl").unwrap().max = Some(Resources::new(2048, 0));
    let reasons: Vec<_> =
        estate.route("route = 'random'", &job).ruled_out.iter().map(|it| it.reason.to_string()).collect();
    assert_eq!(reasons, ["has no nodes", "can give a container 2048 memory-mb, and the AM needs 4096"]);

    let refusal = estate.route("limit = { memory = '3GiB' }", &job).refusal().unwrap();
    assert!(refusal.to_string().contains("limits queue root.etl to 3072"), "{refusal}");
}

#[test]
fn an_old_capacity_scheduler_is_given_the_last_part_of_a_path_only_if_that_is_the_same_queue() {
    let new = capacity(&["root.etl.daily", "root.adhoc"]);
    let old = Snapshot { short_names_only: true, ..new.clone() };
    assert_eq!(["root.etl.daily", "etl.daily"].map(|queue| old.short_name(queue)), [Some("daily"); 2]);
    assert_eq!(["daily", "root.adhoc.daily", "root.none"].map(|queue| old.short_name(queue)), [None; 3]);
    assert_eq!(new.short_name("root.etl.daily"), None);
}
