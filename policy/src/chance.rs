//! Chance as a pure function of a seed.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A number strictly between 0 and 1, spread evenly and independently for each seed and name.
pub(crate) fn unit_interval(seed: u64, name: &str) -> f64 {
    let bits = xxh3_64_with_seed(name.as_bytes(), seed) >> 12;
    (bits as f64 + 0.5) / (1u64 << 52) as f64
}

/// A finishing time in a race that each name wins in proportion to its weight. It depends on no other runner, so
/// when one leaves, only the races that it won change hands.
pub(crate) fn race_time(seed: u64, name: &str, weight: f64) -> f64 {
    -unit_interval(seed, name).ln() / weight
}
