//! The `plait` binary: its command line, its settings, and the wiring of the services.
//!
//! `roles` starts the services, `operator` calls a Router's control API, and `run`, `simulate`, `import` and `site` are
//! a command each. It may use every crate of the product, and none uses it.

mod client;
mod demo;
mod import;
mod input;
mod operator;
mod output;
mod roles;
mod run;
mod settings;
mod simulate;
mod site;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::roles::{Process, Services};

/// The system's allocator hands large buffers back at once, and then pays a page fault for each 4 KiB of every list.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// YARN federation: many stock Hadoop clusters behind one ResourceManager interface.
///
/// Each setting is a flag, a PLAIT_* variable, or a key of the --config file. The first of those wins.
///
/// Exit codes: 0 is success, 1 a failure, 2 a mistake in the command line, and 3 a drain or a check that is not met.
#[derive(Parser)]
#[command(name = "plait", version, max_term_width = 110)]
struct Cli {
    /// A TOML file of settings [default: that of a local `plait up`, else /etc/plait/plait.toml]
    #[arg(long, global = true, env = "PLAIT_CONFIG", value_name = "FILE")]
    config: Option<std::path::PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a built-in federation, run a job too big for any one sub-cluster, and show where it ran
    Demo,
    /// Run every role in one process, in front of stock clusters or of three built-in ones
    #[command(
        after_help = "Examples:\n  plait up\n  plait up --subcluster sc1=/etc/sc1/conf --local-dir sc1=/data/sc1/nm-local --subcluster sc2=rm2"
    )]
    Up(Box<roles::up::Args>),
    /// Run copies of a command, and show where each ran
    Run(run::Args),
    #[command(name = plait_job::MASTER_COMMAND, hide = true)]
    JobMaster(run::MasterArgs),
    /// Run a Router, which clients use in place of a ResourceManager
    #[command(
        after_help = "It needs operator_secret and node_secret, from the --config file or PLAIT_* variables.\n\nExample:\n  plait router --store redis://store --bind 0.0.0.0"
    )]
    Router(roles::router::Args),
    /// Run an AMRMProxy, which lets the jobs of its node take containers from every sub-cluster
    #[command(
        after_help = "It needs node_secret, from the --config file or PLAIT_NODE_SECRET.\n\nExample:\n  plait amrmproxy --home sc1=rm1,rm2 --router router1 --router router2"
    )]
    Amrmproxy(roles::proxy::Args),
    /// Run an agent, which makes a sub-cluster a member and reports its load
    #[command(after_help = "Example:\n  plait agent --store redis://store --subcluster sc1=/etc/hadoop/conf")]
    Agent(roles::agent::Args),
    /// Run a generator, which tunes weights, shares global quota and cleans up. One leads, and others stand by
    #[command(after_help = "Examples:\n  plait gpg --store redis://store\n  plait gpg --store redis://store --dry-run")]
    Gpg(roles::gpg::Args),
    /// Show each sub-cluster's health and load
    Status(operator::status::Args),
    /// List, add, cordon, drain and remove sub-clusters
    #[command(subcommand)]
    Subcluster(operator::subcluster::Command),
    /// Find applications, and see where each runs and why
    #[command(subcommand)]
    App(Box<operator::app::Command>),
    /// See, try and change the policy that says where jobs run
    #[command(subcommand)]
    Policy(Box<operator::policy::Command>),
    /// Replace the operator's secret and the nodes', with no outage
    #[command(subcommand)]
    Secret(operator::secret::Command),
    /// Show who changed what, newest first
    Audit(operator::audit::Args),
    /// Compare policies on a generated or recorded workload, in virtual time
    Simulate(Box<simulate::Args>),
    /// Print the Hadoop settings that clients and nodes need
    #[command(subcommand)]
    Site(site::Command),
    /// Look for settings and faults that would hurt jobs, and name the cure for each
    Doctor(operator::doctor::Args),
    /// Turn the files of Hadoop's own federation into a policy and settings
    Import(import::Args),
    /// Save the members, the policy's versions and the applications' records in a file
    Backup(operator::backup::BackupArgs),
    /// Put a backup's members, policy and records back
    Restore(operator::backup::RestoreArgs),
    /// Print the script that completes plait's commands in a shell
    #[command(after_help = "Examples:\n  source <(plait completions bash)\n  plait completions zsh > ~/.zfunc/_plait")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn process(&self) -> Option<&Process> {
        match self {
            Self::Up(args) => Some(&args.process),
            Self::Router(args) => Some(&args.process),
            Self::Amrmproxy(args) => Some(&args.process),
            Self::Agent(args) => Some(&args.process),
            Self::Gpg(args) => Some(&args.process),
            Self::JobMaster(args) => Some(&args.process),
            _ => None,
        }
    }

    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Up(args) => Services::serve(async |services| args.start(services).await).await?,
            Self::Router(args) => Services::serve(async |services| args.start(services).await).await?,
            Self::Amrmproxy(args) => Services::serve(async |services| args.start(services).await).await?,
            Self::Agent(args) => Services::serve(async |services| args.start(services).await).await?,
            Self::Gpg(args) => Services::serve(async |services| args.start(services).await).await?,
            Self::Status(args) => args.run().await?,
            Self::App(command) => command.run().await?,
            Self::Subcluster(command) => return command.run().await,
            Self::Policy(command) => command.run().await?,
            Self::Secret(command) => command.run().await?,
            Self::Audit(args) => args.run().await?,
            Self::Demo => return demo::run().await,
            Self::Run(args) => return run::run(args).await,
            Self::JobMaster(args) => plait_job::run_master(&args.spec).await?,
            Self::Simulate(args) => args.run()?,
            Self::Site(command) => command.run()?,
            Self::Doctor(args) => return args.run().await,
            Self::Import(args) => args.run()?,
            Self::Backup(args) => args.run().await?,
            Self::Restore(args) => args.run().await?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "plait", &mut script);
                output::print(String::from_utf8(script)?.trim_end())?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("plait: {}", output::plain(&output::causes(&error)));
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    let Cli { command, .. } = settings::parse()?;
    let runtime = match command.process() {
        Some(process) => process.prepare()?,
        None => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
    };
    runtime.block_on(command.run())
}
