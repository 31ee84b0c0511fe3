//! What a running job may use, pushed as it changes, and where there is room, told on request.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures::Stream;
use plait_policy::{SpanKind, SpanSettings, SubclusterId, full_queue_name};
use plait_proto::control::node::{Labels, Owners, Span, Subcluster, SurveyReply, SurveyRequest, View};
use plait_proto::yarn::ApplicationAttemptId;
use plait_store::AppRecord;
use prost::Message;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::owners::has;
use crate::{Federation, Router, Upstream};

/// About what a job adds to the description of a sub-cluster.
const OWN_BYTES: usize = 48;
const CHANGE_POLL: Duration = Duration::from_millis(200);
/// The only store read of a running job. It shows a move to another queue, and a record that the store has lost.
const RECORD_POLL: Duration = Duration::from_secs(30);

impl Federation {
    pub(super) fn span_of(&self, record: &AppRecord) -> SpanSettings {
        self.policy.settings_in(record.queue(), &record.job).span
    }

    /// Zero where the job may take no new containers.
    pub(super) fn weight_for(&self, record: &AppRecord, span: &SpanSettings, id: &SubclusterId) -> f64 {
        let can_run = self.versions_allow(span, &record.home, id) && !self.is_kept_for_restart(record, id);
        if can_run { self.span_weight(span, id) } else { 0.0 }
    }

    fn span_weight(&self, span: &SpanSettings, id: &SubclusterId) -> f64 {
        let open = self.view.members.get(id).is_some_and(|member| member.cordon.is_none());
        if open { span.weight(id) } else { 0.0 }
    }

    /// The part of each sub-cluster's entry that is the same for every job. A new policy sends it to each running AM.
    fn descriptions(&self) -> &[Vec<u8>] {
        let describe = |upstream: &Arc<Upstream>| {
            let snapshot = self.snapshot(&upstream.id);
            let labels = snapshot.and_then(|it| it.labels.as_ref());
            let description = Subcluster {
                id: upstream.id.to_string(),
                schedulers: upstream.rms.iter().map(|rm| rm.scheduler.clone()).collect(),
                largest_container: snapshot.and_then(|it| it.largest_container.clone()).map(Into::into),
                labels: labels.map(|names| Labels { names: names.iter().cloned().collect() }),
                ..Subcluster::default()
            };
            description.encode_to_vec()
        };
        self.descriptions.get_or_init(|| self.upstreams.iter().map(describe).collect())
    }

    fn view_for(&self, attempt: ApplicationAttemptId, queue_at_home: &str, record: &AppRecord) -> View {
        let span = self.span_of(record);
        let mut encoded = BytesMut::with_capacity(self.descriptions().iter().map(|it| it.len() + OWN_BYTES).sum());
        let subclusters = self.upstreams.iter().zip(self.descriptions()).map(|(upstream, description)| {
            let id = &upstream.id;
            let own = Subcluster {
                weight: self.weight_for(record, &span, id),
                available: !upstream.is_down(),
                has_secondary: record.secondaries.get(id).is_some_and(|secondary| secondary.token.is_some()),
                queue: queue_there(record, &span, id),
                ..Subcluster::default()
            };
            // Protobuf merges messages that follow one another.
            encoded.extend_from_slice(description);
            own.encode_raw(&mut encoded);
            encoded.split().freeze()
        });
        let kind = match span.kind {
            SpanKind::Spill => Span::Spill,
            SpanKind::Home => Span::Home,
            SpanKind::Weighted => Span::Weighted,
            SpanKind::Broadcast => Span::Broadcast,
            SpanKind::Reject => Span::Reject,
        };
        View {
            span: kind.into(),
            headroom_alpha: span.headroom_alpha,
            max_subclusters: span.max_subclusters.and_then(|most| most.try_into().ok()),
            subclusters: subclusters.collect(),
            keep_containers: record.keep_containers,
            superseded: record.attempt > attempt.attempt_id,
            metering: self.metering(record, queue_at_home),
        }
    }
}

/// The queue as the job named it, not as its home mapped it: each RM has its own mapping rules.
pub(super) fn queue_there(record: &AppRecord, span: &SpanSettings, id: &SubclusterId) -> String {
    span.queue_in(id)
        .or(Some(record.job.queue.trim()).filter(|queue| !queue.is_empty()))
        .unwrap_or("default")
        .to_owned()
}

struct Follower {
    router: Arc<Router>,
    attempt: ApplicationAttemptId,
    queue_at_home: String,
    record: AppRecord,
    changes: watch::Receiver<()>,
    read_again_at: Instant,
    /// A digest, since a Router follows thousands of jobs.
    sent: Option<u64>,
}

pub(super) fn follow(
    router: Arc<Router>,
    attempt: ApplicationAttemptId,
    queue_at_home: String,
    record: AppRecord,
    changes: watch::Receiver<()>,
) -> impl Stream<Item = View> {
    let read_again_at = Instant::now() + RECORD_POLL.mul_f64(rand::random_range(0.5..1.0));
    let follower = Follower { router, attempt, queue_at_home, record, changes, read_again_at, sent: None };
    futures::stream::unfold(follower, async |mut follower| Some((follower.next().await?, follower)))
}

impl Follower {
    async fn next(&mut self) -> Option<View> {
        loop {
            self.changes.mark_unchanged();
            let view = self.router.federation().view_for(self.attempt, &self.queue_at_home, &self.record);
            if let Some(view) = self.if_new(view) {
                return Some(view);
            }
            match timeout_at(self.read_again_at, self.changes.changed()).await {
                Ok(changed) => changed.ok()?,
                Err(_) => self.read_record().await,
            }
        }
    }

    fn if_new(&mut self, view: View) -> Option<View> {
        let mut digest = DefaultHasher::new();
        digest.write(&view.encode_to_vec());
        let digest = digest.finish();
        (self.sent.replace(digest) != Some(digest)).then_some(view)
    }

    async fn read_record(&mut self) {
        self.read_again_at = Instant::now() + RECORD_POLL;
        let Ok(record) = self.router.record_at_home(self.record.id, self.record.home.as_str()).await else { return };
        // The proxy answers a view by publishing each token that is missing from it.
        if record.secondaries.values().any(|secondary| !secondary.ended && secondary.token.is_none()) {
            self.sent = None;
        }
        self.record = record;
    }
}

impl Router {
    /// Wakes the watches when members, their health or version, the policy or rationing change, but not for a change of load.
    pub(super) async fn announce_changes(&self, changed: watch::Sender<()>) {
        let mut last = None;
        loop {
            let federation = self.federation();
            let state = |it: &Arc<Upstream>| {
                (it.is_down(), federation.span_weight(&SpanSettings::default(), &it.id), federation.release(&it.id))
            };
            let states: Vec<_> = federation.upstreams.iter().map(state).collect();
            let members = (federation.descriptions().to_vec(), states);
            let now = Some((members, federation.view.policy.clone(), federation.view.guidance.rationing));
            if now != last {
                last = now;
                changed.send_replace(());
            }
            sleep(CHANGE_POLL).await;
        }
    }

    pub(super) async fn survey(&self, request: SurveyRequest) -> SurveyReply {
        let federation = self.federation();
        let room = request.queues.into_iter().filter_map(|(id, queue)| {
            let snapshot = federation.snapshot(&federation.find(&id)?.id)?;
            Some((id, snapshot.room(&full_queue_name(&queue)).into()))
        });
        let members = if request.places.is_empty() { Vec::new() } else { self.nodes().await };
        let owners = request.places.into_iter().filter_map(|place| {
            let owners = members.iter().filter(|(_, nodes)| has(nodes, &place));
            let subclusters: Vec<_> = owners.map(|(id, _)| id.to_string()).collect();
            (!subclusters.is_empty()).then_some((place, Owners { subclusters }))
        });
        SurveyReply { room: room.collect(), owners: owners.collect() }
    }
}
