//! Callers who act for others. An RM sees only the Router do so, so the Router applies `hadoop.proxyuser.*` to them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use plait_ipc::{Caller, Identity};
use plait_proto::site::ProxyRule;
use plait_proto::yarn::GetGroupsForUserRequest;
use tokio::net::lookup_host;
use tokio::time::timeout;

use crate::{Error, Result, Router};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

impl Router {
    /// Every secure member must allow it, since the caller may reach any of them.
    pub(crate) async fn check_proxy_user(&self, caller: &Caller) -> Result<()> {
        let Caller { user, real_user: Some(real_user), peer, .. } = caller else { return Ok(()) };
        let not_allowed = || Error::Denied(format!("User: {real_user} is not allowed to impersonate {user}"));
        let terms = self.federation().terms.clone();
        let rules: Option<Vec<_>> = terms.secure_members().map(|member| member.proxy_users.get(real_user)).collect();
        for rule in rules.filter(|rules| !rules.is_empty()).ok_or_else(not_allowed)? {
            if !self.covers(rule, user).await? {
                return Err(not_allowed());
            }
            let ip = peer.ip().to_canonical();
            if !has_host(&rule.hosts, ip).await {
                return Err(Error::Denied(format!("Unauthorized connection for super-user: {real_user} from IP {ip}")));
            }
        }
        Ok(())
    }

    async fn covers(&self, rule: &ProxyRule, user: &str) -> Result<bool> {
        if rule.users == ["*"] || rule.groups == ["*"] || rule.users.iter().any(|listed| listed == user) {
            return Ok(true);
        }
        Ok(!rule.groups.is_empty() && self.groups_of(user).await?.iter().any(|group| rule.groups.contains(group)))
    }

    /// The groups that every ResourceManager that answers puts the user in. This machine may know other ones.
    async fn groups_of(&self, user: &str) -> Result<Arc<[String]>> {
        if let Some(known) = self.security.groups.get(user) {
            return Ok(known);
        }
        let (own, request) = (&self.user(&Identity::Own), &GetGroupsForUserRequest { user: user.to_owned() });
        let answers = self.gather(|upstream| async move { own.call(&upstream, request).await }).await?.answers;
        let named = answers.iter().take(1).flat_map(|(_, first)| &first.groups);
        let common = named.filter(|group| answers.iter().all(|(_, answer)| answer.groups.contains(group)));
        let groups: Arc<[String]> = common.cloned().collect();
        self.security.groups.insert(user.to_owned(), groups.clone());
        Ok(groups)
    }
}

/// Entries are addresses, CIDR ranges or host names.
async fn has_host(hosts: &[String], ip: IpAddr) -> bool {
    if hosts == ["*"] || hosts.iter().any(|entry| is_in_range(entry, ip) == Some(true)) {
        return true;
    }
    for name in hosts.iter().filter(|entry| is_in_range(entry, ip).is_none()) {
        if let Ok(Ok(mut found)) = timeout(LOOKUP_TIMEOUT, lookup_host((name.as_str(), 0))).await
            && found.any(|address| address.ip() == ip)
        {
            return true;
        }
    }
    false
}

/// None if the entry is no address or range.
fn is_in_range(entry: &str, ip: IpAddr) -> Option<bool> {
    let (network, prefix) = entry.split_once('/').unwrap_or((entry, "128"));
    let (difference, width) = match (network.parse().ok()?, ip) {
        (IpAddr::V4(network), IpAddr::V4(ip)) => (u128::from(network.to_bits() ^ ip.to_bits()) << 96, 32),
        (IpAddr::V6(network), IpAddr::V6(ip)) => (network.to_bits() ^ ip.to_bits(), 128),
        _ => return Some(false),
    };
    Some(prefix.parse::<u32>().is_ok_and(|prefix| difference.leading_zeros() >= prefix.min(width)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_host_list_takes_addresses_ranges_and_names() {
        for (entry, ip, listed) in [
            ("*", "10.0.0.1", true),
            ("10.0.0.1", "10.0.0.1", true),
            ("10.0.0.1", "10.0.0.0", false),
            ("10.2.0.0/15", "10.3.9.9", true),
            ("10.2.0.0/15", "10.4.0.0", false),
            ("10.2.0.0/x", "10.2.0.0", false),
            ("fd00::/8", "fd12::1", true),
            ("::/0", "10.0.0.1", false),
            ("localhost", "127.0.0.1", true),
            ("localhost", "10.0.0.1", false),
        ] {
            assert_eq!(has_host(&[entry.to_owned()], ip.parse().unwrap()).await, listed, "{ip} in {entry}");
        }
    }
}
