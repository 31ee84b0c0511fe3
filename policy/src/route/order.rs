//! The `route` kinds: each puts the sub-clusters that can run a job in order.

use xxhash_rust::xxh3::xxh3_64;

use super::load::Scale;
use super::{Contender, Member};
use crate::chance::race_time;
use crate::{Job, Merit, RouteKind};

/// Where one sub-cluster stands. The lowest key wins.
pub(super) struct Standing {
    pub key: [f64; 3],
    pub merit: Merit,
}

pub(super) struct Contest<'a> {
    pub kind: RouteKind,
    pub job: &'a Job,
    pub queue: &'a str,
    pub members: &'a [Member<'a>],
    pub seed: u64,
    pub turn: u64,
}

impl Contest<'_> {
    /// A standing for each contender, in their order.
    pub(super) fn standings(&self, contenders: &[Contender<'_>]) -> Vec<Standing> {
        let draw = |seed, it: &Contender<'_>| race_time(seed, it.member.id.as_str(), it.weight);
        let standing =
            |first, second, it: &Contender<'_>, merit| Standing { key: [first, second, draw(self.seed, it)], merit };
        let drawn = |it: &Contender<'_>| standing(0.0, 0.0, it, Merit::Drawn { weight: it.weight });
        let each = contenders.iter();
        match self.kind {
            RouteKind::Random | RouteKind::Reject => each.map(drawn).collect(),
            RouteKind::Priority => {
                each.map(|it| standing(-it.weight, 0.0, it, Merit::Priority { weight: it.weight })).collect()
            }
            RouteKind::Hash => {
                let seed = xxh3_64(self.queue.as_bytes());
                each.map(|it| standing(draw(seed, it), 0.0, it, Merit::Hashed { weight: it.weight })).collect()
            }
            RouteKind::RoundRobin => {
                let due = due_times(&contenders.iter().map(|it| it.weight).collect::<Vec<_>>(), self.turn);
                let in_turn = |(index, it): (usize, &Contender<'_>)| {
                    standing(due[index], index as f64, it, Merit::Turn { weight: it.weight })
                };
                each.enumerate().map(in_turn).collect()
            }
            RouteKind::Locality => each
                .map(|it| match self.job.near.iter().filter(|id| *id == it.member.id).count() {
                    0 => drawn(it),
                    places => standing(-(places as f64), 0.0, it, Merit::Near { places }),
                })
                .collect(),
            RouteKind::Load => {
                let scale = Scale::new(self.job, self.members);
                each.map(|it| {
                    // Missing figures are not an idle cluster: it comes after those with room, before the full ones.
                    let Some(snapshot) = it.member.snapshot else {
                        return standing(1.0, f64::from(it.member.placed.jobs) / it.weight, it, Merit::LoadUnknown);
                    };
                    let load = scale.measure(it.member, snapshot, it.fit.queue);
                    let percent = (load.pressure * 100.0).round() as u32;
                    let merit = Merit::Load { percent, room: load.room, weight: it.weight };
                    standing(if load.room { 0.0 } else { 2.0 }, load.pressure / it.weight, it, merit)
                })
                .collect()
            }
        }
    }
}

/// When each weight is next served, after `turn` turns of a smooth weighted round robin.
///
/// A weight w is due at the times 0.5/w, 1.5/w and so on, and turns go in order of time. That needs no state: jump to
/// a time just short of this turn, and step from there.
fn due_times(weights: &[f64], turn: u64) -> Vec<f64> {
    // Wrapping keeps the arithmetic exact, at the price of one uneven round in four billion turns.
    let turn = f64::from(turn as u32);
    let start = (turn - weights.len() as f64).max(0.0) / weights.iter().sum::<f64>();
    let mut served: Vec<f64> = weights.iter().map(|weight| (start * weight - 0.5).ceil().max(0.0)).collect();
    let due = |served: &[f64], index: usize| (served[index] + 0.5) / weights[index];
    for _ in 0..(turn - served.iter().sum::<f64>()) as usize {
        let Some(next) = (0..weights.len()).min_by(|a, b| due(&served, *a).total_cmp(&due(&served, *b))) else { break };
        served[next] += 1.0;
    }
    (0..weights.len()).map(|index| due(&served, index)).collect()
}
