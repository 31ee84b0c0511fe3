//! What operators do: the `plait` commands, the control API behind them, and the admin port.

mod admin;
mod backup;
mod doctor;
mod generated;
mod membership;
mod policy;
mod routeradmin;
mod status;

use std::process::Stdio;

use plait_harness::PATIENCE;
use plait_ipc::{CallError, Endpoints, Identity};
use plait_proto::Call;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::federation::{Federation, OPERATOR_SECRET};

/// The real binary, pointed at a federation in this process.
struct Cli {
    routers: String,
    secret: &'static str,
}

impl Cli {
    fn of(federation: &Federation) -> Self {
        let routers: Vec<_> = federation.routers.iter().map(|router| router.addresses.control.to_string()).collect();
        Self { routers: routers.join(","), secret: OPERATOR_SECRET }
    }

    /// Its standard output if it succeeds, and else its standard error.
    async fn run(&self, words: &[&str], input: &str) -> Result<String, String> {
        let (code, stdout, stderr) = self.output(words, input).await;
        if code == 0 { Ok(stdout) } else { Err(stderr) }
    }

    /// Its exit code, standard output and standard error.
    async fn output(&self, words: &[&str], input: &str) -> (i32, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plait"));
        command.args(words).env_clear().env("PLAIT_CONFIG", "/dev/null");
        command.env("PLAIT_ROUTER", &self.routers).env("PLAIT_OPERATOR_SECRET", self.secret);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
    }

    async fn ok(&self, words: &[&str]) -> String {
        self.run(words, "").await.unwrap()
    }

    async fn json(&self, words: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[words, &["--json"]].concat()).await).unwrap()
    }

    async fn apply(&self, text: &str, options: &[&str]) -> Result<String, String> {
        self.run(&[&["policy", "apply", "-"], options].concat(), text).await
    }
}

/// Whether a line has these words, however they are spaced.
fn has_line(output: &str, words: &str) -> bool {
    output.lines().any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").contains(words))
}

async fn admin_call<C: Call>(federation: &Federation, user: &str, request: &C) -> Result<C::Reply, CallError> {
    let endpoints = Endpoints::new([federation.routers[0].addresses.admin]);
    plait_ipc::Client::new(endpoints, C::PROTOCOL, Identity::user(user)).call(request, PATIENCE).await
}
