//! An authority of a test's own, and a certificate from it.

use crate::{Sandbox, Settings};

/// Paths of PEM files. The certificate is for the name `lab`, and for the sandbox's first addresses.
#[derive(Clone)]
pub struct Certificates {
    pub authority: String,
    pub certificate: String,
    pub key: String,
    keystore: String,
}

impl Certificates {
    /// That of the keystore, which is in Hadoop's settings.
    pub const PASSWORD: &str = "marker-keystore";

    pub async fn issue(sandbox: &Sandbox) -> Self {
        let (folder, [_, x, y, _]) = (sandbox.folder(&sandbox.numbered("tls")), sandbox.fresh_ip().octets());
        let addresses: String = (1..40).map(|host| format!(",IP:127.{x}.{y}.{host}")).collect();
        let new = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let script = format!(
            "{new} -subj /CN=authority -out authority.pem -keyout authority.key
             {new} -subj /CN=lab -out lab.pem -keyout lab.key -CA authority.pem -CAkey authority.key \
                -addext subjectAltName=DNS:lab{addresses} -addext basicConstraints=CA:FALSE
             openssl pkcs12 -export -in lab.pem -inkey lab.key -out lab.p12 -passout pass:{}",
            Self::PASSWORD
        );
        let mut command = sandbox.command("sh");
        command.current_dir(&folder).args(["-ec", &script]);
        sandbox.run("openssl", command).succeed().await;
        let [authority, certificate, key, keystore] =
            ["authority.pem", "lab.pem", "lab.key", "lab.p12"].map(|name| folder.join(name).display().to_string());
        Self { authority, certificate, key, keystore }
    }

    /// What makes a daemon's web port use it.
    pub(crate) fn settings(&self) -> Settings {
        Settings::from([
            ("yarn.http.policy", "HTTPS_ONLY"),
            ("ssl.server.keystore.type", "pkcs12"),
            ("ssl.server.keystore.location", &self.keystore),
            ("ssl.server.keystore.password", Self::PASSWORD),
        ])
    }
}
