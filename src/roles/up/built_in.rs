//! The sub-clusters that `plait up` starts when none is named.

use std::net::IpAddr;

use plait_proto::site::Site;
use plait_subcluster::builtin;

use super::{DataDir, dialable};
use crate::{roles::Services, settings::Subcluster};

const IDS: [&str; 3] = ["sc1", "sc2", "sc3"];
/// Each restart of a ResourceManager adds 1 to its epoch, so this keeps container ids apart for a long time.
const EPOCH_SPACING: i64 = 1000;

pub(super) async fn start(
    data: &DataDir,
    ip: IpAddr,
    services: &mut Services,
) -> anyhow::Result<Vec<(Subcluster, builtin::Handle)>> {
    if let Some(warning) = exposure(ip) {
        tracing::warn!("{warning}");
    }
    let mut started = Vec::new();
    for (id, number) in IDS.into_iter().zip(1..) {
        let bind = dialable((ip, 0).into()).ip();
        let config =
            builtin::Config { bind, epoch: number * EPOCH_SPACING, ..builtin::Config::real(id, data.join(id)) };
        let cluster = builtin::start(config, services.token()).await?;
        let ending = cluster.clone();
        services.add(async move { ending.ended().await });
        started.push((Subcluster { id: id.parse()?, rms: vec![cluster.address()], site: Site::default() }, cluster));
    }
    Ok(started)
}

/// Built-in sub-clusters run whatever is submitted, and nobody has to sign in.
fn exposure(ip: IpAddr) -> Option<String> {
    (!ip.to_canonical().is_loopback()).then(|| {
        format!(
            "anyone who can reach this machine at {ip} can run commands as {} through the built-in sub-clusters; \
             leave --bind out to listen on loopback only",
            plait_proto::login_name()
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn built_in_sub_clusters_off_loopback_come_with_a_warning() {
        let warned = ["127.0.0.2", "::1", "0.0.0.0", "::", "192.0.2.1"].map(|ip| super::exposure(ip.parse().unwrap()));
        assert_eq!(warned.map(|warning| warning.is_some()), [false, false, true, true, true]);
    }
}
