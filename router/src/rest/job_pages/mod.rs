//! `/proxy/APP/`: a job's own pages, which its AM serves.
//!
//! An AM answers only the web addresses in its Hadoop settings, and sends anyone else to `/proxy/redirect/` at one of
//! them. Those are the Routers with the settings of `plait site`, and its own RM without. So the Router asks the AM,
//! and if that fails, the home RM's web proxy.

mod master;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use http::header::{self, HeaderName, HeaderValue};
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use plait_ipc::{CallError, Identity, class};
use plait_proto::yarn::{ApplicationId, ApplicationReport, GetApplicationReportRequest};
use tokio::time::timeout;

use self::master::{Site, Unreached};
use super::call::Call;
use super::reply::{self, Fault};
use super::{links, query};
use crate::{Error, Repeat, Upstream, User};

const PREFIX: &str = "/proxy/";
const REDIRECTED: &str = "/proxy/redirect/";
/// Marks the Router's own requests to an AM, so that a tracking URL that leads back here ends.
const VIA: HeaderValue = HeaderValue::from_static("1.1 plait");
/// A job's owner runs its AM, so the caller's cookies and credentials stay here.
const PASSED_ON: [HeaderName; 9] = [
    header::USER_AGENT,
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::ACCEPT_CHARSET,
    header::CONTENT_TYPE,
    header::ORIGIN,
    header::ACCESS_CONTROL_REQUEST_METHOD,
    header::ACCESS_CONTROL_REQUEST_HEADERS,
];

impl Call<'_> {
    /// `source` is the address by which the AM knows this Router.
    pub(super) async fn job_page(&self, source: Option<IpAddr>, origin: &str) -> Result<Response<Body>, Fault> {
        if self.request.headers().get_all(header::VIA).iter().any(|via| via == VIA) {
            return Err(Fault::new(StatusCode::LOOP_DETECTED, "the application's tracking URL leads back to a Router"));
        }
        let (name, uri) = (&self.route.names[0], self.request.uri());
        let id: ApplicationId = name.parse().map_err(|error| Fault::new(StatusCode::NOT_FOUND, format!("{error}")))?;
        let redirected = uri.path().starts_with(REDIRECTED);
        let page =
            uri.path().splitn(if redirected { 5 } else { 4 }, '/').nth(if redirected { 4 } else { 3 }).unwrap_or("");

        let (home, report) = self.report_with_tracking_url(id).await?;
        let Some(site) = tracking_url(&report).and_then(Site::parse) else {
            return Ok(redirect(format!("{origin}/cluster/app/{id}")));
        };
        let url = site.url_of(page, uri.query());
        if report.yarn_application_state().is_final() {
            return Ok(redirect(links::moved(&url, origin).unwrap_or(url)));
        }

        let limit = self.router.limits().call_timeout;
        let direct = timeout(limit, site.fetch(&url, self.request_for_master(), source)).await;
        let response = match direct.unwrap_or(Err(Unreached::Silent)) {
            Ok(response) => response,
            // The RM's proxy follows an AM's redirect, so asking it again would go round in a circle.
            Err(cause) if redirected || !cause.leaves_hope(self.request.method()) => return Err(unreached(id, &cause)),
            Err(cause) => self.through(&home, id, page).await.map_err(|_| unreached(id, &cause))?,
        };
        let mut response = response.map(|body| while_it_flows(body, limit));
        site.bring_back(response.headers_mut(), &format!("{origin}{PREFIX}{id}"));
        reply::pass_on(response.headers_mut(), origin);
        if self.router.is_secure() {
            confine(response.headers_mut(), report.user != self.user.name());
        }
        Ok(response)
    }

    /// An RM hides the URL from a caller who may not view the application. Its own proxy serves such a caller all the
    /// same, and leaves it to the AM what to show.
    async fn report_with_tracking_url(&self, id: ApplicationId) -> Result<(Arc<Upstream>, ApplicationReport), Error> {
        let seen = self.report_for(&self.user, id).await?;
        if seen.1.host != "N/A" || tracking_url(&seen.1).is_some() || seen.1.user == self.user.name() {
            return Ok(seen);
        }
        self.report_for(&self.router.user(&Identity::user(&seen.1.user)), id).await
    }

    async fn report_for(&self, user: &User, id: ApplicationId) -> Result<(Arc<Upstream>, ApplicationReport), Error> {
        let request = &GetApplicationReportRequest { application_id: id };
        let asked = self.router.at_home(user, id, Repeat::Safe, |home| async move {
            let report = user.call(&home, request).await?.application_report;
            Ok((home, report))
        });
        match asked.await {
            Err(error) if error.is(class::APPLICATION_NOT_FOUND) => Err(Error::ApplicationNotFound(id)),
            outcome => Ok(outcome?.0),
        }
    }

    fn request_for_master(&self) -> Request<Bytes> {
        let mut request = self.request.clone();
        let passed = self.request.headers().iter().filter(|(name, _)| PASSED_ON.contains(name));
        *request.headers_mut() = passed.map(|(name, value)| (name.clone(), value.clone())).collect();
        let user: String = form_urlencoded::byte_serialize(self.user.name().as_bytes()).collect();
        reply::set_header(request.headers_mut(), header::COOKIE, format!("proxy-user={user}"));
        request.headers_mut().insert(header::VIA, VIA);
        request
    }

    async fn through(&self, home: &Upstream, id: ApplicationId, page: &str) -> Result<Response<Incoming>, CallError> {
        let mut request = self.request.clone();
        query::set_path(&mut request, &format!("{PREFIX}{id}/{page}"));
        home.guard(home.web.send(request, self.router.limits().call_timeout)).await
    }
}

impl Unreached {
    /// Whether the RM's proxy may fare better, and may be asked without doing a thing twice.
    fn leaves_hope(&self, method: &Method) -> bool {
        match self {
            Self::Distrusted | Self::Tls | Self::Connect(_) => true,
            Self::Failed(_) => method == Method::GET,
            Self::Silent | Self::Forbidden(_) | Self::Circular => false,
        }
    }
}

/// Passes a body on as it comes, and breaks it off after a silence of `limit`.
fn while_it_flows(body: Incoming, limit: Duration) -> Body {
    Body::from_stream(stream::try_unfold(body.into_data_stream(), move |mut chunks| async move {
        let chunk = timeout(limit, chunks.try_next()).await??;
        Ok::<_, BoxError>(chunk.map(|chunk| (chunk, chunks)))
    }))
}

/// A job's pages share the REST API's origin, where their scripts could act as whoever looks at them.
fn confine(headers: &mut http::HeaderMap, is_anothers: bool) {
    headers.remove(header::SET_COOKIE);
    headers.remove(header::WWW_AUTHENTICATE);
    headers.remove("service-worker-allowed");
    if is_anothers {
        headers.append(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox allow-scripts"));
    }
}

fn tracking_url(report: &ApplicationReport) -> Option<&str> {
    Some(report.original_tracking_url().trim()).filter(|url| !matches!(*url, "" | "N/A"))
}

fn redirect(url: String) -> Response<Body> {
    let mut reply = reply::own(StatusCode::FOUND, "text/plain; charset=utf-8", format!("This page is at {url}\n"));
    reply::set_header(reply.headers_mut(), header::LOCATION, url);
    reply.map(Body::from)
}

fn unreached(id: ApplicationId, cause: &Unreached) -> Fault {
    Fault::new(StatusCode::BAD_GATEWAY, format!("cannot get the pages of {id} from its master: {cause}"))
}
