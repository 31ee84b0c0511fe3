//! Reads an application's logs from the nodes of every sub-cluster that it runs in.
//!
//! Only ResourceManagers name the nodes to ask, never the caller.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use plait_ipc::{CallError, WebClient};
use plait_proto::control::operator::{ApplicationLogsRequest, LogPiece};
use plait_proto::site::RmAddress;
use plait_proto::yarn::{ContainerId, GetClusterNodesRequest, GetContainersRequest, NodeState};
use plait_store::AppRecord;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tonic::Status;

use super::{PATIENCE, Result, fetch, objects_with, owner};
use crate::{Router, Upstream};

const PAUSE: Duration = Duration::from_secs(1);
/// Of a file that has more unread than this, only the end is sent.
const MAX_READ_BYTES: u64 = 16 << 20;
/// Read beyond what is missing, because a file grows between its listing and its reading.
const OVERLAP_BYTES: u64 = 256 << 10;
const MAX_PAGE_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 64 << 10;
/// A NodeManager's own files. The launch script holds the job's environment, and so perhaps its secrets.
const ONLY_IF_NAMED: [&str; 4] = ["launch_container.sh", "directory.info", "prelaunch.out", "prelaunch.err"];
const NODES_AT_ONCE: usize = 64;
const ENDED_ARE_UNNAMED: &str = "a stock ResourceManager does not list ended containers, but for AMs; name one with \
                                 --container, or use `yarn logs`";

struct Reader {
    router: Arc<Router>,
    request: ApplicationLogsRequest,
    record: AppRecord,
    wanted: Vec<ContainerId>,
    /// By sub-cluster and container, because two sub-clusters may issue the same id.
    sources: BTreeMap<(String, ContainerId), Source>,
    nodes: HashMap<String, WebClient>,
    out: mpsc::Sender<LogPiece>,
}

struct Source {
    node: WebClient,
    /// How much of each file has been sent.
    sent: HashMap<String, u64>,
    /// How many more rounds it is read in. Its ResourceManager's word that it lives renews that.
    rounds: u8,
    has_failed: bool,
}

impl Router {
    pub(crate) async fn application_logs(
        self: &Arc<Self>,
        request: ApplicationLogsRequest,
    ) -> Result<BoxStream<'static, Result<LogPiece>>> {
        let container = |name: &String| {
            name.trim().parse().map_err(|_| Status::invalid_argument(format!("{name:.80?} is not a container id")))
        };
        let wanted = request.containers.iter().map(container).collect::<Result<_>>()?;
        let (record, (out, mut pieces)) = (self.record(&request.id).await?, mpsc::channel(4));
        let (router, sources, nodes) = (self.clone(), BTreeMap::new(), HashMap::new());
        let reader = Reader { router, request, record, wanted, sources, nodes, out: out.clone() };
        tokio::spawn(async move {
            tokio::select! {
                () = reader.run() => {}
                () = out.closed() => {}
            }
        });
        Ok(stream::poll_fn(move |context| pieces.poll_recv(context)).map(Ok).boxed())
    }
}

impl Reader {
    async fn run(mut self) {
        let mut is_first = true;
        loop {
            let is_last = self.discover(is_first).await || !self.request.follow;
            let mut sources = std::mem::take(&mut self.sources);
            for ((subcluster, container), source) in sources.iter_mut().filter(|(_, source)| source.rounds > 0) {
                source.rounds -= 1;
                let piece =
                    LogPiece { subcluster: subcluster.clone(), container: container.to_string(), ..Default::default() };
                let is_whole = is_last || source.rounds == 0;
                // A node does not know a container until the AM has started it.
                if let Err(error) = self.read(source, &piece, is_first, is_whole).await
                    && is_whole
                    && !std::mem::replace(&mut source.has_failed, true)
                {
                    self.send(LogPiece { problem: Some(error.to_string()), ..piece }).await;
                }
            }
            if is_last {
                return;
            }
            (self.sources, is_first) = (sources, false);
            sleep(PAUSE).await;
        }
    }

    /// Adds the containers that are new, and tells whether the application has ended.
    async fn discover(&mut self, is_first: bool) -> bool {
        if let Ok(Some(record)) = self.router.store.app(self.record.id).await {
            self.record = record;
        }
        let (record, federation) = (self.record.clone(), self.router.federation());
        let mut has_ended = record.ended.is_some() || record.refused;
        for id in [&record.home].into_iter().chain(record.secondaries.keys()) {
            let Some(upstream) = federation.find(id.as_str()) else { continue };
            match self.containers_in(upstream).await {
                Ok((ended, containers)) => {
                    has_ended |= ended && *id == record.home;
                    containers
                        .into_iter()
                        .for_each(|(container, node, lives)| self.add(upstream, container, node, lives));
                    if is_first && federation.release(id).is_some() {
                        self.add_ended(upstream).await;
                    }
                }
                Err(error) if is_first => {
                    self.send(LogPiece {
                        subcluster: id.to_string(),
                        problem: Some(error.to_string()),
                        ..Default::default()
                    })
                    .await;
                }
                Err(_) => {}
            }
        }
        has_ended
    }

    /// Whether the application has ended there, and each container with its node's URL and whether it lives.
    async fn containers_in(
        &self,
        upstream: &Upstream,
    ) -> std::result::Result<(bool, Vec<(ContainerId, String, bool)>), CallError> {
        let (id, user) = (self.record.id, self.router.user(&owner(&self.record)));
        let report = self.router.report_in(upstream, &self.record).await?;
        let application_attempt_id = report.current_application_attempt_id.unwrap_or(id.attempt(1));
        let live =
            upstream.unless_down(PATIENCE, user.call(upstream, &GetContainersRequest { application_attempt_id })).await;
        let live = live.map(|reply| reply.containers).unwrap_or_default();
        let mut found: Vec<_> = live.into_iter().map(|it| (it.container_id, it.node_http_address, true)).collect();

        // Of ended containers, a stock RM names only the AMs. A built-in one names all, as their node.
        let own = upstream.web.base_url();
        let attempts =
            self.json(&upstream.web, &format!("/ws/v1/cluster/apps/{id}/appattempts")).await.unwrap_or_default();
        found.extend(objects_with(&attempts, "containerId").into_iter().filter_map(|attempt| {
            let node = attempt["nodeHttpAddress"].as_str().filter(|node| !node.is_empty())?;
            Some((attempt["containerId"].as_str()?.parse().ok()?, node_url(upstream, node), false))
        }));
        if attempts.is_null() {
            let kept = self.json(&upstream.web, &format!("/ws/v1/node/apps/{id}")).await.unwrap_or_default();
            let kept = kept["app"]["containerids"].as_array().into_iter().flatten();
            found.extend(kept.filter_map(|container| Some((container.as_str()?.parse().ok()?, own.to_owned(), false))));
        }
        Ok((report.yarn_application_state().is_final(), found))
    }

    /// Looks on every node of a stock cluster for the named containers that no ResourceManager has listed.
    async fn add_ended(&mut self, upstream: &Upstream) {
        if self.wanted.is_empty() && upstream.id == self.record.home {
            let problem = Some(ENDED_ARE_UNNAMED.to_owned());
            self.send(LogPiece { subcluster: upstream.id.to_string(), problem, ..Default::default() }).await;
        }
        let is_listed = |container: &ContainerId| self.sources.keys().any(|(_, listed)| listed == container);
        let unlisted: Vec<_> = self.wanted.iter().copied().filter(|container| !is_listed(container)).collect();
        if unlisted.is_empty() {
            return;
        }
        let (user, node_states) = (self.router.user(&owner(&self.record)), vec![NodeState::NsRunning.into()]);
        let nodes = upstream.unless_down(PATIENCE, user.call(upstream, &GetClusterNodesRequest { node_states })).await;
        let nodes = nodes.map(|reply| reply.node_reports).unwrap_or_default().into_iter();
        let urls: Vec<_> = nodes.map(|node| node_url(upstream, &node.http_address)).collect();
        let searches = stream::iter(urls).map(|url| self.logged_on(upstream, url, &unlisted));
        for (container, url) in searches.buffer_unordered(NODES_AT_ONCE).concat().await {
            self.add(upstream, container, url, false);
        }
    }

    /// Those of the containers whose logs are on one node, each with that node's URL.
    async fn logged_on(&self, upstream: &Upstream, url: String, among: &[ContainerId]) -> Vec<(ContainerId, String)> {
        let (node, mut found) = (self.node(upstream, &url), Vec::new());
        // A node that does not know the application may still list its aggregated logs, but cannot give them.
        if self.json(&node, &format!("/ws/v1/node/apps/{}", self.record.id)).await.is_ok() {
            for container in among {
                let listing = self.json(&node, &logs_path(container)).await.unwrap_or_default();
                found.extend(objects_with(&listing, "fileName").first().map(|_| (*container, url.clone())));
            }
        }
        found
    }

    fn node(&self, upstream: &Upstream, url: &str) -> WebClient {
        self.nodes.get(url).cloned().unwrap_or_else(|| {
            let like_its_rm = RmAddress { web: url.to_owned(), ..upstream.rms.first().cloned().unwrap_or_default() };
            self.router.security.keyring.web(&[like_its_rm])
        })
    }

    fn add(&mut self, upstream: &Upstream, container: ContainerId, url: String, lives: bool) {
        if !self.wanted.is_empty() && !self.wanted.contains(&container) {
            return;
        }
        let node = self.node(upstream, &url);
        self.nodes.insert(url, node.clone());
        let fresh = || Source { node: node.clone(), sent: HashMap::new(), rounds: 1, has_failed: false };
        let source = self.sources.entry((upstream.id.to_string(), container)).or_insert_with(fresh);
        if lives {
            // It may write on for a moment after its ResourceManager has let it go.
            source.rounds = 3;
        }
    }

    async fn read(
        &self,
        source: &mut Source,
        piece: &LogPiece,
        is_first: bool,
        is_whole: bool,
    ) -> std::result::Result<(), CallError> {
        let folder = logs_path(&piece.container);
        let listing = self.json(&source.node, &folder).await?;
        let size = |size: &Value| size.as_u64().or_else(|| size.as_str()?.parse().ok());
        let files = objects_with(&listing, "fileName").into_iter();
        let files: BTreeMap<_, _> =
            files.filter_map(|it| Some((it["fileName"].as_str()?, size(&it["fileSize"])?))).collect();
        for (name, size) in files.into_iter().filter(|(name, _)| self.wants(name)) {
            let tail = self.request.tail_bytes.filter(|_| is_first).unwrap_or(size);
            let sent = source.sent.entry(name.to_owned()).or_insert(size.saturating_sub(tail));
            if size <= *sent {
                continue;
            }
            let asked = (size - *sent + OVERLAP_BYTES).min(MAX_READ_BYTES);
            let path = format!("{folder}/{}?size=-{asked}", utf8_percent_encode(name, NON_ALPHANUMERIC));
            let answer = fetch(&source.node, owner(&self.record), &path, 3 * MAX_READ_BYTES as usize).await?;
            let (start, content) = unwrap_log(&answer, asked).ok_or(CallError::BadReply)?;
            let piece = LogPiece { file: name.to_owned(), ..piece.clone() };
            if start > *sent {
                let problem =
                    Some(format!("{} bytes are left out, because there is too much to read at once", start - *sent));
                self.send(LogPiece { problem, ..piece.clone() }).await;
                *sent = start;
            }
            let mut unread = content.get((*sent - start) as usize..).unwrap_or_default();
            while let Some(lines) = next_lines(unread, is_whole) {
                self.send(LogPiece { text: String::from_utf8_lossy(lines).into_owned(), ..piece.clone() }).await;
                (unread, *sent) = (&unread[lines.len()..], *sent + lines.len() as u64);
            }
        }
        Ok(())
    }

    fn wants(&self, file: &str) -> bool {
        let named = &self.request.files;
        if named.is_empty() { !ONLY_IF_NAMED.contains(&file) } else { named.iter().any(|name| name.trim() == file) }
    }

    async fn json(&self, web: &WebClient, path: &str) -> std::result::Result<Value, CallError> {
        serde_json::from_slice(&fetch(web, owner(&self.record), path, MAX_PAGE_BYTES).await?)
            .map_err(|_| CallError::BadReply)
    }

    async fn send(&self, piece: LogPiece) {
        // If the caller has gone, this task is about to be dropped.
        let _ = self.out.send(piece).await;
    }
}

/// A node's web port has TLS if its ResourceManager's has.
fn node_url(upstream: &Upstream, address: &str) -> String {
    format!("{}://{address}", upstream.web.base_url().split_once("://").map_or("http", |(scheme, _)| scheme))
}

fn logs_path(container: impl Display) -> String {
    format!("/ws/v1/node/containers/{container}/logs")
}

/// Finds a file's last `asked` bytes, and where in the file they start, between a NodeManager's heading and trailer.
fn unwrap_log(answer: &[u8], asked: u64) -> Option<(u64, &[u8])> {
    const CONTENTS: &[u8] = b"\nLogContents:\n";
    let (heading, rest) = answer.split_at(memchr::memmem::find(answer, CONTENTS)?);
    let length: u64 = std::str::from_utf8(heading).ok()?.rsplit_once("LogLength:")?.1.trim().parse().ok()?;
    Some((length.saturating_sub(asked), rest[CONTENTS.len()..].get(..length.min(asked) as usize)?))
}

/// An unfinished line is kept back, unless no more will come or it fills a piece by itself.
fn next_lines(unread: &[u8], is_whole: bool) -> Option<&[u8]> {
    let piece = &unread[..unread.len().min(PIECE_BYTES)];
    match memchr::memrchr(b'\n', piece) {
        Some(end) => Some(&piece[..=end]),
        None => (!piece.is_empty() && (is_whole || piece.len() == PIECE_BYTES)).then_some(piece),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_cut_out_by_its_length_whatever_it_holds() {
        let answer =
            b"Container: c on n\nLogType:stdout\nLogLength:100\nLogContents:\n\nLogContents:\nEnd of LogType:stdout.";
        assert_eq!(unwrap_log(answer, 14), Some((86, &b"\nLogContents:\n"[..])));
        assert_eq!(unwrap_log(answer, 100), None);
    }

    #[test]
    fn half_a_line_waits_for_its_end() {
        assert_eq!(next_lines(b"one\ntw", false), Some(&b"one\n"[..]));
        assert_eq!(
            [next_lines(b"tw", false), next_lines(b"tw", true), next_lines(b"", true)],
            [None, Some(&b"tw"[..]), None]
        );
    }
}
