//! Loopback relays in front of every server, which can cut one process off from all others.
//!
//! A cut is silent, as a pulled cable is: connections stay open, and what was sent arrives when it is mended.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use plait_harness::Sandbox;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// The addresses of the sockets of each process that is cut off.
type Cuts = watch::Sender<BTreeMap<u32, HashSet<String>>>;

pub(crate) struct Network {
    sandbox: Sandbox,
    cuts: Cuts,
}

impl Network {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        Self { sandbox: sandbox.clone(), cuts: Cuts::default() }
    }

    /// A new address whose ports lead to the same ports of `server`.
    pub(crate) fn front(&self, server: Ipv4Addr, ports: &[u16]) -> Ipv4Addr {
        let front = self.sandbox.fresh_ip();
        for &port in ports {
            let listener = std::net::TcpListener::bind((front, port)).and_then(|listener| {
                listener.set_nonblocking(true)?;
                TcpListener::from_std(listener)
            });
            tokio::spawn(accept(listener.expect("a free address"), (server, port).into(), self.cuts.clone()));
        }
        front
    }

    pub(crate) fn cut_off(&self, pid: u32) {
        self.cuts.send_modify(|cuts| drop(cuts.insert(pid, sockets_of(pid))));
    }

    pub(crate) fn mend(&self) {
        self.cuts.send_modify(BTreeMap::clear);
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, cuts: Cuts) {
    loop {
        let (client, from) = listener.accept().await.expect("enough file descriptors");
        // The caller may be a process that is cut off, on a new socket.
        cuts.send_if_modified(|cuts| {
            cuts.iter_mut().for_each(|(pid, sockets)| sockets.extend(sockets_of(*pid)));
            false
        });
        let (ends, mut cuts) = ([from, server].map(as_in_proc), cuts.subscribe());
        tokio::spawn(async move {
            let mut relay = std::pin::pin!(relay(client, server));
            loop {
                let is_cut = cuts.borrow_and_update().values().any(|cut| ends.iter().any(|end| cut.contains(end)));
                tokio::select! {
                    biased;
                    changed = cuts.changed() => if changed.is_err() { return },
                    _ = &mut relay, if !is_cut => return,
                }
            }
        });
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// The local addresses of a process's TCP sockets.
fn sockets_of(pid: u32) -> HashSet<String> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let links: HashSet<_> = links.filter_map(|link| fs::read_link(link.path()).ok()).collect();
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let own_address = |row: &str| {
        let mut columns = row.split_whitespace();
        let (address, inode) = (columns.nth(1)?, columns.nth(7)?);
        // Java binds IPv4 addresses in their IPv6 form, which ends the same.
        let address = address.get(address.len().checked_sub("00000000:0000".len())?..)?;
        links.contains(std::path::Path::new(&format!("socket:[{inode}]"))).then(|| address.to_owned())
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(own_address).collect()
}

fn as_in_proc(address: SocketAddr) -> String {
    let SocketAddr::V4(address) = address else { unreachable!("relays listen on IPv4") };
    format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_cut_holds_back_old_and_new_connections_of_that_process_alone() {
        let sandbox = Sandbox::new("network");
        let (network, ip) = (Network::new(&sandbox), sandbox.fresh_ip());
        let server = TcpListener::bind((ip, 7000)).await.unwrap();
        let front = (network.front(ip, &[7000]), 7000);
        let mut bystander = sandbox.command("sleep");
        bystander.arg("600");
        let bystander = sandbox.daemon("bystander", bystander);
        network.cut_off(bystander.pid());
        let mut old = TcpStream::connect(front).await.unwrap();
        let (mut served, _) = server.accept().await.unwrap();

        network.cut_off(std::process::id());
        let _new = TcpStream::connect(front).await.unwrap();
        old.write_u8(7).await.unwrap();
        let any_arrives = async {
            tokio::select! { _ = served.read_u8() => {}, _ = server.accept() => {} }
        };
        assert!(timeout(Duration::from_millis(200), any_arrives).await.is_err());

        network.mend();
        assert_eq!(served.read_u8().await.unwrap(), 7);
        server.accept().await.unwrap();
    }
}
