//! DIGEST-MD5 (RFC 2831), by which a client proves that it holds a token's password.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use bytes::Bytes;
use md5::{Digest, Md5};
use plait_proto::yarn::Token;
use subtle::ConstantTimeEq;

use super::{Layer, Protection, digest_layer::DigestLayer, failure, protection_differs};
use crate::frame::{Fatal, Side};

pub(super) const MECHANISM: &str = "DIGEST-MD5";
pub(super) const REALM: &str = "default";
const URI: &str = "/default";
/// The strongest cipher of the mechanism, and the one that Java picks.
const CIPHER: &str = "3des";
const NONCE_COUNT: &str = "00000001";
const MAX_DIRECTIVES: usize = 32;

/// The `name=value` list that each message is.
struct Directives(Vec<(String, String)>);

impl Directives {
    fn parse(bytes: &[u8]) -> Result<Self, Fatal> {
        let malformed = || failure("A DIGEST-MD5 message is malformed");
        let mut rest = str::from_utf8(bytes).map_err(|_| malformed())?;
        let mut directives = Vec::new();
        loop {
            rest = rest.trim_start_matches([',', ' ', '\t', '\r', '\n']);
            if rest.is_empty() {
                return Ok(Self(directives));
            }
            let (name, tail) =
                rest.split_once('=').filter(|_| directives.len() < MAX_DIRECTIVES).ok_or_else(malformed)?;
            // Hadoop's names and passwords are base64, so no value holds a quote to escape.
            let (value, tail) = match tail.trim_start().strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(malformed)?,
                None => tail.split_once(',').unwrap_or((tail, "")),
            };
            directives.push((name.trim().to_ascii_lowercase(), value.trim().to_owned()));
            rest = tail;
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    fn need(&self, name: &str) -> Result<&str, Fatal> {
        self.get(name).ok_or_else(|| failure(format!("A DIGEST-MD5 message lacks its {name}")))
    }

    /// The first of our levels that the peer names too.
    fn protection(&self, ours: &[Protection]) -> Result<Protection, Fatal> {
        let lists = |list: &str, item| list.split(',').any(|entry| entry.trim() == item);
        let usable = |level: &Protection| {
            lists(self.get("qop").unwrap_or("auth"), qop(*level))
                && (*level != Protection::Privacy || lists(self.get("cipher").unwrap_or_default(), CIPHER))
        };
        let theirs: Vec<_> = Protection::ALL.into_iter().filter(usable).collect();
        ours.iter().copied().find(|level| theirs.contains(level)).ok_or_else(|| protection_differs(&theirs, ours))
    }
}

/// What both sides can work out once nonces are exchanged.
pub(super) struct Session {
    key: [u8; 16],
    nonce: String,
    client_nonce: String,
    uri: String,
    protection: Protection,
}

impl Session {
    fn new(token: &Token, realm: &str, nonces: [&str; 2], uri: &str, protection: Protection) -> Self {
        let [nonce, client_nonce] = nonces.map(str::to_owned);
        let secret =
            Md5::digest(format!("{}:{realm}:{}", BASE64.encode(&token.identifier), BASE64.encode(&token.password)));
        let key = Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}")).finalize().into();
        Self { key, nonce, client_nonce, uri: uri.to_owned(), protection }
    }

    fn proof(&self, by: Side) -> String {
        let method = if by == Side::Client { "AUTHENTICATE" } else { "" };
        let padding =
            if self.protection == Protection::Authentication { "" } else { ":00000000000000000000000000000000" };
        let request = hex(&Md5::digest(format!("{method}:{}{padding}", self.uri)));
        let Self { nonce, client_nonce, protection, .. } = self;
        hex(&Md5::digest(format!(
            "{}:{nonce}:{NONCE_COUNT}:{client_nonce}:{}:{request}",
            hex(&self.key),
            qop(*protection)
        )))
    }

    fn is_proved(&self, by: Side, offered: &str) -> bool {
        self.proof(by).as_bytes().ct_eq(offered.as_bytes()).into()
    }

    fn layer(&self, side: Side) -> Option<Box<dyn Layer>> {
        let wraps = self.protection != Protection::Authentication;
        wraps.then(|| Box::new(DigestLayer::new(&self.key, side, self.protection == Protection::Privacy)) as _)
    }

    /// The client's last step: the server must know the password too.
    pub(super) fn confirm(&self, message: &[u8]) -> Result<Option<Box<dyn Layer>>, Fatal> {
        if !self.is_proved(Side::Server, Directives::parse(message)?.need("rspauth")?) {
            return Err(failure("The server does not know the token's password"));
        }
        Ok(self.layer(Side::Client))
    }
}

/// The server's first message.
pub(super) fn challenge(nonce: &str, protection: &[Protection]) -> Bytes {
    let qop = protection.iter().copied().map(qop).collect::<Vec<_>>().join(",");
    let cipher = cipher_directive(protection.contains(&Protection::Privacy));
    format!(r#"realm="{REALM}",nonce="{nonce}",qop="{qop}",charset=utf-8{cipher},algorithm=md5-sess"#).into()
}

/// The client's answer to a challenge.
pub(super) fn respond(
    challenge: &[u8],
    token: &Token,
    client_nonce: &str,
    protection: &[Protection],
) -> Result<(Bytes, Session), Fatal> {
    let challenge = Directives::parse(challenge)?;
    let (realm, nonce) = (challenge.get("realm").unwrap_or(REALM), challenge.need("nonce")?);
    let level = challenge.protection(protection)?;
    let session = Session::new(token, realm, [nonce, client_nonce], URI, level);
    let response = format!(
        r#"charset=utf-8,username="{}",realm="{realm}",nonce="{nonce}",nc={NONCE_COUNT},cnonce="{client_nonce}",digest-uri="{URI}",maxbuf=65536,response={},qop={}{}"#,
        BASE64.encode(&token.identifier),
        session.proof(Side::Client),
        qop(level),
        cipher_directive(level == Protection::Privacy),
    );
    Ok((response.into(), session))
}

/// A client's answer, before the server knows the password to check it with.
pub(super) struct Claim {
    pub identifier: Bytes,
    directives: Directives,
}

impl Claim {
    pub(super) fn parse(response: &[u8]) -> Result<Self, Fatal> {
        let directives = Directives::parse(response)?;
        let identifier = BASE64.decode(directives.need("username")?);
        Ok(Self {
            identifier: identifier.map_err(|_| failure("A token's identifier is not base64"))?.into(),
            directives,
        })
    }

    /// Checks the answer against the nonce that we sent, and gives the server's own proof.
    pub(super) fn verify(
        &self,
        token: &Token,
        nonce: &str,
        protection: &[Protection],
    ) -> Result<(Bytes, Option<Box<dyn Layer>>), Fatal> {
        let said = &self.directives;
        let level = said.protection(protection)?;
        let session = Session::new(token, REALM, [nonce, said.need("cnonce")?], said.need("digest-uri")?, level);
        if !session.is_proved(Side::Client, said.need("response")?) {
            return Err(failure("DIGEST-MD5: the token's password is wrong"));
        }
        Ok((format!("rspauth={}", session.proof(Side::Server)).into(), session.layer(Side::Server)))
    }
}

pub(crate) fn nonce(random: [u8; 24]) -> String {
    BASE64.encode(random)
}

fn qop(level: Protection) -> &'static str {
    ["auth", "auth-int", "auth-conf"][level as usize]
}

fn cipher_directive(encrypts: bool) -> String {
    if encrypts { format!(r#",cipher="{CIPHER}""#) } else { String::new() }
}

fn hex(digest: &[u8]) -> String {
    format!("{:032x}", digest.iter().fold(0_u128, |number, byte| number << 8 | u128::from(*byte)))
}
