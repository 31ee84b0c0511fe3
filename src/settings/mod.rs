//! Settings. Any flag with a `PLAIT_*` variable is one, and the configuration file supplies its default.

mod file;
mod secrets;
mod values;

use std::{path::PathBuf, sync::OnceLock};

use anyhow::{Context, bail};
use clap::{ArgMatches, Parser, parser::ValueSource};
pub(crate) use secrets::{FollowedSecret, replace_secret};
pub(crate) use values::{Authorities, HostPort, Ports, Subcluster, distinct, duration, host_of, secret};

const SYSTEM_FILE: &str = "/etc/plait/plait.toml";
/// The commands that run one role. They never take their settings from another process's `client.toml`.
const ROLES: [&str; 4] = ["router", "agent", "amrmproxy", "gpg"];

/// The configuration file that this process has read, if any.
pub(crate) static FILE: OnceLock<PathBuf> = OnceLock::new();

/// Reads the command line, the environment and the configuration file. On a usage error it exits.
pub(crate) fn parse<Cli: Parser>() -> anyhow::Result<Cli> {
    let mut command = Cli::command();
    if let Some(path) = file_to_read(command.clone()) {
        command = file::apply(command, &path).with_context(|| path.display().to_string())?;
        FILE.get_or_init(|| path);
    }
    let matches = command.get_matches();
    refuse_secret_flags(&matches)?;
    Ok(Cli::from_arg_matches(&matches)?)
}

/// Where this user's `plait up` keeps its data by default, and leaves a link to its `client.toml`.
pub(crate) fn state_dir() -> Option<PathBuf> {
    let base = std::env::var_os("XDG_STATE_HOME").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    Some(base.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("plait"))
}

pub(crate) fn local_client_file() -> Option<PathBuf> {
    Some(state_dir()?.join("client.toml"))
}

fn file_to_read(command: clap::Command) -> Option<PathBuf> {
    // A required setting may be missing until the file is read.
    let matches = command.ignore_errors(true).try_get_matches().ok()?;
    if let Some(named) = matches.get_one::<PathBuf>("config") {
        return Some(named.clone());
    }
    let local = match matches.subcommand_name()? {
        "up" | "demo" | plait_job::MASTER_COMMAND => return None,
        name => local_client_file().filter(|_| !ROLES.contains(&name)),
    };
    // The system's file may hold secrets that only the services' user can read.
    local.into_iter().chain([SYSTEM_FILE.into()]).find(|path| std::fs::File::open(path).is_ok())
}

fn refuse_secret_flags(matches: &ArgMatches) -> anyhow::Result<()> {
    for id in matches.ids().map(clap::Id::as_str).filter(|id| id.ends_with("_secret")) {
        if matches.value_source(id) == Some(ValueSource::CommandLine) {
            bail!("every user can see a command line: set PLAIT_{}, or {id} in the --config file", id.to_uppercase());
        }
    }
    matches.subcommand().map_or(Ok(()), |(_, matches)| refuse_secret_flags(matches))
}
