//! Tracking URLs. An RM points them at its own web proxy, but an AM trusts only the Routers'.

use crate::Router;

impl Router {
    /// The Router's form of a tracking URL, if that leads through an RM's web proxy.
    pub fn tracking_url(&self, url: &str) -> Option<String> {
        proxy_path(url).map(|path| format!("{}{path}", self.web_url))
    }

    pub fn web_url(&self) -> &str {
        &self.web_url
    }
}

/// What follows the host, if the URL leads through a web proxy.
pub(crate) fn proxy_path(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://"))?;
    Some(&rest[rest.find('/')?..]).filter(|path| path.starts_with("/proxy/application_"))
}
