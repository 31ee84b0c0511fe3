//! What a master learns from the node that started it.

use std::path::Path;

use plait_ipc::Security;
use plait_ipc::token::{AM_RM_KIND, Credentials};
use plait_proto::site::Site;
use plait_proto::yarn::{ContainerId, Token};

use super::MasterError;

pub(super) struct Environment {
    pub(super) container: ContainerId,
    pub(super) host: String,
    pub(super) token: Token,
}

impl Environment {
    pub(super) fn read() -> Result<Self, MasterError> {
        let bad_tokens = |cause: String| MasterError::Variable("HADOOP_TOKEN_FILE_LOCATION", cause);
        let file = std::fs::read(variable("HADOOP_TOKEN_FILE_LOCATION")?).map_err(|it| bad_tokens(it.to_string()))?;
        let credentials = Credentials::read(&file).map_err(|it| bad_tokens(it.to_string()))?;
        let token = credentials.of_kind(AM_RM_KIND).next().ok_or_else(|| bad_tokens("it has no AMRMToken".into()))?;
        let container = variable("CONTAINER_ID")?.parse::<ContainerId>();
        Ok(Self {
            container: container.map_err(|it| MasterError::Variable("CONTAINER_ID", it.to_string()))?,
            host: variable("NM_HOST")?,
            token: token.clone(),
        })
    }
}

/// The scheduler's addresses by the node's `yarn-site.xml`: one, or one for each HA id.
pub(super) fn node_scheduler() -> Result<Vec<String>, MasterError> {
    let folder = variable("HADOOP_CONF_DIR").map_err(|it| MasterError::NoScheduler(it.to_string()))?;
    let rms = Site::load_dir(Path::new(&folder)).and_then(|site| site.resource_managers());
    Ok(rms.map_err(|it| MasterError::NoScheduler(it.to_string()))?.into_iter().map(|rm| rm.scheduler).collect())
}

/// The protection that the node's settings ask for. A node that shows none asks for none.
pub(super) fn node_security() -> Result<Security, MasterError> {
    let site = variable("HADOOP_CONF_DIR").ok().and_then(|folder| Site::load_dir(Path::new(&folder)).ok());
    let protection = site.unwrap_or_default().protection();
    Ok(Security::for_tokens(protection.map_err(|it| MasterError::Variable("HADOOP_CONF_DIR", it.to_string()))?))
}

fn variable(name: &'static str) -> Result<String, MasterError> {
    std::env::var(name).map_err(|error| MasterError::Variable(name, error.to_string()))
}
