//! The accept loop of the Router's HTTP ports: TLS, bounded connections, bounded silence, a clean stop.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ConnectInfo;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use plait_ipc::Lobby;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

/// How long a connection may take to send a request's head. It also closes idle HTTP/1 connections.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How often an HTTP/2 peer is asked whether it is still there.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How long requests in flight may go on after the Router is told to stop.
const GRACE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);
/// Past this many connections that have yet to ask anything, the oldest is dropped.
const MAX_SILENT: usize = 1024;
const USUAL_STREAMS: u32 = 200;
/// The first byte of a TLS handshake.
const TLS_HELLO: u8 = 0x16;

/// How much a port serves at once.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    /// Further ones wait in the listen queue.
    pub connections: usize,
    /// Requests in flight on one HTTP/2 connection. Further ones wait in their client.
    pub streams: u32,
}

impl Bounds {
    pub(crate) const fn of_connections(connections: usize) -> Self {
        Self { connections, streams: USUAL_STREAMS }
    }
}

/// Marks a request that no other machine can have read: it came over TLS, or from this one.
#[derive(Clone)]
pub(crate) struct Private;

#[derive(Clone)]
pub(crate) struct Tls {
    acceptor: TlsAcceptor,
    spares_local_peers: bool,
}

impl Tls {
    pub(crate) fn new(config: &ServerConfig) -> Self {
        let mut config = config.clone();
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Self { acceptor: Arc::new(config).into(), spares_local_peers: false }
    }

    /// A peer on this machine may then do without.
    pub(crate) fn unless_local(self) -> Self {
        Self { spares_local_peers: true, ..self }
    }
}

/// One connection's other end.
struct Visitor {
    peer: SocketAddr,
    is_private: bool,
    max_streams: u32,
    displaced: oneshot::Receiver<()>,
}

/// Serves HTTP/1 and HTTP/2 until `stop`. Each request carries its peer as `ConnectInfo<SocketAddr>`.
pub(crate) async fn serve(
    listener: TcpListener,
    app: axum::Router,
    tls: Option<Tls>,
    bounds: Bounds,
    stop: CancellationToken,
) {
    let app = TowerToHyperService::new(app);
    let mut silent = Lobby::new(MAX_SILENT);
    let places = Arc::new(Semaphore::new(bounds.connections));
    let mut connections = JoinSet::new();
    let accept = || async {
        let place = Arc::clone(&places).acquire_owned().await;
        (place, listener.accept().await)
    };
    while let Some((place, accepted)) = stop.run_until_cancelled(accept()).await {
        while connections.try_join_next().is_some() {}
        match accepted.and_then(|(stream, peer)| tune(&stream).map(|()| (stream, peer))) {
            Ok((stream, peer)) => {
                let is_local = peer.ip().is_loopback() || stream.local_addr().is_ok_and(|own| own.ip() == peer.ip());
                let visitor =
                    Visitor { peer, is_private: is_local, max_streams: bounds.streams, displaced: silent.enter() };
                let connection = greet(stream, visitor, tls.clone(), app.clone(), stop.child_token());
                connections.spawn(async move {
                    connection.await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "could not accept an HTTP connection");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
    drop(listener);
    let _ = timeout(GRACE, async { while connections.join_next().await.is_some() {} }).await;
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    // Frees the place of a peer that has stopped reading its answer.
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(stream, PING_INTERVAL.as_millis() as u32)?;
    stream.set_nodelay(true)
}

async fn greet(
    stream: TcpStream,
    mut visitor: Visitor,
    tls: Option<Tls>,
    app: TowerToHyperService<axum::Router>,
    stop: CancellationToken,
) {
    let Some(tls) = tls else { return Box::pin(converse(stream, visitor, app, stop)).await };
    let may_be_plain = tls.spares_local_peers && visitor.is_private;
    let handshake = async {
        let mut first = [0];
        stream.peek(&mut first).await?;
        if may_be_plain && first != [TLS_HELLO] {
            return Ok(Either::Left(stream));
        }
        tls.acceptor.accept(stream).await.map(Either::Right)
    };
    let stream = tokio::select! {
        stream = Box::pin(handshake) => stream,
        _ = timeout(HEAD_TIMEOUT, &mut visitor.displaced) => return,
    };
    match stream {
        Ok(stream) => Box::pin(converse(stream, Visitor { is_private: true, ..visitor }, app, stop)).await,
        Err(error) => tracing::debug!(peer = %visitor.peer, %error, "no TLS handshake"),
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Visitor { peer, is_private, max_streams, displaced }: Visitor,
    app: TowerToHyperService<axum::Router>,
    stop: CancellationToken,
) {
    let asked = Notify::new();
    let service = service_fn(|mut request: http::Request<Incoming>| {
        asked.notify_one();
        request.extensions_mut().insert(ConnectInfo(peer));
        if is_private {
            request.extensions_mut().insert(Private);
        }
        app.call(request)
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(PING_INTERVAL).max_concurrent_streams(max_streams);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));

    // hyper's own time-out starts only once it knows which version the peer speaks.
    let silent = async {
        tokio::select! {
            biased;
            () = asked.notified() => {}
            _ = timeout(HEAD_TIMEOUT, displaced) => return,
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        _ = connection.as_mut() => {}
        () = silent => {}
        () = stop.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::Instant;

    use super::*;

    const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nhost: router\r\n\r\n";

    fn app() -> axum::Router {
        axum::Router::new().fallback(async || "hello")
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_never_finishes_a_head_is_dropped() {
        for start in [&b""[..], b"PRI * HT", b"GET / HTTP/1.1\r\nhost", REQUEST] {
            let (mut client, server) = tokio::io::duplex(1024);
            client.write_all(start).await.unwrap();
            let peer = SocketAddr::from(([127, 0, 0, 1], 1));
            let mut lobby = Lobby::new(1);
            let visitor = Visitor { peer, is_private: true, max_streams: USUAL_STREAMS, displaced: lobby.enter() };
            let began = Instant::now();
            converse(server, visitor, TowerToHyperService::new(app()), CancellationToken::new()).await;
            assert_eq!(began.elapsed().as_secs(), HEAD_TIMEOUT.as_secs());
        }
    }

    #[tokio::test]
    async fn a_connection_past_the_bound_is_served_when_another_closes() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let stop = CancellationToken::new();
        let server = tokio::spawn(serve(listener, app(), None, Bounds::of_connections(1), stop.clone()));

        let first = TcpStream::connect(address).await.unwrap();
        let mut second = TcpStream::connect(address).await.unwrap();
        second.write_all(REQUEST).await.unwrap();
        let mut status = [0; 12];
        assert!(timeout(Duration::from_millis(100), second.read(&mut status)).await.is_err());
        drop(first);
        second.read_exact(&mut status).await.unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");

        stop.cancel();
        server.await.unwrap();
    }
}
