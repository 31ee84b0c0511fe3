//! A ResourceManager's client port that answers as a test tells it to.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use plait_ipc::{Exception, Request, Service};
use plait_proto::protocol;
use plait_proto::site::RmAddress;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::unshared_ip;

type Answer = Result<Bytes, Exception>;

/// It stops when it is dropped. A Router's probes reach the script too, and take any exception for a sign of life.
pub(crate) struct ScriptedRm {
    pub address: RmAddress,
    service: Arc<Script>,
    _stop: DropGuard,
}

struct Script {
    protocol: &'static str,
    answer: Box<dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync>,
    seen: Mutex<Vec<(String, Bytes)>>,
}

impl ScriptedRm {
    pub(crate) async fn start<F>(answer: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        Self::speaking(protocol::CLIENT, answer).await
    }

    /// As [`Self::start`], for another of an RM's protocols. It is at `address.client` all the same.
    pub(crate) async fn speaking<F>(
        protocol: &'static str,
        answer: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let listener = TcpListener::bind((unshared_ip(), 0)).await.unwrap();
        let at = listener.local_addr().unwrap().to_string();
        let address = RmAddress { web: format!("http://{at}"), client: at, ..RmAddress::default() };
        let service =
            Arc::new(Script { protocol, answer: Box::new(move |call| answer(call).boxed()), seen: Mutex::default() });
        let stop = CancellationToken::new();
        tokio::spawn(plait_ipc::serve(listener, service.clone(), stop.clone()));
        Self { address, service, _stop: stop.drop_guard() }
    }

    /// Gives a fixed reply to each of these methods, and knows no others.
    pub(crate) async fn replying(replies: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> Self {
        let replies: Vec<_> = replies.into_iter().map(|(method, reply)| (method, Bytes::from(reply))).collect();
        Self::start(move |request| {
            let reply = replies.iter().find(|(method, _)| *method == request.method).map(|(_, reply)| reply.clone());
            std::future::ready(reply.ok_or_else(|| Exception::no_such_method(&request.method, protocol::CLIENT)))
        })
        .await
    }

    /// The requests of one method that have come so far.
    pub(crate) fn seen(&self, method: &str) -> Vec<Bytes> {
        let seen = self.service.seen.lock().unwrap();
        seen.iter().filter(|(seen, _)| seen == method).map(|(_, body)| body.clone()).collect()
    }
}

impl Service for Script {
    fn protocol(&self) -> &'static str {
        self.protocol
    }

    async fn call(&self, request: Request) -> Answer {
        self.seen.lock().unwrap().push((request.method.clone(), request.body.clone()));
        (self.answer)(request).await
    }
}
