//! Makes the addresses in an RM's answers point at this Router, as the caller named it.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, Uri, header};
use memchr::memmem;

use crate::tracking::served_path;

/// What stands before a link. Users' own text cannot look like these, because RMs escape it.
pub(super) const IN_JSON: &str = "rackingUrl\":\"";
pub(super) const IN_XML: &str = "rackingUrl>";
pub(super) const IN_HTML: &str = "href=\"";

/// `scheme://host:port` as the caller sees this Router. `None` if it names none, or what is no host.
pub(super) fn origin(headers: &HeaderMap, target: &Uri, tls: bool) -> Option<String> {
    let host = match headers.get(header::HOST) {
        Some(host) => host.to_str().ok()?,
        // HTTP/2 has it in the target.
        None => target.authority()?.as_str(),
    };
    let is_host =
        !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte));
    let behind_tls = tls || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    is_host.then(|| [if behind_tls { "https://" } else { "http://" }, host].concat())
}

/// The URL at `origin`, if it leads to something that a Router serves.
pub(super) fn moved(url: &str, origin: &str) -> Option<String> {
    served_path(url).map(|path| [origin, path].concat())
}

/// Moves each link that follows `marker`. The rest of the body is copied, never parsed.
pub(super) fn move_in(body: Bytes, marker: &str, origin: &str) -> Bytes {
    match str::from_utf8(&body).map(|text| move_all(text, marker, origin)) {
        Ok(Cow::Owned(moved)) => moved.into(),
        _ => body,
    }
}

/// The same, in pieces of `least` bytes or more. Each ends just before a marker, so no link is cut.
pub(super) fn move_in_pieces(
    mut body: Bytes,
    marker: &'static str,
    origin: String,
    least: usize,
) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let next_marker = body.get(least..).and_then(|rest| memmem::find(rest, marker.as_bytes()));
        let piece = body.split_to(next_marker.map_or(body.len(), |at| least + at));
        (!piece.is_empty()).then(|| move_in(piece, marker, &origin))
    })
}

fn move_all<'a>(body: &'a str, marker: &str, origin: &str) -> Cow<'a, str> {
    let mut moved = String::new();
    let mut copied = 0;
    for start in memmem::find_iter(body.as_bytes(), marker).map(|at| at + marker.len()) {
        if start >= copied
            && let Some(rest) = served_path(&body[start..])
        {
            moved.reserve(body.len() - copied + origin.len());
            moved.extend([&body[copied..start], origin]);
            copied = body.len() - rest.len();
        }
    }
    if copied == 0 {
        return Cow::Borrowed(body);
    }
    moved.push_str(&body[copied..]);
    Cow::Owned(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_pages_that_a_router_serves_move() {
        let body = r#"[{"trackingUrl":"http://rm:8088/proxy/application_1_0001/","originalTrackingUrl":"https://rm/cluster/app/x"},
            {"trackingUrl":"http://driver:4040","name":"\"trackingUrl\":\"http://rm/cluster/app/y"}]"#;
        let expected = body.replacen("http://rm:8088", "http://plait", 1).replacen("https://rm", "http://plait", 1);
        assert_eq!(move_all(body, IN_JSON, "http://plait"), expected);
        assert_eq!(
            move_all("<trackingUrl>http://rm/cluster/app/x</trackingUrl>", IN_XML, "http://plait"),
            "<trackingUrl>http://plait/cluster/app/x</trackingUrl>"
        );
    }

    #[test]
    fn pieces_of_any_size_join_to_the_whole_body_with_its_links_moved() {
        let body = r#"{"name":"größe","trackingUrl":"http://rm:8088/proxy/application_1_0001/"},"#.repeat(4);
        for least in 1..body.len() + 2 {
            let pieces = Vec::from_iter(move_in_pieces(body.clone().into(), IN_JSON, "http://plait".into(), least));
            assert_eq!(pieces.concat(), body.replace("rm:8088", "plait").as_bytes());
            assert!(pieces.len() > 1 || least > body.len() / 2);
        }
    }

    #[test]
    fn a_request_without_a_host_header_has_its_origin_in_its_target() {
        let origin_of = |target| origin(&HeaderMap::new(), &Uri::from_static(target), true);
        assert_eq!(origin_of("https://plait:8089/ws").unwrap(), "https://plait:8089");
        assert_eq!(origin_of("/ws"), None);
    }

    #[test]
    fn a_host_header_that_is_no_host_is_not_repeated() {
        let with_host =
            |host: &str| origin(&HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]), &Uri::default(), false);
        assert_eq!(with_host("[::1]:8089").unwrap(), "http://[::1]:8089");
        assert_eq!(with_host("a\"<b"), None);
    }
}
