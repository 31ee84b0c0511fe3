//! Measures how strained each sub-cluster is for each queue, and smooths that so that weights do not swing.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_policy::{Cause, EASY_LOAD, Resources, Snapshot, Strain, SubclusterId, Tuning};

use crate::picture::{Picture, Sighting};

/// Seconds in which a load goes about two thirds of the way to a higher reading, and to a lower one. Jobs leave a
/// backlog quickly and come back slowly, because it drains more slowly than it is noticed.
const RISE: f64 = 4.0;
const FALL: f64 = 20.0;
/// A smaller change is not published.
const DEAD_BAND: f64 = 0.03;
const EASY: f64 = EASY_LOAD as f64 / 100.0;
/// Bounds how long a huge backlog is remembered once it has gone.
const HEAVIEST: f64 = 10.0;

type Gauges = BTreeMap<SubclusterId, Gauge>;

#[derive(Default)]
pub(crate) struct Tuner {
    subclusters: Gauges,
    queues: BTreeMap<String, Gauges>,
    last_round: Duration,
}

struct Gauge {
    load: f64,
    shown: Strain,
    /// This round's load. With none, it falls.
    reading: Option<f64>,
}

impl Tuner {
    pub(crate) fn new(published: &Tuning) -> Self {
        let gauge = |shown: &Strain| Gauge { load: fraction(shown.percent), shown: shown.clone(), reading: None };
        let gauges =
            |strains: &BTreeMap<SubclusterId, _>| strains.iter().map(|(id, it)| (id.clone(), gauge(it))).collect();
        Self {
            subclusters: gauges(&published.subclusters),
            queues: published.queues.iter().map(|(queue, strains)| (queue.clone(), gauges(strains))).collect(),
            last_round: Duration::ZERO,
        }
    }

    pub(crate) fn round(&mut self, now: Duration, picture: &Picture<'_>) -> Tuning {
        if !picture.policy.tunes_any() {
            *self = Self { last_round: now, ..Self::default() };
            return Tuning::default();
        }
        self.read(picture);
        let seconds = now.saturating_sub(std::mem::replace(&mut self.last_round, now)).as_secs_f64();
        let is_silent = |id: &SubclusterId| picture.subclusters.iter().any(|it| it.id == id && !it.fresh);
        let advance = |gauges: &mut Gauges| {
            gauges.retain(|id, gauge| gauge.advance(seconds, || is_silent(id)));
            !gauges.is_empty()
        };
        advance(&mut self.subclusters);
        self.queues.retain(|_, gauges| advance(gauges));
        self.tuning()
    }

    fn read(&mut self, picture: &Picture<'_>) {
        let renamings = picture.policy.renamings();
        let current = |it: &Sighting<'_>| it.fresh && it.snapshot.is_some();
        let mut loads = Vec::new();
        for sighting in picture.subclusters.iter().filter(|it| current(it)) {
            let Some(snapshot) = sighting.snapshot else { continue };
            let (overall, resource) = load(snapshot, &snapshot.used, &snapshot.pending, &snapshot.capacity);
            note(&mut self.subclusters, sighting.id, overall, || Cause::Subcluster(resource.into()));
            loads.push(overall.min(HEAVIEST));
            for (name, queue) in sighting.leaves(&renamings) {
                let Some(max) = &queue.max else { continue };
                let (own, resource) = load(snapshot, &queue.used, &queue.pending, max);
                if own <= overall.max(EASY) * (1.0 + DEAD_BAND) {
                    continue;
                }
                if !self.queues.contains_key(&*name) && picture.policy.tunes(&name) {
                    self.queues.insert(name.to_string(), Gauges::new());
                }
                if let Some(gauges) = self.queues.get_mut(&*name) {
                    note(gauges, sighting.id, own, || Cause::Queue(resource.into()));
                }
            }
        }
        // Silence must not look better than the sub-clusters that do report.
        let usual = loads.iter().map(|load| load.max(EASY)).sum::<f64>() / loads.len().max(1) as f64;
        for sighting in picture.subclusters.iter().filter(|it| !current(it)) {
            let last = self.subclusters.get(sighting.id).map_or(0.0, |gauge| gauge.load);
            note(&mut self.subclusters, sighting.id, usual.max(last), || Cause::Unreported);
        }
    }

    fn tuning(&self) -> Tuning {
        let overall =
            |id: &SubclusterId| self.subclusters.get(id).map_or(EASY_LOAD, |gauge: &Gauge| gauge.shown.percent);
        let strains = |gauges: &Gauges, is_own: bool| -> BTreeMap<_, _> {
            let floor = |id: &SubclusterId| if is_own { overall(id) } else { EASY_LOAD };
            let strained = gauges.iter().filter(|(id, gauge)| gauge.shown.percent > floor(id));
            strained.map(|(id, gauge)| (id.clone(), gauge.shown.clone())).collect()
        };
        let queues = self.queues.iter().map(|(queue, gauges)| (queue.clone(), strains(gauges, true)));
        Tuning {
            subclusters: strains(&self.subclusters, false),
            queues: queues.filter(|(_, strains)| !strains.is_empty()).collect(),
        }
    }
}

impl Gauge {
    /// Moves towards this round's reading, and tells whether there is anything left to remember.
    fn advance(&mut self, seconds: f64, is_silent: impl Fn() -> bool) -> bool {
        let target = match self.reading.take() {
            Some(reading) => reading.min(HEAVIEST),
            None if is_silent() => self.load,
            None => EASY,
        };
        let pace = if target > self.load { RISE } else { FALL };
        self.load *= (target / self.load).powf(1.0 - (-seconds / pace).exp());
        if (self.load / fraction(self.shown.percent) - 1.0).abs() > DEAD_BAND {
            self.shown.percent = (self.load * 100.0).round() as u32;
        }
        target > EASY || self.load > EASY * (1.0 + DEAD_BAND)
    }
}

fn note(gauges: &mut Gauges, id: &SubclusterId, load: f64, cause: impl Fn() -> Cause) {
    if load > EASY {
        let easy = || Gauge { load: EASY, shown: Strain { percent: EASY_LOAD, cause: cause() }, reading: None };
        let gauge = gauges.entry(id.clone()).or_insert_with(easy);
        (gauge.reading, gauge.shown.cause) = (Some(load), cause());
    }
}

/// Demand over supply for the scarcest resource, and that resource.
fn load<'a>(snapshot: &Snapshot, used: &Resources, pending: &Resources, supply: &'a Resources) -> (f64, &'a str) {
    let counted = supply.iter().filter(|&(name, amount)| amount > 0 && snapshot.heeds(name));
    let loads =
        counted.map(|(name, amount)| ((used.get(name) as f64 + pending.get(name) as f64) / amount as f64, name));
    loads.fold((0.0, ""), |most, load| if load.0 > most.0 { load } else { most })
}

fn fraction(percent: u32) -> f64 {
    f64::from(percent.max(EASY_LOAD)) / 100.0
}

#[cfg(test)]
mod tests;
