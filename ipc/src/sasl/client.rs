//! The client's side of signing in with a token.

use plait_proto::{
    rpc::{
        RpcSasl,
        rpc_sasl::{SaslAuth, SaslState},
    },
    yarn::Token,
};

use super::{Layer, Security, TOKEN, digest, failure, message};
use crate::frame::Fatal;

pub(crate) enum Step {
    Send(RpcSasl),
    SignedIn(Option<Box<dyn Layer>>),
}

/// Send [`Self::opening`], then feed each of the server's messages to [`Self::handle`].
pub(crate) struct SignIn<'a> {
    token: &'a Token,
    security: &'a Security,
    nonce: String,
    session: Option<digest::Session>,
}

impl<'a> SignIn<'a> {
    pub(crate) fn new(token: &'a Token, security: &'a Security, random: [u8; 24]) -> Self {
        Self { token, security, nonce: digest::nonce(random), session: None }
    }

    pub(crate) fn opening() -> RpcSasl {
        message(SaslState::Negotiate, None, Vec::new())
    }

    pub(crate) fn handle(&mut self, received: RpcSasl) -> Result<Step, Fatal> {
        match (received.state(), &self.session) {
            (SaslState::Negotiate, None) => {
                let offer = received.auths.into_iter().find(|auth| auth.method == TOKEN);
                let offer = offer.ok_or_else(|| failure("The server does not take tokens"))?;
                let (response, session) =
                    digest::respond(offer.challenge(), self.token, &self.nonce, &self.security.protection)?;
                self.session = Some(session);
                Ok(Step::Send(message(
                    SaslState::Initiate,
                    Some(response),
                    vec![SaslAuth { challenge: None, ..offer }],
                )))
            }
            (SaslState::Success, Some(session)) => Ok(Step::SignedIn(session.confirm(received.token())?)),
            (SaslState::Success, None) => Err(failure("The server does not take tokens")),
            (state, _) => Err(failure(format!("The server sent {} out of turn", state.as_str_name()))),
        }
    }
}
