//! Kinds of setting that several commands take.

use std::{
    convert::Infallible,
    fmt,
    net::{IpAddr, Ipv4Addr},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, ensure};
use plait_policy::SubclusterId;
use plait_proto::{
    control::Secret,
    site::{RmAddress, Site},
    tls::{TlsError, Trust},
};

/// A Router's ports. Every Router of a fleet uses the same ones.
#[derive(Clone, Copy, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Router ports")]
pub(crate) struct Ports {
    /// For YARN clients
    #[arg(long, env = "PLAIT_CLIENT_PORT", default_value_t = 8050, value_name = "PORT")]
    pub client_port: u16,
    /// For `yarn rmadmin` and `yarn routeradmin`
    #[arg(long, env = "PLAIT_ADMIN_PORT", default_value_t = 8052, value_name = "PORT")]
    pub admin_port: u16,
    /// For the REST API, jobs' pages and health checks
    #[arg(long, env = "PLAIT_WEB_PORT", default_value_t = 8089, value_name = "PORT")]
    pub web_port: u16,
}

#[derive(Default, clap::Args)]
pub(crate) struct Authorities {
    /// The authorities that vouch for servers, in PEM. With it, Routers are called over TLS [default: the system's]
    #[arg(long, env = "PLAIT_TLS_CA", value_name = "FILE")]
    pub tls_ca: Option<PathBuf>,
}

impl Authorities {
    pub(crate) fn trust(&self) -> Result<Trust, TlsError> {
        self.tls_ca.as_deref().map_or_else(|| Ok(Trust::default()), Trust::from_file)
    }
}

/// `ID=CONF_DIR` or `ID=HOST[,HOST]`: a sub-cluster and its ResourceManagers.
#[derive(Clone)]
pub(crate) struct Subcluster {
    pub id: SubclusterId,
    pub rms: Vec<RmAddress>,
    /// Its Hadoop settings. They are empty if only hosts were given.
    pub site: Site,
}

impl Subcluster {
    /// A proxy needs only the scheduler ports, so its hosts may each name that port.
    pub(crate) fn parse_home(text: &str) -> anyhow::Result<Self> {
        Self::parse(text, |host| {
            Ok(RmAddress { scheduler: with_port(host, 8030), ..RmAddress::on_host(host_of(host)) })
        })
    }

    /// The nodes' folders that its settings name, and that this machine has.
    pub(crate) fn dirs_on_this_machine(&self) -> anyhow::Result<Vec<std::path::PathBuf>> {
        let has_settings = self.site.keys().next().is_some();
        Ok(self.site.local_dirs()?.into_iter().filter(|dir| has_settings && dir.is_dir()).collect())
    }

    fn parse(text: &str, on_host: impl Fn(&str) -> anyhow::Result<RmAddress>) -> anyhow::Result<Self> {
        let (id, source) = text.split_once('=').context("expected ID=CONF_DIR or ID=HOST")?;
        let (id, source) = (id.trim().parse()?, source.trim());
        if source.contains('/') || Path::new(source).join("yarn-site.xml").exists() {
            let site = Site::load_dir(source.as_ref())?;
            return Ok(Self { id, rms: site.resource_managers()?, site });
        }
        let hosts = source.split(',').map(str::trim);
        ensure!(
            hosts.clone().all(|host| !host.is_empty() && !host.contains(char::is_whitespace)),
            "a host's name is blank or has a space"
        );
        Ok(Self { id, rms: hosts.map(on_host).collect::<Result<_, _>>()?, site: Site::default() })
    }
}

impl FromStr for Subcluster {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        Self::parse(text, |host| {
            ensure!(
                host_of(host) == host,
                "a host stands for Hadoop's default ports; for others, name its configuration folder"
            );
            Ok(RmAddress::on_host(host))
        })
    }
}

/// Refuses a list that names one sub-cluster twice, or one ResourceManager under two ids.
pub(crate) fn distinct(subclusters: &[Subcluster]) -> anyhow::Result<()> {
    for (index, one) in subclusters.iter().enumerate() {
        for other in &subclusters[..index] {
            ensure!(one.id != other.id, "the sub-cluster {} is named twice", one.id);
            let shared = one.rms.iter().find(|rm| other.rms.iter().any(|theirs| theirs.scheduler == rm.scheduler));
            ensure!(shared.is_none(), "{} and {} name the same ResourceManager", other.id, one.id);
        }
    }
    Ok(())
}

#[derive(Clone)]
pub(crate) struct HostPort {
    host: String,
    pub port: u16,
}

impl HostPort {
    /// What a server must listen on to be reached at this address.
    pub(crate) fn ip_to_bind(&self) -> IpAddr {
        let named = if self.host == "localhost" { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        self.host.trim_matches(['[', ']']).parse().unwrap_or(named.into())
    }
}

impl FromStr for HostPort {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (host, port) = text.trim().rsplit_once(':').context("expected HOST:PORT")?;
        Ok(Self { host: host.to_owned(), port: port.parse().context("expected HOST:PORT")? })
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Reads `90s`, `10m` or `1h 30m`.
pub(crate) fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    let parsed = text.trim().to_lowercase().parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    parsed
        .map(jiff::SignedDuration::unsigned_abs)
        .ok_or("write a time above zero with its unit, such as 90s, 10m or 1h")
}

/// Never fails, because clap would quote the refused value.
pub(crate) fn secret(text: &str) -> Result<Secret, Infallible> {
    Ok(Secret::new(text.trim()))
}

/// The host of `host`, `host:port` or `scheme://host:port`.
pub(crate) fn host_of(address: &str) -> &str {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest.trim_end_matches('/'));
    address.rsplit_once(':').filter(|_| !address.ends_with(']')).map_or(address, |(host, _)| host)
}

fn with_port(address: &str, default: u16) -> String {
    if host_of(address) == address { format!("{address}:{default}") } else { address.to_owned() }
}
