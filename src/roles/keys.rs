//! The settings by which a service signs in to secure clusters.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, bail, ensure};
use plait_ipc::Keyring;
use plait_ipc::kerberos::{self, Login, Names};

use crate::settings::{Authorities, Subcluster};

#[derive(clap::Args)]
#[command(next_help_heading = "Security")]
pub(super) struct Keys {
    /// The keytab to sign in with. A Router that has one serves only callers with a ticket or a token
    #[arg(long, env = "PLAIT_KEYTAB", value_name = "FILE")]
    keytab: Option<PathBuf>,
    /// Its principal, such as plait/_HOST@EXAMPLE.COM. _HOST is this machine's name
    #[arg(long, env = "PLAIT_PRINCIPAL", value_name = "NAME")]
    principal: Option<String>,
    #[command(flatten)]
    authorities: Authorities,
}

impl Keys {
    /// Signs in once, so that a wrong keytab shows at the start, and refuses to do without one that is needed.
    pub(super) async fn open(&self, subclusters: &[Subcluster]) -> anyhow::Result<Keyring> {
        for Subcluster { id, rms, .. } in subclusters {
            let Some(demanded) = rms.first().and_then(|rm| rm.security.kerberos.as_ref()) else { continue };
            ensure!(self.keytab.is_some(), "the sub-cluster {id} needs Kerberos: pass --keytab and --principal");
            Names::new([(demanded.auth_to_local.as_str(), "")]).check().with_context(|| format!("sub-cluster {id}"))?;
        }
        let login = match (self.keytab.clone(), self.principal.clone()) {
            (None, None) => None,
            (Some(keytab), Some(principal)) => {
                let attempt = format!("cannot sign in as {principal} with {}", keytab.display());
                std::fs::File::open(&keytab).context(attempt.clone())?;
                let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
                let login = kerberos::aside(move || Login::from_keytab(&keytab, &principal, &host)).await;
                Some(Arc::new(login.context(attempt)?))
            }
            _ => bail!("--keytab and --principal go together"),
        };
        Ok(Keyring { login, trust: self.authorities.trust()? })
    }
}
