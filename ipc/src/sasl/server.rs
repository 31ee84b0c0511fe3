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

use super::{Layer, SIMPLE, Security, TOKEN, digest, failure, message};
use crate::{
    Caller, TokenGrant, class,
    frame::{self, Fatal, Side},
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
    AwaitingContext(Proof),
    Over,
}

/// What SASL has shown of the caller.
enum Proof {
    Nothing,
    Token { token: Token, user: String },
}

/// The ways of signing in that a server offers.
pub(crate) struct Methods {
    pub simple: bool,
    pub token: bool,
}

pub(crate) struct SignIn<'a> {
    security: &'a Security,
    methods: Methods,
    peer: SocketAddr,
    nonce: String,
    state: State,
}

impl<'a> SignIn<'a> {
    pub(crate) fn new(
        preamble: [u8; 7],
        security: &'a Security,
        methods: Methods,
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
        let mut sign_in = Self { security, methods, peer, nonce: digest::nonce(random), state: State::Opening };
        if auth != frame::WITH_SASL {
            sign_in.go_simple()?;
        }
        Ok(sign_in)
    }

    pub(crate) fn handle(&mut self, frame: Bytes) -> Result<Step, Fatal> {
        match std::mem::replace(&mut self.state, State::Over) {
            State::AwaitingContext(proof) => self.context(proof, frame).map(Step::SignedIn),
            state => self.negotiate(&state, Side::Server.take_sasl(frame)?),
        }
    }

    fn negotiate(&mut self, state: &State, received: RpcSasl) -> Result<Step, Fatal> {
        let method = received.auths.first().map(|auth| auth.method.as_str());
        match (state, received.state(), method) {
            (State::Opening, SaslState::Negotiate, _) => {
                self.state = State::Offered;
                Ok(Step::Send(message(SaslState::Negotiate, None, self.offers()), None))
            }
            (State::Offered, SaslState::Initiate, Some(TOKEN)) => {
                let claim = digest::Claim::parse(received.token())?;
                let identifier = claim.identifier.clone();
                self.state = State::LookingUp(claim);
                Ok(Step::LookUp(identifier))
            }
            (State::Opening | State::Offered, SaslState::Initiate, Some(SIMPLE)) => {
                self.go_simple().map(|()| Step::Read)
            }
            (_, state, _) => Err(failure(format!(
                "The client sent {} out of turn, or for a method not offered",
                state.as_str_name()
            ))),
        }
    }

    fn offers(&self) -> Vec<SaslAuth> {
        let token = SaslAuth {
            method: TOKEN.into(),
            mechanism: digest::MECHANISM.into(),
            protocol: Some(String::new()),
            server_id: Some(digest::REALM.into()),
            challenge: Some(digest::challenge(&self.nonce, &self.security.protection)),
        };
        let simple = self.methods.simple.then(|| SaslAuth { method: SIMPLE.into(), ..Default::default() });
        [self.methods.token.then_some(token), simple].into_iter().flatten().collect()
    }

    fn go_simple(&mut self) -> Result<(), Fatal> {
        if !self.methods.simple {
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
        let (proof, layer) = claim.verify(&token, &self.nonce, &self.security.protection)?;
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
        match (proof, named.effective_user.filter(|user| !user.is_empty())) {
            (Proof::Nothing, None) => refused("The connection context names no user"),
            (Proof::Nothing, Some(user)) => {
                Ok(Caller { user, real_user: named.real_user, token: None, peer: self.peer })
            }
            (Proof::Token { user, .. }, Some(named)) if named != user => {
                refused("The connection context names another user than the token does")
            }
            (Proof::Token { token, user }, _) => {
                Ok(Caller { user, real_user: None, token: Some(token), peer: self.peer })
            }
        }
    }
}
