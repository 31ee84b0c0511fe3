//! What processes have used, as the kernel counts it.

use std::{fs, io, path::PathBuf, time::Duration};

use anyhow::Context;

/// User and system time together, over all threads, those that have ended too.
pub fn cpu_seconds(pids: &[u32]) -> anyhow::Result<f64> {
    let of_one = |&pid| cpu_time(pid).with_context(|| format!("cannot read the CPU clock of process {pid}"));
    Ok(pids.iter().map(of_one).sum::<anyhow::Result<Duration>>()?.as_secs_f64())
}

/// `/proc/PID/stat` has the same figure, but only to a hundredth of a second.
#[allow(unsafe_code)]
fn cpu_time(pid: u32) -> io::Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the local variable that it is given.
    match unsafe { libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) } {
        0 if unsafe { libc::clock_gettime(clock, &mut time) } != 0 => Err(io::Error::last_os_error()),
        0 => Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

pub fn resident_megabytes(pids: &[u32]) -> anyhow::Result<f64> {
    megabytes(pids, "VmRSS:")
}

/// The most that was resident since [`forget_peak`].
pub fn peak_megabytes(pids: &[u32]) -> anyhow::Result<f64> {
    megabytes(pids, "VmHWM:")
}

pub fn forget_peak(pids: &[u32]) -> io::Result<()> {
    const RESET_PEAK: &str = "5";
    pids.iter().try_for_each(|pid| fs::write(format!("/proc/{pid}/clear_refs"), RESET_PEAK))
}

fn megabytes(pids: &[u32], key: &str) -> anyhow::Result<f64> {
    let of_one = |pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let kibibytes = status.split_whitespace().skip_while(|word| *word != key).nth(1);
        Ok(kibibytes.with_context(|| format!("process {pid} has ended"))?.parse::<f64>()? * 1024.0 / 1e6)
    };
    pids.iter().map(of_one).sum()
}

/// The JIT compilers' threads. Processes that are no JVMs have none.
pub struct Compilers(Vec<PathBuf>);

impl Compilers {
    pub fn of(pids: &[u32]) -> io::Result<Self> {
        let compiles =
            |task: &PathBuf| fs::read_to_string(task.join("comm")).is_ok_and(|it| it.contains("CompilerThr"));
        let mut threads = Vec::new();
        for pid in pids {
            threads.extend(fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|it| it.path()).filter(compiles));
        }
        Ok(Self(threads))
    }

    pub fn cpu_seconds(&self) -> anyhow::Result<f64> {
        let of_one = |thread: &PathBuf| {
            let figures = fs::read_to_string(thread.join("schedstat"))?;
            Ok(figures.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
        };
        self.0.iter().map(of_one).sum()
    }
}
