//! Dominant-resource fairness among the children of one queue, or among its jobs.

use super::amounts::{Amounts, DUST};

/// Divides `supply` so that all get the same part of the resource that each needs most, or else all that they want.
///
/// Each gets its resources in the proportions in which it wants them. When a resource runs out, those who need it stop
/// and the others go on.
pub(super) fn divide(supply: Amounts, wants: &[Amounts]) -> Vec<Amounts> {
    // The dominant share at which each is content: infinite if it needs what there is none of.
    let content: Vec<f64> = wants.iter().map(|want| 1.0 / want.times_in(supply)).collect();
    let mut given: Vec<_> = wants.iter().zip(&content).map(|(it, at)| *it * f64::from(*at == 0.0)).collect();
    let mut growing: Vec<usize> = (0..wants.len()).filter(|&i| content[i] > 0.0 && content[i].is_finite()).collect();
    growing.sort_by(|&a, &b| content[b].total_cmp(&content[a]));

    let pace = |i: usize| wants[i] * content[i].recip();
    let (mut left, mut level) = (supply, 0.0);
    let mut demand: Amounts = growing.iter().map(|&i| pace(i)).sum();
    while let Some(&next) = growing.last() {
        let step = demand.times_in(left).min(content[next] - level);
        (left, level) = (left - demand * step, level + step);
        if level >= content[next] * (1.0 - 1e-12) {
            given[next] = wants[next];
            demand -= pace(next);
            growing.pop();
            continue;
        }
        growing.retain(|&i| {
            given[i] = pace(i) * level;
            (0..left.0.len()).all(|axis| left[axis] > DUST || wants[i][axis] <= DUST)
        });
        demand = growing.iter().map(|&i| pace(i)).sum();
    }
    given
}

/// What a child queue brings to the division of its parent's share.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    /// The part of `demand` that guarantees cover.
    pub floor: Amounts,
    pub demand: Amounts,
}

/// Gives each its floor, and lends the rest fairly. Floors that do not all fit shrink in proportion.
pub(super) fn share(supply: Amounts, claims: &[Claim]) -> Vec<Amounts> {
    let floors: Amounts = claims.iter().map(|claim| claim.floor).sum();
    let honoured = supply.each(floors, |supply, floors| if floors > supply { supply / floors } else { 1.0 });
    let mut shares: Vec<_> = claims.iter().map(|claim| claim.floor.each(honoured, |it, part| it * part)).collect();
    let mut lend = |only: Option<usize>| {
        let mut left = supply.beyond(shares.iter().copied().sum());
        let mut wants: Vec<_> = claims.iter().zip(&shares).map(|(claim, share)| claim.demand.beyond(*share)).collect();
        if let Some(only) = only {
            for amounts in wants.iter_mut().chain([&mut left]) {
                *amounts = Amounts(std::array::from_fn(|axis| if axis == only { amounts[axis] } else { 0.0 }));
            }
        }
        shares.iter_mut().zip(divide(left, &wants)).for_each(|(share, lent)| *share += lent);
    };
    lend(None);
    // A queue's jobs differ. One that is short of GPUs must not keep the others from memory that lies idle.
    (0..supply.0.len())
        .filter(|&axis| supply[axis].is_finite() && supply[axis] > DUST)
        .for_each(|axis| lend(Some(axis)));
    shares.into_iter().map(|share| share.bound_like(supply, f64::INFINITY)).collect()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn of(memory: f64, cores: f64) -> Amounts {
        let mut amounts = Amounts::NONE;
        (amounts.0[0], amounts.0[1]) = (memory, cores);
        amounts
    }

    fn rounded(shares: Vec<Amounts>) -> Vec<(f64, f64)> {
        shares.iter().map(|share| (share[0].round(), share[1].round())).collect()
    }

    #[test]
    fn each_gets_the_same_part_of_what_it_needs_most() {
        let shares = divide(of(18.0, 9.0), &[of(400.0, 100.0), of(100.0, 300.0)]);
        assert_eq!(rounded(shares), [(12.0, 3.0), (2.0, 6.0)]);
    }

    #[test]
    fn an_idle_guarantee_is_lent_and_a_used_one_comes_first() {
        let claims = |wanted: f64| {
            let guaranteed = Claim { floor: of(wanted.min(60.0), 0.0), demand: of(wanted, 0.0) };
            [guaranteed, Claim { floor: Amounts::NONE, demand: of(500.0, 0.0) }]
        };
        assert_eq!(rounded(share(of(100.0, 0.0), &claims(10.0))), [(10.0, 0.0), (90.0, 0.0)]);
        assert_eq!(rounded(share(of(100.0, 0.0), &claims(500.0))), [(80.0, 0.0), (20.0, 0.0)]);
        assert_eq!(rounded(share(of(30.0, 0.0), &claims(500.0))), [(30.0, 0.0), (0.0, 0.0)]);
    }

    #[test]
    fn nothing_is_overdrawn_or_left_idle_and_nobody_envies_another() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..3000 {
            let mut amount = |most: f64| if random.random_bool(0.2) { 0.0 } else { random.random_range(1.0..most) };
            let supply = of(amount(1e9), amount(1e3));
            let wants: Vec<_> = (0..6).map(|_| of(amount(4e8), amount(4e2))).collect();
            let shares = divide(supply, &wants);
            let left = supply - shares.iter().copied().sum();
            assert!(!Amounts::NONE.exceeds(left), "{supply:?} {wants:?}");
            for (want, share) in wants.iter().zip(&shares).filter(|(want, share)| want.exceeds(**share)) {
                assert!(want.times_in(left) < 1e-3, "{supply:?} {wants:?}");
                assert!(shares.iter().all(|other| want.times_in(*other) <= want.times_in(*share) + 1e-6));
            }
        }
    }
}
