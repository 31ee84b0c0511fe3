//! `plait up` with 256 MB, against peers that stall or send too much.

use std::net::Ipv4Addr;

use futures::future::join_all;
use plait_harness::{PATIENCE, Plait, Sandbox, http};
use plait_proto::yarn::GetClusterMetricsRequest;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::federation::{Client, raise_file_limit};

/// The preamble, and the connection context of the user `m`.
const SIGNED_IN: &[u8] = b"hrpc\x09\0\0\0\0\0\x0f\x08\x08\x02\x10\0\x18\x05\x22\0\x05\x12\x03\x0a\x01m";

/// A server that has had enough may hang up before it has all.
async fn sending(ip: Ipv4Addr, port: u16, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect((ip, port)).await.unwrap();
    let _ = stream.write_all(bytes).await;
    stream
}

async fn last_words(stream: &mut TcpStream) -> String {
    let mut said = Vec::new();
    let _ = timeout(PATIENCE, stream.read_to_end(&mut said)).await.unwrap();
    String::from_utf8_lossy(&said).into_owned()
}

/// All but the last byte of a frame.
fn unfinished(opening: &[u8], length: u32) -> Vec<u8> {
    [opening, &length.to_be_bytes(), &vec![0; length as usize - 1]].concat()
}

#[tokio::test]
async fn stalled_handshakes_and_large_frames_are_shed_while_a_good_client_is_served() {
    raise_file_limit();
    let sandbox = Sandbox::new("flood");
    let ip = sandbox.fresh_ip();
    let capped =
        ["-c", r#"ulimit -d 262144 && exec "$0" up --bind "$1""#, env!("CARGO_BIN_EXE_plait"), &ip.to_string()];
    let sh = Plait::new("sh", &sandbox);
    let mut command = sh.command(&capped);
    command.env("PLAIT_LOG", "warn");
    let mut up = sh.serve("plait-up", command, ip).await;
    let (address, url) = (up.client_address(), up.url("/ws/v1/cluster/info"));
    let assert_served = async || {
        Client::new([&address], "alice").call(&GetClusterMetricsRequest {}).await.unwrap();
        assert_eq!(http::get(&url).await.unwrap().status(), 200);
    };

    // Together, those on the client port would take 300 MB.
    for (port, opening) in [(8050, unfinished(b"hrpc\x09\0\xdf", 60_000)), (8089, b"GET / HTTP/1.1\r\n".to_vec())] {
        let mut stalled = Vec::new();
        for _ in 0..5000 {
            stalled.push(sending(ip, port, &opening).await);
        }
        assert_served().await;
        last_words(&mut stalled[1000]).await;
    }

    for opening in [&b"hrpc\x09\0\0"[..], SIGNED_IN] {
        let mut oversized = sending(ip, 8050, &[opening, &(1_u32 << 30).to_be_bytes()].concat()).await;
        assert!(last_words(&mut oversized).await.contains("is over the limit"));
    }
    let large = unfinished(SIGNED_IN, 12 << 20);
    let mut hoarders = join_all((0..30).map(|_| sending(ip, 8050, &large))).await;
    assert_served().await;
    let told = hoarders.iter_mut().map(|stream| {
        Box::pin(async { Some(last_words(stream).await).filter(|said| said.contains("Too many large")).ok_or(()) })
    });
    assert!(futures::future::select_ok(told).await.is_ok());
    assert!(up.daemon.is_running());
}
