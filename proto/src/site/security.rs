//! What a cluster's settings demand of its callers. It holds no secret, so the store can carry it to every Router.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Site, SiteError, setting_error};

const DAY_MS: i64 = 24 * 3600 * 1000;

/// A level of `hadoop.rpc.protection`, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protection {
    Authentication,
    Integrity,
    Privacy,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    pub fn name(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }

    /// For a port in front of several clusters: every level that one names and that is too weak for none.
    pub fn for_all<'a>(clusters: impl IntoIterator<Item = &'a Security>) -> Vec<Self> {
        let lists: Vec<_> = clusters.into_iter().map(|cluster| &cluster.protection).collect();
        let Some(floor) = lists.iter().filter_map(|list| list.iter().min()).max() else {
            return vec![Self::Authentication];
        };
        Self::ALL.into_iter().filter(|level| level >= floor && lists.iter().any(|list| list.contains(level))).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Security {
    /// Best liked first. It binds tokens even where Kerberos is off.
    pub protection: Vec<Protection>,
    pub kerberos: Option<Kerberos>,
}

impl Default for Security {
    fn default() -> Self {
        Self { protection: vec![Protection::Authentication], kerberos: None }
    }
}

impl Security {
    pub fn is_off(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kerberos {
    /// The ResourceManager's. It may hold `_HOST`.
    pub principal: String,
    /// Set if its web port demands a ticket too.
    pub spnego: Option<Spnego>,
    pub auth_to_local: String,
    /// False if `yarn.admin.acl` lets everyone in, as it does by default.
    pub names_admins: bool,
    /// By the name of the user who may act for others.
    pub proxy_users: BTreeMap<String, ProxyRule>,
    pub token_renewal_ms: i64,
    pub token_lifetime_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spnego {
    pub principal: String,
    /// Whether the port heeds `doAs`. One that ignores it would take each caller for the Router.
    pub heeds_proxies: bool,
}

/// The three `hadoop.proxyuser.NAME.*` lists.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProxyRule {
    pub hosts: Vec<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
}

impl Site {
    pub fn protection(&self) -> Result<Vec<Protection>, SiteError> {
        let key = "hadoop.rpc.protection";
        let level = |name: &String| {
            let level = Protection::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(name));
            let unknown = || format!("names {name:?}, which is not authentication, integrity or privacy");
            level.ok_or_else(|| setting_error(key, unknown()))
        };
        let levels = self.list(key)?.iter().map(level).collect::<Result<Vec<_>, _>>()?;
        Ok(if levels.is_empty() { Security::default().protection } else { levels })
    }

    pub fn security(&self) -> Result<Security, SiteError> {
        let key = "hadoop.security.authentication";
        let kerberos = match self.get(key)?.unwrap_or_default().to_ascii_lowercase().as_str() {
            "" | "simple" => None,
            "kerberos" => Some(self.kerberos()?),
            other => return Err(setting_error(key, format!("is {other:?}, which is not simple or kerberos"))),
        };
        Ok(Security { protection: self.protection()?, kerberos })
    }

    fn kerberos(&self) -> Result<Kerberos, SiteError> {
        let key = "yarn.resourcemanager.principal";
        let time = |name| self.parsed(&format!("yarn.resourcemanager.delegation.token.{name}"));
        let admins = self.get("yarn.admin.acl")?;
        let is_open = |acl: &str| acl.split_whitespace().any(|part| part == "*");
        Ok(Kerberos {
            // A blank list names nobody, and a missing one everybody.
            names_admins: self.raw("yarn.admin.acl").is_some_and(|raw| !raw.is_empty())
                && !admins.as_deref().is_some_and(is_open),
            principal: self.get(key)?.ok_or_else(|| setting_error(key, "is missing, though Kerberos is on"))?,
            spnego: self.spnego()?,
            auth_to_local: self.get("hadoop.security.auth_to_local")?.unwrap_or_else(|| "DEFAULT".to_owned()),
            proxy_users: self.proxy_users()?,
            token_renewal_ms: time("renew-interval")?.unwrap_or(DAY_MS),
            token_lifetime_ms: time("max-lifetime")?.unwrap_or(7 * DAY_MS),
        })
    }

    fn spnego(&self) -> Result<Option<Spnego>, SiteError> {
        let kind = self.get("hadoop.http.authentication.type")?.unwrap_or_default();
        let filters = self.list("hadoop.http.filter.initializers")?;
        let has = |class: &str| filters.iter().any(|filter| filter.rsplit('.').next() == Some(class));
        let plain = has("AuthenticationFilterInitializer");
        let proxying = has("RMAuthenticationFilterInitializer") || has("ProxyUserAuthenticationFilterInitializer");
        if kind.is_empty() || kind.eq_ignore_ascii_case("simple") || !(plain || proxying) {
            return Ok(None);
        }
        // A ResourceManager swaps the plain filter for its own, unless it is told not to.
        let swaps = self.parsed("yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled")? != Some(false);
        let named = self.get("hadoop.http.authentication.kerberos.principal")?.filter(|principal| principal != "*");
        Ok(Some(Spnego {
            principal: named.unwrap_or_else(|| "HTTP/_HOST".to_owned()),
            heeds_proxies: proxying || (swaps && kind == "kerberos"),
        }))
    }

    /// As on a ResourceManager, its own keys override Hadoop's general ones.
    fn proxy_users(&self) -> Result<BTreeMap<String, ProxyRule>, SiteError> {
        let mut rules = BTreeMap::<String, ProxyRule>::new();
        for prefix in ["hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."] {
            for key in self.keys() {
                let Some((user, list)) = key.strip_prefix(prefix).and_then(|rest| rest.rsplit_once('.')) else {
                    continue;
                };
                let rule = rules.entry(user.to_owned()).or_default();
                match list {
                    "hosts" => rule.hosts = self.list(key)?,
                    "users" => rule.users = self.list(key)?,
                    "groups" => rule.groups = self.list(key)?,
                    _ => {}
                }
            }
        }
        Ok(rules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Protection::*;

    fn secure(settings: &[(&str, &str)]) -> Kerberos {
        let mut site = Site::default();
        site.set("hadoop.security.authentication", "Kerberos");
        site.set("yarn.resourcemanager.principal", "rm/_HOST@CORP");
        settings.iter().for_each(|(key, value)| site.set(key, value));
        site.security().unwrap().kerberos.unwrap()
    }

    #[test]
    fn a_shared_port_is_no_weaker_than_any_cluster_behind_it() {
        let shared = |lists: &[&[Protection]]| {
            let clusters: Vec<_> =
                lists.iter().map(|it| Security { protection: it.to_vec(), kerberos: None }).collect();
            Protection::for_all(&clusters)
        };
        assert_eq!(shared(&[]), [Authentication]);
        assert_eq!(shared(&[&[Authentication], &[Privacy]]), [Privacy]);
        assert_eq!(shared(&[&[Privacy, Authentication], &[Integrity]]), [Integrity, Privacy]);
    }

    #[test]
    fn a_web_port_that_ignores_proxy_users_is_told_apart() {
        let spnego = [
            ("hadoop.http.authentication.type", "kerberos"),
            ("hadoop.http.filter.initializers", "org.apache.hadoop.security.AuthenticationFilterInitializer"),
            ("yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled", "false"),
        ];
        let heeds = |settings| secure(settings).spnego.map(|spnego| spnego.heeds_proxies);
        assert_eq!([heeds(&spnego[..1]), heeds(&spnego[..2]), heeds(&spnego)], [None, Some(true), Some(false)]);
    }

    #[test]
    fn an_admin_list_that_is_missing_or_a_star_names_no_admins() {
        assert!(!secure(&[]).names_admins);
        let named = ["*", "ops *", "ops", " admins"].map(|acl| secure(&[("yarn.admin.acl", acl)]).names_admins);
        assert_eq!(named, [false, false, true, true]);
    }

    #[test]
    fn the_resource_managers_own_proxy_rules_win() {
        let settings = [
            ("hadoop.proxyuser.oozie.users", "*"),
            ("hadoop.proxyuser.oozie.hosts", "a, b"),
            ("yarn.resourcemanager.proxyuser.oozie.users", "alice"),
        ];
        let rule = &secure(&settings).proxy_users["oozie"];
        assert_eq!((&rule.users, &rule.hosts), (&vec!["alice".to_owned()], &vec!["a".to_owned(), "b".to_owned()]));
    }
}
