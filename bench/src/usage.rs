//! What processes have used, as the kernel counts it.

use std::fs;

use anyhow::Context;
use rustix::param::{clock_ticks_per_second, page_size};

/// User and system time together, over all threads.
pub fn cpu_seconds(pids: &[u32]) -> anyhow::Result<f64> {
    const USER_TICKS: usize = 14;
    const SYSTEM_TICKS: usize = 15;
    Ok(total(pids, &[USER_TICKS, SYSTEM_TICKS])? / clock_ticks_per_second() as f64)
}

pub fn resident_megabytes(pids: &[u32]) -> anyhow::Result<f64> {
    const RESIDENT_PAGES: usize = 24;
    Ok(total(pids, &[RESIDENT_PAGES])? * page_size() as f64 / 1e6)
}

/// Adds up fields of each `/proc/PID/stat`, numbered as in proc(5).
fn total(pids: &[u32], fields: &[usize]) -> anyhow::Result<f64> {
    let mut total = 0.0;
    for pid in pids {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        // Field 2 is the name, in brackets, and may hold spaces.
        let from_third: Vec<_> = stat.rsplit_once(") ").context("no name in a stat file")?.1.split(' ').collect();
        for field in fields {
            total += from_third[field - 3].parse::<f64>()?;
        }
    }
    Ok(total)
}
