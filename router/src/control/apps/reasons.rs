//! Why an application has its home, and why its asks still wait. No I/O.

use plait_ipc::{CallError, class};
use plait_policy::{QueueSnapshot, Resources, Settings, Snapshot, SpanKind, SubclusterId, Usage};
use plait_policy::{format_quota, full_queue_name};
use plait_proto::control::operator::Assessment;
use plait_proto::yarn::{ApplicationReport, YarnApplicationState};
use plait_store::AppRecord;

use crate::Federation;

/// What one sub-cluster says of the application.
pub(super) struct Sighting {
    pub id: SubclusterId,
    pub report: Result<ApplicationReport, CallError>,
    pub asks: Option<Vec<Ask>>,
}

/// Equal containers that a ResourceManager has yet to grant.
#[derive(Debug, Default)]
pub(super) struct Ask {
    pub count: u64,
    pub size: Resources,
    pub label: String,
    /// They may run only on the hosts or racks that the AM names.
    pub is_pinned: bool,
}

impl Sighting {
    pub(super) fn role(&self, record: &AppRecord) -> &'static str {
        if self.id == record.home { "home" } else { "secondary" }
    }
}

fn assessment(id: &SubclusterId, verdict: &str, reason: impl ToString) -> Assessment {
    Assessment { subcluster: id.to_string(), verdict: verdict.to_owned(), reason: reason.to_string() }
}

/// The reasons that were kept when it was submitted.
pub(super) fn routing(record: &AppRecord) -> (String, Vec<Assessment>) {
    let Some(placement) = &record.placement else {
        return (format!("It was submitted straight to {}, so no policy chose its home.", record.home), Vec::new());
    };
    let mut choice = format!(
        "Its home is {}, by route \"{}\" for queue {} (from the policy's {}).",
        record.home, placement.route, placement.queue, placement.scope
    );
    for former in record.restart.iter().flat_map(|restart| &restart.former_homes) {
        choice += &format!(" It was started again after {former} was lost.");
    }
    let verdict = |id: &SubclusterId| if *id == record.home { "home" } else { "passed over" };
    let candidates = placement.candidates.iter().map(|it| assessment(&it.id, verdict(&it.id), it));
    let ruled_out = placement.ruled_out.iter().map(|it| assessment(&it.id, "ruled out", &it.reason));
    (choice, candidates.chain(ruled_out).collect())
}

pub(super) struct Inquiry<'a> {
    pub record: &'a AppRecord,
    pub federation: &'a Federation,
    /// The home's first.
    pub sightings: &'a [Sighting],
    pub quota: Option<&'a Usage>,
}

impl Inquiry<'_> {
    /// Sentences about the whole, and what stands in the way in each sub-cluster.
    pub(super) fn waits(&self) -> (Vec<String>, Vec<Assessment>) {
        let (record, home) = (self.record, &self.record.home);
        let only = |sentence: &str| (vec![sentence.to_owned()], Vec::new());
        match &self.sightings[0].report {
            Ok(report) if report.yarn_application_state().is_final() => only("It has ended, so nothing waits."),
            Ok(report) if report.yarn_application_state() == YarnApplicationState::Running => self.asks_wait(),
            Ok(report) => self.master_waits(report),
            Err(_) if record.ended.is_some() => only("It has ended, so nothing waits."),
            Err(_) if record.refused => only(&format!("{home} refused the submission, and told the client why.")),
            Err(error) if error.is(class::APPLICATION_NOT_FOUND) => {
                only(&format!("Its home, {home}, does not know it."))
            }
            Err(error) => {
                only(&format!("Its home, {home}, does not answer: {error}.{}", self.federation.prospects(record)))
            }
        }
    }

    fn master_waits(&self, report: &ApplicationReport) -> (Vec<String>, Vec<Assessment>) {
        let (home, job) = (&self.record.home, &self.record.job);
        let mut sentences = vec![format!("Its AM has not registered yet, and it can run only at home, in {home}.")];
        let said = Some(report.diagnostics.trim()).filter(|text| !text.is_empty());
        sentences.extend(said.map(|text| format!("{home} says: {text}")));
        if report.unmanaged_application
            || report.app_resource_usage.as_ref().is_some_and(|it| it.num_used_containers > 0)
        {
            sentences.push("It needs no container for that: the AM is starting.".to_owned());
            return (sentences, Vec::new());
        }
        let ask = Ask {
            count: 1,
            size: job.am.clone(),
            label: job.labels.last().cloned().unwrap_or_default(),
            is_pinned: job.only_near,
        };
        let reason = self.shortage(home, &report.queue, &ask);
        let usual = "has room, so the queue's limit on AMs or on running applications may be reached";
        (sentences, vec![assessment(home, "home", reason.unwrap_or(usual.to_owned()))])
    }

    fn asks_wait(&self) -> (Vec<String>, Vec<Assessment>) {
        let asks = || self.sightings.iter().flat_map(|sighting| sighting.asks.iter().flatten());
        let mut sentences = Vec::from_iter(self.quota.and_then(held_by_quota));
        let untold = self.sightings.iter().filter(|sighting| sighting.asks.is_none());
        sentences.extend(untold.map(|sighting| format!("{} has not told what it was asked for.", sighting.id)));
        let Some(usual) = asks().max_by_key(|ask| ask.count) else {
            if sentences.is_empty() {
                sentences.push("Nothing waits: it has every container that it has asked for.".to_owned());
            }
            return (sentences, Vec::new());
        };
        sentences.push(match asks().map(|ask| ask.count).sum::<u64>() {
            1 => format!("It waits for 1 container of {}.", usual.size),
            all if asks().all(|ask| ask.size == usual.size) => {
                format!("It waits for {all} containers of {}.", usual.size)
            }
            all => format!("It waits for {all} containers, such as {} of {}.", usual.count, usual.size),
        });
        let present =
            self.sightings.iter().map(|it| assessment(&it.id, it.role(self.record), self.obstacle_in(it, usual)));
        let others = self.federation.view.members.keys().filter(|id| self.sightings.iter().all(|it| it.id != **id));
        (sentences, present.chain(others.map(|id| assessment(id, "not used", self.why_unused(id, usual)))).collect())
    }

    fn obstacle_in(&self, sighting: &Sighting, usual: &Ask) -> String {
        let report = match &sighting.report {
            Ok(report) => report,
            Err(error) => return format!("does not answer: {error}"),
        };
        let own = sighting.asks.iter().flatten().max_by_key(|ask| ask.count);
        match (self.shortage(&sighting.id, &report.queue, own.unwrap_or(usual)), own) {
            _ if report.yarn_application_state().is_final() => {
                format!("has ended its secondary. {}", report.diagnostics)
            }
            (Some(shortage), _) => shortage,
            (None, Some(ask)) if ask.is_pinned => "has room, but the AM wants only certain hosts or racks".to_owned(),
            (None, Some(ask)) if !ask.label.is_empty() => {
                format!("has room, but perhaps not under label {}", ask.label)
            }
            (None, Some(_)) => "has room in all, so a user limit or the room on single nodes may hold it".to_owned(),
            (None, None) => "has room, and is asked for nothing just now".to_owned(),
        }
    }

    fn why_unused(&self, id: &SubclusterId, ask: &Ask) -> String {
        let (Settings { span, scope, .. }, federation) = (self.settings(), self.federation);
        let cordon = federation.view.members.get(id).and_then(|member| member.cordon.as_ref());
        let live = self.record.secondaries.values().filter(|secondary| !secondary.ended).count();
        if matches!(span.kind, SpanKind::Home | SpanKind::Reject) {
            format!("is out of reach: the policy's {scope} has span = \"{}\"", span.kind)
        } else if span.weight(id) <= 0.0 {
            format!("has no weight in the policy's {scope}")
        } else if !federation.versions_allow(&span, &self.record.home, id) {
            format!(
                "has another version of Hadoop than the home, and the policy's {scope} has span_versions = \"same\""
            )
        } else if let Some(cordon) = cordon {
            format!("is cordoned ({})", cordon.reason)
        } else if federation.find(id.as_str()).is_some_and(|upstream| upstream.is_down()) {
            "does not answer".to_owned()
        } else if let Some(most) = span.max_subclusters.filter(|most| live + 1 >= *most) {
            format!("would be one too many: the policy's {scope} has max_subclusters = {most}")
        } else {
            let usual = "has room. If that lasts, the AM is not behind an AMRMProxy, or its proxy's log says why";
            self.shortage(id, span.queue_in(id).unwrap_or(self.record.queue()), ask).unwrap_or(usual.to_owned())
        }
    }

    fn shortage(&self, id: &SubclusterId, queue: &str, ask: &Ask) -> Option<String> {
        self.federation.snapshot(id).map_or(Some("has not reported its load".to_owned()), |it| shortage(it, queue, ask))
    }

    fn settings(&self) -> Settings {
        self.federation.policy.settings_in(self.record.queue(), &self.record.job)
    }
}

fn held_by_quota(usage: &Usage) -> Option<String> {
    let mut taken = usage.asked.clone();
    usage.held.values().for_each(|held| taken += &held.resources);
    let is_held_back = !usage.wanted.resources.fits_in(&usage.asked);
    let (queue, cap) = (&usage.queue, &usage.allowance.cap);
    (is_held_back && cap.iter().any(|(name, most)| taken.get(name) >= *most)).then(|| {
        let (count, cap) = (usage.wanted.count, format_quota(cap));
        format!("Global quota holds its asks back: it wants {count} more, and its part of {queue} is {cap} for now.")
    })
}

/// What keeps a sub-cluster from granting one container of an ask, as far as its agent's report shows.
fn shortage(snapshot: &Snapshot, queue: &str, ask: &Ask) -> Option<String> {
    let (path, leaf) = (full_queue_name(queue), format!(".{queue}"));
    let known = || snapshot.queues.keys().find(|known| known.ends_with(&leaf));
    let path = if snapshot.queues.contains_key(&path) { &path } else { known().unwrap_or(&path) };
    let is_above = |name: &str| path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    let at_most = |(name, queue): (&String, &QueueSnapshot)| {
        let max = queue.max.as_ref().filter(|_| is_above(name))?;
        let is_full = max.iter().any(|(kind, most)| most > 0 && queue.used.get(kind) + ask.size.get(kind) > most);
        is_full.then(|| format!("has queue {name} at its maximum: {} used, of {max}", queue.used))
    };
    let mut free = snapshot.capacity.clone();
    free -= &snapshot.used;

    if snapshot.nodes == 0 {
        Some("has no nodes".to_owned())
    } else if !ask.label.is_empty() && snapshot.labels.as_ref().is_some_and(|labels| !labels.contains(&ask.label)) {
        Some(format!("has no node label {}", ask.label))
    } else if let Some(largest) = snapshot.largest_container.as_ref().filter(|largest| !ask.size.fits_in(largest)) {
        Some(format!("grants no container larger than {largest}"))
    } else if !ask.size.fits_in(&free) {
        Some(format!("is full: {} used, of {}", snapshot.used, snapshot.capacity))
    } else if !snapshot.queues.is_empty() && !snapshot.queues.contains_key(path) {
        Some(format!("has no queue {path}"))
    } else {
        snapshot.queues.iter().rev().find_map(at_most)
    }
}

#[cfg(test)]
mod tests {
    use plait_policy::{Allowance, Containers};

    use super::*;

    #[test]
    fn the_tightest_bound_on_an_ask_is_named() {
        let queue = |used, max| QueueSnapshot {
            used: Resources::new(used, 1),
            max: Some(Resources::new(max, 0)),
            ..Default::default()
        };
        let queues = [("root.a", queue(2048, 2048)), ("root.a.x", queue(0, 4096)), ("root.ab", queue(0, 4096))];
        let snapshot = Snapshot {
            nodes: 1,
            capacity: Resources::new(8192, 8),
            used: Resources::new(4096, 1),
            largest_container: Some(Resources::new(6000, 8)),
            queues: queues.map(|(name, queue)| (name.to_owned(), queue)).into(),
            ..Snapshot::default()
        };
        let reason =
            |queue, memory| shortage(&snapshot, queue, &Ask { size: Resources::new(memory, 1), ..Ask::default() });
        assert_eq!(reason("ab", 1024), None);
        for (queue, memory, words) in [
            ("x", 1024, "root.a at its maximum"),
            ("ab", 5000, "is full"),
            ("ab", 7000, "no container larger"),
            ("b", 1, "no queue root.b"),
        ] {
            assert!(reason(queue, memory).unwrap().contains(words), "{words}");
        }
    }

    #[test]
    fn quota_is_blamed_only_while_it_holds_asks_back() {
        let containers = |memory| Containers { count: 1, resources: Resources::new(memory, 1) };
        let home: SubclusterId = "sc1".parse().unwrap();
        let usage = |held, wanted| Usage {
            queue: "root.etl".into(),
            home: home.clone(),
            priority: 0,
            master: Resources::default(),
            held: [(home.clone(), containers(held))].into(),
            wanted,
            asked: Resources::default(),
            allowance: Allowance { cap: [("memory-mb".into(), 2048)].into(), ..Allowance::default() },
        };
        assert!(held_by_quota(&usage(2048, containers(512))).unwrap().contains("root.etl is 2 GiB"));
        assert_eq!(held_by_quota(&usage(1024, containers(512))), None);
        assert_eq!(held_by_quota(&usage(2048, Containers::default())), None);
    }
}
