//! Fetches a page from an AM. The job's owner chose its URL, so nothing about it is trusted.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap};
use http::{Method, Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream, lookup_host};
use tokio::time::timeout;

use super::{PREFIX, REDIRECTED};
use crate::rest::call::header_text;
use crate::rest::reply::set_header;
use crate::tracking::after_host;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_REDIRECTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreached {
    #[error("it does not trust this Router's address; give its nodes and its client the settings of `plait site`")]
    Distrusted,
    #[error("it serves HTTPS, with a certificate that only its ResourceManager can check")]
    Tls,
    #[error("{0} is a link-local or multicast address, which a Router does not call")]
    Forbidden(IpAddr),
    #[error("it cannot be reached: {0}")]
    Connect(#[from] io::Error),
    #[error("{0}")]
    Failed(String),
    #[error("it did not answer in time")]
    Silent,
    #[error("its redirects do not end")]
    Circular,
}

/// An application's tracking URL.
pub(super) struct Site(Uri);

impl Site {
    pub(super) fn parse(url: &str) -> Option<Self> {
        let url: Uri = if url.contains("://") { url.parse() } else { format!("http://{url}").parse() }.ok()?;
        matches!(url.scheme_str(), Some("http" | "https")).then_some(Self(url))
    }

    fn origin(&self) -> String {
        format!("{}://{}", self.0.scheme_str().unwrap_or("http"), self.0.authority().map_or("", |it| it.as_str()))
    }

    /// The URL of a page below the site.
    pub(super) fn url_of(&self, page: &str, query: Option<&str>) -> String {
        let path = match page {
            "" => self.0.path().to_owned(),
            _ => format!("{}/{page}", self.0.path().trim_end_matches('/')),
        };
        let query = [self.0.query(), query].into_iter().flatten().collect::<Vec<_>>().join("&");
        format!("{}{path}{}{query}", self.origin(), if query.is_empty() { "" } else { "?" })
    }

    /// The path of a link, if it leads to this site's server.
    fn own_path<'l>(&self, link: &'l str) -> Option<&'l str> {
        let path = link.strip_prefix(&self.origin()).unwrap_or(link);
        (path.starts_with('/') && !path.starts_with("//")).then_some(path)
    }

    /// Makes a redirect to the AM's own server lead through the Router, whose URL for the site is `base`.
    pub(super) fn bring_back(&self, headers: &mut HeaderMap, base: &str) {
        let path = self.own_path(header_text(headers, header::LOCATION)).filter(|path| !path.starts_with(PREFIX));
        let page = path.and_then(|path| path.strip_prefix(self.0.path().trim_end_matches('/')));
        if let Some(page) = page.filter(|page| page.is_empty() || page.starts_with(['/', '?', '#'])) {
            let location = [base, page].concat();
            set_header(headers, header::LOCATION, location);
        }
    }

    /// Follows the AM's redirects among its own pages, as Hadoop's proxy does, because AMs count on that.
    pub(super) async fn fetch(
        &self,
        url: &str,
        request: Request<Bytes>,
        source: Option<IpAddr>,
    ) -> Result<Response<Incoming>, Unreached> {
        if self.0.scheme_str() != Some("http") {
            return Err(Unreached::Tls);
        }
        let mut path = after_host(url).unwrap_or("/").to_owned();
        for _ in 0..MAX_REDIRECTS {
            let response = self.exchange(&path, request.clone(), source).await?;
            let location = header_text(response.headers(), header::LOCATION);
            if after_host(location).is_some_and(|path| path.starts_with(REDIRECTED)) {
                return Err(Unreached::Distrusted);
            }
            let follows = response.status().is_redirection() && request.method() == Method::GET;
            match self.own_path(location).filter(|path| follows && !path.starts_with(PREFIX)) {
                Some(next) => path = next.to_owned(),
                None => return Ok(response),
            }
        }
        Err(Unreached::Circular)
    }

    async fn exchange(
        &self,
        path: &str,
        mut request: Request<Bytes>,
        source: Option<IpAddr>,
    ) -> Result<Response<Incoming>, Unreached> {
        fn failed(error: impl ToString) -> Unreached {
            Unreached::Failed(error.to_string())
        }
        let address = format!("{}:{}", self.0.host().unwrap_or_default(), self.0.port_u16().unwrap_or(80));
        *request.uri_mut() = path.parse().map_err(failed)?;
        request.headers_mut().insert(header::HOST, address.parse().map_err(failed)?);
        let stream = TokioIo::new(connect(&address, source).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.map_err(failed)?;
        // It ends when the answer has been read or dropped.
        tokio::spawn(connection);
        sender.send_request(request.map(Full::new)).await.map_err(failed)
    }
}

async fn connect(address: &str, source: Option<IpAddr>) -> Result<TcpStream, Unreached> {
    let mut failure = io::Error::from(io::ErrorKind::NotFound);
    for target in lookup_host(address).await? {
        if is_forbidden(target.ip()) {
            return Err(Unreached::Forbidden(target.ip()));
        }
        let socket = if target.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        let reaches = |source: &IpAddr| {
            source.is_ipv4() == target.is_ipv4() && (target.ip().is_loopback() || !source.is_loopback())
        };
        if let Some(source) = source.filter(reaches) {
            socket.bind(SocketAddr::new(source, 0))?;
        }
        match timeout(CONNECT_TIMEOUT, socket.connect(target)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return Ok(stream),
            Err(error) => failure = error,
        }
    }
    Err(failure.into())
}

/// No AM lives at these. A cloud's service that hands out the Router's own credentials does.
fn is_forbidden(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_multicast(),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.is_multicast(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_lies_below_the_tracking_url() {
        let url_of = |site, page, query| Site::parse(site).unwrap().url_of(page, query);
        assert_eq!(url_of("am:4040", "", None), "http://am:4040/");
        assert_eq!(url_of("http://am/ui/", "jobs/1", Some("a=1")), "http://am/ui/jobs/1?a=1");
        assert_eq!(url_of("https://history/job?id=7", "", Some("a=1")), "https://history/job?id=7&a=1");
        assert!(Site::parse("javascript://alert").is_none());
    }

    #[test]
    fn only_links_to_the_same_server_are_its_own() {
        let site = Site::parse("http://am:80").unwrap();
        assert_eq!(site.own_path("http://am:80/jobs"), Some("/jobs"));
        assert_eq!(site.own_path("/jobs"), Some("/jobs"));
        for other in ["http://am:8080/jobs", "//other/jobs", "http://am:80@other/", ""] {
            assert_eq!(site.own_path(other), None, "{other}");
        }
    }

    #[test]
    fn only_a_redirect_below_the_tracking_url_comes_back_through_the_router() {
        let brought_back = |location: &str| {
            let mut headers = HeaderMap::from_iter([(header::LOCATION, location.parse().unwrap())]);
            Site::parse("http://am/ui").unwrap().bring_back(&mut headers, "http://plait/proxy/application_1_0001");
            header_text(&headers, header::LOCATION).to_owned()
        };
        assert_eq!(brought_back("http://am/ui/jobs"), "http://plait/proxy/application_1_0001/jobs");
        assert_eq!(brought_back("http://am/ui2/jobs"), "http://am/ui2/jobs");
    }

    #[test]
    fn link_local_addresses_are_forbidden_in_every_notation() {
        let forbidden = |ip: &str| is_forbidden(ip.parse().unwrap());
        assert!(["169.254.7.7", "::ffff:169.254.7.7", "fe80::7"].into_iter().all(forbidden));
        assert!(!["10.0.0.7", "127.0.0.1", "::1"].into_iter().any(forbidden));
    }
}
