use plait_proto::exit_status;
use plait_proto::yarn::*;
use rand::prelude::*;

use super::*;

const GIB: Size = Size::new(1024, 1);
const MINUTE: Millis = 60_000;

fn rm_with(settings: Settings, nodes: Vec<NodeSpec>) -> ResourceManager {
    let instance = Instance { epoch: 7, ..Instance::default() };
    ResourceManager::new(0, instance, Settings { start_expiry: None, ..settings }, nodes)
}

/// Room for ten containers of one GiB.
fn rm(settings: Settings) -> ResourceManager {
    rm_with(settings, NodeSpec::many("a", 2, GIB.times(5)))
}

fn context(id: i32, queue: &str, unmanaged: bool) -> ApplicationSubmissionContext {
    ApplicationSubmissionContext {
        application_id: ApplicationId::new(1, id),
        queue: queue.to_owned(),
        unmanaged_am: unmanaged,
        keep_containers_across_application_attempts: unmanaged,
        resource: Some(GIB.into()),
        ..Default::default()
    }
}

fn ask(name: &str, count: i32, relax_locality: bool) -> ResourceRequest {
    let (resource_name, capability) = (name.to_owned(), GIB.into());
    ResourceRequest { resource_name, capability, num_containers: count, relax_locality, ..Default::default() }
}

struct Master {
    caller: AmrmTokenIdentifier,
    response_id: i32,
}

impl Master {
    fn unmanaged(rm: &mut ResourceManager, id: i32, queue: &str) -> Self {
        rm.submit(0, "ann", context(id, queue, true)).unwrap();
        Self::register(rm, ApplicationId::new(1, id).attempt(1)).0
    }

    /// Plays the node that launches the attempt's master, and then that master.
    fn register(rm: &mut ResourceManager, attempt: ApplicationAttemptId) -> (Self, RegisterApplicationMasterResponse) {
        rm.schedule(0, usize::MAX);
        while let Some(command) = rm.poll_command() {
            if let Command::Start(launch) = command {
                rm.container_started(0, launch.container);
            }
        }
        let (caller, _) = rm.check_master_token(&rm.master_token(attempt).unwrap().identifier).unwrap();
        (Self { caller, response_id: 0 }, rm.register(0, attempt, Default::default()).unwrap())
    }

    fn app(&self) -> ApplicationId {
        self.caller.app_attempt_id.application_id
    }

    fn send(&mut self, rm: &mut ResourceManager, request: AllocateRequest) -> Result<AllocateResponse, Refusal> {
        let reply = rm.allocate(0, &self.caller, AllocateRequest { response_id: self.response_id, ..request })?;
        self.response_id = reply.response_id;
        Ok(reply)
    }

    fn ask(&mut self, rm: &mut ResourceManager, ask: Vec<ResourceRequest>) {
        self.send(rm, AllocateRequest { ask, ..Default::default() }).unwrap();
    }

    fn pull(&mut self, rm: &mut ResourceManager) -> AllocateResponse {
        rm.schedule(0, usize::MAX);
        self.send(rm, AllocateRequest::default()).unwrap()
    }

    fn get(&mut self, rm: &mut ResourceManager, asks: Vec<ResourceRequest>) -> Vec<Container> {
        self.ask(rm, asks);
        self.pull(rm).allocated_containers
    }
}

fn state(rm: &ResourceManager, app: ApplicationId) -> YarnApplicationState {
    rm.report(0, "ann", app).unwrap().yarn_application_state()
}

/// How many containers each master gets, when each asks for all ten in the given queue.
fn shares<const N: usize>(settings: Settings, queues: [&str; N]) -> [usize; N] {
    let mut rm = rm(settings);
    let mut masters: [_; N] = std::array::from_fn(|index| Master::unmanaged(&mut rm, index as i32, queues[index]));
    masters.iter_mut().for_each(|master| master.ask(&mut rm, vec![ask("*", 10, true)]));
    masters.map(|mut master| master.pull(&mut rm).allocated_containers.len())
}

#[test]
fn each_scheduler_shares_the_cluster_in_its_own_way() {
    let under = |scheduler| shares(Settings { scheduler, ..Settings::default() }, ["adhoc", "adhoc", "etl", "default"]);
    assert_eq!(under(Scheduler::Fifo), [10, 0, 0, 0]);
    assert_eq!(under(Scheduler::Capacity), [2, 0, 3, 5]);
    assert_eq!(under(Scheduler::Fair), [1, 1, 3, 5]);
}

#[test]
fn a_parents_limit_binds_its_children_together() {
    let children = vec![QueueSpec::new("x", 2.0), QueueSpec::new("y", 1.0)];
    let queues = vec![QueueSpec { limit: 0.6, children, ..QueueSpec::new("batch", 1.0) }];
    assert_eq!(shares(Settings { queues, ..Settings::default() }, ["root.batch.x", "y"]), [4, 2]);
}

#[test]
fn an_application_over_its_queues_cap_gets_nothing_until_another_ends() {
    let queues = vec![QueueSpec { max_active_applications: Some(1), ..QueueSpec::new("default", 1.0) }];
    let mut rm = rm(Settings { queues, ..Settings::default() });
    let (first, mut second) = (Master::unmanaged(&mut rm, 1, "default"), Master::unmanaged(&mut rm, 2, "default"));
    assert_eq!(second.get(&mut rm, vec![ask("*", 1, true)]), []);
    rm.kill(0, first.app(), "").unwrap();
    assert_eq!(second.pull(&mut rm).allocated_containers.len(), 1);
}

#[test]
fn masters_leave_room_for_tasks() {
    let mut rm = rm(Settings::default());
    (0..10).for_each(|id| rm.submit(0, "ann", context(id, "default", false)).unwrap());
    assert_eq!(rm.schedule(0, usize::MAX), 5);
}

#[test]
fn a_repeated_heartbeat_gets_the_same_reply_and_a_stray_one_is_refused() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    master.ask(&mut rm, vec![ask("*", 2, true)]);
    let reply = master.pull(&mut rm);
    assert_eq!((reply.allocated_containers.len(), reply.nm_tokens.len()), (2, 2));

    master.response_id -= 1;
    let repeat = AllocateRequest { ask: vec![ask("*", 5, true)], ..Default::default() };
    assert_eq!(master.send(&mut rm, repeat), Ok(reply));
    assert_eq!(rm.usage().pending_containers, 0);

    master.response_id = 9;
    let refusal = master.send(&mut rm, AllocateRequest::default()).unwrap_err().to_string();
    assert!(refusal.ends_with(" expect responseId to be 2 but get 9"), "{refusal}");
}

#[test]
fn an_ask_replaces_the_count_before_it() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    master.ask(&mut rm, vec![ask("*", 7, true), ResourceRequest { allocation_request_id: 4, ..ask("*", 1, true) }]);
    let granted = master.get(&mut rm, vec![ask("*", 2, true)]);
    assert_eq!(granted.iter().map(|it| it.allocation_request_id).collect::<Vec<_>>(), [-1, -1, 4]);
    assert!(granted.iter().all(|container| container.id.epoch() == 7));
}

#[test]
fn locality_is_kept_as_far_as_the_asks_demand() {
    let hosts = |host, rack_relaxed, any_relaxed| {
        let nodes = [NodeSpec::many("a", 2, GIB), NodeSpec::many("b", 1, GIB)].concat();
        let mut rm = rm_with(Settings::default(), nodes);
        let asks = vec![ask(host, 3, true), ask("/a", 3, rack_relaxed), ask("*", 3, any_relaxed)];
        let granted = Master::unmanaged(&mut rm, 1, "default").get(&mut rm, asks);
        granted.into_iter().map(|container| container.node_id.host).collect::<Vec<_>>()
    };
    assert_eq!(hosts("node2.a", false, false), ["node2.a"]);
    assert_eq!(hosts("node2.a", true, false), ["node2.a", "node1.a"]);
    assert_eq!(hosts("node2.a", true, true), ["node2.a", "node1.a", "node1.b"]);
    assert_eq!(hosts("elsewhere", false, false), [""; 0]);
}

#[test]
fn blacklisted_and_labelled_nodes_are_passed_over() {
    let mut nodes = NodeSpec::many("a", 3, GIB);
    nodes[2].label = "gpu".to_owned();
    let mut rm = rm_with(Settings::default(), nodes);
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    let blacklist = ResourceBlacklistRequest { blacklist_additions: vec!["node1.a".into()], ..Default::default() };
    master.send(&mut rm, AllocateRequest { blacklist_request: Some(blacklist), ..Default::default() }).unwrap();

    let granted = master.get(&mut rm, vec![ask("*", 3, true)]);
    assert_eq!(granted.iter().map(|it| it.node_id.host.as_str()).collect::<Vec<_>>(), ["node2.a"]);
    let labelled = ResourceRequest { node_label_expression: Some("gpu".into()), ..ask("*", 1, true) };
    assert_eq!(master.get(&mut rm, vec![labelled])[0].node_id.host, "node3.a");
}

#[test]
fn one_bad_ask_fails_the_whole_heartbeat() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    let huge = ResourceRequest { capability: GIB.times(6).into(), allocation_request_id: 1, ..ask("*", 1, true) };
    let refusal = master.send(&mut rm, AllocateRequest { ask: vec![ask("*", 1, true), huge], ..Default::default() });
    assert!(matches!(refusal, Err(Refusal::BadSize { .. })));
    assert_eq!(master.pull(&mut rm).allocated_containers, []);
}

#[test]
fn a_container_grows_and_a_stale_version_is_refused() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    let container_id = master.get(&mut rm, vec![ask("*", 1, true)])[0].id;
    let update = UpdateContainerRequest { container_id, capability: Some(GIB.times(2).into()), ..Default::default() };
    let request = AllocateRequest { update_requests: vec![update], ..Default::default() };

    assert_eq!(master.send(&mut rm, request.clone()).unwrap().updated_containers[0].container.version, 1);
    assert_eq!(rm.usage().used, GIB.times(2));
    assert_eq!(master.send(&mut rm, request).unwrap().update_errors[0].reason, "INCORRECT_CONTAINER_VERSION_ERROR");
}

#[test]
fn an_unmanaged_masters_token_shows_only_to_its_owner_and_only_before_it_registers() {
    let mut rm = rm(Settings::default());
    let app = ApplicationId::new(1, 1);
    let shows = |rm: &ResourceManager, user| rm.report(0, user, app).unwrap().am_rm_token.is_some();
    rm.submit(0, "ann", context(1, "default", true)).unwrap();
    assert!(shows(&rm, "ann") && !shows(&rm, "bob"));
    Master::register(&mut rm, app.attempt(1));
    assert!(!shows(&rm, "ann"));
    rm.restart(0, Recovery::WorkPreserving);
    assert!(shows(&rm, "ann"));
}

#[test]
fn a_known_id_is_ignored_until_it_leaves_the_ended_list() {
    let mut rm = rm(Settings { kept_applications: 1, ..Settings::default() });
    let app = ApplicationId::new(1, 1);
    rm.submit(0, "ann", context(1, "nowhere", true)).unwrap();
    rm.submit(0, "ann", context(1, "default", true)).unwrap();
    assert_eq!(state(&rm, app), YarnApplicationState::Failed);
    assert!(rm.report(0, "ann", app).unwrap().diagnostics.contains("unknown queue: nowhere"));

    rm.submit(0, "ann", context(2, "nowhere", true)).unwrap();
    assert_eq!(rm.report(0, "ann", app), Err(Refusal::UnknownApplication(app)));
}

#[test]
fn a_second_attempt_inherits_containers_only_if_they_are_kept() {
    for keep in [false, true] {
        let mut rm = rm(Settings::default());
        let context = ApplicationSubmissionContext {
            keep_containers_across_application_attempts: keep,
            ..context(1, "etl", false)
        };
        let app = context.application_id;
        rm.submit(0, "ann", context).unwrap();
        let (mut first, _) = Master::register(&mut rm, app.attempt(1));
        first.get(&mut rm, vec![ask("*", 2, true)]);
        assert_eq!(rm.register(0, app.attempt(1), Default::default()), Err(Refusal::AlreadyRegistered(app)));

        rm.complete_container(0, app.attempt(1).container(7, 1), 1, "");
        let (_, reply) = Master::register(&mut rm, app.attempt(2));
        assert_eq!(reply.containers_from_previous_attempts.len(), if keep { 2 } else { 0 });
        assert_eq!(first.send(&mut rm, Default::default()), Err(Refusal::UnknownAttempt(app.attempt(1))));

        rm.complete_container(0, app.attempt(2).container(7, 1), 1, "");
        assert_eq!((state(&rm, app), rm.usage()), (YarnApplicationState::Failed, Usage::default()));
    }
}

#[test]
fn a_managed_master_is_unregistered_at_its_second_call() {
    let mut rm = rm(Settings::default());
    let attempt = ApplicationId::new(1, 1).attempt(1);
    rm.submit(0, "ann", context(1, "default", false)).unwrap();
    Master::register(&mut rm, attempt).0.get(&mut rm, vec![ask("*", 2, true)]);
    let answers = [(); 2].map(|()| rm.finish(0, attempt, Default::default()).unwrap().is_unregistered);
    assert_eq!((answers, rm.usage().containers), ([false, true], 1));
    rm.complete_container(0, attempt.container(7, 1), 0, "");
    assert_eq!((state(&rm, attempt.application_id), rm.usage()), (YarnApplicationState::Finished, Usage::default()));
}

#[test]
fn a_silent_master_expires_and_its_containers_are_freed() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    master.get(&mut rm, vec![ask("*", 2, true)]);
    rm.tick(15 * MINUTE - 1);
    assert_eq!(state(&rm, master.app()), YarnApplicationState::Running);
    rm.tick(15 * MINUTE);
    assert_eq!((state(&rm, master.app()), rm.usage()), (YarnApplicationState::Failed, Usage::default()));
}

#[test]
fn a_container_starts_once_with_its_own_token_and_expires_if_it_never_does() {
    let mut rm =
        ResourceManager::new(0, Instance::default(), Settings::default(), NodeSpec::many("a", 1, GIB.times(2)));
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    master.ask(&mut rm, vec![ask("*", 2, true)]);
    let AllocateResponse { allocated_containers: granted, nm_tokens, .. } = master.pull(&mut rm);
    let (caller, _) = rm.check_node_token(&nm_tokens[0].token.identifier).unwrap();
    let mut start =
        |container_token| rm.start_container(&caller, StartContainerRequest { container_token, ..Default::default() });
    let token = granted[0].container_token.clone().unwrap();

    assert!(matches!(start(Token { password: "wrong".into(), ..token.clone() }), Err(Refusal::BadToken(_))));
    assert_eq!([start(token.clone()), start(token)], [Ok(()), Err(Refusal::AlreadyStarted(granted[0].id))]);
    rm.tick(10 * MINUTE);
    let ended = master.pull(&mut rm).completed_container_statuses;
    assert_eq!(
        ended.iter().map(|it| (it.container_id, it.exit_status)).collect::<Vec<_>>(),
        [(granted[1].id, exit_status::ABORTED)]
    );
}

#[test]
fn a_work_preserving_restart_keeps_containers_but_not_asks() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    let attempt = master.caller.app_attempt_id;
    let granted = master.get(&mut rm, vec![ask("*", 12, true)]);
    rm.complete_container(0, granted[0].id, 0, "");
    master.ask(&mut rm, Vec::new());

    rm.restart(0, Recovery::WorkPreserving);
    assert_eq!(master.send(&mut rm, Default::default()), Err(Refusal::NotRegistered(attempt)));
    let (mut master, reply) = Master::register(&mut rm, attempt);
    assert_eq!((reply.containers_from_previous_attempts.len(), rm.usage().pending_containers), (9, 0));
    assert_eq!(master.pull(&mut rm).completed_container_statuses[0].container_id, granted[0].id);
    assert_eq!(master.get(&mut rm, vec![ask("*", 1, true)])[0].id.epoch(), 8);

    rm.restart(0, Recovery::Forget);
    assert_eq!((rm.list(0, "ann", &Default::default()), rm.usage()), (vec![], Usage::default()));
}

#[test]
fn a_new_token_is_offered_only_while_the_old_one_still_works() {
    let mut rm = rm(Settings::default());
    let mut master = Master::unmanaged(&mut rm, 1, "default");
    let old = rm.master_token(master.caller.app_attempt_id).unwrap();
    rm.roll_key(0);
    let new = master.pull(&mut rm).am_rm_token.unwrap();
    assert!(rm.check_master_token(&old.identifier).is_ok());

    rm.retire_old_key();
    assert_eq!(master.pull(&mut rm).am_rm_token, None);
    assert!(rm.check_master_token(&old.identifier).is_err());
    assert_eq!(rm.check_master_token(&new.identifier).unwrap().1, new.password);
}

#[test]
fn nodes_queues_and_applications_agree_on_what_is_held_after_any_sequence_of_events() {
    for seed in 0..30 {
        let mut random = StdRng::seed_from_u64(seed);
        let scheduler = [Scheduler::Fifo, Scheduler::Capacity, Scheduler::Fair][seed as usize % 3];
        let mut rm = rm(Settings { scheduler, kept_applications: 2, ..Settings::default() });
        for _ in 0..300 {
            random_event(&mut rm, &mut random);
            rm.schedule(0, random.random_range(1..5));
            let nodes = rm.node_reports(0);
            let held = rm.applications.values().flat_map(|application| application.containers.values());
            let on_nodes = nodes.iter().fold(Size::default(), |sum, node| sum + Size::from(&node.used));
            assert_eq!([on_nodes, held.fold(Size::default(), |sum, it| sum + it.size)], [rm.usage().used; 2], "{seed}");
            assert!(nodes.iter().all(|node| Size::from(&node.used).fits_in(GIB.times(5))), "{seed}");
        }
        rm.restart(0, Recovery::Forget);
        assert_eq!((rm.usage(), rm.queues.whose_turn(), rm.waiting.len()), (Usage::default(), None, 0), "{seed}");
    }
}

/// Refusals are part of the mix, so they are ignored.
fn random_event(rm: &mut ResourceManager, random: &mut StdRng) {
    let id = random.random_range(0..6);
    let (app, queue) = (ApplicationId::new(1, id), ["default", "etl", "adhoc", "root"][random.random_range(0..4)]);
    let attempt = app.attempt(rm.attempt_reports(app).map_or(0, |attempts| attempts.len() as i32));
    let held = rm.container_reports(app).unwrap_or_default();
    let container = held.choose(random).map(|container| container.container_id).unwrap_or_default();
    match random.random_range(0..20) {
        0..3 => drop(rm.submit(0, "ann", context(id, queue, random.random()))),
        3..7 => {
            rm.container_started(0, container);
            let _ = rm.register(0, attempt, Default::default());
        }
        7..14 => {
            let last = rm.applications.get(&app).and_then(|application| application.session.last_reply.as_ref());
            let request = AllocateRequest {
                response_id: last.map_or(0, |reply| reply.response_id),
                ask: vec![ask("*", random.random_range(0..6), true)],
                release: random.random_bool(0.3).then_some(container).into_iter().collect(),
                ..Default::default()
            };
            let _ = rm.allocate(0, &AmrmTokenIdentifier { app_attempt_id: attempt, key_id: 0 }, request);
        }
        14..16 => rm.complete_container(0, container, 1, ""),
        16 => drop(rm.move_to_queue(app, queue)),
        17 => drop(rm.finish(0, attempt, Default::default())),
        18 => drop(rm.kill(0, app, "")),
        _ => rm.restart(0, Recovery::WorkPreserving),
    }
}
