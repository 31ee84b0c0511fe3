//! How a client command finds the Routers.

use anyhow::{Context, ensure};
use plait_proto::control::{Link, Secret};

use crate::settings::{self, Ports, host_of};

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the federation")]
pub(crate) struct ClientArgs {
    /// A Router's control address. Repeat it for each Router [default: a local `plait up`]
    #[arg(long, env = "PLAIT_ROUTER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub router: Vec<String>,
    #[arg(long, env = "PLAIT_OPERATOR_SECRET", hide = true, value_parser = settings::secret)]
    pub operator_secret: Option<Secret>,
    /// Print JSON
    #[arg(long, help_heading = None)]
    pub json: bool,
    #[command(flatten)]
    pub ports: Ports,
}

impl ClientArgs {
    /// The way to the operator's API.
    pub(crate) fn link(&self) -> anyhow::Result<Link> {
        let routers = self.routers()?;
        let secret = self.operator_secret.as_ref();
        let secret = secret
            .context("no operator's secret: set PLAIT_OPERATOR_SECRET, or operator_secret in the --config file")?;
        Ok(Link::new(routers, secret)?)
    }

    /// Each Router's `host:port` for one of its [`Ports`].
    pub(crate) fn addresses(&self, port: u16) -> anyhow::Result<Vec<String>> {
        Ok(self.routers()?.iter().map(|router| format!("{}:{port}", host_of(router))).collect())
    }

    fn routers(&self) -> anyhow::Result<&[String]> {
        ensure!(
            !self.router.is_empty(),
            "no Router is known: start `plait up`, or pass --router HOST or --config FILE"
        );
        Ok(&self.router)
    }
}
