//! Calls that must leave by a given time, or not at all.

use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::{Error, ResponseFuture, connect::capture_connection};
use tokio::time::{Instant, sleep_until};

/// A call that has no connection by this time is not sent. One that has left is waited for as usual.
///
/// Give it to [`Client::sending_by`](crate::Client::sending_by), or put it among a web request's extensions.
#[derive(Debug, Clone, Copy)]
pub struct SendBy(pub Instant);

impl SendBy {
    pub(crate) const MISSED: &str = "no connection was ready in time";

    pub(crate) fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }
}

/// Has `send` make a web request. `None` if its [`SendBy`] came before a connection did.
pub(crate) async fn if_in_time<B>(
    mut request: Request<B>,
    send: impl FnOnce(Request<B>) -> ResponseFuture,
) -> Option<Result<Response<Incoming>, Error>> {
    let Some(&send_by) = request.extensions().get::<SendBy>() else { return Some(send(request).await) };
    let connection = capture_connection(&mut request);
    let mut answer = send(request);
    if !send_by.has_passed() {
        tokio::select! {
            biased;
            () = sleep_until(send_by.0) => {}
            answer = &mut answer => return Some(answer),
        }
    }
    let has_left = connection.connection_metadata().is_some();
    if has_left { Some(answer.await) } else { None }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::Bytes;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::{CallError, WebClient};

    async fn post(scheme: &str, server: &TcpListener, send_by: Instant) -> Result<Response<Incoming>, CallError> {
        let request = Request::post("/").extension(SendBy(send_by)).body(Bytes::new()).unwrap();
        let client = WebClient::new([format!("{scheme}://{}", server.local_addr().unwrap())]);
        client.send(request, Duration::from_secs(60)).await
    }

    #[tokio::test]
    async fn a_web_request_that_is_late_or_still_connecting_is_not_sent() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        for (scheme, time) in [("http", Duration::ZERO), ("https", Duration::from_millis(100))] {
            let outcome = post(scheme, &silent, Instant::now() + time).await;
            assert!(matches!(&outcome, Err(CallError::NotSent(why)) if why.contains(SendBy::MISSED)), "{outcome:?}");
        }
    }

    #[tokio::test]
    async fn a_web_request_that_left_in_time_may_be_answered_later() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let send_by = Instant::now() + Duration::from_secs(3);
        let answer_late = async {
            let (mut socket, _) = server.accept().await.unwrap();
            assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
            sleep_until(send_by + Duration::from_millis(50)).await;
            socket.write_all(b"HTTP/1.1 202 x\r\nContent-Length: 0\r\n\r\n").await.unwrap();
        };
        assert_eq!(tokio::join!(post("http", &server, send_by), answer_late).0.unwrap().status(), 202);
    }
}
