//! Amounts of memory, cores and named resource types.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{AddAssign, SubAssign};

use plait_proto::control::operator;
use plait_proto::yarn;
use serde::{Deserialize, Serialize};

/// YARN's names for the two resources that every cluster has.
pub const MEMORY: &str = "memory-mb";
pub const VCORES: &str = "vcores";

/// An amount of each resource. Amounts can be negative, as an overcommitted RM's are. Sums saturate.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub memory_mb: i64,
    pub vcores: i64,
    /// Further types by YARN's name, such as `yarn.io/gpu`, in ones: `2Ki` is 2048. One that is absent counts as zero.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub other: BTreeMap<String, i64>,
}

impl Resources {
    pub const fn new(memory_mb: i64, vcores: i64) -> Self {
        Self { memory_mb, vcores, other: BTreeMap::new() }
    }

    /// Sets one resource by YARN's name, which may be `memory-mb` or `vcores`.
    pub fn with(mut self, name: &str, amount: i64) -> Self {
        match name {
            MEMORY => self.memory_mb = amount,
            VCORES => self.vcores = amount,
            _ if amount == 0 => drop(self.other.remove(name)),
            _ => drop(self.other.insert(name.to_owned(), amount)),
        }
        self
    }

    /// As [`Self::with`], for an amount that comes with one of YARN's units.
    pub fn with_in(self, name: &str, amount: i64, unit: &str) -> Self {
        self.with(name, convert_units(amount, unit, own_unit(name, unit)))
    }

    /// As [`Self::get`], in one of YARN's units.
    pub fn get_in(&self, name: &str, unit: &str) -> i64 {
        convert_units(self.get(name), own_unit(name, unit), unit)
    }

    #[inline]
    pub fn get(&self, name: &str) -> i64 {
        match name {
            MEMORY => self.memory_mb,
            VCORES => self.vcores,
            _ => self.other.get(name).copied().unwrap_or(0),
        }
    }

    /// Every resource by YARN's name, memory and cores first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let other = self.other.iter().map(|(name, amount)| (name.as_str(), *amount));
        [(MEMORY, self.memory_mb), (VCORES, self.vcores)].into_iter().chain(other)
    }

    pub fn times(&self, count: i64) -> Self {
        self.iter().fold(Self::default(), |product, (name, amount)| product.with(name, amount.saturating_mul(count)))
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.lacking_in(room).is_none()
    }

    /// The first resource of which this needs more than `room` has.
    pub(crate) fn lacking_in(&self, room: &Self) -> Option<&str> {
        self.iter().find(|&(name, amount)| amount > room.get(name).max(0)).map(|(name, _)| name)
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        self.memory_mb = operation(self.memory_mb, other.memory_mb);
        self.vcores = operation(self.vcores, other.vcores);
        for (name, &amount) in &other.other {
            let result = operation(self.get(name), amount);
            *self = std::mem::take(self).with(name, result);
        }
    }
}

/// The unit that [`Resources`] has a type in. YARN itself fixes those of memory and cores.
fn own_unit<'a>(name: &str, given: &'a str) -> &'a str {
    if matches!(name, MEMORY | VCORES) { given } else { "" }
}

/// Converts between YARN's units, such as `k` and `Gi`, and rounds down as YARN does.
///
/// A fraction, such as `m`, counts as one: whole numbers could not hold it otherwise.
pub fn convert_units(amount: i64, from: &str, to: &str) -> i64 {
    if from == to {
        return amount;
    }
    let size = |unit: &str| {
        let power = |units: [&str; 5]| units.iter().position(|it| *it == unit).map_or(0, |index| index as u32 + 1);
        1000_i128.pow(power(["k", "M", "G", "T", "P"])) * 1024_i128.pow(power(["Ki", "Mi", "Gi", "Ti", "Pi"]))
    };
    (i128::from(amount) * size(from) / size(to)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl From<&yarn::Resource> for Resources {
    fn from(resource: &yarn::Resource) -> Self {
        // The list repeats memory and cores, and an RM trusts the plain fields over it.
        let entries = resource.resource_value_map.iter();
        let named = entries.fold(Self::default(), |sum, it| sum.with_in(&it.key, it.value, &it.units));
        Self { memory_mb: resource.memory, vcores: resource.virtual_cores.into(), ..named }
    }
}

impl From<operator::Resources> for Resources {
    fn from(operator::Resources { memory_mb, vcores, other }: operator::Resources) -> Self {
        Self { memory_mb, vcores, other }
    }
}

impl From<Resources> for operator::Resources {
    fn from(Resources { memory_mb, vcores, other }: Resources) -> Self {
        Self { memory_mb, vcores, other }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} vcores", format_memory(self.memory_mb), self.vcores)?;
        self.other.iter().try_for_each(|(name, amount)| write!(f, ", {amount} {name}"))
    }
}

/// Each unit's first letter and its size in MiB. As in YARN, a GB is 1024 MB.
const UNITS: [(char, i64); 4] = [('P', 1 << 30), ('T', 1 << 20), ('G', 1 << 10), ('M', 1)];

/// Writes MiB for people, to one decimal: `1.5 GiB`.
pub fn format_memory(megabytes: i64) -> String {
    let (letter, size) = UNITS.into_iter().find(|(_, size)| megabytes.saturating_abs() >= *size).unwrap_or(('M', 1));
    format!("{} {letter}iB", (megabytes as f64 / size as f64 * 10.0).round() / 10.0)
}

/// Writes amounts that go by YARN's names for people: `40 TiB, 200 vcores`.
pub fn format_quota(quota: &BTreeMap<String, i64>) -> String {
    let amount = |(name, amount): (&String, &i64)| match name.as_str() {
        MEMORY => format_memory(*amount),
        _ => format!("{amount} {name}"),
    };
    quota.iter().map(amount).collect::<Vec<_>>().join(", ")
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount of memory: write a number and a unit, such as \"512MiB\", \"1.5GiB\" or \"40TiB\"")]
pub struct InvalidMemory(String);

/// Reads `512M`, `1.5 GiB` or `40tb` as MiB, rounded up. A bare number is MiB, as everywhere in YARN.
pub fn parse_memory(text: &str) -> Result<i64, InvalidMemory> {
    let invalid = || InvalidMemory(text.chars().take(40).collect());
    let upper = text.trim().to_ascii_uppercase();
    let (number, unit) = upper.split_at(upper.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(upper.len()));
    let size = match unit {
        "" => 1,
        _ => {
            let named = |letter: char| matches!(unit.strip_prefix(letter), Some("" | "B" | "I" | "IB"));
            UNITS.into_iter().find(|(letter, _)| named(*letter)).ok_or_else(invalid)?.1
        }
    };
    let megabytes = number.trim().parse::<f64>().map_err(|_| invalid())? * size as f64;
    if (0.0..1e15).contains(&megabytes) { Ok(megabytes.ceil() as i64) } else { Err(invalid()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_reads_in_every_usual_spelling() {
        for text in ["1536", "1536m", "1536 MB", "1.5G", "1.5gib", " 1.5 Gi "] {
            assert_eq!(parse_memory(text), Ok(1536), "{text}");
        }
        for text in ["", "GiB", "-1G", "1,5G", "1 GiBs", "nan", "1e3", "99999999999P"] {
            assert!(parse_memory(text).is_err(), "{text}");
        }
        assert_eq!(format_memory(1536), "1.5 GiB");
        assert_eq!(format_memory(40 << 20), "40 TiB");
    }

    #[test]
    fn a_type_that_the_room_lacks_does_not_fit() {
        let room = Resources::new(8192, 8);
        assert!(Resources::new(8192, 1).fits_in(&room));
        assert_eq!(Resources::new(1, 1).with("yarn.io/gpu", 1).lacking_in(&room), Some("yarn.io/gpu"));
    }

    #[test]
    fn amounts_in_different_units_compare_by_their_size() {
        let disk = |value, units: &str| {
            let entry = yarn::ResourceInformation { key: "disk".into(), value, units: units.into() };
            Resources::from(&yarn::Resource { resource_value_map: vec![entry], ..Default::default() })
        };
        assert_eq!(disk(2, "Gi"), disk(2048, "Mi"));
        assert!(disk(1000, "k").fits_in(&disk(1, "Mi")) && !disk(1, "Gi").fits_in(&disk(1000, "M")));
        assert_eq!([disk(1536, "Mi").get_in("disk", "Gi"), disk(i64::MAX, "Pi").get("disk")], [1, i64::MAX]);
        let memory = Resources::default().with_in(MEMORY, 512, "Mi");
        assert_eq!([memory.memory_mb, memory.get_in(MEMORY, "Mi")], [512, 512]);
    }

    #[test]
    fn subtracting_what_was_added_leaves_no_trace() {
        let gpu = Resources::new(1, 1).with("yarn.io/gpu", 2);
        let mut sum = Resources::default();
        sum += &gpu;
        sum -= &gpu;
        assert_eq!(sum, Resources::default());
    }
}
