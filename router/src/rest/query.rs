//! Reads and edits the query of a request. Parameters that are not edited keep their spelling.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Request, Uri};

/// Sends a request to one sub-cluster, unmerged. Hadoop's own tools use the same name.
pub(super) const SUBCLUSTER: &str = "subClusterId";

pub(super) fn values<'u>(uri: &'u Uri, name: &str) -> impl Iterator<Item = Cow<'u, str>> {
    let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    pairs.filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
}

/// Gives a parameter this value alone.
pub(super) fn set(request: &mut Request<Bytes>, name: &str, value: &str) {
    let has_name = |pair: &str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key == name);
    let others: Vec<_> = request.uri().query().unwrap_or_default().split('&').filter(|pair| !has_name(pair)).collect();
    let query = form_urlencoded::Serializer::new(others.join("&")).append_pair(name, value).finish();
    set_target(request, format!("{}?{query}", request.uri().path()));
}

pub(super) fn set_path(request: &mut Request<Bytes>, path: &str) {
    set_target(request, request.uri().query().map_or_else(|| path.to_owned(), |query| format!("{path}?{query}")));
}

/// The parts were valid, so only a target past 64 KiB is not. No RM takes the old one either.
fn set_target(request: &mut Request<Bytes>, target: String) {
    if let Ok(target) = Uri::try_from(target) {
        *request.uri_mut() = target;
    }
}
