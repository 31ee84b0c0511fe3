//! The reads about the whole cluster, which every sub-cluster answers.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::join;
use http::{Request, StatusCode};
use plait_proto::SECONDARY_TAG;

use super::call::{BAD_REQUEST, Call};
use super::document::{Document, Element, Format};
use super::merge::secondaries::Census;
use super::merge::{self, Answers, Merged, Part, Rule, tables};
use super::query;
use super::reply::{Fault, Outcome, Reply, format_of};
use super::routes::API;
use crate::{Failure, Gathered, Upstream};

/// Merging more than this takes long enough to delay other callers, so it gets a thread.
const INLINE_BYTES: usize = 256 << 10;

impl Call<'_> {
    /// A standby answers this itself, but every Router is active.
    pub(super) async fn info(&self) -> Outcome {
        let reply = self.at_any().await?;
        let Ok(mut info) = Document::parse(self.format, reply.body(), "clusterInfo") else { return Ok(reply) };
        info.root.all_mut("haState").for_each(|state| state.set_text("ACTIVE"));
        let body = info.write();
        Ok(reply.map(|_| body.into()))
    }

    pub(super) async fn merged(&self, root: &'static str, rule: &'static Rule) -> Outcome {
        let gathered = self
            .router
            .gather(|upstream| self.send(upstream.clone(), self.with_queue_parameter_for(&upstream)))
            .await?;
        combine(self.answers(root, gathered), |parts| merge::by_rule(rule, parts)).await
    }

    pub(super) async fn scheduler(&self) -> Outcome {
        let gathered = self.router.gather(|upstream| self.forward(upstream)).await?;
        combine(self.answers("scheduler", gathered), merge::schedulers).await
    }

    pub(super) async fn metrics(&self) -> Outcome {
        self.counts("clusterMetrics", &tables::METRICS, Census::deduct_from_metrics).await
    }

    pub(super) async fn statistics(&self) -> Outcome {
        self.counts("appStatInfo", &tables::STATISTICS, Census::deduct_from_statistics).await
    }

    /// Merges counts of applications, less each RM's secondaries.
    async fn counts(&self, root: &'static str, rule: &'static Rule, deduct: fn(&Census, &mut Element)) -> Outcome {
        let secondaries = &self.request_for_secondaries();
        let gathered = self.router.gather(|upstream| async move {
            let list = self.fetch(&upstream, secondaries.clone());
            let (counts, list) = join(self.forward(upstream.clone()), list).await;
            Ok((counts?, list?))
        });
        let Gathered { answers, missing } = gathered.await?;
        let lists: HashMap<_, _> =
            answers.iter().map(|(upstream, (_, list))| (upstream.id.clone(), list.body().clone())).collect();
        let answers = answers.into_iter().map(|(upstream, (counts, _))| (upstream, counts)).collect();
        let answers = self.answers(root, Gathered { answers, missing });
        let merged = off_thread(lists.values().map(Bytes::len).sum(), move || {
            answers.merge(|mut parts| {
                for part in &mut parts {
                    let list = Document::parse(answers.format, &lists[part.subcluster], "apps");
                    deduct(&list.map(|list| Census::take(list.root)).unwrap_or_default(), &mut part.root);
                }
                merge::by_rule(rule, parts)
            })
        });
        merged.await.ok_or_else(unreadable_answers)
    }

    /// It keeps the caller's identity. A filter by state or type stays too, as it holds for the counts.
    fn request_for_secondaries(&self) -> Request<Bytes> {
        let mut request = self.request.clone();
        query::set_path(&mut request, &format!("{API}/apps"));
        query::set(&mut request, "applicationTags", SECONDARY_TAG);
        query::set(&mut request, "deSelects", "resourceRequests");
        request
    }

    /// An RM that lacks the queue that was asked for has answered. One that refuses for another cause is missing.
    pub(super) fn answers(&self, root: &'static str, gathered: Gathered<Reply>) -> Answers {
        let federation = self.router.federation();
        let sized = |(upstream, reply): (Arc<Upstream>, _)| (upstream.id.clone(), federation.size(&upstream.id), reply);
        let lacks_queue = |failure: &Failure| failure.error.is(BAD_REQUEST) && self.parameter("queue").is_some();
        let missing = gathered.missing.into_iter().filter(|failure| !lacks_queue(failure));
        // A built-in sub-cluster has only JSON.
        let as_asked = gathered.answers.iter().any(|(_, reply)| format_of(reply) == Some(self.format));
        Answers {
            format: if as_asked { self.format } else { Format::Json },
            root,
            replies: gathered.answers.into_iter().map(sized).collect(),
            missing: missing.map(|failure| failure.subcluster).collect(),
        }
    }
}

pub(super) async fn combine(
    answers: Answers,
    how: impl for<'a> FnOnce(Vec<Part<'a>>) -> Option<Merged<'a>> + Send + 'static,
) -> Outcome {
    off_thread(answers.bytes(), move || answers.merge(how)).await.ok_or_else(unreadable_answers)
}

pub(super) async fn off_thread<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    if bytes <= INLINE_BYTES { work() } else { tokio::task::spawn_blocking(work).await.ok()? }
}

pub(super) fn unreadable_answers() -> Fault {
    Fault::new(StatusCode::BAD_GATEWAY, "no ResourceManager gave a readable answer; the Router's log has the cause")
}
