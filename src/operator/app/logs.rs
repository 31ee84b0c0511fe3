//! `plait app logs`.

use std::io::{ErrorKind, Write};

use anyhow::{Context, ensure};
use plait_proto::control::operator::{ApplicationLogsRequest, LogPiece};

use super::Named;
use crate::operator::{Api, Refused, call};
use crate::output::{self, plain};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait app logs application_1700000000000_0042\n  \
                        plait app logs application_1700000000000_0042 -f --file stderr --tail 2000")]
pub(crate) struct Args {
    /// Go on until it has ended, and take in new containers
    #[arg(long, short)]
    follow: bool,
    /// Only this container. Repeat it for more
    #[arg(long = "container", value_name = "ID")]
    containers: Vec<String>,
    /// Only this file, such as stderr. Repeat it for more
    #[arg(long = "file", value_name = "NAME")]
    files: Vec<String>,
    /// Only the last so many bytes of each file
    #[arg(long, value_name = "BYTES")]
    tail: Option<u64>,
    #[command(flatten)]
    named: Named,
}

impl Args {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let Self { follow, containers, files, tail, named: Named { id, client } } = self;
        let request = ApplicationLogsRequest { id: id.clone(), follow, containers, files, tail_bytes: tail };
        let link = client.link()?;
        let mut pieces = call(&link, request, Api::application_logs).await?;
        let (mut has_text, mut has_problem) = (false, false);
        while let Some(piece) = pieces.message().await.map_err(Refused).context("the Router broke off")? {
            let LogPiece { subcluster, container, file, text, problem } = &piece;
            let source = format!("{subcluster} {container} {file}").trim_end().to_owned();
            (has_text, has_problem) = (has_text || problem.is_none(), has_problem || problem.is_some());
            let lines = match problem {
                Some(problem) => {
                    eprintln!("plait: {}", plain(&format!("{source}: {problem}")));
                    continue;
                }
                None if client.json => output::escape_controls(&serde_json::to_string(&piece)?) + "\n",
                None => text.lines().map(|line| format!("{source} | {line}\n")).collect::<String>(),
            };
            match std::io::stdout().write_all(output::plain_with_tabs(&lines).as_bytes()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                outcome => outcome?,
            }
        }
        let advice = format!("for logs that Hadoop has aggregated, use `yarn logs -applicationId {id}`");
        ensure!(has_text || !has_problem, "no log could be read; {advice}");
        if !has_text {
            eprintln!("plait: the nodes have no output of it; {}", plain(&advice));
        }
        Ok(())
    }
}
