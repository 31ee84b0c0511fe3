//! A client of a ResourceManager's web port, which finds the active one of an HA pair.

mod spnego;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use plait_proto::root_cause;
use plait_proto::{site::Spnego, tls::Trust};
use tokio::time::{Instant, timeout, timeout_at};

use self::spnego::Negotiator;
use crate::kerberos::Login;
use crate::{CallError, Endpoints, Identity, SendBy, send_by};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Below the minute after which Hadoop's web server closes an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 64;

/// A failure comes with whether the request may have run.
type Attempt = Result<Response<Incoming>, (bool, String)>;

/// Its clones share their connections, and what they learn about which ResourceManager is active.
#[derive(Debug, Clone)]
pub struct WebClient {
    urls: Endpoints,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    negotiator: Option<Arc<Negotiator>>,
}

impl WebClient {
    /// Takes `http://host:port` or `https://host:port` for each ResourceManager of one cluster.
    pub fn new(urls: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::secure(urls, &Trust::default(), None)
    }

    pub(crate) fn secure(
        urls: impl IntoIterator<Item = impl AsRef<str>>,
        trust: &Trust,
        spnego: Option<(Arc<Login>, Spnego)>,
    ) -> Self {
        let urls = Endpoints::new(urls.into_iter().map(|url| url.as_ref().trim_end_matches('/').to_owned()));
        let uses_tls = urls.addresses().iter().any(|url| url.starts_with("https:"));
        let tls = if uses_tls { trust.client() } else { Trust::nobody().client() };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .build(connector.wrap_connector(tcp));
        Self { urls, client, negotiator: spnego.map(|(login, port)| Arc::new(Negotiator::new(login, port))) }
    }

    /// Of the ResourceManager that was last found active.
    pub fn base_url(&self) -> &str {
        self.urls.addresses().get(self.urls.active()).map_or("", String::as_str)
    }

    /// Sends a request, whose URI is a path and a query, and waits for the head of the answer. Any status is an
    /// answer, but for a standby's redirect. Only a GET or HEAD is ever sent again after it may have run.
    ///
    /// A standby answers `/ws/v1/cluster/info`, `/conf` and `/proxy/` itself.
    ///
    /// The request is made as the [`Identity`] among its extensions. Without one, it goes as it is.
    pub async fn send(&self, mut request: Request<Bytes>, limit: Duration) -> Result<Response<Incoming>, CallError> {
        self.name_caller(&mut request)?;
        let deadline = Instant::now() + limit;
        let (urls, first) = (self.urls.addresses(), self.urls.active());
        let mut failures = Vec::new();
        let mut may_have_run = false;
        for index in (first..urls.len()).chain(0..first) {
            let url = &urls[index];
            let attempt =
                timeout_at(deadline, self.exchange(addressed(&request, url)?, request.extensions().get())).await;
            let (ran, failure) = match attempt {
                Ok(Ok(response)) if is_from_standby(&response, request.uri()) => (false, "it is a standby".into()),
                Ok(Ok(response)) => {
                    self.urls.set_active(index);
                    return Ok(response);
                }
                Ok(Err(failure)) => failure,
                Err(_) => (true, format!("no answer in {limit:?}")),
            };
            failures.push(format!("{url}: {failure}"));
            may_have_run |= ran;
            if Instant::now() >= deadline || (ran && !matches!(*request.method(), Method::GET | Method::HEAD)) {
                // So that one that hangs is not asked first for ever.
                self.urls.set_active((index + 1) % urls.len());
                break;
            }
        }
        let failures = failures.join("; ");
        Err(if may_have_run { CallError::Unanswered(failures) } else { CallError::NotSent(failures) })
    }

    /// The name goes first, because a server takes the first of several.
    fn name_caller(&self, request: &mut Request<Bytes>) -> Result<(), CallError> {
        let Some(Identity::User { effective, .. }) = request.extensions().get() else { return Ok(()) };
        let key = self.negotiator.as_ref().map_or(Ok("user.name"), |negotiator| negotiator.proxy_parameter())?;
        let name = form_urlencoded::Serializer::new(String::new()).append_pair(key, effective).finish();
        let rest = request.uri().query().map_or_else(String::new, |query| format!("&{query}"));
        let target = format!("{}?{name}{rest}", request.uri().path());
        *request.uri_mut() =
            target.parse().map_err(|error| CallError::NotSent(format!("the URL is unfit: {error}")))?;
        Ok(())
    }

    async fn exchange(&self, request: Request<Full<Bytes>>, caller: Option<&Identity>) -> Attempt {
        let send = |request| self.attempt(request);
        match (&self.negotiator, caller) {
            (Some(negotiator), Some(Identity::Own | Identity::User { .. })) => negotiator.sign(request, send).await,
            _ => send(request).await,
        }
    }

    async fn attempt(&self, request: Request<Full<Bytes>>) -> Attempt {
        let answer = send_by::if_in_time(request, |request| self.client.request(request)).await;
        answer.ok_or_else(|| (false, SendBy::MISSED.into()))?.map_err(|error| (!error.is_connect(), root_cause(&error)))
    }

    /// As [`Self::send`], but also reads a body of at most `max_bytes` within the same time.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        max_bytes: usize,
        limit: Duration,
    ) -> Result<Response<Bytes>, CallError> {
        let began = Instant::now();
        let (head, body) = self.send(request, limit).await?.into_parts();
        let failure =
            match timeout(limit.saturating_sub(began.elapsed()), Limited::new(body, max_bytes).collect()).await {
                Ok(Ok(body)) => return Ok(Response::from_parts(head, body.to_bytes())),
                Ok(Err(error)) => root_cause(&*error),
                Err(_) => format!("no whole answer in {limit:?}"),
            };
        Err(CallError::Unanswered(format!("{}: {failure}", self.base_url())))
    }
}

fn addressed(request: &Request<Bytes>, url: &str) -> Result<Request<Full<Bytes>>, CallError> {
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let mut addressed = Request::new(Full::new(request.body().clone()));
    *addressed.uri_mut() =
        format!("{url}{path}").parse().map_err(|error| CallError::NotSent(format!("{url}: {error}")))?;
    *addressed.method_mut() = request.method().clone();
    *addressed.headers_mut() = request.headers().clone();
    addressed.headers_mut().remove(header::HOST);
    if let Some(&send_by) = request.extensions().get::<SendBy>() {
        addressed.extensions_mut().insert(send_by);
    }
    Ok(addressed)
}

/// A standby points to the same path on the active one, or says to try later if it knows of none.
fn is_from_standby(response: &Response<Incoming>, asked: &Uri) -> bool {
    let location = || Uri::try_from(response.headers().get(header::LOCATION)?.as_bytes()).ok();
    response.status() == StatusCode::TEMPORARY_REDIRECT && location().is_none_or(|to| to.path() == asked.path())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const LONG: Duration = Duration::from_secs(60);
    const OK: &str = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\nactive";

    /// Gives the same bytes to every request, and counts them.
    async fn server(answer: &'static str) -> (String, Arc<AtomicUsize>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
        let counted = requests.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                assert!(socket.read(&mut [0; 4096]).await.unwrap() > 0);
                counted.fetch_add(1, SeqCst);
                socket.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        (url, requests)
    }

    fn request(method: Method) -> Request<Bytes> {
        Request::builder().method(method).uri("/ws/v1/cluster/apps?limit=1").body(Bytes::new()).unwrap()
    }

    #[tokio::test]
    async fn standbys_are_passed_over_once() {
        let (waiting, asked) = server("HTTP/1.1 307 x\r\nRefresh: 5;url=x\r\nConnection: close\r\n\r\n").await;
        let (pointing, _) = server("HTTP/1.1 307 x\r\nLocation: http://b/ws/v1/cluster/apps?limit=1\r\n\r\n").await;
        let client = WebClient::new([&waiting, &pointing, &server(OK).await.0]);
        for _ in 0..2 {
            assert_eq!(client.fetch(request(Method::POST), 6, LONG).await.unwrap().body(), "active");
        }
        assert_eq!(asked.load(SeqCst), 1);
        let alone = WebClient::new([waiting]).send(request(Method::POST), LONG).await;
        assert!(matches!(alone, Err(CallError::NotSent(why)) if why.contains("standby")));
    }

    #[tokio::test]
    async fn a_write_that_may_have_run_is_not_sent_again_but_a_read_is() {
        let ((hangs_up, _), (active, asked)) = (server("").await, server(OK).await);
        let write = WebClient::new([&hangs_up, &active]).send(request(Method::POST), LONG).await;
        assert!(matches!(write, Err(CallError::Unanswered(_))));
        assert_eq!(asked.load(SeqCst), 0);
        assert!(WebClient::new([&hangs_up, &active]).send(request(Method::GET), LONG).await.is_ok());
    }

    #[tokio::test]
    async fn other_redirects_are_answers_and_a_body_past_the_limit_is_not() {
        let (url, _) = server("HTTP/1.1 307 x\r\nLocation: http://history/app\r\n\r\n").await;
        assert_eq!(WebClient::new([url]).send(request(Method::GET), LONG).await.unwrap().status(), 307);
        assert!(WebClient::new([server(OK).await.0]).fetch(request(Method::GET), 5, LONG).await.is_err());
    }
}
