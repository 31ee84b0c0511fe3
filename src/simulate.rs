//! `plait simulate`: turns the command line into a scenario, runs it with `plait_sim`, and prints the comparison.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use plait_policy::{Policy, SubclusterId, format_memory, parse_memory};
use plait_sim::{COLUMNS, Contender, Estate, Loss, Rules, Scenario, Shape, Workload};
use plait_subcluster::builtin::{Scheduler, Size};

use crate::operator::policy;
use crate::{output, settings};

const MOST_NODES: usize = 100_000;
const MAX_RECORDING_BYTES: u64 = 1 << 30;
/// In gibibyte-hours of generated work. It comes to about 20 million tasks.
const MOST_WORK: f64 = 2.5e6;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait simulate --hadoop --html report.html\n  \
                        plait simulate now.toml next.toml --nodes sc1=40 --nodes sc2=10 --workload apps.json\n  \
                        plait simulate policy.toml --lose sc20@20m")]
pub(crate) struct Args {
    /// Policy files to compare with Plait's defaults and with one ideal scheduler
    policy: Vec<PathBuf>,
    /// Compare Hadoop's own routing rules too
    #[arg(long)]
    hadoop: bool,
    /// A sub-cluster and its number of nodes [default: sc1 to sc20, from 5 nodes to 50]
    #[arg(long, value_name = "ID=N", value_delimiter = ',', value_parser = subcluster, help_heading = "Estate")]
    nodes: Vec<(SubclusterId, usize)>,
    #[arg(long, default_value = "64GiB", value_name = "MEMORY", value_parser = parse_memory, help_heading = "Estate")]
    node_memory: i64,
    #[arg(long, default_value_t = 64, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Estate")]
    node_vcores: u16,
    /// How each sub-cluster orders its queues and jobs
    #[arg(long, default_value = "capacity", value_parser = ["capacity", "fair", "fifo"], ignore_case = true, help_heading = "Estate")]
    scheduler: String,
    /// Stop a sub-cluster for good on the way
    #[arg(long, value_name = "ID@TIME", value_parser = loss, help_heading = "Estate")]
    lose: Option<(SubclusterId, Duration)>,
    /// How long Plait waits before it gives that sub-cluster up
    #[arg(long, default_value = "10m", value_name = "TIME", value_parser = settings::duration, help_heading = "Estate")]
    lost_after: Duration,
    /// Replay a CSV file, or the JSON of /ws/v1/cluster/apps, in place of generated jobs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["load", "duration", "queues", "local", "seed", "runs"], help_heading = "Workload")]
    workload: Option<PathBuf>,
    /// The memory that the jobs need, in percent of all there is
    #[arg(long, default_value_t = 85, value_name = "PERCENT", value_parser = clap::value_parser!(u16).range(1..=300), help_heading = "Workload")]
    load: u16,
    /// For how long jobs arrive
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = settings::duration, help_heading = "Workload")]
    duration: Duration,
    /// The queues that jobs are spread over
    #[arg(long, default_value = "default", value_name = "QUEUE", value_delimiter = ',', help_heading = "Workload")]
    queues: Vec<String>,
    /// The jobs whose data lies in one sub-cluster, in percent
    #[arg(long, default_value_t = 20, value_name = "PERCENT", value_parser = clap::value_parser!(u8).range(..=100), help_heading = "Workload")]
    local: u8,
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Workload")]
    seed: u32,
    /// How many seeds to run, from that one on. Their jobs are pooled
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000), help_heading = "Workload")]
    runs: u32,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let scenario = self.scenario()?;
        let (contenders, workloads) = (self.contenders(&scenario.estate)?, self.workloads(&scenario.estate)?);
        let setting = self.describe(&scenario, &workloads);
        eprintln!("{}", output::plain(&setting));
        let outcomes = plait_sim::compare(&scenario, &workloads, &contenders);
        if self.json {
            output::print_json(&outcomes)?;
        } else {
            output::print(output::table(COLUMNS, outcomes.iter().map(plait_sim::Outcome::row)))?;
        }
        let Some(path) = &self.html else { return Ok(()) };
        std::fs::write(path, plait_sim::page(&setting, &outcomes))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn scenario(&self) -> anyhow::Result<Scenario> {
        let scheduler = match self.scheduler.to_lowercase().as_str() {
            "fair" => Scheduler::Fair,
            "fifo" => Scheduler::Fifo,
            _ => Scheduler::Capacity,
        };
        let subclusters = if self.nodes.is_empty() { Estate::default().subclusters } else { self.nodes.clone() };
        let estate = Estate { subclusters, node: Size::new(self.node_memory, self.node_vcores.into()), scheduler };
        let times_named = |id: &SubclusterId| estate.subclusters.iter().filter(|(other, _)| other == id).count();
        ensure!((1024..=1 << 30).contains(&self.node_memory), "--node-memory must be between 1GiB and 1PiB");
        ensure!(estate.nodes() <= MOST_NODES, "an estate may have {MOST_NODES} nodes at most");
        for (id, _) in &estate.subclusters {
            ensure!(times_named(id) == 1, "--nodes names {id} twice");
        }
        if let Some((id, _)) = &self.lose {
            ensure!(times_named(id) == 1, "--lose names {id}, which the estate does not have; see --nodes");
        }
        let loss = self.lose.clone().map(|(subcluster, at)| Loss { subcluster, at, lost_after: self.lost_after });
        Ok(Scenario { estate, loss })
    }

    fn contenders(&self, estate: &Estate) -> anyhow::Result<Vec<Contender>> {
        let read = |file: &PathBuf| {
            let policy = Policy::parse(&policy::read(file)?)?;
            let checked = policy.check_subclusters(estate.subclusters.iter().map(|(id, _)| id));
            checked.with_context(|| format!("{} does not fit the estate, which --nodes describes", file.display()))?;
            Ok(Contender { name: file.display().to_string(), rules: Rules::Plait(policy) })
        };
        let others = [Contender::defaults()].into_iter().chain(Contender::hadoop().filter(|_| self.hadoop));
        self.policy.iter().map(read).chain(others.chain([Contender::ideal()]).map(Ok)).collect()
    }

    fn workloads(&self, estate: &Estate) -> anyhow::Result<Vec<Workload>> {
        if let Some(file) = &self.workload {
            return Ok(vec![read_recording(file).with_context(|| file.display().to_string())?]);
        }
        let (load, local) = (f64::from(self.load) / 100.0, f64::from(self.local) / 100.0);
        let gibibytes = estate.nodes() as f64 * self.node_memory as f64 / 1024.0;
        let work = load * gibibytes * self.duration.as_secs_f64() / 3600.0 * f64::from(self.runs);
        ensure!(self.duration <= Duration::from_hours(31 * 24), "--duration may be 31 days at most");
        ensure!(
            work <= MOST_WORK,
            "that is over 20 million tasks; use fewer --nodes or --runs, or a shorter --duration"
        );
        let shape = Shape { load, duration: self.duration, queues: self.queues.clone(), local };
        Ok((0..self.runs)
            .map(|run| Workload::generate(estate, &shape, u64::from(self.seed) + u64::from(run)))
            .collect())
    }

    fn describe(&self, Scenario { estate, loss }: &Scenario, workloads: &[Workload]) -> String {
        let jobs: usize = workloads.iter().map(|workload| workload.jobs.len()).sum();
        let source = match (&self.workload, self.runs) {
            (Some(file), _) => format!("from {}", file.display()),
            (None, 1) => format!("at {}% load", self.load),
            (None, runs) => format!("in {runs} runs at {}% load", self.load),
        };
        let (subclusters, nodes, memory) = (estate.subclusters.len(), estate.nodes(), format_memory(self.node_memory));
        let loss = loss.as_ref().map(|loss| format!(" {} is lost after {} s.", loss.subcluster, loss.at.as_secs()));
        format!(
            "{jobs} jobs {source}, on {subclusters} sub-clusters with {nodes} nodes of {memory}.{}",
            loss.unwrap_or_default()
        )
    }
}

fn read_recording(file: &Path) -> anyhow::Result<Workload> {
    let mut text = String::new();
    std::fs::File::open(file)?.take(MAX_RECORDING_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_RECORDING_BYTES, "a recording may have 1 GiB at most");
    Ok(Workload::read(&text)?)
}

fn subcluster(text: &str) -> anyhow::Result<(SubclusterId, usize)> {
    let (id, nodes) = text.split_once('=').context("write a sub-cluster and its nodes, such as sc1=40")?;
    let nodes = nodes.trim().parse().ok().filter(|nodes| (1..=MOST_NODES).contains(nodes));
    Ok((id.trim().parse()?, nodes.with_context(|| format!("a sub-cluster has from 1 to {MOST_NODES} nodes"))?))
}

fn loss(text: &str) -> anyhow::Result<(SubclusterId, Duration)> {
    let (id, time) = text.split_once('@').context("write a sub-cluster and a time, such as sc3@20m")?;
    Ok((id.trim().parse()?, settings::duration(time).map_err(anyhow::Error::msg)?))
}
