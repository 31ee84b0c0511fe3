//! How a client command finds the Routers.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use plait_ipc::{Endpoints, Identity, Initiator, Protection, Security, kerberos::Login};
use plait_proto::control::{Link, Privacy, Proof, Secret};
use plait_proto::login_name;

use crate::settings::{self, Authorities, Ports, host_of};

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the federation")]
pub(crate) struct ClientArgs {
    /// A Router's control address. Repeat it for each Router [default: a local `plait up`]
    #[arg(long, env = "PLAIT_ROUTER", value_name = "HOST[:PORT]", value_delimiter = ',')]
    pub router: Vec<String>,
    #[arg(long, env = "PLAIT_OPERATOR_SECRET", hide = true, value_parser = settings::secret)]
    pub operator_secret: Option<Secret>,
    /// The Routers' Kerberos principal, such as plait/_HOST@EXAMPLE.COM. With it, your ticket from kinit is used
    #[arg(long, env = "PLAIT_ROUTER_PRINCIPAL", value_name = "NAME")]
    pub router_principal: Option<String>,
    #[command(flatten)]
    pub authorities: Authorities,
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
        let proof: Arc<dyn Proof> = match (&self.operator_secret, self.kerberos()) {
            (Some(secret), _) => Arc::new(secret.clone()),
            (None, Some(kerberos)) => Arc::new(kerberos?),
            (None, None) => bail!(
                "no operator's secret: set PLAIT_OPERATOR_SECRET, or operator_secret in the --config file, \
                 or pass --router-principal to use your Kerberos ticket"
            ),
        };
        let privacy = Privacy { trust: self.authorities.trust()?, required: self.router_principal.is_some() };
        Ok(Link::with(routers, proof, &privacy)?)
    }

    /// A client of the Routers' YARN port, as whoever runs this.
    pub(crate) fn yarn(&self) -> anyhow::Result<plait_job::Client> {
        let addresses = self.addresses(self.ports.client_port)?;
        let Some(kerberos) = self.kerberos() else {
            let user = std::env::var("HADOOP_USER_NAME").unwrap_or_else(|_| login_name());
            return Ok(plait_job::Client::new(addresses, &user));
        };
        // Kerberos signs the server's list of levels, so the strongest on it cannot be talked down.
        let security = Security { protection: Protection::ALL.into_iter().rev().collect(), kerberos: Some(kerberos?) };
        Ok(plait_job::Client::signed_in(Endpoints::new(addresses).with_security(security), Identity::Own))
    }

    fn kerberos(&self) -> Option<anyhow::Result<Initiator>> {
        let server = self.router_principal.clone()?;
        let login = Login::from_ticket_cache().context("the federation needs Kerberos: run kinit");
        Some(login.map(|login| Initiator { login: Arc::new(login), server }))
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
