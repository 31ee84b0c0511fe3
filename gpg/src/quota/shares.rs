//! How much each queue of the tree may use.

use super::amounts::Amounts;
use super::census::{Census, Queue, ROOT};
use super::fair::{self, Claim};

/// Each holds one entry for each queue of the census.
pub(super) struct Shares {
    /// What it would use if only its limits stood in the way.
    pub demand: Vec<Amounts>,
    /// What guarantees give it, its own or a parent's. This much is never recalled from it.
    pub assured: Vec<Amounts>,
    /// Its part of the limits above it.
    pub limited: Vec<Amounts>,
    /// Its part of those, and of whatever the federation is short of.
    pub rationed: Vec<Amounts>,
    /// The federation is short of something.
    pub scarce: bool,
}

impl Shares {
    /// `ceilings` bounds the demand of leaves that have shown that they cannot use more.
    pub(super) fn work_out(census: &Census<'_>, ceilings: &[Option<Amounts>]) -> Self {
        let (wished, claims) = (claims(census, |_| None), claims(census, |leaf| ceilings[leaf]));
        let root = &claims[ROOT];
        let short = census.capacity.each(root.demand, |it, demand| if demand > it { it } else { f64::INFINITY });
        let assured = descend(census, &claims, root.floor.min(census.capacity));
        Self {
            demand: claims.iter().map(|claim| claim.demand).collect(),
            assured: assured.into_iter().zip(&claims).map(|(share, claim)| share.min(claim.demand)).collect(),
            limited: descend(census, &wished, Amounts::UNBOUND),
            rationed: descend(census, &claims, short),
            scarce: short.is_bound(),
        }
    }
}

/// From the leaves up.
fn claims(census: &Census<'_>, ceiling: impl Fn(usize) -> Option<Amounts>) -> Vec<Claim> {
    let mut claims: Vec<_> =
        census.queues.iter().map(|_| Claim { floor: Amounts::NONE, demand: Amounts::NONE }).collect();
    for (index, queue) in census.queues.iter().enumerate().rev() {
        let Claim { mut floor, mut demand } = claims[index];
        if queue.children.is_empty() {
            demand = (queue.used + queue.waiting).min(ceiling(index).unwrap_or(Amounts::UNBOUND));
        }
        let used = queue.used.min(demand);
        if let Some(guarantee) = queue.guarantee {
            floor = floor.max(covered(used, demand, guarantee));
        }
        if let Some(limit) = queue.limit {
            demand = within_limit(queue, used, demand, limit);
        }
        claims[index] = Claim { floor: floor.min(demand), demand };
        if let Some(parent) = queue.parent {
            let Claim { floor, demand } = claims[index];
            claims[parent].floor += floor;
            claims[parent].demand += demand;
        }
    }
    claims
}

/// How much of `demand` a bound covers. It is reached once any resource that it names is.
fn covered(used: Amounts, demand: Amounts, bound: Amounts) -> Amounts {
    if !demand.bound_like(bound, 0.0).is_some() {
        Amounts::NONE
    } else if used.exceeds(bound) {
        used * used.times_in(bound)
    } else {
        used + (demand - used) * (demand - used).times_in(bound - used).min(1.0)
    }
}

/// A limit on memory holds back the rest too, because every container needs memory. One on GPUs does not.
fn within_limit(queue: &Queue<'_>, used: Amounts, demand: Amounts, limit: Amounts) -> Amounts {
    let mut memory = Amounts::UNBOUND;
    memory.0[0] = limit[0].max(queue.masters[0]);
    if demand.exceeds(memory) { covered(used, demand, memory) } else { demand }.min(limit)
}

/// From the root down.
fn descend(census: &Census<'_>, claims: &[Claim], supply: Amounts) -> Vec<Amounts> {
    let mut shares = vec![Amounts::UNBOUND; claims.len()];
    shares[ROOT] = supply;
    for (index, queue) in census.queues.iter().enumerate() {
        shares[index] = shares[index].min(queue.limit.unwrap_or(Amounts::UNBOUND));
        if shares[index].is_bound() && !queue.children.is_empty() {
            let children: Vec<_> = queue.children.iter().map(|&child| claims[child]).collect();
            let parts = fair::share(shares[index], &children);
            queue.children.iter().zip(parts).for_each(|(&child, part)| shares[child] = part);
        }
    }
    shares
}
