//! What the benchmarks share: `usage` reads what processes have cost, and `figures` sums up repeated measurements.

pub mod figures;
pub mod usage;
