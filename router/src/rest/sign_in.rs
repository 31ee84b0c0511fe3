//! Who is calling a secure Router's web port, and what of that caller's request may reach an RM.

use std::net::SocketAddr;

use axum::extract::Request;
use bytes::Bytes;
use http::header::{self, HeaderMap};
use http::{StatusCode, Uri};
use plait_ipc::{Caller, Identity, token};

use super::reply::{Fault, set_header};
use super::{Port, query};
use crate::Error;

const TOKEN_HEADERS: [&str; 2] = ["x-hadoop-delegation-token", "hadoop-yarn-auth-delegation-token"];
const TOKEN_PARAMETER: &str = "delegation";
const PROXY_PARAMETER: &str = "doas";
/// What an RM's sign-in filter reads. `op` would make it issue a token of its own.
const FILTER_PARAMETERS: [&str; 4] = [TOKEN_PARAMETER, PROXY_PARAMETER, "user.name", "op"];

impl Port {
    /// Adds to `answer` the headers that the reply must carry, whatever it is.
    pub(super) async fn sign_in(
        &self,
        headers: &HeaderMap,
        uri: &Uri,
        peer: SocketAddr,
        answer: &mut HeaderMap,
    ) -> Result<Caller, Fault> {
        let router = &self.router;
        let remembered = router.caller_in_cookie(headers, peer)?;
        if let Some(text) = offered_token(headers, uri) {
            let token = token::from_text(&text).ok_or(Error::Denied("the delegation token is malformed".to_owned()))?;
            let user = router.held_token(&token).await.map_err(forbidding)?.0.owner;
            return Ok(Caller { user, real_user: None, token: Some(token), principal: None, peer });
        }
        let caller = match (router.negotiate(headers, peer).await?, remembered) {
            (Some((caller, proof)), _) => {
                set_header(answer, header::WWW_AUTHENTICATE, proof);
                set_header(answer, header::SET_COOKIE, router.cookie_for(&caller, self.tls).unwrap_or_default());
                caller
            }
            (None, Some(caller)) => caller,
            (None, None) => {
                set_header(answer, header::WWW_AUTHENTICATE, "Negotiate".to_owned());
                let advice = "Authentication required: run kinit, and pass curl --negotiate -u :";
                return Err(Fault::new(StatusCode::UNAUTHORIZED, advice));
            }
        };
        let acted_for =
            parameter(uri, PROXY_PARAMETER).map(|name| router.federation().terms.user(&name)).transpose()?;
        let Some(user) = acted_for.filter(|user| *user != caller.user) else { return Ok(caller) };
        let caller = Caller { real_user: Some(caller.user.clone()), user, ..caller };
        router.check_proxy_user(&caller).await?;
        Ok(caller)
    }
}

fn forbidding(error: Error) -> Error {
    if let Error::InvalidToken(cause) = error { Error::Denied(cause.to_owned()) } else { error }
}

fn parameter(uri: &Uri, name: &str) -> Option<String> {
    query::pairs(uri).find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty()).map(|it| it.1.into())
}

fn offered_token(headers: &HeaderMap, uri: &Uri) -> Option<String> {
    let in_header = TOKEN_HEADERS.iter().find_map(|name| headers.get(*name)?.to_str().ok());
    in_header.map(str::to_owned).or_else(|| parameter(uri, TOKEN_PARAMETER))
}

/// Takes out all that an RM could read as a name or a proof, and has the request made as the caller.
pub(super) fn act_for(caller: &Caller, request: &mut Request<Bytes>) -> Identity {
    let headers = request.headers_mut();
    for name in TOKEN_HEADERS.into_iter().chain(["authorization", "cookie"]) {
        headers.remove(name);
    }
    // Java's comparison of names folds some other letters into ASCII ones.
    let is_harmless = |name: &str| name.is_ascii() && !FILTER_PARAMETERS.iter().any(|it| name.eq_ignore_ascii_case(it));
    query::retain(request, is_harmless);
    request.extensions_mut().insert(caller.identity());
    caller.identity()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_another_name_or_proof_reaches_an_rm() {
        let peer = SocketAddr::from(([127, 0, 0, 1], 1));
        let caller = Caller { user: "alice".into(), real_user: None, token: None, principal: None, peer };
        let target =
            "/apps?DOAS=yarn&do%41s=yarn&doa%C5%BF=yarn&limit=1;doAs=yarn&op=GETDELEGATIONTOKEN&user.name=yarn";
        let mut request = http::Request::get(target).header("Cookie", "hadoop.auth=x").body(Bytes::new()).unwrap();
        assert_eq!(act_for(&caller, &mut request), Identity::user("alice"));
        assert_eq!(request.uri(), "/apps?limit=1%3BdoAs%3Dyarn");
        assert!(request.headers().is_empty());
    }
}
