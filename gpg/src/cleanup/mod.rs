//! Clean-up. It acts only on what a ResourceManager has said, and never on its silence.

mod proof;
mod records;
mod strays;

pub(crate) use records::delete_records;
pub(crate) use strays::kill_strays;

/// How many records are read, and held in memory, at a time.
const PAGE: usize = 500;
