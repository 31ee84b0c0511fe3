//! Loopback relays in front of servers, which can stop all relayed traffic to and from one process.
//!
//! A cut is silent, as a pulled cable is: connections stay open, and what was sent arrives when it is mended.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use plait_harness::Sandbox;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, watch};

/// Local addresses by inode. One that is not of TCP has none.
type Sockets = HashMap<String, Option<String>>;

#[derive(Default)]
struct Cuts {
    /// The sockets of each process that is cut off.
    sockets: watch::Sender<BTreeMap<u32, Sockets>>,
    /// The system's table of sockets may be long, so connections that come together share one reading.
    turn: Mutex<()>,
}

impl Cuts {
    /// Learns of the sockets that those processes have opened since the last call.
    async fn refresh(&self) {
        let _turn = self.turn.lock().await;
        let known = self.sockets.borrow().clone();
        for (pid, known) in known {
            let new = tokio::task::spawn_blocking(move || new_sockets(pid, &known)).await.expect("it does not panic");
            if !new.is_empty() {
                self.sockets.send_modify(|cuts| cuts.get_mut(&pid).into_iter().for_each(|it| it.extend(new.clone())));
            }
        }
    }
}

pub(crate) struct Network {
    sandbox: Sandbox,
    cuts: Arc<Cuts>,
}

impl Network {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        Self { sandbox: sandbox.clone(), cuts: Arc::default() }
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

    pub(crate) async fn cut_off(&self, pid: u32) {
        self.cuts.sockets.send_modify(|cuts| drop(cuts.insert(pid, Sockets::new())));
        self.cuts.refresh().await;
    }

    pub(crate) fn mend(&self) {
        self.cuts.sockets.send_modify(BTreeMap::clear);
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, cuts: Arc<Cuts>) {
    loop {
        let (client, from) = listener.accept().await.expect("enough file descriptors");
        let (ends, cuts) = ([from, server].map(as_in_proc), cuts.clone());
        tokio::spawn(async move {
            // The caller may be a process that is cut off, on a new socket.
            cuts.refresh().await;
            let (mut relay, mut cut) = (std::pin::pin!(relay(client, server)), cuts.sockets.subscribe());
            loop {
                let is_cut =
                    cut.borrow_and_update().values().flat_map(Sockets::values).flatten().any(|it| ends.contains(it));
                tokio::select! {
                    biased;
                    _ = cut.changed() => {}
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

fn new_sockets(pid: u32, known: &Sockets) -> Sockets {
    let inode_of = |link: fs::DirEntry| {
        Some(fs::read_link(link.path()).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned())
    };
    let inodes = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().filter_map(inode_of);
    let mut new: Sockets = inodes.filter(|inode| !known.contains_key(inode)).map(|inode| (inode, None)).collect();
    if new.is_empty() {
        return new;
    }
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    for mut columns in tables.iter().flat_map(|table| table.lines()).map(str::split_ascii_whitespace) {
        if let (Some(address), Some(slot)) = (columns.nth(1), columns.nth(7).and_then(|inode| new.get_mut(inode))) {
            // Java binds IPv4 addresses in their IPv6 form, which ends the same.
            *slot = Some(address[address.len() - "00000000:0000".len()..].to_owned());
        }
    }
    new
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
        network.cut_off(bystander.pid()).await;
        let mut old = TcpStream::connect(front).await.unwrap();
        let (mut served, _) = server.accept().await.unwrap();

        network.cut_off(std::process::id()).await;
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
