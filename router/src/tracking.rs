//! The URLs that an RM hands out. They name the RM, which users may not reach and which an AM may not trust.

use crate::Router;

/// The paths of an RM's web port that a Router serves too.
const SERVED: [&str; 4] = ["/proxy/application_", "/cluster/app/", "/cluster/scheduler", "/ws/v1/cluster/"];

impl Router {
    pub fn web_url(&self) -> &str {
        &self.web_url
    }
}

/// What follows the host, in a text that starts with an absolute URL.
pub(crate) fn after_host(url: &str) -> Option<&str> {
    let host_onwards = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
    let host_end =
        host_onwards.bytes().position(|byte| matches!(byte, b'/' | b'"' | b'<' | b'?')).unwrap_or(host_onwards.len());
    Some(&host_onwards[host_end..])
}

/// What follows the host, if the URL leads to something that a Router serves.
pub(crate) fn served_path(url: &str) -> Option<&str> {
    after_host(url).filter(|path| SERVED.iter().any(|served| path.starts_with(served)))
}
