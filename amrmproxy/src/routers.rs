//! The control client. It dials only when a session needs something, so an idle proxy costs the Routers nothing.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use parking_lot::Mutex;
use plait_policy::{SpanKind, SubclusterId, Usage};
use plait_proto::control::Link;
use plait_proto::control::node::{self, node_client::NodeClient};
use plait_proto::yarn::{ApplicationAclMap, ApplicationAttemptId, ApplicationId, Token};
use prost::Message;
use tonic::{Status, Streaming};

use crate::metrics::METRICS;
use crate::session::{Input, Metering, Opened, Rules, Subcluster, Survey, View};

const QUICK_CALL: Duration = Duration::from_secs(5);
/// A Router waits for the RM to start the secondary.
const OPEN_CALL: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Routers {
    link: Link,
    descriptions: Arc<Mutex<Descriptions>>,
}

/// The sub-clusters in this proxy's views, by their encoding, so that each is decoded and held once for all its jobs.
#[derive(Default)]
struct Descriptions(HashMap<Box<[u8]>, Weak<Subcluster>>);

impl Descriptions {
    fn read(&mut self, encoded: &Bytes) -> Option<Arc<Subcluster>> {
        if let Some(known) = self.0.get(&encoded[..]).and_then(Weak::upgrade) {
            return Some(known);
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, known| known.strong_count() > 0);
            // Or a table that is nearly all in use would be swept at each insertion.
            self.0.reserve(self.0.len());
        }
        let new = Arc::new(subcluster(node::Subcluster::decode(&encoded[..]).ok()?)?);
        self.0.insert(encoded[..].into(), Arc::downgrade(&new));
        Some(new)
    }
}

struct Watch {
    routers: Routers,
    attempt: ApplicationAttemptId,
    home: String,
    queue: String,
    views: Option<Streaming<node::View>>,
    failures: u32,
}

impl Routers {
    pub(crate) fn new(link: Link) -> Self {
        Self { link, descriptions: Arc::default() }
    }

    /// Never ends. It moves to another Router when one fails.
    pub(crate) fn watch(
        &self,
        attempt: ApplicationAttemptId,
        home: &SubclusterId,
        queue: String,
    ) -> impl Stream<Item = Input> + use<> {
        let watch = Watch { routers: self.clone(), attempt, home: home.to_string(), queue, views: None, failures: 0 };
        futures::stream::unfold(watch, async |mut watch| {
            let input = watch.next().await.map_or_else(|status| watch.failed(&status), Input::View);
            Some((input, watch))
        })
    }

    pub(crate) async fn survey(self, queues: Vec<(SubclusterId, String)>, places: Vec<String>) -> Input {
        let queues = queues.into_iter().map(|(id, queue)| (id.to_string(), queue)).collect();
        let request = &node::SurveyRequest { queues, places };
        let reply =
            self.link.call(QUICK_CALL, |channel| async move { NodeClient::new(channel).survey(request.clone()).await });
        Input::Surveyed(reply.await.ok().map(survey))
    }

    pub(crate) async fn meter(self, application: ApplicationId, usage: Option<Box<Usage>>) -> Input {
        let usage = usage.map(|usage| serde_json::to_vec(&usage).expect("it is plain data").into());
        let request = &node::MeterRequest { application: Some(application), usage };
        let reply =
            self.link.call(QUICK_CALL, |channel| async move { NodeClient::new(channel).meter(request.clone()).await });
        Input::Metered(reply.await.ok().and_then(|reply| serde_json::from_slice(&reply.allowance?).ok()))
    }
}

impl Watch {
    async fn next(&mut self) -> Result<View, Status> {
        let mut views = match self.views.take() {
            Some(views) => views,
            None => {
                if self.failures > 0 {
                    let pause = (FIRST_PAUSE * 2u32.pow(self.failures.min(8) - 1)).min(LONGEST_PAUSE);
                    // A Router that stops has thousands of watchers.
                    tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
                }
                let request =
                    &node::Attempt { id: Some(self.attempt), home: self.home.clone(), queue: self.queue.clone() };
                let watch = |channel| async move { NodeClient::new(channel).watch(request.clone()).await };
                self.routers.link.call(QUICK_CALL, watch).await?
            }
        };
        let next = views.message().await?.ok_or_else(|| Status::unavailable("the Router has stopped"))?;
        (self.views, self.failures) = (Some(views), 0);
        Ok(view(next, &mut self.routers.descriptions.lock()))
    }

    fn failed(&mut self, status: &Status) -> Input {
        self.failures += 1;
        if self.failures == 1 {
            METRICS.routers_went_away();
            let (app, error) = (self.attempt.application_id, status.message());
            tracing::warn!(%app, error, "no word from the Routers, so the job keeps to the sub-clusters that it has");
        }
        Input::RoutersAway
    }
}

/// Makes the calls for which a Router wants to see the AM's token.
pub(crate) struct Asker {
    pub routers: Routers,
    pub home: SubclusterId,
    pub master_token: Token,
}

impl Asker {
    pub(crate) async fn open(self, subcluster: SubclusterId, acls: Vec<ApplicationAclMap>) -> Input {
        let (master_token, home) = (Some(self.master_token), self.home.to_string());
        let request = &node::OpenRequest { master_token, home, subcluster: subcluster.to_string(), acls };
        let open = |channel| async move { NodeClient::new(channel).open(request.clone()).await };
        let outcome = match self.routers.link.call(OPEN_CALL, open).await {
            Ok(node::OpenReply { token: Some(token), places, .. }) => Opened::Secondary { token, places },
            Ok(node::OpenReply { refusal, .. }) => Opened::Refused(refusal),
            Err(status) => Opened::NotNow(status.message().to_owned()),
        };
        Input::Opened { subcluster, outcome }
    }

    pub(crate) async fn publish(self, subcluster: SubclusterId, token: Option<Token>) -> Input {
        let (master_token, home) = (Some(self.master_token), self.home.to_string());
        let request = &node::PublishRequest { master_token, home, subcluster: subcluster.to_string(), token };
        let publish = |channel| async move { NodeClient::new(channel).publish(request.clone()).await };
        Input::Published { stored: self.routers.link.call(OPEN_CALL, publish).await.is_ok(), subcluster }
    }
}

fn view(view: node::View, descriptions: &mut Descriptions) -> View {
    let kind = match view.span() {
        node::Span::Spill => SpanKind::Spill,
        node::Span::Home => SpanKind::Home,
        node::Span::Weighted => SpanKind::Weighted,
        node::Span::Broadcast => SpanKind::Broadcast,
        node::Span::Reject => SpanKind::Reject,
    };
    let node::View { headroom_alpha, max_subclusters, subclusters, keep_containers, superseded, metering, .. } = view;
    let max_subclusters = max_subclusters.map(|most| most as usize);
    View {
        rules: Rules { kind, headroom_alpha, max_subclusters, keep_containers, metering: metering.map(self::metering) },
        subclusters: subclusters.iter().filter_map(|encoded| descriptions.read(encoded)).collect(),
        superseded,
    }
}

fn metering(it: node::Metering) -> Metering {
    Metering { queue: it.queue, master: it.master.unwrap_or_default().into(), limit: it.limit }
}

fn subcluster(it: node::Subcluster) -> Option<Subcluster> {
    Some(Subcluster {
        id: it.id.parse().ok()?,
        schedulers: it.schedulers,
        weight: it.weight,
        available: it.available,
        has_secondary: it.has_secondary,
        queue: it.queue,
        largest_container: it.largest_container.map(Into::into),
        labels: it.labels.map(|labels| labels.names.into_iter().collect()),
    })
}

fn survey(reply: node::SurveyReply) -> Survey {
    let ids = |owners: node::Owners| owners.subclusters.iter().filter_map(|id| id.parse().ok()).collect();
    Survey {
        room: reply.room.into_iter().filter_map(|(id, room)| Some((id.parse().ok()?, room.into()))).collect(),
        owners: reply.owners.into_iter().map(|(place, owners)| (place, ids(owners))).collect(),
    }
}
