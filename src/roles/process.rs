//! What a long-running process needs: logs, metrics, threads, file descriptors and signals.

use std::{io::IsTerminal, net::SocketAddr, num::NonZeroUsize, time::Duration};

use anyhow::Context;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, prelude::*};

const LARGEST_KEPT_KIB: std::ffi::c_long = 512 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Process")]
pub(crate) struct Process {
    /// What to log: a level, or a filter such as info,plait_router=debug
    #[arg(long, env = "PLAIT_LOG", default_value = "info", value_name = "FILTER")]
    log: String,
    /// How to write each log line
    #[arg(long, env = "PLAIT_LOG_FORMAT", default_value = "text", ignore_case = true, value_name = "FORMAT")]
    log_format: LogFormat,
    /// Threads that serve calls. One spends the least CPU on each call
    #[arg(long, env = "PLAIT_THREADS", default_value = "1", value_name = "N")]
    threads: NonZeroUsize,
    /// Serve Prometheus metrics at this address, with no sign-in. A Router has them on its web port too
    #[arg(long, env = "PLAIT_METRICS", value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Process {
    pub(crate) fn prepare(&self) -> anyhow::Result<Runtime> {
        // An empty piece would be read as the level `error`.
        let pieces: Vec<_> = self.log.split(',').map(str::trim).filter(|piece| !piece.is_empty()).collect();
        let filtered = tracing_subscriber::registry().with(pieces.join(",").parse::<Targets>().context("--log")?);
        let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => filtered.with(logs.with_ansi(std::io::stderr().is_terminal())).init(),
            LogFormat::Json => filtered.with(logs.json().flatten_event(true)).init(),
        }

        // Each caller takes a descriptor, and the usual soft limit is 1,024.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        if let Err(error) = setrlimit(Resource::Nofile, files) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }

        let mut runtime =
            if self.threads.get() == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
        let runtime = runtime.worker_threads(self.threads.get()).enable_all().build()?;
        runtime.spawn(give_memory_back());
        if let Some(address) = self.metrics {
            let listener = runtime.block_on(TcpListener::bind(address));
            let listener = listener.with_context(|| format!("cannot listen on {address}, the metrics port"))?;
            runtime.spawn(plait_router::serve_metrics(listener, CancellationToken::new()));
        }
        Ok(runtime)
    }
}

/// The allocator does so only while it is busy, so a process would stay as large as its last burst. With several
/// threads, each of the others keeps its part-used pages until it works again.
async fn give_memory_back() {
    // It would return a large block at once, and the next long list would pay a page fault for every 4 KiB.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, LARGEST_KEPT_KIB);
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        mimalloc::collect(true);
    }
}

/// Resolves at the first Ctrl-C or SIGTERM after this call.
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
