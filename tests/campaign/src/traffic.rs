//! A steady mix of jobs, and the record of what their clients were told.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use plait_harness::PATIENCE;
use plait_ipc::{CallError, class};
use plait_job::{Client, Job};
use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext, SubmitApplicationRequest};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::fleet::{Fleet, MOST_ATTEMPTS, QUEUES};
use crate::rest::{self, HASTE};
use crate::{Promise, Promises, Violation};

const JOB_EVERY: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_millis(500);
const JOBS_AT_ONCE: usize = 24;
const MOST_HOLDERS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// An unmanaged application, which starts no process. It goes to both Routers at once, and is then killed.
    Bare,
    Rpc,
    Rest,
    Killed,
    /// Its tasks run until the campaign is over.
    Holder,
    DistributedShell,
    MapReduce,
}

struct Order {
    number: usize,
    kind: Kind,
    queue: &'static str,
    tasks: u32,
    lasts: Duration,
}

impl Order {
    fn draw(number: usize, random: &mut Xoshiro256PlusPlus) -> Self {
        let light = [(Kind::Bare, 14), (Kind::Rpc, 3), (Kind::Rest, 2), (Kind::Killed, 1)];
        let kind = match number {
            _ if number.is_multiple_of(64) && number / 64 < MOST_HOLDERS => Kind::Holder,
            _ if number % 300 == 1 => Kind::DistributedShell,
            _ if number % 300 == 151 => Kind::MapReduce,
            _ => light.choose_weighted(random, |(_, weight)| *weight).expect("weights").0,
        };
        let (queue, tasks) = (QUEUES.choose(random).expect("queues"), random.random_range(1..=3));
        Self { number, kind, queue, tasks, lasts: Duration::from_secs(random.random_range(0..10)) }
    }
}

#[derive(Default)]
struct Ledger {
    promises: Promises,
    complaints: Vec<Violation>,
    tally: BTreeMap<Kind, usize>,
    /// The numbers of the jobs whose clients still wait.
    waiting: BTreeSet<usize>,
}

pub(crate) struct Traffic {
    routers: [Ipv4Addr; 2],
    stock: plait_harness::Client,
    master_program: String,
    ledger: Mutex<Ledger>,
}

impl Traffic {
    pub(crate) async fn new(fleet: &Fleet) -> Self {
        Self {
            routers: [fleet.routers[0], fleet.routers[1]],
            stock: fleet.lab.client(&fleet.plait.site(&["client", &fleet.router_option()]).await),
            master_program: fleet.binary.display().to_string(),
            ledger: Mutex::default(),
        }
    }

    /// Starts jobs until `enough`, and then waits for those that are under way.
    pub(crate) async fn run(&self, seed: u64, enough: &CancellationToken) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let orders = stream::iter((0..).map(|number| Order::draw(number, &mut random)));
        let steady = orders.then(|order| sleep(JOB_EVERY).map(|()| order)).take_until(enough.cancelled());
        tokio::select! {
            () = steady.for_each_concurrent(JOBS_AT_ONCE, |order| self.serve(order)) => {}
            () = async { enough.cancelled().await; sleep(2 * PATIENCE).await } => {}
            () = self.probe(seed) => {}
        }
    }

    async fn serve(&self, order: Order) {
        let Order { number, kind, .. } = order;
        self.ledger.lock().waiting.insert(number);
        let outcome = match kind {
            Kind::DistributedShell | Kind::MapReduce => self.run_stock(order).await,
            _ => self.run_native(order).await,
        };
        let mut ledger = self.ledger.lock();
        ledger.waiting.remove(&number);
        *ledger.tally.entry(kind).or_default() += 1;
        ledger.complaints.extend(outcome.err().map(|it| Violation::ClientFailed { number, cause: it.to_string() }));
    }

    async fn run_native(&self, order: Order) -> Result<(), Box<dyn Error>> {
        let Order { number, kind, queue, tasks, lasts } = order;
        let (client, other) = (self.client(number), self.client(number + 1));
        let (promise, seconds) = match kind {
            Kind::Holder => (Promise::Holds(i64::from(tasks) + 1), "infinity".to_owned()),
            Kind::Bare | Kind::Killed => (Promise::Ends, "infinity".to_owned()),
            _ => (Promise::Succeeds, lasts.as_secs().to_string()),
        };
        let plain = Job::new(["sleep", &seconds], &self.master_program);
        let job = Job { tasks, memory_mb: 128, queue: queue.into(), name: format!("job {number}"), ..plain };
        let context = job.submission(&client.new_application().await?)?;
        let context = ApplicationSubmissionContext {
            unmanaged_am: kind == Kind::Bare,
            max_app_attempts: MOST_ATTEMPTS,
            ..context
        };
        let app = context.application_id;

        match kind {
            Kind::Bare => drop(tokio::try_join!(send_hastily(&client, &context), send_hastily(&other, &context))?),
            Kind::Rest => rest::submit(self.routers_from(number), &context).await?,
            _ => {}
        }
        // An RM may forget a job until it has reported it as accepted, so nothing is promised before this returns.
        // For the two kinds above, it repeats their submission.
        client.submit(context).await?;
        self.ledger.lock().promises.insert(app, promise);
        match promise {
            Promise::Succeeds => drop(other.follow(app, |_| {}).await?),
            Promise::Ends => {
                sleep(lasts).await;
                // An RM calls the kill of an unmanaged AM complete before it has stored it.
                while !other.report(app).await?.yarn_application_state().is_final() {
                    other.kill(app).await?;
                    sleep(PROBE_EVERY).await;
                }
            }
            Promise::Holds(_) => {}
        }
        Ok(())
    }

    async fn run_stock(&self, Order { kind, queue, .. }: Order) -> Result<(), Box<dyn Error>> {
        let run = match kind {
            Kind::MapReduce => self.stock.mapreduce(&["pi", &format!("-Dmapreduce.job.queuename={queue}"), "2", "10"]),
            _ => self.stock.shell("sleep 5", 3, &["-queue", queue, "-timeout", "3600000"]),
        };
        let output = run.finish_within(Duration::MAX).await;
        if !output.status.success() {
            return Err(output.to_string().into());
        }
        self.ledger.lock().promises.insert(output.application(), Promise::Succeeds);
        Ok(())
    }

    /// Asks the Routers for jobs old and new, by RPC and by REST.
    async fn probe(&self, seed: u64) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let ask = async |router: Ipv4Addr, app: ApplicationId| {
            let client = Client::new([format!("{router}:8050")], "ada").with_patience(HASTE);
            let (report, by_rest) = tokio::join!(client.report(app), rest::denies(router, app));
            let by_rpc = report.is_err_and(|error| error.is(class::APPLICATION_NOT_FOUND));
            let denials = [("RPC", by_rpc), ("REST", by_rest)].into_iter().filter(|(_, denied)| *denied);
            self.ledger.lock().complaints.extend(denials.map(|(over, _)| Violation::NotFound { app, over }));
        };
        loop {
            sleep(PROBE_EVERY).await;
            let newest = *[JOBS_AT_ONCE, usize::MAX].choose(&mut random).expect("two choices");
            let app = self.ledger.lock().promises.keys().rev().take(newest).copied().choose(&mut random);
            if let Some(app) = app {
                ask(self.routers[random.random_range(0..2)], app).await;
            }
        }
    }

    pub(crate) async fn kill_holders(&self) {
        for (app, _) in self.promises().into_iter().filter(|(_, promise)| matches!(promise, Promise::Holds(_))) {
            // If this fails, the job shows as unfinished.
            let _ = self.client(0).with_patience(PATIENCE).kill(app).await;
            self.ledger.lock().promises.insert(app, Promise::Ends);
        }
    }

    fn routers_from(&self, first: usize) -> [Ipv4Addr; 2] {
        [first, first + 1].map(|number| self.routers[number % 2])
    }

    /// It starts at one Router, and fails over as a stock client does.
    fn client(&self, first: usize) -> Client {
        Client::new(self.routers_from(first).map(|router| format!("{router}:8050")), "ada")
    }

    pub(crate) fn promises(&self) -> Promises {
        self.ledger.lock().promises.clone()
    }

    pub(crate) fn tally(&self) -> BTreeMap<Kind, usize> {
        self.ledger.lock().tally.clone()
    }

    pub(crate) fn complaints(&self) -> Vec<Violation> {
        let ledger = self.ledger.lock();
        let stuck = |&number| Violation::ClientFailed { number, cause: "it waited long after the last fault".into() };
        ledger.complaints.iter().cloned().chain(ledger.waiting.iter().map(stuck)).collect()
    }
}

/// Gives up on each try after a moment, and makes the next at once.
async fn send_hastily(client: &Client, context: &ApplicationSubmissionContext) -> Result<(), CallError> {
    let request = SubmitApplicationRequest { application_submission_context: context.clone() };
    loop {
        match client.with_patience(HASTE).call(&request).await {
            Ok(_) => return Ok(()),
            Err(error @ CallError::Remote(_)) if !error.is(class::STANDBY) && !error.is(class::IO) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
}
