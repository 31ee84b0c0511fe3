//! Sends one call to a stock RM and to a Router, and compares the answers as Hadoop's own schema reads them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bytes::Bytes;
use plait_harness::{PATIENCE, hadoop_schema};
use plait_ipc::{CallError, Client, Endpoints, Identity};
use plait_proto::{Call, protocol};
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, Value};

/// They change with the clock, or with each heartbeat of a node.
const LIVE: [&str; 6] = [
    "memory_seconds",
    "vcore_seconds",
    "application_resource_usage_map",
    "last_health_report_time",
    "remaining_time",
    "node_utilization",
];

/// A reply in its canonical encoding, or an exception's class and its message without the stack trace.
type Answer = Result<Bytes, (String, String)>;

pub(super) fn methods() -> Vec<MethodDescriptor> {
    hadoop_schema().get_service_by_name("hadoop.yarn.ApplicationClientProtocolService").unwrap().methods().collect()
}

pub(super) struct Twins {
    pub rm: Client,
    pub router: Client,
    /// The RM's web address, and the Router's that stands in for it.
    webs: [String; 2],
    pub compared: BTreeSet<String>,
}

impl Twins {
    pub(super) fn new(user: &str, addresses: [&str; 2], webs: [&str; 2]) -> Self {
        let [rm, router] =
            addresses.map(|it| Client::new(Endpoints::new([it]), protocol::CLIENT, Identity::user(user)));
        Self { rm, router, webs: webs.map(String::from), compared: BTreeSet::new() }
    }

    /// Both must give the same reply.
    pub(super) async fn agree<C: Call>(&mut self, request: &C) -> C::Reply {
        self.agree_but(request, &[]).await
    }

    /// Both must give the same reply, but for fields that are minted anew. It gives the Router's.
    pub(super) async fn agree_but<C: Call>(&mut self, request: &C, minted: &[&str]) -> C::Reply {
        let reply = self.compare(C::METHOD, request.encode_to_vec().into(), minted).await;
        C::Reply::decode(reply.unwrap_or_else(|error| panic!("{}: {error}", C::METHOD))).unwrap()
    }

    pub(super) async fn agree_bytes(&mut self, method: &str, request: Bytes) {
        self.compare(method, request, &[]).await.unwrap_or_else(|error| panic!("{method}: {error}"));
    }

    /// Both must throw the same exception.
    pub(super) async fn refuse<C: Call>(&mut self, request: &C) {
        self.refuse_bytes(C::METHOD, request.encode_to_vec().into()).await;
    }

    pub(super) async fn refuse_bytes(&mut self, method: &str, request: Bytes) {
        assert!(self.compare(method, request, &[]).await.is_err(), "{method} succeeded");
    }

    /// The Router goes first, so a call that changes something does so through it. The RM may still be acting on an
    /// earlier call, so a difference must last for a while to count.
    async fn compare(&mut self, method: &str, request: Bytes, minted: &[&str]) -> Result<Bytes, CallError> {
        self.compared.insert(method.to_owned());
        let started = Instant::now();
        loop {
            let routed = self.router.forward(method, request.clone(), PATIENCE).await;
            let direct = self.rm.forward(method, request.clone(), PATIENCE).await;
            let answers = (self.read(method, &routed, minted, 1), self.read(method, &direct, minted, 0));
            if answers.0 == answers.1 {
                return routed;
            }
            assert!(started.elapsed() < Duration::from_secs(20), "{method} differs, the Router's first: {answers:?}");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn read(&self, method: &str, outcome: &Result<Bytes, CallError>, minted: &[&str], side: usize) -> Answer {
        match outcome {
            Ok(reply) => {
                let output = methods().into_iter().find(|known| known.name() == method).unwrap().output();
                let mut reply = DynamicMessage::decode(output, reply.clone()).unwrap();
                settle(&mut reply, &[&LIVE[..], minted].concat(), &format!("{}/proxy/", self.webs[side]));
                Ok(reply.encode_to_vec().into())
            }
            Err(CallError::Remote(exception)) => Err((exception.class.clone(), exception.summary().to_owned())),
            Err(error) => panic!("{method}: {error}"),
        }
    }
}

/// Blanks the given fields and the side's own web proxy, at every depth. Whether a field is present still counts.
fn settle(message: &mut DynamicMessage, blanked: &[&str], web_proxy: &str) {
    for (field, value) in message.fields_mut() {
        if blanked.contains(&field.name()) {
            *value = Value::default_value_for_field(&field);
        }
        let values = match value {
            Value::List(values) => values.as_mut_slice(),
            single => std::slice::from_mut(single),
        };
        for value in values {
            match value {
                Value::Message(inner) => settle(inner, blanked, web_proxy),
                Value::String(text) if field.name().starts_with("tracking") => {
                    // An RM points an ended application's URL at its own page, under whatever name it resolves to.
                    *text = text[text.find("/cluster/app/").unwrap_or(0)..].replace(web_proxy, "PROXY/")
                }
                _ => {}
            }
        }
    }
}
