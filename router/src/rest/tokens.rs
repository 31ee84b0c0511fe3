//! The three calls about delegation tokens, where the Routers mint them.

use http::{Method, StatusCode};
use plait_ipc::{Caller, token};

use super::call::{Call, header_text};
use super::document::{Document, Element};
use super::reply::{self, Fault, Outcome, Reply};
use super::routes::Treatment;

const ROOT: &str = "delegation-token";
const EXPIRES: &str = "expiration-time";
const HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";

impl Call<'_> {
    pub(super) async fn own_token(&self, caller: &Caller) -> Outcome {
        if matches!(self.route.treatment, Treatment::NewToken) {
            return self.new_token(caller).await;
        }
        let token = token::from_text(header_text(self.request.headers(), HEADER));
        let token = token.ok_or_else(|| Fault::bad_request(format!("the header {HEADER} must hold a token")))?;
        if self.request.method() == Method::DELETE {
            self.router.cancel_token(caller, &token).await?;
            return Ok(reply::own(StatusCode::OK, self.format.media_type(), String::new()));
        }
        let expires_ms = self.router.renew_token(caller, &token).await?;
        Ok(self.token_reply(vec![Element::literal(self.format, EXPIRES, expires_ms)]))
    }

    async fn new_token(&self, caller: &Caller) -> Outcome {
        let renewer = self.document(ROOT)?.root.text_at("renewer").unwrap_or_default();
        let issued = self.router.issue_token(caller, &renewer).await?;
        Ok(self.token_reply(vec![
            Element::string(self.format, "token", &token::to_text(&issued.token)),
            Element::string(self.format, "renewer", &issued.record.renewer),
            Element::string(self.format, "owner", &issued.identifier.owner),
            Element::string(self.format, "kind", &issued.token.kind),
            Element::literal(self.format, EXPIRES, issued.record.expires_ms),
            Element::literal(self.format, "max-validity", issued.identifier.max_date),
        ]))
    }

    fn token_reply(&self, fields: Vec<Element<'_>>) -> Reply {
        let body = Document { root: Element::record(self.format, ROOT, fields), wrapped: false }.write();
        reply::own(StatusCode::OK, self.format.media_type(), body)
    }
}
