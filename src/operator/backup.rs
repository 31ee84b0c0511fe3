//! `plait backup` and `plait restore`.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use plait_proto::control::operator::{BackupFile, BackupRequest, RestoreRequest, Restored};
use plait_proto::login_name;
use plait_store::Backup;
use serde_json::json;

use super::{Api, call, count, show};
use crate::client::ClientArgs;
use crate::{input, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait backup plait-backup.json\n  plait backup - | gzip > plait-backup.json.gz")]
pub(crate) struct BackupArgs {
    /// Where to write it, or - for standard output. It may replace an earlier backup, but no other file
    file: PathBuf,
    #[command(flatten)]
    client: ClientArgs,
}

impl BackupArgs {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let Self { file, client } = self;
        let backup = call(&client.link()?, BackupRequest {}, Api::backup).await?;
        if file == Path::new("-") {
            return output::print(backup.text.trim_end());
        }
        replace(&file, &backup.text).with_context(|| format!("cannot write {}", file.display()))?;
        let BackupFile { subclusters, policy_versions: versions, applications, .. } = backup;
        let written = json!({ "file": file, "subclusters": subclusters, "policy_versions": versions, "applications": applications });
        show(&client, &written, |_| {
            let (subclusters, versions) = (count(subclusters, "sub-cluster"), count(versions, "policy version"));
            let records = count(applications, "application record");
            format!("Wrote {subclusters} and {versions} to {}, with {records}.", file.display())
        })
    }
}

fn replace(path: &Path, text: &str) -> anyhow::Result<()> {
    if let Ok(present) = path.metadata() {
        let is_backup = || input::read(path, Backup::MAX_BYTES).is_ok_and(|text| Backup::parse(&text).is_ok());
        ensure!(present.is_file() && (present.len() == 0 || is_backup()), "it exists, and is not a backup");
    }
    Ok(output::replace_file(path, text)?)
}

#[derive(clap::Args)]
#[command(after_help = "It deletes nothing: a policy that it replaces stays in `plait policy history`.

Example:
  plait restore plait-backup.json")]
pub(crate) struct RestoreArgs {
    /// A file that `plait backup` wrote, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    client: ClientArgs,
}

impl RestoreArgs {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let name = || self.file.display().to_string();
        let text = input::read(&self.file, Backup::MAX_BYTES).with_context(name)?;
        Backup::parse(&text).with_context(name)?;
        let request = RestoreRequest { text, author: login_name() };
        let restored = call(&self.client.link()?, request, Api::restore).await?;
        show(&self.client, &restored, describe)
    }
}

fn describe(restored: &Restored) -> String {
    let lists = [
        ("Added", &restored.added),
        ("Cordoned", &restored.cordoned),
        ("Left out, because they were removed since", &restored.left_out),
    ];
    let lines =
        lists.iter().filter(|(_, ids)| !ids.is_empty()).map(|(what, ids)| format!("{what}: {}\n", ids.join(", ")));
    let change = if restored.policy_changed { "is now" } else { "was already" };
    format!(
        "{}Put back {}.\nThe backup's policy {change} in force, as version {}.",
        lines.collect::<String>(),
        count(restored.applications, "application record"),
        restored.policy_version
    )
}
