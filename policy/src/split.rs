//! Dividing a number of containers among sub-clusters.

use crate::chance::unit_interval;

/// One sub-cluster's claim on a split.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share {
    pub weight: f64,
    /// Its RM's last reported room, in any unit common to the split. `None` until it has answered.
    pub headroom: Option<i64>,
}

/// Divides `total` among `shares`. The parts add up to exactly `total`, unless there are no shares.
///
/// `alpha` is how far the parts follow headroom (1) rather than weight (0). A share without a positive weight gets
/// nothing, unless none has one. Each part is within one of its exact fraction, and `seed` decides the rounding, so that
/// many small asks with different seeds also follow the weights.
pub fn split(total: u32, shares: &[Share], alpha: f64, seed: u64) -> Vec<u32> {
    let fractions = fractions(shares, if alpha.is_nan() { 0.0 } else { alpha.clamp(0.0, 1.0) });
    let last = fractions.iter().rposition(|fraction| *fraction > 0.0);
    let offset = unit_interval(seed, "split");
    let (mut reached, mut given) = (0.0, 0);
    let part = |(index, fraction): (usize, &f64)| {
        reached += fraction * f64::from(total);
        let upto = if Some(index) == last { total } else { ((reached + offset) as u32).clamp(given, total) };
        upto - std::mem::replace(&mut given, upto)
    };
    fractions.iter().enumerate().map(part).collect()
}

/// Each share's exact part of the whole.
fn fractions(shares: &[Share], alpha: f64) -> Vec<f64> {
    let usable = |share: &Share| if share.weight.is_finite() { share.weight.max(0.0) } else { 0.0 };
    let by_weight = normalised(shares.iter().map(usable).collect())
        .unwrap_or_else(|| vec![1.0 / shares.len() as f64; shares.len()]);

    let eligible = || shares.iter().zip(&by_weight).map(|(share, weight)| (*weight > 0.0).then_some(share));
    let known: Vec<f64> = eligible().filter_map(|share| Some(share?.headroom?.max(0) as f64)).collect();
    // One that has not answered yet counts as average, and as the only hope where all the others are full.
    let assumed = (known.iter().sum::<f64>() / known.len().max(1) as f64).max(1.0);
    let room = |share: &Share| share.headroom.map_or(assumed, |headroom| headroom.max(0) as f64);
    match normalised(eligible().map(|share| share.map_or(0.0, room)).collect()) {
        Some(by_room) if !known.is_empty() => {
            by_room.iter().zip(&by_weight).map(|(room, weight)| alpha * room + (1.0 - alpha) * weight).collect()
        }
        _ => by_weight,
    }
}

fn normalised(amounts: Vec<f64>) -> Option<Vec<f64>> {
    let sum: f64 = amounts.iter().sum();
    (sum > 0.0 && sum.is_finite()).then(|| amounts.into_iter().map(|amount| amount / sum).collect())
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn shares<const N: usize>(inputs: [(f64, Option<i64>); N]) -> [Share; N] {
        inputs.map(|(weight, headroom)| Share { weight, headroom })
    }

    #[test]
    fn alpha_blends_weight_and_headroom() {
        let shares = shares([(70.0, Some(1000)), (30.0, Some(9000))]);
        assert_eq!(split(100, &shares, 0.0, 1), [70, 30]);
        assert_eq!(split(100, &shares, 0.5, 1), [40, 60]);
        assert_eq!(split(100, &shares, 1.0, 1), [10, 90]);
    }

    #[test]
    fn an_ask_is_placed_when_headroom_is_negative_and_zero() {
        assert_eq!(split(10, &shares([(1.0, Some(-4096)), (1.0, Some(0))]), 1.0, 1), [5, 5]);
        assert_eq!(split(10, &shares([(1.0, Some(-4096)), (1.0, Some(1))]), 1.0, 1), [0, 10]);
    }

    #[test]
    fn a_subcluster_not_yet_heard_from_gets_a_part() {
        assert_eq!(split(10, &shares([(1.0, Some(500)), (1.0, None)]), 1.0, 1), [5, 5]);
        assert_eq!(split(10, &shares([(1.0, Some(0)), (1.0, None)]), 1.0, 1), [0, 10]);
        assert_eq!(split(10, &shares([(4.0, None), (1.0, None)]), 1.0, 1), [8, 2]);
    }

    #[test]
    fn single_containers_follow_the_weights_over_many_asks() {
        let shares = shares([(70.0, None), (30.0, None)]);
        let first: u32 = (0..10_000).map(|seed| split(1, &shares, 0.5, seed)[0]).sum();
        assert!((6800..7200).contains(&first), "{first}");
    }

    #[test]
    fn parts_add_up_exactly_whatever_the_inputs() {
        let mut random = StdRng::seed_from_u64(7);
        let weights = [0.0, -1.0, 1e-9, 0.3, 1.0, 70.0, 1e12, f64::NAN, f64::INFINITY];
        let rooms = [None, Some(0), Some(-5), Some(1), Some(4096), Some(i64::MAX), Some(i64::MIN)];
        for seed in 0..20_000 {
            let shares: Vec<_> = (0..random.random_range(1..8))
                .map(|_| Share {
                    weight: *weights.choose(&mut random).unwrap(),
                    headroom: *rooms.choose(&mut random).unwrap(),
                })
                .collect();
            let total = *[0, 1, 7, 2000, u32::MAX].choose(&mut random).unwrap();
            let parts = split(total, &shares, random.random_range(-0.5..1.5), seed);
            assert_eq!(parts.iter().map(|part| u64::from(*part)).sum::<u64>(), u64::from(total), "{shares:?}");
            let counts = |share: &Share| share.weight.is_finite() && share.weight > 0.0;
            if shares.iter().any(counts) {
                assert!(shares.iter().zip(&parts).all(|(share, part)| counts(share) || *part == 0), "{shares:?}");
            }
        }
    }
}
