//! `plait doctor`. Each Router checks the federation as it sees it. The checks on the Routers and on a node are here.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures::future::join_all;
use plait_proto::control::operator::{Diagnosis, DoctorRequest, Finding};
use plait_proto::{least_skew_ms, login_name};
use plait_store::now_ms;

use super::{Api, Refused, UNMET, call, count, show};
use crate::client::ClientArgs;
use crate::roles::proxy::{LocalDir, node_site};

#[derive(clap::Args)]
#[command(after_help = "Exit code: 3 if it finds a fault, or with --strict a warning. Otherwise 0.

Examples:
  plait doctor
  plait doctor --user alice --json
  sudo -u yarn -g plait plait doctor --node")]
pub(crate) struct Args {
    /// A user for whom the Routers must be able to act [default: you]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Fail on a warning too
    #[arg(long)]
    strict: bool,
    /// Check only that a proxy here could read its NodeManager's tokens. Run it as the proxy's user
    #[arg(long)]
    node: bool,
    /// With --node: the NodeManager's configuration folder [default: $HADOOP_CONF_DIR, else /etc/hadoop/conf]
    #[arg(long, env = "PLAIT_HADOOP_CONF", value_name = "DIR")]
    hadoop_conf: Option<PathBuf>,
    /// With --node: a yarn.nodemanager.local-dirs entry, named outright
    #[arg(long, env = "PLAIT_LOCAL_DIR", value_name = "ID=DIR")]
    local_dir: Vec<LocalDir>,
    #[command(flatten)]
    client: ClientArgs,
}

/// One Router's answer.
struct Visit {
    router: String,
    diagnosis: Result<Diagnosis, Refused>,
    /// How far its clock is at least ahead of this machine's.
    ahead_ms: i64,
}

impl Args {
    pub(crate) async fn run(mut self) -> anyhow::Result<ExitCode> {
        let mut findings = if self.node { self.examine_node()? } else { examine(self.visit_routers().await?)? };
        let rank = |finding: &Finding| Finding::SEVERITIES.iter().position(|it| *it == finding.severity);
        findings.sort_by_key(rank);
        show(&self.client, &findings, |findings| describe(findings))?;
        let failed = findings.first().and_then(rank).is_some_and(|gravest| gravest <= usize::from(self.strict));
        Ok(if failed { UNMET.into() } else { ExitCode::SUCCESS })
    }

    async fn visit_routers(&mut self) -> anyhow::Result<Vec<Visit>> {
        self.client.link()?;
        let request = &DoctorRequest { user: self.user.clone(), author: login_name() };
        let mut visits = Vec::new();
        for router in std::mem::take(&mut self.client.router) {
            self.client.router = vec![router.clone()];
            let link = self.client.link()?;
            visits.push(async move {
                let asked_ms = now_ms();
                let diagnosis = call(&link, request.clone(), Api::doctor).await;
                let ahead_ms =
                    diagnosis.as_ref().map_or(0, |it| least_skew_ms(it.now_ms..=it.now_ms, asked_ms..=now_ms()));
                Visit { router, diagnosis, ahead_ms }
            });
        }
        Ok(join_all(visits).await)
    }

    fn examine_node(&self) -> anyhow::Result<Vec<Finding>> {
        let mut dirs: Vec<_> = self.local_dir.iter().map(|dir| dir.path.clone()).collect();
        if dirs.is_empty() {
            dirs = node_site(self.hadoop_conf.as_deref())?.local_dirs()?;
        }
        let private = dirs.iter().map(|dir| dir.join("nmPrivate"));
        Ok(private.filter_map(|folder| Some(token_folder(&folder, &std::fs::read_dir(&folder).err()?))).collect())
    }
}

/// What the Routers found, each finding once, and what is wrong with the Routers themselves.
fn examine(mut visits: Vec<Visit>) -> Result<Vec<Finding>, Refused> {
    if visits.iter().all(|visit| visit.diagnosis.is_err()) {
        return visits.swap_remove(0).diagnosis.map(|_| Vec::new());
    }
    let mut findings = Vec::<Finding>::new();
    for Visit { router, diagnosis, ahead_ms } in visits {
        let subject = format!("Router {router}");
        let Diagnosis { findings: found, version, .. } = match diagnosis {
            Ok(diagnosis) => diagnosis,
            Err(refusal) => {
                let cure = "Start it, or take it off the lists of clients and proxies.";
                findings.push(Finding::fault("reachability", subject, format!("It does not serve: {refusal}"), cure));
                continue;
            }
        };
        let own = env!("CARGO_PKG_VERSION");
        if version != own {
            let problem = format!("It runs Plait {version}, and this command is {own}.");
            findings.push(Finding::warning("versions", &subject, problem, "Finish the upgrade."));
        }
        findings.extend(Finding::skew(&subject, ahead_ms, "this machine"));
        let news: Vec<_> = found.into_iter().filter(|finding| !findings.contains(finding)).collect();
        findings.extend(news);
    }
    Ok(findings)
}

fn token_folder(folder: &Path, error: &io::Error) -> Finding {
    let cure = match error.kind() {
        ErrorKind::PermissionDenied => {
            "Run the proxy, and this check, as the NodeManager's user. Do not open the folder up."
        }
        _ => "Start the NodeManager, or give the proxy the folders of its yarn.nodemanager.local-dirs.",
    };
    let problem = format!("A proxy cannot read AMs' tokens here, so their jobs will fail: {error}");
    Finding::fault("token-folders", folder.display(), problem, cure)
}

fn describe(findings: &[Finding]) -> String {
    if findings.is_empty() {
        return "No problem was found.".to_owned();
    }
    let entry = |Finding { severity, check, subject, problem, cure }: &Finding| {
        let lines =
            [format!("{}  {subject} ({check})", severity.to_uppercase()), problem.clone(), format!("Cure: {cure}")];
        lines.map(|line| line.replace('\n', " ")).join("\n  ") + "\n\n"
    };
    let total = |severity| count(findings.iter().filter(|it| it.severity == severity).count() as u64, severity);
    format!("{}{}.", findings.iter().map(entry).collect::<String>(), Finding::SEVERITIES.map(total).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routers_are_held_against_this_machine_and_a_shared_finding_shows_once() {
        let visit = |router: &str, version: &str, ahead_ms| {
            let findings = vec![Finding::note("queues", "sc1", "a problem", "a cure")];
            let diagnosis = Ok(Diagnosis { findings, version: version.into(), now_ms: 0 });
            Visit { router: router.into(), diagnosis, ahead_ms }
        };
        let found = examine(vec![visit("a", env!("CARGO_PKG_VERSION"), 5000), visit("b", "0.0.1", 0)]).unwrap();
        let found: Vec<_> = found.iter().map(|it| (&*it.check, &*it.subject)).collect();
        assert_eq!(found, [("clocks", "Router a"), ("queues", "sc1"), ("versions", "Router b")]);
    }

    #[test]
    fn a_folder_that_is_denied_is_cured_by_the_right_user() {
        let finding = token_folder(Path::new("/data/nmPrivate"), &ErrorKind::PermissionDenied.into());
        assert!(finding.cure.contains("as the NodeManager's user"), "{finding:?}");
    }
}
