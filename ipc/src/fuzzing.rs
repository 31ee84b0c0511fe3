//! Feeds any bytes to the parsers that a peer can reach. Each function panics if it finds a fault.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use plait_proto::rpc::RpcSasl;
use plait_proto::rpc::rpc_sasl::{SaslAuth, SaslState};
use plait_proto::yarn::Token;

use crate::frame::{self, Side};
use crate::sasl::digest_layer::DigestLayer;
use crate::sasl::{Layer, client, server};
use crate::server::connection::start_call;
use crate::{Admission, Exception, Identity, Protection, Request, Security, Service, TokenGrant};

struct Echo;

impl Service for Echo {
    fn protocol(&self) -> &'static str {
        "echo"
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        Ok(request.body)
    }
}

fn server(auth: u8) -> server::SignIn {
    let admission = Admission { protection: Protection::ALL.into(), ..Admission::default() };
    let preamble = [b'h', b'r', b'p', b'c', frame::VERSION, 0, auth];
    server::SignIn::new(preamble, admission, SocketAddr::from(([127, 0, 0, 1], 1)), [0; 24]).expect("a right preamble")
}

/// A connection's bytes from the preamble's last one on, as a server and as a client read them.
/// Gives the number of calls that the server would start.
pub fn frames(input: &[u8]) -> usize {
    let Some((&auth, stream)) = input.split_first() else { return 0 };
    let (mut stream, mut sign_in, mut caller, mut calls) = (BytesMut::from(stream), server(auth), None, 0);
    while let Ok(Some(frame)) = frame::split(&mut stream, 1 << 16) {
        let _ = (frame::parse_reply(frame.clone()), Side::Client.take_sasl(frame.clone()));
        match &caller {
            Some(caller) => calls += usize::from(matches!(start_call(&Echo, caller, frame), Ok(Some(_)))),
            None => {
                if let Ok(server::Step::SignedIn(signed_in)) = sign_in.handle(frame) {
                    assert!(!signed_in.is_proven(), "a caller was proven with no password");
                    caller = Some(Arc::new(signed_in));
                }
            }
        }
    }
    calls
}

/// The bytes as each message of DIGEST-MD5, and as a wrapped frame. None may pass for a proof.
pub fn sasl(input: &[u8]) {
    let token = Some(Bytes::copy_from_slice(input));
    let offer = SaslAuth { method: "TOKEN".into(), challenge: token.clone(), ..SaslAuth::default() };
    let message = |state: SaslState| RpcSasl { state: state.into(), token: token.clone(), auths: vec![offer.clone()] };
    let framed = |state| {
        let mut frame = Vec::new();
        Side::Client.put_sasl(&mut frame, &message(state));
        Bytes::from(frame).slice(4..)
    };

    let mut sign_in = server(frame::WITH_SASL);
    assert!(sign_in.handle(framed(SaslState::Negotiate)).is_ok());
    if sign_in.handle(framed(SaslState::Initiate)).is_ok() {
        // Random, or a fuzzer would copy the right answer from the comparison.
        let password = rand::random::<[u8; 16]>().to_vec().into();
        assert!(sign_in.token_found(TokenGrant { password, user: String::new() }).is_err());
    }

    let holder = Identity::Token(Token::default());
    let security = Security::for_tokens(Protection::ALL.into());
    let mut sign_in = client::SignIn::new(&holder, &security, "", rand::random()).expect("a token needs SASL");
    if sign_in.handle(&message(SaslState::Negotiate)).is_ok() {
        assert!(sign_in.handle(&message(SaslState::Success)).is_err());
    }

    let (key, encrypts) = (rand::random(), input.first().is_some_and(|byte| byte % 2 == 0));
    let layer = |side| DigestLayer::new(&key, side, encrypts);
    assert!(layer(Side::Server).unwrap(input).is_err());
    let wrapped = layer(Side::Client).wrap(input).expect("any bytes wrap");
    assert_eq!(layer(Side::Server).unwrap(&wrapped).expect("they are unaltered"), input);
}

#[cfg(test)]
mod tests {
    use plait_proto::rpc::{IpcConnectionContext, UserInformation};

    use super::*;

    #[test]
    fn a_conversation_with_any_one_byte_changed_breaks_nothing() {
        let user_info = Some(UserInformation { effective_user: Some("alice".into()), real_user: None });
        let mut stream = vec![0];
        frame::put_request(
            &mut stream,
            frame::CONTEXT,
            Bytes::new(),
            &IpcConnectionContext { user_info, protocol: None },
        );
        frame::put_call(&mut stream, &frame::request_header(1, Bytes::new()), "echo", "say", b"hello");
        assert_eq!(frames(&stream), 1);
        let response = br#"username="aWQ=",nonce="n",cnonce="c",digest-uri="/",response=0,qop=auth-conf,cipher="3des""#;
        for (input, parse) in [(&stream[..], (|it| assert!(frames(it) <= 1)) as fn(&[u8])), (response, sasl)] {
            for (index, byte) in (0..input.len()).flat_map(|index| [0, b'"', 0x80, 0xff].map(|byte| (index, byte))) {
                parse(&[&input[..index], &[byte], &input[index + 1..]].concat());
            }
        }
    }
}
