//! The server's side of signing in: from the preamble, through SASL, to the connection context.

use std::net::SocketAddr;

use bytes::Bytes;
use plait_proto::{
    rpc::{
        IpcConnectionContext, RpcErrorCode, RpcRequestHeader, RpcSasl,
        rpc_sasl::{SaslAuth, SaslState},
    },
    yarn::Token,
};

use super::{KERBEROS, Layer, SIMPLE, TOKEN, digest, failure, gssapi, message};
use crate::{
    Admission, Caller, TokenGrant, class,
    frame::{self, Fatal, Side},
    kerberos::Principal,
};

const MAX_NAME_BYTES: usize = 1024;

/// What the connection does next.
pub(crate) enum Step {
    Read,
    /// Send the message as it is, and wrap all later frames in the layer if there is one.
    Send(RpcSasl, Option<Box<dyn Layer>>),
    /// Find this identifier's password, and pass it to [`SignIn::token_found`].
    LookUp(Bytes),
    SignedIn(Caller),
}

enum State {
    Opening,
    Offered,
    LookingUp(digest::Claim),
    Gssapi(gssapi::Exchange),
    AwaitingContext(Proof),
    Over,
}

/// What SASL has shown of the caller.
enum Proof {
    Nothing,
    Token { token: Token, user: String },
    Kerberos(Principal),
}

pub(crate) struct SignIn {
    admission: Admission,
    peer: SocketAddr,
    nonce: String,
    state: State,
}

impl SignIn {
    pub(crate) fn new(
        preamble: [u8; 7],
        admission: Admission,
        peer: SocketAddr,
        random: [u8; 24],
    ) -> Result<Self, Fatal> {
        let [magic @ .., version, _service_class, auth] = preamble;
        if magic != *frame::MAGIC {
            return Err(Fatal::broken("This port speaks Hadoop IPC, and the client does not"));
        }
        if version != frame::VERSION {
            let fatal = Fatal::broken(format!("Server IPC version 9 cannot communicate with client version {version}"));
            return Err(Fatal { code: RpcErrorCode::FatalVersionMismatch, ..fatal });
        }
        let mut sign_in = Self { admission, peer, nonce: digest::nonce(random), state: State::Opening };
        if auth != frame::WITH_SASL {
            sign_in.go_simple()?;
        }
        Ok(sign_in)
    }

    /// Whether the next step may read the keytab.
    pub(crate) fn may_block(&self) -> bool {
        self.admission.kerberos.is_some() && matches!(self.state, State::Offered)
    }

    pub(crate) fn handle(&mut self, frame: Bytes) -> Result<Step, Fatal> {
        match std::mem::replace(&mut self.state, State::Over) {
            State::AwaitingContext(proof) => self.context(proof, frame).map(Step::SignedIn),
            state => self.negotiate(state, &Side::Server.take_sasl(frame)?),
        }
    }

    fn negotiate(&mut self, state: State, received: &RpcSasl) -> Result<Step, Fatal> {
        let method = received.auths.first().map(|auth| auth.method.as_str());
        match (state, received.state(), method) {
            (State::Opening, SaslState::Negotiate, _) => {
                self.state = State::Offered;
                Ok(Step::Send(message(SaslState::Negotiate, None, self.offers()), None))
            }
            (State::Offered, SaslState::Initiate, Some(TOKEN)) if self.admission.tokens => {
                let claim = digest::Claim::parse(received.token())?;
                let identifier = claim.identifier.clone();
                self.state = State::LookingUp(claim);
                Ok(Step::LookUp(identifier))
            }
            (State::Offered, SaslState::Initiate, Some(KERBEROS)) if let Some(kerberos) = &self.admission.kerberos => {
                self.challenge(gssapi::Exchange::new(kerberos.login.accept()?), received.token())
            }
            (State::Gssapi(exchange), SaslState::Response, _) => self.challenge(exchange, received.token()),
            (State::Opening | State::Offered, SaslState::Initiate, Some(SIMPLE)) => {
                self.go_simple().map(|()| Step::Read)
            }
            (_, state, _) => Err(failure(format!(
                "The client sent {} out of turn, or for a method not offered",
                state.as_str_name()
            ))),
        }
    }

    fn challenge(&mut self, mut exchange: gssapi::Exchange, token: &[u8]) -> Result<Step, Fatal> {
        if let Some(challenge) = exchange.challenge(token, &self.admission.protection)? {
            self.state = State::Gssapi(exchange);
            return Ok(Step::Send(message(SaslState::Challenge, Some(challenge), Vec::new()), None));
        }
        self.state = State::AwaitingContext(Proof::Kerberos(exchange.context.caller().unwrap_or_default().parse()?));
        Ok(Step::Send(message(SaslState::Success, None, Vec::new()), exchange.into_layer()?))
    }

    fn offers(&self) -> Vec<SaslAuth> {
        let token = SaslAuth {
            method: TOKEN.into(),
            mechanism: digest::MECHANISM.into(),
            protocol: Some(String::new()),
            server_id: Some(digest::REALM.into()),
            challenge: Some(digest::challenge(&self.nonce, &self.admission.protection)),
        };
        let kerberos = self.admission.kerberos.as_ref().map(|kerberos| SaslAuth {
            method: KERBEROS.into(),
            mechanism: gssapi::MECHANISM.into(),
            protocol: Some(kerberos.login.principal().name.clone()),
            server_id: kerberos.login.principal().host.clone(),
            challenge: None,
        });
        let simple = self.admission.simple.then(|| SaslAuth { method: SIMPLE.into(), ..Default::default() });
        [self.admission.tokens.then_some(token), kerberos, simple].into_iter().flatten().collect()
    }

    fn go_simple(&mut self) -> Result<(), Fatal> {
        if !self.admission.simple {
            let offered = self.offers().into_iter().map(|auth| auth.method).collect::<Vec<_>>().join(", ");
            let message = format!("SIMPLE authentication is not enabled.  Available:[{offered}]");
            return Err(Fatal::unauthorized(class::ACCESS_CONTROL, message));
        }
        self.state = State::AwaitingContext(Proof::Nothing);
        Ok(())
    }

    pub(crate) fn token_found(&mut self, grant: TokenGrant) -> Result<Step, Fatal> {
        let State::LookingUp(claim) = std::mem::replace(&mut self.state, State::Over) else {
            return Err(failure("No token was asked for"));
        };
        let token = Token { identifier: claim.identifier.clone(), password: grant.password, ..Default::default() };
        let (proof, layer) = claim.verify(&token, &self.nonce, &self.admission.protection)?;
        self.state = State::AwaitingContext(Proof::Token { token, user: grant.user });
        Ok(Step::Send(message(SaslState::Success, Some(proof), Vec::new()), layer))
    }

    fn context(&self, proof: Proof, mut frame: Bytes) -> Result<Caller, Fatal> {
        if frame::take::<RpcRequestHeader>(&mut frame)?.call_id != frame::CONTEXT {
            return Err(Fatal::broken("Connection context not established"));
        }
        let named = frame::take::<IpcConnectionContext>(&mut frame)?.user_info.unwrap_or_default();
        if named.effective_user().len().max(named.real_user().len()) > MAX_NAME_BYTES {
            return Err(Fatal::broken(format!("A user's name is over the limit of {MAX_NAME_BYTES} bytes")));
        }
        let refused = |message| Err(Fatal::unauthorized(class::ACCESS_CONTROL, message));
        let caller = |user| Caller { user, real_user: None, token: None, principal: None, peer: self.peer };
        match (proof, named.effective_user.filter(|user| !user.is_empty())) {
            (Proof::Nothing, None) => refused("The connection context names no user"),
            (Proof::Nothing, Some(user)) => Ok(Caller { real_user: named.real_user, ..caller(user) }),
            (Proof::Token { user, .. }, Some(named)) if named != user => {
                refused("The connection context names another user than the token does")
            }
            (Proof::Token { token, user }, _) => Ok(Caller { token: Some(token), ..caller(user) }),
            (Proof::Kerberos(principal), named) => {
                let Some(kerberos) = &self.admission.kerberos else { return refused("Kerberos is off") };
                let own_name = kerberos.names.user(&principal)?;
                let caller = match named.filter(|named| *named != principal.to_string()) {
                    Some(other) => {
                        Caller { real_user: Some(own_name), ..caller(kerberos.names.user(&other.parse()?)?) }
                    }
                    None => caller(own_name),
                };
                Ok(Caller { principal: Some(principal), ..caller })
            }
        }
    }
}
