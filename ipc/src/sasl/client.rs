//! The client's side of signing in, with a token or with Kerberos.

use bytes::Bytes;
use plait_proto::{
    rpc::{
        RpcSasl,
        rpc_sasl::{SaslAuth, SaslState},
    },
    yarn::Token,
};

use super::{KERBEROS, Layer, TOKEN, digest, failure, gssapi, message};
use crate::{Identity, Initiator, Protection, Security, frame::Fatal, kerberos::Mechanism};

pub(crate) enum Step {
    Send(RpcSasl),
    SignedIn(Option<Box<dyn Layer>>),
}

enum State {
    HoldingToken { token: Token, nonce: String },
    HoldingLogin { kerberos: Initiator, host: String },
    Digest(digest::Session),
    Gssapi(gssapi::Exchange),
    Over,
}

/// Send [`Self::opening`], then feed each of the server's messages to [`Self::handle`].
pub(crate) struct SignIn {
    protection: Vec<Protection>,
    state: State,
}

impl SignIn {
    /// Gives none where the client just says who it is. `host` is the server's, as it was dialled.
    pub(crate) fn new(identity: &Identity, security: &Security, host: &str, random: [u8; 24]) -> Option<Self> {
        let state = match identity {
            Identity::Token(token) => State::HoldingToken { token: token.clone(), nonce: digest::nonce(random) },
            Identity::User { .. } | Identity::Own => {
                State::HoldingLogin { kerberos: security.kerberos.clone()?, host: host.to_owned() }
            }
        };
        Some(Self { protection: security.protection.clone(), state })
    }

    pub(crate) fn opening() -> RpcSasl {
        message(SaslState::Negotiate, None, Vec::new())
    }

    /// Whether the next step may wait for a KDC.
    pub(crate) fn may_block(&self) -> bool {
        matches!(self.state, State::HoldingLogin { .. })
    }

    pub(crate) fn handle(&mut self, received: &RpcSasl) -> Result<Step, Fatal> {
        let offer = |method| {
            let offer = received.auths.iter().find(|auth| auth.method == method);
            offer.ok_or_else(|| failure(format!("The server does not offer {method} sign-in")))
        };
        match (std::mem::replace(&mut self.state, State::Over), received.state()) {
            (State::HoldingToken { token, nonce }, _) => {
                let offer = offer(TOKEN)?;
                let (response, session) = digest::respond(offer.challenge(), &token, &nonce, &self.protection)?;
                self.state = State::Digest(session);
                Ok(initiate(offer, response))
            }
            (State::HoldingLogin { kerberos, host }, _) => {
                // We ask for the principal that our own settings name, so another that the server offers gets no ticket.
                let offer = offer(KERBEROS)?;
                // A KDC that is away is no refusal by the server, and the call may be tried again.
                let started = kerberos.login.initiate(&kerberos.server, &host, Mechanism::Kerberos);
                let (context, ticket) = started.map_err(|error| Fatal::broken(error.to_string()))?;
                self.state = State::Gssapi(gssapi::Exchange::new(context));
                Ok(initiate(offer, ticket.into()))
            }
            (State::Gssapi(mut exchange), SaslState::Challenge) => {
                let response = exchange.respond(received.token(), &self.protection)?;
                self.state = State::Gssapi(exchange);
                Ok(Step::Send(message(SaslState::Response, Some(response), Vec::new())))
            }
            (State::Gssapi(exchange), SaslState::Success) => exchange.into_layer().map(Step::SignedIn),
            (State::Digest(session), SaslState::Success) => session.confirm(received.token()).map(Step::SignedIn),
            (_, state) => Err(failure(format!("The server sent {} out of turn", state.as_str_name()))),
        }
    }
}

fn initiate(offer: &SaslAuth, response: Bytes) -> Step {
    Step::Send(message(SaslState::Initiate, Some(response), vec![SaslAuth { challenge: None, ..offer.clone() }]))
}
