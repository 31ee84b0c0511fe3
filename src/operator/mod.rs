//! The commands with which operators see and steer the federation. Each is a call or two to a Router.

pub(crate) mod app;
pub(crate) mod audit;
pub(crate) mod backup;
pub(crate) mod doctor;
mod drain;
mod explain;
mod generated;
mod membership;
pub(crate) mod policy;
pub(crate) mod secret;
pub(crate) mod status;
pub(crate) mod subcluster;

use std::time::Duration;

use jiff::Timestamp;
use plait_policy::MAX_POLICY_BYTES;
use plait_proto::control::operator::operator_client::OperatorClient;
use plait_proto::control::{Channel, Link};
use tonic::{Response, Status};

use crate::client::ClientArgs;
use crate::output;

/// The exit code of a command that did its work, and found that what it waited or checked for does not hold.
const UNMET: u8 = 3;
const TIMEOUT: Duration = Duration::from_secs(30);
/// A plan holds the changed values of two policies, each with its place.
const MAX_REPLY_BYTES: usize = 8 * MAX_POLICY_BYTES;

pub(crate) type Api = OperatorClient<Channel>;

/// A Router's answer in its own words, without gRPC's trimmings.
#[derive(Debug)]
pub(crate) struct Refused(Status);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.message())
    }
}

impl std::error::Error for Refused {}

/// Makes one call of the operator's API, on the first Router that answers.
pub(crate) async fn call<R: Clone, T>(
    link: &Link,
    request: R,
    rpc: impl AsyncFn(&mut Api, R) -> Result<Response<T>, Status>,
) -> Result<T, Refused> {
    let attempt = |channel| {
        let (mut client, request, rpc) =
            (Api::new(channel).max_decoding_message_size(MAX_REPLY_BYTES), request.clone(), &rpc);
        async move { rpc(&mut client, request).await }
    };
    link.call(TIMEOUT, attempt).await.map_err(Refused)
}

/// Prints an answer as JSON, or as what `for_people` makes of it. Either way, users' text cannot drive the terminal.
fn show<T: serde::Serialize>(
    client: &ClientArgs,
    answer: &T,
    for_people: impl FnOnce(&T) -> String,
) -> anyhow::Result<()> {
    if client.json { output::print_json(answer) } else { output::print(output::plain(for_people(answer).trim_end())) }
}

fn time(ms: i64) -> String {
    Timestamp::from_millisecond(ms).map_or_else(|_| ms.to_string(), |time| time.strftime("%F %T UTC").to_string())
}

/// `1 job`, `2 jobs`.
fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
