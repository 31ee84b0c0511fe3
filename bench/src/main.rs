//! Measures Plait beside Hadoop's own federation, a plain TCP relay and the ResourceManagers themselves.
//!
//! `stage` starts the sides, `workloads` says what they are asked, `callers` and `load` ask it, `method` decides how
//! long and in which order, `report` prints the figures, and `targets` judges them. `footprint` and `listing` are
//! measurements of their own: of starts and the proxy's memory, and of the console and `plait app list`.

mod callers;
mod footprint;
mod listing;
mod load;
mod method;
mod report;
mod stage;
mod targets;
mod workloads;

use std::{env, num::NonZeroUsize, panic::AssertUnwindSafe, time::Duration};

use anyhow::{anyhow, ensure};
use clap::Parser;
use futures::FutureExt;
use plait_harness::{Lab, LabBuilder};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    method::Method,
    stage::{Side, Stage},
    targets::Results,
    workloads::{Scene, WORKLOADS, Workload},
};

const ALONE: [&str; 3] = [listing::NAME, footprint::START, footprint::PROXY_MEMORY];

/// Measures Plait beside Hadoop's own federation, a plain TCP relay and the ResourceManagers themselves.
#[derive(Parser)]
#[command(name = "bench/run", after_help = format!("Workloads:\n  {}", names().join("\n  ")))]
struct Options {
    /// Run only the workloads whose name holds one of these texts
    #[arg(default_value = "")]
    filter: Vec<String>,
    /// Check that everything runs. The JVMs stay cold and the large sizes shrink, so the figures mean nothing
    #[arg(long)]
    short: bool,
    /// The sides to measure. Without java, nothing is warmed, which suits a profile
    #[arg(long, value_delimiter = ',', default_value = "plait,java,relay,direct")]
    sides: Vec<Side>,
    /// How long each side works in a round [default: by the workload]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    window: Option<Duration>,
    /// How often each side is measured [default: by the workload]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.filter.iter().any(|text| name.to_lowercase().contains(&text.to_lowercase()))
    }
}

fn names() -> Vec<&'static str> {
    ALONE.into_iter().chain(WORKLOADS.iter().map(|workload| workload.name)).collect()
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    ensure!(names().into_iter().any(|name| options.selects(name)), "no workload matches; --help lists them");
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })?;

    let labs = [Lab::builder("bench"), Lab::builder("bench-secure")];
    #[allow(unsafe_code)]
    // SAFETY: there is no other thread yet. The Kerberos library can be told of its settings in no other way.
    unsafe {
        env::set_var("KRB5_CONFIG", labs[1].sandbox().dir().join("krb5.conf"));
    }
    // They keep their logs after a panic.
    let _sandboxes = labs.each_ref().map(|lab| lab.sandbox().clone());
    let failures = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(options, labs));
    assert!(failures.is_empty(), "these failed: {failures:?}");
    Ok(())
}

struct Run {
    options: Options,
    method: Method,
    results: Results,
    failures: Vec<&'static str>,
}

/// Gives the names of what failed.
async fn run(options: Options, [plain, secure]: [LabBuilder; 2]) -> Vec<&'static str> {
    let method = Method {
        sides: options.sides.clone(),
        rounds: options.rounds.map(NonZeroUsize::get).or(options.short.then_some(1)),
        window: options.window.or(options.short.then_some(Duration::from_millis(300))),
        warms_up: !options.short,
        warm: Default::default(),
    };
    println!("{}", report::heading());
    let mut run = Run { options, method, results: Results::default(), failures: Vec::new() };
    let everything = async {
        if run.options.selects(listing::NAME) {
            let listing = attempt(listing::run(if run.options.short { 2_000 } else { 100_000 })).await;
            run.print(listing::NAME, listing);
        }
        run.perform(plain, Scene::Stock).await;
        run.perform(secure, Scene::Secure).await;
    };
    // After Ctrl-C, what has been measured is still judged.
    let was_cut_short = tokio::select! {
        () = everything => false,
        _ = tokio::signal::ctrl_c() => true,
    };
    run.failures.extend(was_cut_short.then_some("what Ctrl-C cut off"));
    run.print("Targets", Ok(run.results.table()));
    run.failures
}

impl Run {
    /// Takes the measurements that belong on the stage that opens with this scene.
    async fn perform(&mut self, lab: LabBuilder, opening: Scene) {
        let selects =
            |name, scene| self.options.selects(name) && (scene == Scene::Secure) == (opening == Scene::Secure);
        let workloads: Vec<_> = WORKLOADS.iter().filter(|it| selects(it.name, it.scene)).collect();
        let [starts, memory] = [footprint::START, footprint::PROXY_MEMORY].map(|name| selects(name, Scene::Stock));
        if workloads.is_empty() && !starts && !memory {
            return;
        }
        let mut stage = match attempt(Stage::start(lab, opening, self.method.sides.contains(&Side::Java))).await {
            Ok(stage) => stage,
            Err(error) => return self.print("Starting the sides", Err(error)),
        };
        if starts {
            let text = attempt(footprint::starts(&mut stage, &mut self.results)).await;
            self.print(footprint::START, text);
        }
        if memory {
            let masters = if self.options.short { 4 } else { 64 };
            let text = attempt(footprint::proxy_memory(&mut stage, masters, &mut self.results)).await;
            self.print(footprint::PROXY_MEMORY, text);
        }
        for &workload in workloads {
            let workload = if self.options.short { workload.shrunk() } else { workload };
            let text = attempt(self.compare(&mut stage, &workload)).await;
            self.print(workload.name, text);
        }
    }

    async fn compare(&mut self, stage: &mut Stage, workload: &Workload) -> anyhow::Result<String> {
        stage.prepare(workload).await?;
        let measured = self.method.measure(stage, workload).await;
        let table = report::table(workload, &measured);
        self.failures.extend((!measured.failures.is_empty()).then_some(workload.name));
        self.results.workloads.insert(workload.name, measured);
        Ok(table)
    }

    fn print(&mut self, name: &'static str, text: anyhow::Result<String>) {
        self.failures.extend(text.is_err().then_some(name));
        println!("\n## {name}\n\n{}", text.unwrap_or_else(|error| format!("FAILED: {error:#}")));
    }
}

/// The harness panics when it gives up, and that must not lose the rest of the run.
async fn attempt<T>(step: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    AssertUnwindSafe(step).catch_unwind().await.unwrap_or_else(|_| Err(anyhow!("it panicked; see the standard error")))
}
