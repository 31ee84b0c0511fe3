//! One caller's request on its way to the ResourceManagers, with the caller's identity.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use bytes::Bytes;
use http::header::{self, AsHeaderName, HeaderMap, HeaderValue};
use http::{Method, Request, StatusCode, Version};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use plait_ipc::{Budget, CallError, Caller, Exception, Identity, class};
use plait_policy::SubclusterId;
use tokio::time::timeout;

use super::document::{Document, Format};
use super::reply::{self, Fault, Outcome, Reply};
use super::routes::{Route, Treatment};
use super::{Port, query, sign_in};
use crate::{Error, Failure, Health, Router, Upstream, User};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// 100,000 running applications come to about half of this in XML.
pub(super) const MAX_REPLY_BYTES: usize = 1 << 30;
const USER_NAME: &str = "user.name";
/// Who a caller without a name is to Hadoop, unless `hadoop.http.staticuser.user` says otherwise.
const NAMELESS: &str = "dr.who";
const FORWARDED_FOR: &str = "x-forwarded-for";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The core knows an RM's refusal as an exception. These classes stand for the statuses that it must tell apart.
pub(super) const NOT_FOUND: &str = "NotFoundException";
pub(super) const BAD_REQUEST: &str = "BadRequestException";
const OTHER_REFUSAL: &str = "WebApplicationException";

pub(super) struct Call<'r> {
    pub(super) router: &'r Router,
    pub(super) route: Route,
    pub(super) user: User,
    /// The format of the answer.
    pub(super) format: Format,
    /// As it goes to an RM.
    pub(super) request: Request<Bytes>,
    /// Each RM's latest refusal as it came, for the caller to get if that is how the call ends.
    refusals: Mutex<Vec<(SubclusterId, Reply)>>,
}

impl<'r> Call<'r> {
    pub(super) async fn admit(
        port: &'r Port,
        caller: Option<&Caller>,
        route: Route,
        request: Request<Body>,
        format: Format,
    ) -> Result<Self, Fault> {
        let (router, (mut head, body)) = (&*port.router, request.into_parts());
        let peer = head.extensions.remove::<ConnectInfo<SocketAddr>>();
        let mut request =
            Request::from_parts(head, read_body(body, router.limits().request_bytes, &port.budget).await?);
        request.extensions_mut().clear();
        *request.version_mut() = Version::HTTP_11;
        if request.method() == Method::HEAD {
            *request.method_mut() = Method::GET;
        }
        let is_options = request.method() == Method::OPTIONS;
        let headers = request.headers_mut();
        reply::drop_connection_headers(headers);
        if !matches!(route.treatment, Treatment::JobPage) {
            // Answers are read and edited, so they must come plain, and all in one format.
            headers.remove(header::ACCEPT_ENCODING);
            // Stock clients sign in with OPTIONS, and fail on the 204 that an RM gives it when asked for JSON.
            if route.is_api && !is_options {
                headers.insert(header::ACCEPT, HeaderValue::from_static(format.media_type()));
            }
        }
        if let Some(ConnectInfo(peer)) = peer {
            let hops = match header_text(headers, FORWARDED_FOR) {
                "" => peer.ip().to_string(),
                earlier => format!("{earlier},{}", peer.ip()),
            };
            reply::set_header(headers, FORWARDED_FOR, hops);
        }
        let identity = match caller {
            Some(caller) => sign_in::act_for(caller, &mut request),
            None => identify(&mut request),
        };
        let user = router.admit(&identity, route.treatment.cost(), request.body().len()).await?;
        Ok(Self { router, route, user, format, request, refusals: Mutex::default() })
    }

    pub(super) fn parameter(&self, name: &str) -> Option<String> {
        query::values(self.request.uri(), name).next().map(String::from)
    }

    /// The request's body, if its type is one that an RM reads.
    pub(super) fn document(&self, root: &str) -> Result<Document<'_>, Fault> {
        let format = Format::of_media_type(header_text(self.request.headers(), header::CONTENT_TYPE));
        let unsupported = || {
            Fault::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the Content-Type must be application/json or application/xml",
            )
        };
        Document::parse(format.ok_or_else(unsupported)?, self.request.body(), root).map_err(Fault::unreadable)
    }

    /// The request with another body.
    pub(super) fn with_body(&self, document: &Document) -> Request<Bytes> {
        self.request.clone().map(|_| document.write().into())
    }

    /// The request with that body, and with the queue in it renamed.
    pub(super) fn with_queue(&self, body: &Document, renamed: Option<String>) -> Request<Bytes> {
        let mut body = body.clone();
        if let Some(queue) = renamed {
            body.root.put("queue", &queue);
        }
        self.with_body(&body)
    }

    /// The request, with the name that its `queue` parameter has in that sub-cluster.
    pub(super) fn with_queue_parameter_for(&self, upstream: &Upstream) -> Request<Bytes> {
        let mut request = self.request.clone();
        if let Some(queue) =
            self.parameter("queue").and_then(|queue| self.router.queue_in(&self.user, &queue, &upstream.id))
        {
            query::set(&mut request, "queue", &queue);
        }
        request
    }

    pub(super) async fn forward(&self, upstream: Arc<Upstream>) -> Result<Reply, CallError> {
        self.send(upstream, self.request.clone()).await
    }

    /// Any status is an answer.
    pub(super) async fn fetch(&self, upstream: &Upstream, request: Request<Bytes>) -> Result<Reply, CallError> {
        // A restarting RM opens its web port before it has recovered its applications, and its client port after.
        if let Health::Down(cause) = upstream.health() {
            return Err(CallError::NotSent(cause));
        }
        upstream.guard(upstream.web.fetch(request, MAX_REPLY_BYTES, self.router.limits().call_timeout)).await
    }

    /// Any status but 2xx is a refusal.
    pub(super) async fn send(&self, upstream: Arc<Upstream>, request: Request<Bytes>) -> Result<Reply, CallError> {
        let reply = self.fetch(&upstream, request).await?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let exception = exception_for(&reply);
        let mut refusals = self.refusals.lock();
        refusals.retain(|(id, _)| *id != upstream.id);
        refusals.push((upstream.id.clone(), reply));
        Err(exception.into())
    }

    /// The RM's own answer, if the fault is that an RM refused.
    pub(super) fn refusal_behind(&self, fault: Fault) -> Outcome {
        let Fault::Core(Error::Upstream(Failure { subcluster, error: CallError::Remote(_) })) = &fault else {
            return Err(fault);
        };
        let refusal = self.refusals.lock().iter().find(|(id, _)| id == subcluster).map(|(_, reply)| reply.clone());
        refusal.ok_or(fault)
    }

    pub(super) async fn in_room(&self, merged: impl Future<Output = Outcome>) -> Outcome {
        let uri = self.request.uri();
        let place =
            self.router.room.take((self.user.name(), uri.path(), uri.query(), self.format.media_type())).await?;
        Ok(merged.await?.map(|body| place.fill(body)))
    }

    pub(super) async fn at_any(&self) -> Outcome {
        Ok(self.router.at_any(|upstream| self.forward(upstream)).await?)
    }

    /// The view of one sub-cluster.
    pub(super) async fn at_named(&self, id: String) -> Outcome {
        if self.route.treatment.needs_routing() {
            return Err(Fault::bad_request(format!(
                "Plait picks the sub-cluster for this call; leave {} out",
                query::SUBCLUSTER
            )));
        }
        let named = [self.router.federation().upstream(id.trim())?.clone()];
        Ok(self.router.at_holder(&named, |_| false, |upstream| self.forward(upstream)).await?)
    }
}

pub(super) fn header_text(headers: &HeaderMap, name: impl AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn read_body(mut body: Body, limit: usize, budget: &Budget) -> Result<Bytes, Fault> {
    let (mut read, mut charge) = (Vec::new(), budget.open());
    let collect = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Fault::bad_request(format!("the body could not be read: {error}")))?;
            read.extend_from_slice(&frame.into_data().unwrap_or_default());
            if read.len() > limit {
                let advice = format!("this Router takes requests of at most {limit} bytes");
                return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, advice));
            }
            if read.len() > Budget::FREE_BYTES && !charge.raise_to(read.capacity()) {
                return Err(Fault::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too many large requests are arriving at once",
                ));
            }
        }
        Ok(())
    };
    let late = |_| Fault::new(StatusCode::REQUEST_TIMEOUT, format!("the body did not come within {BODY_TIMEOUT:?}"));
    timeout(BODY_TIMEOUT, collect).await.map_err(late)??;
    let body = if read.len() > Budget::FREE_BYTES { charge.attach(read.into()) } else { read.into() };
    Ok(body.slice(if body.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }..))
}

/// With simple authentication, an RM answers `user.name` with a cookie that only it can check. So the name in such a
/// cookie goes on as `user.name`, which every RM takes.
fn identify(request: &mut Request<Bytes>) -> Identity {
    let mut name = query::values(request.uri(), USER_NAME).next().map(String::from);
    if let Some(remembered) = name_in_cookie(request.headers()) {
        request.headers_mut().remove(header::COOKIE);
        query::set(request, USER_NAME, name.get_or_insert(remembered));
    }
    let name = name.unwrap_or_else(|| NAMELESS.to_owned());
    match query::values(request.uri(), "doAs").next() {
        Some(effective) => Identity::User { effective: effective.into(), real: Some(name) },
        None => Identity::user(name),
    }
}

fn name_in_cookie(headers: &HeaderMap) -> Option<String> {
    let mut cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    let token = cookies.find_map(|cookie| cookie.trim().strip_prefix("hadoop.auth="))?.trim_matches('"');
    let field = |prefix| token.split('&').find_map(|field| field.strip_prefix(prefix));
    field("t=")?.starts_with("simple").then_some(field("u=")?.to_owned())
}

pub(super) fn exception_for(refusal: &Reply) -> Exception {
    const NO_APPLICATION: [&str; 4] =
        ["app with id", "Application with id", "ApplicationNotFoundException", "absent application"];
    let message = reply::message_of(refusal);
    let class = match refusal.status() {
        _ if NO_APPLICATION.iter().any(|words| message.contains(words)) => class::APPLICATION_NOT_FOUND,
        // What it did not find may well be the application.
        StatusCode::INTERNAL_SERVER_ERROR if is_broken_404(refusal.body()) => class::APPLICATION_NOT_FOUND,
        StatusCode::NOT_FOUND => NOT_FOUND,
        StatusCode::BAD_REQUEST => BAD_REQUEST,
        _ => OTHER_REFUSAL,
    };
    Exception::new(class, message)
}

/// Before Hadoop 3.5, an RM fails while it writes a 404 in XML. Hadoop 3 then sends nothing, and Hadoop 2 Jetty's page.
fn is_broken_404(body: &[u8]) -> bool {
    body.is_empty() || memchr::memmem::find(body, b"<title>Error 500 STREAM</title>").is_some()
}

/// Whether an RM said that it does not have what was asked for.
pub(super) fn is_denial(error: &CallError) -> bool {
    error.is(NOT_FOUND) || error.is(class::APPLICATION_NOT_FOUND)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hadoop_versions_way_of_not_finding_an_application_is_understood() {
        let refusal =
            |status, media_type, body: &str| exception_for(&reply::own(status, media_type, body.into())).class;
        let of_3_5 =
            r#"{"RemoteException":{"message":"Application with id 'application_1_0001' doesn't exist in RM."}}"#;
        let page = |title| format!("<html><head><title>Error 500 {title}</title>");
        let failed = StatusCode::INTERNAL_SERVER_ERROR;

        assert_eq!(refusal(failed, "text/html", &page("STREAM")), class::APPLICATION_NOT_FOUND);
        assert_eq!(refusal(failed, "text/html", ""), class::APPLICATION_NOT_FOUND);
        assert_eq!(refusal(StatusCode::NOT_FOUND, "application/json", of_3_5), class::APPLICATION_NOT_FOUND);
        assert_eq!(refusal(failed, "text/html", &page("Java heap space")), OTHER_REFUSAL);
    }
}
