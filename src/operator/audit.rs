//! `plait audit`.

use plait_proto::control::operator::{AuditRecord, AuditRequest};

use super::{Api, call, show, time};
use crate::client::ClientArgs;
use crate::output::table;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  plait audit\n  plait audit -n 5000 --json")]
pub(crate) struct Args {
    /// How many of the newest records to show
    #[arg(short = 'n', long, default_value_t = 20, value_name = "N")]
    limit: u32,
    #[command(flatten)]
    client: ClientArgs,
}

impl Args {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let (link, mut records) = (self.client.link()?, Vec::<AuditRecord>::new());
        while let limit @ 1.. = self.limit.saturating_sub(records.len() as u32) {
            let request = AuditRequest { before: records.last().map(|record| record.number), limit };
            let page = call(&link, request, Api::audit).await?.records;
            if page.is_empty() {
                break;
            }
            records.extend(page);
        }
        show(&self.client, &records, |records| {
            let row = |it: AuditRecord| [time(it.time_ms), it.author, it.proof, it.address, it.action, it.detail];
            table(["TIME", "AUTHOR", "PROOF", "FROM", "ACTION", "DETAIL"], records.iter().cloned().map(row))
        })
    }
}
