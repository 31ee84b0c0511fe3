//! `plait secret`.

use std::fmt::Write;

use plait_ipc::token::fingerprint;
use plait_proto::control::Secret;
use plait_proto::control::operator::{AddSecretsRequest, RetireSecretsRequest};
use plait_proto::login_name;
use serde::Serialize;

use super::{Api, call, show};
use crate::client::ClientArgs;
use crate::{output, settings};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make new secrets, which work at once beside the old ones
    #[command(after_help = "Examples:\n  plait secret rotate\n  plait secret rotate --only node --json")]
    Rotate {
        /// Leave the other secret as it is
        #[arg(long, value_name = "ROLE")]
        only: Option<Role>,
        #[command(flatten)]
        client: ClientArgs,
    },
    /// End a rotation: only the newest secrets work from now on
    #[command(after_help = "Example:\n  plait secret retire")]
    Retire {
        #[command(flatten)]
        client: ClientArgs,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Role {
    Operator,
    Node,
}

#[derive(Serialize)]
struct Rotated {
    operator_secret: Option<Secret>,
    node_secret: Option<Secret>,
    updated_files: Vec<String>,
}

impl Command {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Rotate { only, client } => rotate(only, &client).await,
            Self::Retire { client } => {
                let request = RetireSecretsRequest { author: login_name() };
                let retired = call(&client.link()?, request, Api::retire_secrets).await?;
                show(&client, &retired, |it| match (it.operator, it.node) {
                    (true, true) => "The old operator's secret and the old node secret no longer work.".to_owned(),
                    (true, false) => "The old operator's secret no longer works.".to_owned(),
                    (false, true) => "The old node secret no longer works.".to_owned(),
                    (false, false) => "No rotation is under way. `plait secret rotate` starts one.".to_owned(),
                })
            }
        }
    }
}

/// The secrets are made here, and only their fingerprints leave this machine.
async fn rotate(only: Option<Role>, client: &ClientArgs) -> anyhow::Result<()> {
    let new = |role| only.is_none_or(|only| only == role).then(Secret::random);
    let mut rotated =
        Rotated { operator_secret: new(Role::Operator), node_secret: new(Role::Node), updated_files: Vec::new() };
    let [operator, node] = [&rotated.operator_secret, &rotated.node_secret]
        .map(|secret| secret.as_ref().map(|secret| fingerprint(secret.expose().as_bytes())));
    let request = AddSecretsRequest { operator, node, author: login_name() };
    call(&client.link()?, request, Api::add_secrets).await?;
    rotated.updated_files = rotated.update_files();
    show(client, &rotated, Rotated::describe)
}

impl Rotated {
    fn secrets(&self) -> impl Iterator<Item = (&'static str, &Secret)> {
        let all = [("operator_secret", &self.operator_secret), ("node_secret", &self.node_secret)];
        all.into_iter().filter_map(|(key, secret)| Some((key, secret.as_ref()?)))
    }

    /// The file that this command read, and the one for nodes that `plait up` keeps beside it.
    fn update_files(&self) -> Vec<String> {
        let Some(own) = settings::FILE.get().and_then(|path| path.canonicalize().ok()) else { return Vec::new() };
        let mut updated = Vec::new();
        for path in [own.clone(), own.with_file_name("node.toml")] {
            for (key, secret) in self.secrets() {
                match settings::replace_secret(&path, key, secret) {
                    Ok(replaced) => updated.extend(replaced.then(|| path.display().to_string())),
                    Err(error) => {
                        eprintln!("plait: {} keeps its old {key}: {}", path.display(), output::causes(&error))
                    }
                }
            }
        }
        updated.dedup();
        updated
    }

    fn describe(&self) -> String {
        let mut text = String::new();
        for (key, secret) in self.secrets() {
            let _ = writeln!(text, "{key} = \"{}\"", secret.expose());
        }
        for file in &self.updated_files {
            let _ = writeln!(text, "# Written to {file}");
        }
        text + "# The old secrets still work. Give these to operators and nodes, and then run `plait secret retire`."
    }
}
