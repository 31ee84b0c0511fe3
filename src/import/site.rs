//! The federation's settings in a `yarn-site.xml`. No note quotes a value, because some are passwords.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, ensure};
use plait_policy::{HadoopQueuePolicy, SubclusterId};
use plait_proto::site::Site;
use toml::Value;

use super::policies;

const MANAGER: &str = "yarn.federation.policy-manager";
const PARAMETERS: &str = "yarn.federation.policy-manager-params";

const PORTS: [(&str, &str); 4] = [
    ("yarn.router.clientrm.address", "client_port"),
    ("yarn.router.rmadmin.address", "admin_port"),
    ("yarn.router.webapp.address", "web_port"),
    ("yarn.nodemanager.amrmproxy.address", "proxy_port"),
];
const TEXTS: [(&str, &str); 3] = [
    ("yarn.router.bind-host", "bind"),
    ("yarn.router.keytab.file", "keytab"),
    ("yarn.router.kerberos.principal", "principal"),
];

/// What to say of the other keys, by the first of these that a key starts with.
const ADVICE: [(&str, &str); 12] = [
    ("yarn.federation.enabled", "turn it off on every daemon; `plait site client` prints what clients need"),
    ("yarn.federation.failover.", "`plait site client` prints what clients need"),
    ("yarn.federation.machine-list", "Plait asks each ResourceManager for its nodes"),
    ("yarn.federation.subcluster-resolver.", "Plait asks each ResourceManager for its nodes"),
    (
        "yarn.federation.state-store.",
        "Plait keeps its state in Redis, which `store` names, and finds running jobs unaided",
    ),
    ("yarn.federation.gpg.policy.generator.", "set `tune = true` on a queue in the policy, and run `plait gpg`"),
    ("yarn.federation.gpg.", "`plait gpg` cleans up with no settings"),
    ("yarn.nodemanager.amrmproxy.enabled", "turn it off, and run `plait amrmproxy` beside each NodeManager"),
    ("yarn.router.asc-interceptor-max-size", "`request_bytes` bounds a whole request"),
    ("yarn.nodemanager.amrmproxy.", NOT_NEEDED),
    ("yarn.federation.", NOT_NEEDED),
    ("yarn.router.", NOT_NEEDED),
];
const NOT_NEEDED: &str = "Plait has no such setting, and runs no Java class";

#[derive(Default)]
pub(super) struct Settings {
    pub table: toml::Table,
    pub default_policy: Option<HadoopQueuePolicy>,
}

pub(super) fn is_site(text: &str) -> bool {
    text.trim_start_matches('\u{feff}').trim_start().starts_with('<') && text.contains("<configuration")
}

impl Settings {
    /// `folder` is the configuration folder that the file lies in.
    pub(super) fn read(
        &mut self,
        site: &Site,
        folder: Option<&Path>,
        notes: &mut BTreeSet<String>,
    ) -> anyhow::Result<()> {
        for (key, name) in PORTS {
            let Some(address) = site.get(key)? else { continue };
            let port = address.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok()).map(i64::from);
            self.set(name, port.with_context(|| format!("{key} is not host:port"))?.into())?;
        }
        for (key, name) in TEXTS {
            site.get(key)?.map(|text| self.set(name, text.into())).transpose()?;
        }
        if let Some((id, folder)) = site.get("yarn.resourcemanager.cluster-id")?.zip(folder) {
            let id: SubclusterId = id.parse().context("yarn.resourcemanager.cluster-id")?;
            let listed = self.table.entry("subcluster").or_insert(Value::Array(Vec::new())).as_array_mut();
            listed.expect("only this adds the key").push(format!("{id}={}", folder.display()).into());
        }
        self.read_default_policy(site, notes)?;

        let taken =
            |key: &&str| [MANAGER, PARAMETERS].contains(key) || PORTS.iter().chain(&TEXTS).any(|it| it.0 == *key);
        for key in site.keys().filter(|key| !taken(key)) {
            let advice = ADVICE.iter().find(|(prefix, _)| key.starts_with(prefix));
            notes.extend(advice.map(|(_, advice)| format!("{key} has no equivalent: {advice}.")));
        }
        Ok(())
    }

    fn read_default_policy(&mut self, site: &Site, notes: &mut BTreeSet<String>) -> anyhow::Result<()> {
        let Some(manager) = site.get(MANAGER)? else { return Ok(()) };
        let queue = HadoopQueuePolicy { queue: "*".to_owned(), manager: manager.clone(), ..Default::default() };
        let weights =
            site.get(PARAMETERS)?.map(|json| policies::from_json(&json, "*").context(PARAMETERS)).transpose()?;
        let policy = weights.map_or(queue, |weights| HadoopQueuePolicy { manager, ..weights });
        if let Err(error) = plait_policy::Policy::default().with_hadoop_policies(std::slice::from_ref(&policy)) {
            notes.insert(format!("{MANAGER} was left out: {error}."));
            return Ok(());
        }
        let earlier = self.default_policy.replace(policy.clone());
        ensure!(
            earlier.is_none_or(|earlier| earlier == policy),
            "{MANAGER} or its parameters differ from an earlier file's"
        );
        Ok(())
    }

    fn set(&mut self, name: &str, value: Value) -> anyhow::Result<()> {
        let earlier = self.table.insert(name.to_owned(), value.clone());
        ensure!(earlier.is_none_or(|earlier| earlier == value), "it gives another {name} than an earlier file");
        Ok(())
    }
}
