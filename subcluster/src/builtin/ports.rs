//! Ports that stay the sub-cluster's own while it is stopped.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 4096;
const RELEASE_WAIT: Duration = Duration::from_secs(10);

/// A bound port on which nothing listens yet. It refuses connections, and no other socket is given its number.
pub(super) struct Reserved {
    socket: TcpSocket,
    pub(super) address: SocketAddr,
}

impl Reserved {
    pub(super) fn new(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Elsewhere, two sockets share an address only with this.
        #[cfg(not(target_os = "linux"))]
        socket.set_reuseport(true)?;
        socket.bind(address)?;
        Ok(Self { address: socket.local_addr()?, socket })
    }

    /// Listens on a second socket. When that closes, the port is still reserved.
    pub(super) async fn listen_and_keep(&self) -> io::Result<TcpListener> {
        let began = Instant::now();
        loop {
            match Self::new(self.address).and_then(Self::listen) {
                // A child process that is being started holds a copy of the last listener for a moment.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && began.elapsed() < RELEASE_WAIT => {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) fn listen(self) -> io::Result<TcpListener> {
        self.socket.listen(BACKLOG)
    }

    /// The address to give to callers. Everything that dials a built-in sub-cluster runs on its machine.
    pub(super) fn dialled_as(&self) -> SocketAddr {
        let ip = Some(self.address.ip()).filter(|ip| !ip.is_unspecified());
        SocketAddr::new(ip.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), self.address.port())
    }
}
