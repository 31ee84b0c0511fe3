//! Signs requests in to a web port that demands Kerberos. A ticket buys a cookie, which serves until it is refused.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, header};
use http_body_util::Full;
use parking_lot::Mutex;
use plait_proto::site::Spnego;

use super::Attempt;
use crate::kerberos::{self, Login};
use crate::{Exception, class};

#[derive(Debug)]
pub(super) struct Negotiator {
    login: Arc<Login>,
    port: Spnego,
    /// By host, of which a cluster has a few.
    cookies: Mutex<HashMap<String, HeaderValue>>,
}

impl Negotiator {
    pub(super) fn new(login: Arc<Login>, port: Spnego) -> Self {
        Self { login, port, cookies: Mutex::default() }
    }

    /// The query parameter that names whom we act for.
    pub(super) fn proxy_parameter(&self) -> Result<&'static str, Exception> {
        let cause = "its web port takes no proxy users, so it would see the Router in place of the caller; \
                     turn yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled on";
        if self.port.heeds_proxies { Ok("doAs") } else { Err(Exception::new(class::AUTHORIZATION, cause)) }
    }

    /// The cookie stands for our own principal, so it is taken out of the answer.
    pub(super) async fn sign<F: Future<Output = Attempt>>(
        &self,
        mut request: Request<Full<Bytes>>,
        send: impl Fn(Request<Full<Bytes>>) -> F,
    ) -> Attempt {
        let host = request.uri().host().unwrap_or_default().to_owned();
        let cookie = self.cookies.lock().get(&host).cloned();
        let mut answer = None;
        if let Some(cookie) = cookie {
            let mut request = request.clone();
            request.headers_mut().insert(header::COOKIE, cookie);
            answer = Some(send(request).await?).filter(|answer| answer.status() != StatusCode::UNAUTHORIZED);
        }
        let mut answer = match answer {
            Some(answer) => answer,
            None => {
                request.headers_mut().insert(header::AUTHORIZATION, self.ticket(host.clone()).await?);
                send(request).await?
            }
        };
        let headers = answer.headers_mut();
        if let Some(cookie) = headers.get_all(header::SET_COOKIE).iter().find_map(sign_in_cookie) {
            self.cookies.lock().insert(host, cookie);
        }
        headers.remove(header::SET_COOKIE);
        headers.remove(header::WWW_AUTHENTICATE);
        Ok(answer)
    }

    async fn ticket(&self, host: String) -> Result<HeaderValue, (bool, String)> {
        let (login, server) = (self.login.clone(), self.port.principal.clone());
        let header = kerberos::aside(move || login.negotiate(&server, &host)).await;
        Ok(header.map_err(|error| (false, error.to_string()))?.try_into().expect("base64 fits in a header"))
    }
}

fn sign_in_cookie(line: &HeaderValue) -> Option<HeaderValue> {
    let pair = line.to_str().ok()?.split(';').next()?;
    pair.strip_prefix("hadoop.auth=").filter(|value| !value.trim_matches('"').is_empty())?;
    let mut cookie = HeaderValue::from_str(pair).ok()?;
    cookie.set_sensitive(true);
    Some(cookie)
}
