//! The client and the server over real sockets. Stock Hadoop judges both in the end-to-end tests.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{net::SocketAddr, sync::Arc, time::Duration};

use bytes::Bytes;
use plait_proto::{protocol, yarn::Token};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Echo {
    security: Security,
    tokens_only: bool,
    standby: bool,
    release: Notify,
    counted: AtomicUsize,
}

impl Service for Echo {
    fn protocol(&self) -> &'static str {
        protocol::CLIENT
    }

    fn admission(&self) -> Admission {
        Admission { simple: !self.tokens_only, protection: self.security.protection.clone(), ..Admission::default() }
    }

    async fn check_token(&self, identifier: Bytes) -> Result<TokenGrant, Exception> {
        match &identifier[..] {
            b"known" => Ok(TokenGrant { password: "right".into(), user: "holder".into() }),
            _ => Err(Exception::new(class::INVALID_TOKEN, "no such token")),
        }
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        match request.method.as_str() {
            _ if self.standby => Err(Exception::new(class::STANDBY, "on standby")),
            "echo" => Ok(request.body),
            "count" => Ok((self.counted.fetch_add(1, SeqCst) + 1).to_string().into()),
            "who" => Ok(format!("{} {:?}", request.caller.user, request.caller.real_user).into()),
            "wait" => {
                self.release.notified().await;
                Ok(request.body)
            }
            other => Err(Exception::no_such_method(other, self.protocol())),
        }
    }
}

async fn start_at(address: &str, echo: Echo) -> (SocketAddr, Arc<Echo>, DropGuard) {
    let listener = TcpListener::bind(address).await.unwrap();
    let (address, echo, stop) = (listener.local_addr().unwrap(), Arc::new(echo), CancellationToken::new());
    tokio::spawn(serve(listener, echo.clone(), stop.clone()));
    (address, echo, stop.drop_guard())
}

async fn start(echo: Echo) -> (SocketAddr, Arc<Echo>, DropGuard) {
    start_at("127.0.0.1:0", echo).await
}

fn alice(addresses: &[SocketAddr]) -> Client {
    Client::new(Endpoints::new(addresses), protocol::CLIENT, Identity::user("alice"))
}

fn holder(address: SocketAddr, identifier: &'static str, password: &'static str, level: Protection) -> Client {
    let token = Token { identifier: identifier.into(), password: password.into(), ..Default::default() };
    let endpoints = Endpoints::new([address]).with_security(Security { protection: vec![level], kerberos: None });
    Client::new(endpoints, protocol::CLIENT, Identity::Token(token))
}

async fn ask(client: &Client, method: &str, body: impl Into<Bytes>) -> Result<Bytes, CallError> {
    client.forward(method, body.into(), PATIENCE).await
}

#[tokio::test]
async fn thousands_of_calls_share_a_connection_and_each_gets_its_own_reply() {
    let (address, _echo, _stop) = start(Echo::default()).await;
    let client = alice(&[address]);
    let calls = (0..3000).map(async |n| assert_eq!(ask(&client, "echo", n.to_string()).await.unwrap(), n.to_string()));
    futures::future::join_all(calls).await;
}

#[tokio::test]
async fn long_replies_and_short_ones_between_them_arrive_whole_with_and_without_wrapping() {
    for level in [Protection::Authentication, Protection::Integrity] {
        let security = Security { protection: vec![level], kerberos: None };
        let (address, _echo, _stop) = start(Echo { security, ..Echo::default() }).await;
        let client = holder(address, "known", "right", level);
        let calls = [1, 300_000, 2, 131_072, 131_073, 0, 1_000_000, 3].map(async |length: u32| {
            let body = Bytes::from_iter((0..length).map(|index| (index % 251) as u8));
            assert!(ask(&client, "echo", body.clone()).await.unwrap() == body, "{length} bytes");
        });
        futures::future::join_all(calls).await;
    }
}

#[tokio::test]
async fn a_quick_call_overtakes_a_slow_one() {
    let (address, echo, _stop) = start(Echo::default()).await;
    let client = alice(&[address]);
    let quick = async {
        assert_eq!(ask(&client, "echo", "quick").await.unwrap(), "quick");
        echo.release.notify_one();
    };
    assert_eq!(tokio::join!(ask(&client, "wait", "slow"), quick).0.unwrap(), "slow");
}

#[tokio::test]
async fn the_server_sees_the_callers_names_as_given() {
    let (address, _echo, _stop) = start(Echo::default()).await;
    let identity = Identity::User { effective: "alice".into(), real: Some("oozie".into()) };
    let client = Client::new(Endpoints::new([address]), protocol::CLIENT, identity);
    assert_eq!(ask(&client, "who", "").await.unwrap(), r#"alice Some("oozie")"#);
}

#[tokio::test]
async fn a_token_signs_in_at_every_level_of_protection() {
    for level in [Protection::Authentication, Protection::Integrity, Protection::Privacy] {
        let (address, _echo, _stop) =
            start(Echo { security: Security { protection: vec![level], kerberos: None }, ..Echo::default() }).await;
        let client = holder(address, "known", "right", level);
        assert_eq!(ask(&client, "who", "").await.unwrap(), "holder None");
        assert!(ask(&client, "echo", vec![7; 70_000]).await.unwrap() == vec![7; 70_000]);
    }
}

#[tokio::test]
async fn a_wrapped_frame_that_is_sent_twice_runs_once_and_ends_the_connection() {
    for level in [Protection::Integrity, Protection::Privacy] {
        let (address, _echo, _stop) =
            start(Echo { security: Security::for_tokens(vec![level]), ..Echo::default() }).await;
        let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = holder(relay.local_addr().unwrap(), "known", "right", level);
        let repeat_second_call = async {
            let (mut near, mut far) = (relay.accept().await.unwrap().0, TcpStream::connect(address).await.unwrap());
            let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (near.split(), far.split());
            let requests = async {
                tokio::io::copy(&mut (&mut from_client).take(7), &mut to_server).await.unwrap();
                // Two steps of SASL, the context, and two calls.
                for times in [1, 1, 1, 1, 2] {
                    let length = from_client.read_u32().await.unwrap();
                    let mut frame = vec![0; length as usize];
                    from_client.read_exact(&mut frame).await.unwrap();
                    to_server.write_all(&[&length.to_be_bytes(), &frame[..]].concat().repeat(times)).await.unwrap();
                }
            };
            tokio::join!(requests, tokio::io::copy(&mut from_server, &mut to_client))
        };
        let calls = async {
            assert_eq!(ask(&client, "count", "").await.unwrap(), "1");
            assert_eq!(ask(&client, "count", "").await.unwrap(), "2");
        };
        // The relay ends only when the server hangs up.
        tokio::time::timeout(PATIENCE, async { tokio::join!(calls, repeat_second_call).1.1.unwrap() }).await.unwrap();
        assert_eq!(ask(&holder(address, "known", "right", level), "count", "").await.unwrap(), "3");
    }
}

#[tokio::test]
async fn each_refused_sign_in_names_its_cause() {
    let (address, _echo, _stop) = start(Echo { tokens_only: true, ..Echo::default() }).await;
    for (client, cause) in [
        (holder(address, "known", "wrong", Protection::Authentication), "password is wrong"),
        (holder(address, "other", "right", Protection::Authentication), "InvalidToken: no such token"),
        (holder(address, "known", "right", Protection::Privacy), "hadoop.rpc.protection differs"),
        (alice(&[address]), "SIMPLE authentication is not enabled"),
    ] {
        let error = ask(&client, "echo", "").await.unwrap_err();
        assert!(matches!(error, CallError::Remote(_)) && error.to_string().contains(cause), "{error:?}");
    }
}

#[tokio::test]
async fn an_unknown_method_or_protocol_fails_only_its_call() {
    let (address, _echo, _stop) = start(Echo::default()).await;
    let client = alice(&[address]);
    let error = ask(&client, "dance", "").await.unwrap_err();
    assert!(error.is(class::NO_SUCH_METHOD) && error.to_string().contains("dance"), "{error}");
    assert_eq!(ask(&client, "echo", "on").await.unwrap(), "on");
    let admin = Client::new(Endpoints::new([address]), protocol::ADMIN, Identity::user("alice"));
    assert!(ask(&admin, "echo", "").await.unwrap_err().is(class::NO_SUCH_PROTOCOL));
}

#[tokio::test]
async fn a_broken_frame_gets_its_cause_and_other_connections_go_on() {
    let (address, _echo, _stop) = start(Echo::default()).await;
    let client = alice(&[address]);
    for (sent, cause) in [
        (&b"GET / HTTP/1.1\r\n\r\n"[..], "speaks Hadoop IPC"),
        (b"hrpc\x07\0\0", "client version 7"),
        (b"hrpc\x09\0\0\x7f\xff\xff\xff", "over the limit"),
        (b"hrpc\x09\0\0\0\0\0\x02\xff\xff", "protobuf messages"),
    ] {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(sent).await.unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).await.unwrap();
        assert!(String::from_utf8_lossy(&answer).contains(cause), "{cause}");
        assert_eq!(ask(&client, "echo", "on").await.unwrap(), "on");
    }
}

#[tokio::test]
async fn a_call_finds_the_active_server_past_dead_and_standby_ones() {
    let dead = "127.0.0.1:1".parse().unwrap();
    let (standby, _standby, _stop) = start(Echo { standby: true, ..Echo::default() }).await;
    let (active, _active, _stop) = start(Echo::default()).await;
    assert_eq!(ask(&alice(&[dead, standby, active]), "echo", "found").await.unwrap(), "found");
    assert!(matches!(ask(&alice(&[dead]), "echo", "").await, Err(CallError::NotSent(_))));
    assert!(ask(&alice(&[standby, dead]), "echo", "").await.unwrap_err().is(class::STANDBY));
}

#[tokio::test]
async fn a_hung_server_fails_its_call_as_unanswered_and_the_next_goes_elsewhere() {
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (active, _active, _stop) = start(Echo::default()).await;
    let client = alice(&[hung.local_addr().unwrap(), active]);
    client.connect(PATIENCE).await.unwrap();
    let lost = client.forward("echo", Bytes::new(), Duration::from_millis(50)).await;
    assert!(matches!(lost, Err(CallError::Unanswered(_))), "{lost:?}");
    assert_eq!(ask(&client, "echo", "next").await.unwrap(), "next");
}

#[tokio::test]
async fn a_call_that_cannot_leave_in_time_is_not_sent() {
    let by = |time| Some(SendBy(tokio::time::Instant::now() + time));
    let (address, _echo, _stop) = start(Echo::default()).await;
    let client = alice(&[address]).sending_by(by(PATIENCE));
    assert_eq!(ask(&client, "echo", "in time").await.unwrap(), "in time");
    let late = ask(&client.sending_by(by(Duration::ZERO)), "echo", "").await;
    assert_eq!(late, Err(CallError::NotSent(SendBy::MISSED.into())));

    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoints = Endpoints::new([silent.local_addr().unwrap()]);
    let signing_in = Client::new(endpoints, protocol::CLIENT, Identity::Token(Token::default()));
    let stuck = ask(&signing_in.sending_by(by(Duration::from_millis(50))), "echo", "").await;
    assert!(matches!(&stuck, Err(CallError::NotSent(why)) if why.contains("did not take a connection")), "{stuck:?}");
}

#[tokio::test]
async fn a_client_reconnects_after_its_server_restarts() {
    let (address, _echo, stop) = start_at("127.77.0.1:0", Echo::default()).await;
    let client = alice(&[address]);
    let cut_off = async {
        ask(&client, "echo", "").await.unwrap();
        drop(stop);
    };
    assert!(matches!(tokio::join!(ask(&client, "wait", ""), cut_off).0, Err(CallError::Unanswered(_))));
    let _again = start_at(&address.to_string(), Echo::default()).await;
    assert_eq!(ask(&client, "echo", "back").await.unwrap(), "back");
}
