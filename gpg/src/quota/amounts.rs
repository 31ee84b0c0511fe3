//! Resources as short vectors, so that a round over thousands of queues allocates little.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Index, Mul, Sub, SubAssign};

use plait_policy::{MAX_QUOTA_RESOURCES as AXES, MEMORY, Quota, Resources, VCORES};

/// Less than any real amount, and more than rounding leaves behind.
pub(super) const DUST: f64 = 1e-3;

/// An amount on each axis of a round's [`Axes`]. As a bound, infinity stands for none.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Amounts(pub [f64; AXES]);

impl Amounts {
    pub(super) const NONE: Self = Self([0.0; AXES]);
    pub(super) const UNBOUND: Self = Self([f64::INFINITY; AXES]);

    pub(super) fn each(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(from_fn(|axis| combine(self[axis], other[axis])))
    }

    pub(super) fn min(self, other: Self) -> Self {
        self.each(other, f64::min)
    }

    pub(super) fn max(self, other: Self) -> Self {
        self.each(other, f64::max)
    }

    /// What this has more than `other`, on each axis.
    pub(super) fn beyond(self, other: Self) -> Self {
        (self - other).max(Self::NONE)
    }

    /// This on the axes that `bound` binds, and `elsewhere` on the rest.
    pub(super) fn bound_like(self, bound: Self, elsewhere: f64) -> Self {
        self.each(bound, |amount, bound| if bound.is_finite() { amount } else { elsewhere })
    }

    pub(super) fn is_some(self) -> bool {
        self.0.iter().any(|amount| *amount > DUST)
    }

    pub(super) fn is_bound(self) -> bool {
        self.0.iter().any(|amount| amount.is_finite())
    }

    pub(super) fn exceeds(self, other: Self) -> bool {
        (0..AXES).any(|axis| self[axis] > other[axis] + DUST)
    }

    /// How many times this fits in `room`.
    pub(super) fn times_in(self, room: Self) -> f64 {
        self.ratios(room).fold(f64::INFINITY, f64::min).max(0.0)
    }

    /// How many of this it takes to cover `need`, as far as they can.
    pub(super) fn times_for(self, need: Self) -> f64 {
        self.ratios(need).fold(0.0, f64::max)
    }

    fn ratios(self, other: Self) -> impl Iterator<Item = f64> {
        (0..AXES).filter(move |&axis| self[axis] > DUST).map(move |axis| other[axis] / self[axis])
    }
}

/// Rounding that is not misled by the error of the sums before it.
pub(super) fn floor(count: f64) -> f64 {
    (count + 1e-6).floor()
}

pub(super) fn ceil(count: f64) -> f64 {
    (count - 1e-6).ceil().max(0.0)
}

impl Index<usize> for Amounts {
    type Output = f64;

    fn index(&self, axis: usize) -> &f64 {
        &self.0[axis]
    }
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.each(other, f64::add)
    }
}

impl Sub for Amounts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.each(other, f64::sub)
    }
}

impl Mul<f64> for Amounts {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|amount| amount * factor))
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Amounts {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::NONE, Self::add)
    }
}

/// The resources that a round counts: memory, cores, and as many further types as fit.
pub(super) struct Axes<'a>(Vec<&'a str>);

impl<'a> Axes<'a> {
    pub(super) fn new(further: impl Iterator<Item = &'a str>) -> Self {
        let mut names = vec![MEMORY, VCORES];
        for name in further {
            if names.len() < AXES && !names.contains(&name) {
                names.push(name);
            }
        }
        Self(names)
    }

    /// An amount for each resource by its name, and `elsewhere` on the axes not in use.
    pub(super) fn by_name(&self, amount: impl Fn(&str) -> f64, elsewhere: f64) -> Amounts {
        Amounts(from_fn(|axis| self.0.get(axis).map_or(elsewhere, |name| amount(name))))
    }

    pub(super) fn of(&self, resources: &Resources) -> Amounts {
        let mut amounts = Amounts::NONE;
        (amounts.0[0], amounts.0[1]) = (resources.memory_mb.max(0) as f64, resources.vcores.max(0) as f64);
        for (axis, name) in self.0.iter().enumerate().skip(2) {
            amounts.0[axis] = resources.get(name).max(0) as f64;
        }
        amounts
    }

    pub(super) fn bound(&self, quota: &Quota) -> Amounts {
        self.by_name(|name| quota.get(name).map_or(f64::INFINITY, |amount| *amount as f64), f64::INFINITY)
    }

    pub(super) fn quota(&self, bound: Amounts) -> Quota {
        let bound = self.0.iter().zip(bound.0).filter(|(_, amount)| amount.is_finite());
        bound.map(|(name, amount)| ((*name).to_owned(), amount.max(0.0).round() as i64)).collect()
    }

    pub(super) fn resources(&self, amounts: Amounts) -> Resources {
        let named = self.0.iter().zip(amounts.0);
        named.fold(Resources::default(), |sum, (name, amount)| sum.with(name, amount.round() as i64))
    }
}
