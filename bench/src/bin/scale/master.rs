//! A simulated application master. It asks for containers in waves, and checks each reply against what one RM may send.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, ensure};
use plait_harness::PATIENCE;
use plait_ipc::token::Credentials;
use plait_ipc::{CallError, Client, Endpoints, Identity};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{AllocateResponse as Reply, *};
use plait_proto::{Call, protocol};
use prost::Message;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::estate::{self, GRANTS_IN_A_REPLY, NodeSet};
use crate::stage::Stage;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// The others end by themselves.
const ONE_IN_THIS_MANY_IS_RELEASED: i64 = 4;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Waves {
    /// How many containers a master asks for at a time
    #[arg(long, default_value_t = 48, value_parser = clap::value_parser!(i32).range(1..=100))]
    wave: i32,
    /// How many heartbeats lie between its waves, if it has had the last one by then
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(2..))]
    every: u32,
}

/// What all masters have seen, and what they are to do.
#[derive(Default)]
pub(crate) struct Tally {
    pub work_starts_at: Cell<Option<Instant>>,
    /// A master then also asks for single containers between its waves, to show when the new policy reaches it.
    pub is_policy_changing: Cell<bool>,
    pub heartbeats: Cell<u64>,
    pub grants: Cell<u64>,
    /// The masters with containers from more than one sub-cluster.
    pub spanning: Cell<usize>,
    pub last_accepted_ask: Cell<Option<Instant>>,
}

pub(crate) struct Master {
    attempt: ApplicationAttemptId,
    proxy: Client,
    tally: Rc<Tally>,
    response_id: i32,
    wanted: i32,
    running: HashSet<i64>,
    to_release: Vec<ContainerId>,
    /// By sub-cluster: the last container's number, and the nodes whose tokens have come.
    sources: BTreeMap<usize, (i64, NodeSet)>,
}

impl Master {
    /// Submits a job through the Router, plays its NodeManager, and registers with that node's proxy.
    pub(crate) async fn start(stage: &Stage, tag: Option<String>, tally: Rc<Tally>) -> anyhow::Result<Self> {
        let application_id = stage.client.new_application().await?.application_id;
        let (resource, application_tags) = (Some(estate::slots(1)), Vec::from_iter(tag));
        let context = ApplicationSubmissionContext { application_id, resource, application_tags, ..Default::default() };
        let (home, _) = estate::locate(&stage.client.submit(context).await?.host).context("an unknown host")?;

        let attempt = application_id.attempt(1);
        let (token, container) = (estate::master_token(home, attempt), attempt.container(home as i64, 1));
        let folder = estate::local_dir(stage.dir(), home).join(format!("nmPrivate/{application_id}/{container}"));
        let credentials = Credentials { tokens: vec![(String::new(), token.clone())], secrets: Vec::new() };
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{container}.tokens")), credentials.write())?;

        let proxy = Client::new(Endpoints::new([stage.next_proxy(home)]), protocol::SCHEDULER, Identity::Token(token));
        proxy.call(&RegisterApplicationMasterRequest::default(), PATIENCE).await?;
        let (running, to_release, sources) = Default::default();
        Ok(Self { attempt, proxy, tally, response_id: 0, wanted: 0, running, to_release, sources })
    }

    /// Runs until the policy has refused an ask, and every container has been reported as ended. The masters start asking
    /// one after another, over the time of `ramp`.
    pub(crate) async fn run(mut self, Waves { wave, every }: Waves, ramp: Duration) -> anyhow::Result<()> {
        let mut beats = interval_at(Instant::now() + HEARTBEAT.mul_f64(rand::random()), HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (delay, mut is_refused, mut wave_due_in) = (ramp.mul_f64(rand::random()), false, 0);
        while !(is_refused && self.running.is_empty()) {
            let now = beats.tick().await;
            let is_working = self.tally.work_starts_at.get().is_some_and(|start| now >= start + delay);
            let mut ask = None;
            if is_working && !is_refused && self.wanted == 0 {
                ask = self.tally.is_policy_changing.get().then_some(1);
                if wave_due_in == 0 {
                    (ask, wave_due_in) = (Some(wave), every);
                }
            }
            wave_due_in = wave_due_in.saturating_sub(1);
            match self.heartbeat(ask).await {
                Err(CallError::Remote(refusal)) if refusal.message.contains("span = \"reject\"") => is_refused = true,
                reply => self.check(&reply?).with_context(|| self.attempt.to_string())?,
            }
        }
        Ok(())
    }

    async fn heartbeat(&mut self, ask: Option<i32>) -> Result<bytes::Bytes, CallError> {
        let anywhere = |num_containers| ResourceRequest {
            resource_name: "*".into(),
            capability: estate::slots(1),
            num_containers,
            ..Default::default()
        };
        let request = AllocateRequest {
            response_id: self.response_id,
            ask: Vec::from_iter(ask.map(anywhere)),
            release: std::mem::take(&mut self.to_release),
            ..Default::default()
        };
        let reply = self.proxy.forward(AllocateRequest::METHOD, request.encode_to_vec().into(), PATIENCE).await?;
        self.response_id += 1;
        self.tally.heartbeats.update(|count| count + 1);
        if let Some(count) = ask {
            self.wanted = count;
            self.tally.last_accepted_ask.set(Some(Instant::now()));
        }
        Ok(reply)
    }

    fn check(&mut self, reply: &[u8]) -> anyhow::Result<()> {
        let (mut granted, sources) = (Vec::new(), self.sources.len());
        for field in wire::fields(reply) {
            let field = field?;
            match (field.number, field.value) {
                (Reply::RESPONSE_ID, id) => ensure!(id.int() == Some(self.response_id.into()), "a wrong response id"),
                (Reply::ALLOCATED_CONTAINERS, Value::Bytes(container)) => granted.push(container),
                (Reply::NM_TOKENS, Value::Bytes(token)) => {
                    let (subcluster, node) = place(part(token, NmToken::NODE_ID)?)?;
                    self.sources.entry(subcluster).or_default().1.insert(node);
                }
                (Reply::COMPLETED_CONTAINER_STATUSES, Value::Bytes(status)) => {
                    let id = ContainerId::decode(part(status, ContainerStatus::CONTAINER_ID)?)?;
                    ensure!(self.running.remove(&id.id), "{id} has ended, but was not running");
                }
                _ => {}
            }
        }
        self.wanted -= granted.len() as i32;
        ensure!(self.wanted >= 0 && granted.len() <= GRANTS_IN_A_REPLY, "too many containers");
        self.tally.grants.update(|count| count + granted.len() as u64);
        self.tally.spanning.update(|count| count + usize::from(sources < 2 && self.sources.len() >= 2));
        granted.into_iter().try_for_each(|container| self.take(container))
    }

    fn take(&mut self, container: &[u8]) -> anyhow::Result<()> {
        let id = ContainerId::decode(part(container, Container::ID)?)?;
        let (subcluster, node) = place(part(container, Container::NODE_ID)?)?;
        let (last, nodes_with_tokens) = self.sources.entry(subcluster).or_default();
        ensure!(id.app_attempt_id == self.attempt, "{id} is another job's");
        ensure!(std::mem::replace(last, id.counter()) < id.counter(), "{id} came twice");
        ensure!(!nodes_with_tokens.insert(node), "{id} came without its node's token");
        self.running.insert(id.id);
        self.to_release.extend((id.counter() % ONE_IN_THIS_MANY_IS_RELEASED == 0).then_some(id));
        Ok(())
    }
}

fn part(message: &[u8], number: u32) -> anyhow::Result<&[u8]> {
    Ok(wire::repeated(message, number).next().context("a field is missing")??)
}

fn place(node_id: &[u8]) -> anyhow::Result<(usize, usize)> {
    estate::locate(str::from_utf8(part(node_id, NodeId::HOST)?)?).context("an unknown host")
}
