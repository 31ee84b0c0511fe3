//! `redis[s][+sentinel|+cluster]://[USER:PASSWORD@]HOST[:PORT],…[/MASTER][/DB][?OPTION=VALUE&…]`
//!
//! No error quotes the URL: in a malformed one, any part may be a piece of the password.

use std::collections::HashMap;

use redis::{ClientTlsConfig, RedisConnectionInfo, TlsCertificates};

use crate::{Result, StoreError};

const OPTIONS: [&str; 7] = ["prefix", "password_file", "sentinel_user", "sentinel_password", "ca", "cert", "key"];

pub(super) type Address = (String, u16);

pub(super) struct RedisUrl {
    /// The URL without its credentials and options.
    pub(super) name: String,
    pub(super) deployment: Deployment,
    /// The server, the Sentinels, or some nodes of the Cluster.
    pub(super) hosts: Vec<Address>,
    pub(super) login: RedisConnectionInfo,
    pub(super) tls: Option<TlsCertificates>,
    prefix: String,
}

pub(super) enum Deployment {
    Single,
    Sentinel { master: String, login: RedisConnectionInfo },
    Cluster,
}

impl RedisUrl {
    pub(super) fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let (transport, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
        if !matches!((transport, kind), ("redis" | "rediss", "" | "sentinel" | "cluster")) {
            return Err(bad("it must start with redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS)"));
        }
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if credentials.contains('?') {
            return Err(bad("write ? in a password as %3F, and @ in an option as %40"));
        }
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let options = Options::parse(query)?;
        let mut path = place.split('/');
        let default_port = if kind == "sentinel" { 26379 } else { 6379 };
        let hosts = path.next().unwrap_or_default().split(',').map(|host| address(host.trim(), default_port));
        let hosts = hosts.collect::<Result<Vec<_>>>()?;

        let mut path = path.filter(|part| !part.is_empty());
        let deployment = match kind {
            "sentinel" => Deployment::Sentinel {
                master: decode(path.next().ok_or_else(|| bad("name the master after the Sentinels: …/mymaster"))?)?,
                login: login(options.get("sentinel_user"), options.get("sentinel_password")),
            },
            "cluster" => Deployment::Cluster,
            _ if hosts.len() > 1 => return Err(bad("several hosts need redis+sentinel:// or redis+cluster://")),
            _ => Deployment::Single,
        };
        let database = match (path.next().map_or(Ok(0), str::parse::<u16>), path.next()) {
            (Ok(database), None) if database == 0 || kind != "cluster" => database,
            _ => return Err(bad("only a database number may end the path, and a Cluster has only database 0")),
        };

        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let password = match options.file("password_file")? {
            Some(text) => String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').trim().to_owned(),
            None if password.is_empty() && !user.is_empty() => return Err(bad("write a password as :PASSWORD@")),
            None => decode(password)?,
        };
        let login = login(&decode(user)?, &password).set_db(database.into());
        let (tls, prefix) = (options.tls(transport == "rediss")?, options.prefix()?);
        Ok(Self { name: format!("{scheme}://{place}"), deployment, hosts, login, tls, prefix })
    }

    /// The braces keep all keys in one slot of a Cluster.
    pub(super) fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.prefix)
    }

    /// Channels are shared by all of a server's databases.
    pub(super) fn channel(&self) -> String {
        self.key(&format!("hints:{}", self.login.db()))
    }
}

struct Options<'a>(HashMap<&'a str, String>);

impl<'a> Options<'a> {
    fn parse(query: &'a str) -> Result<Self> {
        let options = query.split('&').filter(|option| !option.is_empty()).map(|option| match option.split_once('=') {
            Some((name, value)) if OPTIONS.contains(&name) => Ok((name, decode(value)?)),
            _ => Err(bad(format!("an option is unknown or has no value; the options are {}", OPTIONS.join(", ")))),
        });
        options.collect::<Result<_>>().map(Self)
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let read = self.0.get(name).map(std::fs::read).transpose();
        read.map_err(|error| bad(format!("cannot read the file in its option {name}: {error}")))
    }

    fn prefix(&self) -> Result<String> {
        match self.get("prefix") {
            "" => Ok("plait".into()),
            prefix if is_name(prefix) => Ok(prefix.into()),
            _ => Err(bad("a prefix has only letters, digits and . _ -")),
        }
    }

    fn tls(&self, wanted: bool) -> Result<Option<TlsCertificates>> {
        let client_tls = match (self.file("cert")?, self.file("key")?) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
            (None, None) => None,
            _ => return Err(bad("the options cert and key go together")),
        };
        let root_cert = self.file("ca")?;
        if !wanted && (client_tls.is_some() || root_cert.is_some()) {
            return Err(bad("certificates need TLS, so it must start with rediss"));
        }
        Ok(wanted.then_some(TlsCertificates { client_tls, root_cert }))
    }
}

fn address(text: &str, default_port: u16) -> Result<Address> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    match (ipv6, port) {
        (Some(host), Some(port)) if host.parse::<std::net::Ipv6Addr>().is_ok() => Ok((host.into(), port)),
        (None, Some(port)) if is_name(host) => Ok((host.into(), port)),
        _ => Err(bad("each server is HOST or HOST:PORT, with an IPv6 address in brackets")),
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn login(user: &str, password: &str) -> RedisConnectionInfo {
    match (user, password) {
        (_, "") => RedisConnectionInfo::default(),
        ("", _) => RedisConnectionInfo::default().set_password(password),
        _ => RedisConnectionInfo::default().set_username(user).set_password(password),
    }
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_encoding::percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| bad("a % escape is not UTF-8"))
}

fn bad(why: impl Into<String>) -> StoreError {
    StoreError::BadUrl(why.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_host_gets_the_defaults() {
        let url = RedisUrl::parse(" Redis://cache \n").unwrap();
        assert_eq!((&url.hosts[..], url.login.password(), url.login.db()), (&[("cache".into(), 6379)][..], None, 0));
        assert_eq!(url.key("apps"), "{plait}:apps");
        assert!(url.tls.is_none());
    }

    #[test]
    fn every_part_of_a_sentinel_url_is_read() {
        let url = "rediss+sentinel://ops:p%3Fa/s+s@w@a,[::1]:7/main/3?sentinel_password=x%40y&prefix=east";
        let url = RedisUrl::parse(url).unwrap();
        assert_eq!(url.name, "rediss+sentinel://a,[::1]:7/main/3");
        assert_eq!(url.hosts, [("a".into(), 26379), ("::1".into(), 7)]);
        assert_eq!((url.login.username(), url.login.password()), (Some("ops"), Some("p?a/s+s@w")));
        assert_eq!(url.channel(), "{east}:hints:3");
        assert!(url.tls.is_some());
        let Deployment::Sentinel { master, login } = url.deployment else { panic!("not Sentinel") };
        assert_eq!((master.as_str(), login.password()), ("main", Some("x@y")));
    }

    #[test]
    fn a_password_file_reads_the_same_with_a_bom_and_crlf() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}sesame\r\n").unwrap();
        let url = RedisUrl::parse(&format!("redis://ops@cache?password_file={}", file.path().display())).unwrap();
        assert_eq!((url.login.username(), url.login.password()), (Some("ops"), Some("sesame")));
    }

    #[test]
    fn a_bad_url_is_refused_with_its_fault_and_without_its_password() {
        for (url, fault) in [
            ("http://:sesame@a", "must start with"),
            (":sesame@a", "must start with"),
            ("redis://:sesame", "HOST:PORT"),
            ("redis://sesame@a", ":PASSWORD@"),
            ("redis://:sesame@a:port", "HOST:PORT"),
            ("redis://:sesame@a,b", "several hosts"),
            ("redis://:a?sesame@a", "%3F"),
            ("redis://a?password=sesame", "the options are"),
            ("redis://a/sesame", "database number"),
            ("redis+cluster://:sesame@a/1", "only database 0"),
            ("redis+sentinel://:sesame@a", "name the master"),
            ("redis://a?password_file=/no/sesame", "cannot read"),
            ("redis://a?prefix={sesame}", "prefix"),
        ] {
            let error = RedisUrl::parse(url).err().expect(url).to_string();
            assert!(error.contains(fault) && !error.contains("sesame"), "{url}: {error}");
        }
    }
}
