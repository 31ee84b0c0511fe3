//! `plait import`: the files of Hadoop's own federation, turned into a policy and settings.
//!
//! `policies`, `machines` and `site` each read their kinds of file. `conversion` joins what they found.

mod conversion;
mod machines;
mod policies;
mod site;
#[cfg(test)]
mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use plait_proto::site::Site;

use self::conversion::{Conversion, Sources};
use crate::{input, output};

const MAX_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "Each file's kind is told from its text:
  lines of QUEUE;ROUTER_WEIGHTS;AMRM_WEIGHTS;ALPHA, as for `yarn routeradmin -policy -save`
  the table that `yarn routeradmin -policy -list` prints
  the XML for `yarn routeradmin -policy -batch-save`
  a WeightedPolicyInfo in JSON, given as QUEUE=FILE
  a yarn-site.xml
  a machine list, with lines of NODE, SUB-CLUSTER, RACK

Examples:
  plait import federation-weights.xml > policy.toml
  plait import yarn-site.xml machine-list policies.txt root.etl=etl.json --out imported")]
pub(crate) struct Args {
    /// Hadoop's files, or - for standard input
    #[arg(required = true, value_name = "[QUEUE=]FILE")]
    files: Vec<String>,
    /// The policy manager that the weights were saved under [default: that of yarn-site.xml]
    #[arg(long, value_name = "CLASS")]
    manager: Option<String>,
    /// Write policy.toml and plait.toml in this folder [default: print the policy]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let mut sources = Sources::default();
        for argument in &self.files {
            let named = argument.split_once('=').filter(|_| !Path::new(argument).exists());
            let (queue, file) = named.map_or((None, argument.as_str()), |(queue, file)| (Some(queue), file));
            read(&mut sources, Path::new(file), queue).with_context(|| file.to_owned())?;
        }
        let conversion = sources.convert(self.manager.as_deref())?;
        if let Some(folder) = &self.out {
            write(folder, &conversion)?;
        }
        if self.json {
            return output::print_json(&conversion);
        }
        conversion.notes.iter().for_each(|note| eprintln!("Note: {}", output::plain(note)));
        match &self.out {
            Some(folder) => output::print(format_args!(
                "Wrote policy.toml and plait.toml in {0}. Next: `plait policy plan {0}/policy.toml`.",
                folder.display()
            )),
            None => {
                if !conversion.settings.is_empty() {
                    eprintln!("Note: there are settings for plait.toml too. --out DIR writes both files.");
                }
                output::print(output::plain(conversion.policy.trim_end()))
            }
        }
    }
}

fn read(sources: &mut Sources, file: &Path, queue: Option<&str>) -> anyhow::Result<()> {
    let text = input::read(file, MAX_BYTES)?;
    if file == "-" || !site::is_site(&text) {
        return sources.add(&text, queue);
    }
    // Only a file can include others.
    let mut site = Site::default();
    site.add_file(file)?;
    let is_in_folder = file.file_name().is_some_and(|name| name == "yarn-site.xml");
    sources.add_site(&site, std::path::absolute(file)?.parent().filter(|_| is_in_folder))
}

fn write(folder: &Path, conversion: &Conversion) -> anyhow::Result<()> {
    let files = [(folder.join("policy.toml"), &conversion.policy), (folder.join("plait.toml"), &conversion.settings)];
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists: move it away, or pass another --out", path.display());
    }
    for (path, text) in &files {
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The lines that say something, trimmed, each with its number. A carriage return alone ends a line too.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim);
    (1..).zip(lines).filter(|(_, line)| line.contains(|c| !",; ".contains(c)) && !line.starts_with('#'))
}

/// A line's fields, without the quotes and the last separator that spreadsheets add.
fn fields(line: &str, separator: char) -> Vec<&str> {
    let is_padding = |c: char| c.is_whitespace() || c == '"' || c == '\'';
    line.trim_end_matches(separator).split(separator).map(|field| field.trim_matches(is_padding)).collect()
}
