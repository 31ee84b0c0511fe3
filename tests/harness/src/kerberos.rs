//! An MIT KDC for the realm `LAB`, and `curl` with one of its tickets.

use std::path::PathBuf;

use http::Uri;
use serde_json::Value;

use crate::{Certificates, Daemon, Sandbox, Settings};

/// Each has a keytab under the first part of its name. `ops` is an admin, and `oozie` may act for `alice`.
const PRINCIPALS: [&str; 6] = ["yarn/lab", "plait/lab", "alice", "bob", "ops", "oozie"];

pub struct Kdc {
    pub daemon: Daemon,
    sandbox: Sandbox,
}

impl Kdc {
    /// Its tickets last half a minute, so that a test sees them expire.
    pub const PLAIT: &str = "plait/lab@LAB";

    /// Every command of the sandbox finds it.
    pub async fn start(sandbox: &Sandbox) -> Self {
        let (address, home) = (format!("{}:8888", sandbox.fresh_ip()), sandbox.folder("kdc").display().to_string());
        let settings = format!(
            "[libdefaults]\ndefault_realm = LAB\nrdns = false\ndns_canonicalize_hostname = false\n\
             dns_lookup_kdc = false\nqualify_shortname = \"\"\nudp_preference_limit = 1\n\
             [logging]\nkdc = STDERR\n\
             [realms]\nLAB = {{\nkdc = {address}\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
             database_name = {home}/db\nkey_stash_file = {home}/stash\n}}\n"
        );
        sandbox.write("krb5.conf", settings);
        let mut script = "kdb5_util create -s -P master\nkadmin.local <<END\naddprinc -randkey HTTP/lab\n".to_owned();
        for principal in PRINCIPALS {
            let (name, life) = match principal.split_once('/') {
                Some(("plait", _)) => ("plait", "30s"),
                service => (service.map_or(principal, |(name, _)| name), "10h"),
            };
            script += &format!("addprinc -randkey {principal}\nktadd -k {home}/{name}.keytab {principal}\n");
            script += &format!("modprinc -maxlife {life} {principal}\n");
        }
        for server in ["yarn", "plait"] {
            script += &format!("ktadd -norandkey -k {home}/{server}.keytab HTTP/lab\n");
        }
        let shell = |script: &str| {
            let mut command = sandbox.command("sh");
            command.args(["-ec", &format!("PATH=$PATH:/usr/sbin\nexport KRB5_KDC_PROFILE=$KRB5_CONFIG\n{script}")]);
            command
        };
        sandbox.run("kadmin", shell(&(script + "END"))).succeed().await;
        let mut daemon = sandbox.daemon("kdc", shell("exec krb5kdc -n"));
        daemon.listening(&address).await;
        Self { daemon, sandbox: sandbox.clone() }
    }

    pub fn keytab(&self, name: &str) -> String {
        self.sandbox.dir().join(format!("kdc/{name}.keytab")).display().to_string()
    }

    /// Runs `kinit`, and gives the value for `KRB5CCNAME`.
    pub async fn ticket(&self, user: &str) -> PathBuf {
        let cache = self.sandbox.dir().join(format!("kdc/{user}.ticket"));
        if !cache.exists() {
            let mut command = self.sandbox.command("kinit");
            command.env("KRB5CCNAME", &cache).args(["-kt", &self.keytab(user), user]);
            self.sandbox.run("kinit", command).succeed().await;
        }
        cache
    }

    pub async fn curl(&self, user: &str, certificates: &Certificates) -> Curl {
        Curl { ticket: self.ticket(user).await, ..Curl::without_ticket(&self.sandbox, certificates) }
    }

    /// What makes Hadoop's daemons and clients use it.
    pub(crate) fn settings(&self) -> Settings {
        Settings::from([
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.proxyuser.plait.hosts", "*"),
            ("hadoop.proxyuser.plait.users", "*"),
            ("hadoop.proxyuser.oozie.hosts", "127.0.0.0/8"),
            ("hadoop.proxyuser.oozie.groups", "analysts"),
            ("hadoop.user.group.static.mapping.overrides", "dr.who=;alice=analysts;bob=;ops=;oozie=;plait=;yarn="),
            ("yarn.acl.enable", "true"),
            ("yarn.admin.acl", "yarn,ops"),
            ("yarn.scheduler.capacity.root.acl_administer_queue", "yarn"),
            ("yarn.resourcemanager.principal", "yarn/lab@LAB"),
            ("yarn.resourcemanager.keytab", &self.keytab("yarn")),
            ("yarn.nodemanager.principal", "yarn/lab@LAB"),
            ("yarn.nodemanager.keytab", &self.keytab("yarn")),
        ])
    }

    /// What makes a daemon's web port demand a ticket.
    pub(crate) fn spnego_settings(&self) -> Settings {
        Settings::from([
            ("hadoop.http.filter.initializers", "org.apache.hadoop.security.AuthenticationFilterInitializer"),
            ("hadoop.http.authentication.type", "kerberos"),
            ("hadoop.http.authentication.kerberos.principal", "HTTP/lab@LAB"),
            ("hadoop.http.authentication.kerberos.keytab", &self.keytab("yarn")),
        ])
    }
}

/// `curl --negotiate`. It knows every server by the name `lab`, as their keytabs and certificates do.
#[derive(Clone)]
pub struct Curl {
    sandbox: Sandbox,
    ticket: PathBuf,
    authority: String,
}

/// The status is 0 if there was no answer, and the body is then curl's complaint.
#[derive(Debug)]
pub struct Fetched {
    pub status: u16,
    pub body: String,
}

impl Fetched {
    pub fn json(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Curl {
    pub fn without_ticket(sandbox: &Sandbox, certificates: &Certificates) -> Self {
        let ticket = sandbox.dir().join("no.ticket");
        Self { sandbox: sandbox.clone(), ticket, authority: certificates.authority.clone() }
    }

    pub async fn fetch(&self, url: &str, options: &[&str]) -> Fetched {
        let host = url.parse::<Uri>().expect("a URL").host().expect("an absolute URL").to_owned();
        let mut command = self.sandbox.command("curl");
        command.env("KRB5CCNAME", &self.ticket).args(["-sS", "--negotiate", "-u", ":", "-w", "%{http_code}"]);
        command.args(["--cacert", &self.authority, "--connect-to", &format!("lab::{host}:")]);
        command.args(["-H", "Content-Type: application/json"]).args(options).arg(url.replacen(&host, "lab", 1));
        let output = self.sandbox.run("curl", command).finish().await;
        let (body, status) = output.stdout.split_at(output.stdout.len() - 3);
        Fetched { status: status.parse().expect("a status"), body: body.to_owned() + &output.stderr }
    }

    /// The body of a successful answer, or nothing if there is no such answer yet.
    pub async fn json(&self, url: &str) -> Option<Value> {
        Some(self.fetch(url, &[]).await).filter(|fetched| fetched.status == 200).map(|fetched| fetched.json())
    }
}
