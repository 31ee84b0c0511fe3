//! Makes one answer of several ResourceManagers' answers. Nothing here does I/O.
//!
//! `rule` is the engine and `tables` has each field's rule. `queues` and `secondaries` do what takes more than a rule.

mod queues;
mod rule;
pub(super) mod secondaries;
pub(super) mod tables;
#[cfg(test)]
mod tests;

use plait_policy::SubclusterId;

pub(super) use self::queues::schedulers;
pub(super) use self::rule::Rule;
use super::document::{Document, Element, Format};
use super::reply::{Reply, set_header};

/// The answers to one call.
pub(super) struct Answers {
    pub(super) format: Format,
    /// The name of their root element.
    pub(super) root: &'static str,
    /// Each with its sub-cluster, and the size of that.
    pub(super) replies: Vec<(SubclusterId, f64, Reply)>,
    pub(super) missing: Vec<SubclusterId>,
}

/// The root element of one sub-cluster's answer.
pub(super) struct Part<'a> {
    pub(super) subcluster: &'a SubclusterId,
    pub(super) size: f64,
    pub(super) root: Element<'a>,
}

pub(super) struct Merged<'a> {
    pub(super) root: Element<'a>,
    /// The sub-clusters whose answer is of a kind that does not add to the others'.
    pub(super) omitted: Vec<SubclusterId>,
}

impl<'a> From<Element<'a>> for Merged<'a> {
    fn from(root: Element<'a>) -> Self {
        Self { root, omitted: Vec::new() }
    }
}

pub(super) fn by_rule<'a>(rule: &Rule, parts: Vec<Part<'a>>) -> Option<Merged<'a>> {
    rule.merge(parts.into_iter().map(|part| part.root).collect()).map(Merged::from)
}

impl Answers {
    pub(super) fn bytes(&self) -> usize {
        self.replies.iter().map(|(.., reply)| reply.body().len()).sum()
    }

    /// The reply has the head of the first readable answer, and names the sub-clusters that are not in it.
    /// `None` if no answer is readable, or if `combine` gives nothing.
    pub(super) fn merge(&self, combine: impl for<'a> FnOnce(Vec<Part<'a>>) -> Option<Merged<'a>>) -> Option<Reply> {
        let (mut parts, mut missing, mut first) = (Vec::new(), self.missing.clone(), None);
        for (subcluster, size, reply) in &self.replies {
            match Document::parse(self.format, reply.body(), self.root) {
                Ok(Document { root, wrapped }) => {
                    first.get_or_insert((reply, wrapped));
                    parts.push(Part { subcluster, size: *size, root });
                }
                Err(error) => {
                    tracing::warn!(%subcluster, %error, "a ResourceManager's REST answer is unreadable");
                    missing.push(subcluster.clone());
                }
            }
        }
        let (first, wrapped) = first?;
        let (mut reply, Merged { mut root, omitted }) = (first.clone(), combine(parts)?);
        let left_out =
            [("plait-missing", "missingSubClusters", missing), ("plait-omitted", "omittedSubClusters", omitted)];
        for (header, field, ids) in left_out.iter().filter(|(.., ids)| !ids.is_empty()) {
            let ids: Vec<_> = ids.iter().map(SubclusterId::as_str).collect();
            root.children_mut().extend(ids.iter().map(|id| Element::string(self.format, field, id).listed()));
            set_header(reply.headers_mut(), *header, ids.join(", "));
        }
        Some(reply.map(|_| Document { root, wrapped }.write().into()))
    }
}
