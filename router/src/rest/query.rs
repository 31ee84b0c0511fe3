//! Reads and edits the query of a request. Parameters that are not edited keep their spelling.

use std::borrow::Cow;

use bytes::Bytes;
use http::{Request, Uri};

/// Sends a request to one sub-cluster, unmerged. Hadoop's own tools use the same name.
pub(super) const SUBCLUSTER: &str = "subClusterId";

pub(super) fn pairs(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

pub(super) fn values<'u>(uri: &'u Uri, name: &str) -> impl Iterator<Item = Cow<'u, str>> {
    pairs(uri).filter(move |(key, value)| key == name && !value.is_empty()).map(|(_, value)| value)
}

/// Gives a parameter this value alone.
pub(super) fn set(request: &mut Request<Bytes>, name: &str, value: &str) {
    let has_name = |pair: &str| form_urlencoded::parse(pair.as_bytes()).any(|(key, _)| key == name);
    let others: Vec<_> = request.uri().query().unwrap_or_default().split('&').filter(|pair| !has_name(pair)).collect();
    let query = form_urlencoded::Serializer::new(others.join("&")).append_pair(name, value).finish();
    set_target(request, format!("{}?{query}", request.uri().path()));
}

/// Writes the query anew from the parameters that are kept, so that no other parser can find more in it.
pub(super) fn retain(request: &mut Request<Bytes>, keeps: impl Fn(&str) -> bool) {
    let kept = pairs(request.uri()).filter(|(name, _)| keeps(name));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish();
    let path = request.uri().path().to_owned();
    // If the new query is too long, none is left.
    set_target(request, path.clone());
    if !query.is_empty() {
        set_target(request, format!("{path}?{query}"));
    }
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
