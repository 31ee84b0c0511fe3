//! Where a cluster's settings say that its ResourceManagers are.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Security, Site, SiteError, setting_error};

const PREFIX: &str = "yarn.resourcemanager.";

/// The ports of one ResourceManager, and what they demand of a caller. An HA cluster has several.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RmAddress {
    /// Its HA id, or empty.
    #[serde(default)]
    pub id: String,
    /// `host:port`, like the next two.
    pub client: String,
    pub scheduler: String,
    pub admin: String,
    /// `http://host:port` or `https://host:port`.
    pub web: String,
    #[serde(default, skip_serializing_if = "Security::is_off")]
    pub security: Security,
}

impl RmAddress {
    /// A ResourceManager on Hadoop's default ports.
    pub fn on_host(host: &str) -> Self {
        Self {
            id: String::new(),
            client: format!("{host}:8032"),
            scheduler: format!("{host}:8030"),
            admin: format!("{host}:8033"),
            web: format!("http://{host}:8088"),
            security: Security::default(),
        }
    }
}

impl Site {
    /// The ResourceManager, or with HA on each of them.
    pub fn resource_managers(&self) -> Result<Vec<RmAddress>, SiteError> {
        if self.parsed("yarn.resourcemanager.ha.enabled")? != Some(true) {
            return Ok(vec![self.resource_manager("")?]);
        }
        let key = "yarn.resourcemanager.ha.rm-ids";
        let ids = self.list(key)?;
        if ids.is_empty() {
            return Err(setting_error(key, "is missing, though HA is on"));
        }
        ids.iter().map(|id| self.resource_manager(id)).collect()
    }

    fn resource_manager(&self, id: &str) -> Result<RmAddress, SiteError> {
        let key = |name: &str| if id.is_empty() { format!("{PREFIX}{name}") } else { format!("{PREFIX}{name}.{id}") };
        let default_host = self.get(&key("hostname"))?.unwrap_or_else(|| "0.0.0.0".to_owned());
        let address = |name: &str, default_port: u16| match self.get(&key(name))? {
            None => Ok(format!("{default_host}:{default_port}")),
            Some(address) if address.contains("${") => Err(setting_error(&key(name), "has an unknown ${variable}")),
            Some(address) => match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
                None => Ok(format!("{address}:{default_port}")),
                Some((_, port)) if port.parse::<u16>().is_ok() => Ok(address),
                Some(_) => Err(setting_error(&key(name), format!("is {address:?}, which is not host:port"))),
            },
        };
        let https = self.get("yarn.http.policy")?.is_some_and(|policy| policy.eq_ignore_ascii_case("HTTPS_ONLY"));
        // A port that is bound to every interface is dialled at the host that clients use, and not at our own.
        let client = address("address", 8032)?;
        let host = client.rsplit_once(':').map(|(host, _)| host).filter(|host| !is_wildcard(host));
        let address = |name, default_port| {
            address(name, default_port).map(|bound| match bound.rsplit_once(':') {
                Some((any, port)) if is_wildcard(any) => format!("{}:{port}", host.unwrap_or(&default_host)),
                _ => bound,
            })
        };
        Ok(RmAddress {
            id: id.to_owned(),
            client: address("address", 8032)?,
            scheduler: address("scheduler.address", 8030)?,
            admin: address("admin.address", 8033)?,
            web: match https {
                true => format!("https://{}", address("webapp.https.address", 8090)?),
                false => format!("http://{}", address("webapp.address", 8088)?),
            },
            security: self.security()?,
        })
    }
}

fn is_wildcard(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
}
