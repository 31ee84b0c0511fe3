//! Memory and cores: the two resources that the built-in scheduler counts.

use std::ops::{Add, AddAssign, Sub, SubAssign};

use plait_proto::yarn::Resource;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub memory_mb: i64,
    pub vcores: i64,
}

impl Size {
    pub const fn new(memory_mb: i64, vcores: i64) -> Self {
        Self { memory_mb, vcores }
    }

    pub(crate) fn fits_in(self, room: Self) -> bool {
        self.memory_mb <= room.memory_mb && self.vcores <= room.vcores
    }

    /// Joins two sizes one resource at a time, as with `i64::min`.
    pub(crate) fn each(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self::new(join(self.memory_mb, other.memory_mb), join(self.vcores, other.vcores))
    }

    pub(crate) fn times(self, count: i64) -> Self {
        Self::new(self.memory_mb.saturating_mul(count), self.vcores.saturating_mul(count))
    }

    pub(crate) fn scaled(self, fraction: f64) -> Self {
        let scale = |amount: i64| (amount as f64 * fraction).round() as i64;
        Self::new(scale(self.memory_mb), scale(self.vcores))
    }

    /// The larger of its two shares of `whole`.
    pub(crate) fn dominant_share(self, whole: Self) -> f64 {
        let share = |part: i64, whole: i64| part as f64 / whole.max(1) as f64;
        share(self.memory_mb, whole.memory_mb).max(share(self.vcores, whole.vcores))
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.each(other, i64::saturating_add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.each(other, i64::saturating_sub)
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Size {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl From<&Resource> for Size {
    fn from(resource: &Resource) -> Self {
        Self::new(resource.memory, resource.virtual_cores.into())
    }
}

impl From<Size> for Resource {
    fn from(size: Size) -> Self {
        let virtual_cores = size.vcores.try_into().unwrap_or(i32::MAX);
        Self { memory: size.memory_mb, virtual_cores, resource_value_map: Vec::new() }
    }
}
