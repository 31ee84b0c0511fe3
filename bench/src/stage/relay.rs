//! HAProxy as a plain TCP relay: the least that anything in between can cost, if it keeps connections apart.

use std::net::Ipv4Addr;

use plait_harness::{Daemon, Lab};

use super::{CLUSTERS, hadoop::ip_of};
use crate::workloads::Port;

pub(super) struct Relay {
    pub daemon: Daemon,
    /// For each ResourceManager, an address with the same ports.
    pub ips: [Ipv4Addr; 2],
}

impl Relay {
    /// One thread is HAProxy's cheapest way to pass a call on.
    pub(super) async fn start(lab: &Lab) -> Self {
        let ips = CLUSTERS.map(|_| lab.sandbox().fresh_ip());
        let mut config = String::from("global\n nbthread 1\n maxconn 1000\n");
        config += "defaults\n mode tcp\n timeout connect 10s\n timeout client 5m\n timeout server 5m\n";
        let ports = [Port::Rpc, Port::Rest, Port::Scheduler].map(Port::of_resource_manager);
        for (cluster, ip) in lab.clusters.iter().zip(ips) {
            for port in ports {
                let (id, rm) = (&cluster.id, ip_of(cluster));
                config += &format!("listen {id}-{port}\n bind {ip}:{port}\n server rm {rm}:{port}\n");
            }
        }
        let mut command = lab.sandbox().command("haproxy");
        command.args(["-db", "-f"]).arg(lab.sandbox().write("haproxy.cfg", config));
        let mut daemon = lab.sandbox().daemon("haproxy", command);
        daemon.listening(format!("{}:{}", ips[1], ports[2])).await;
        Self { daemon, ips }
    }
}
