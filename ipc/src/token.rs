//! Tokens, and the credentials file in which Hadoop hands them to a container.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use bytes::{Buf, BufMut, Bytes};
use hmac::{Hmac, KeyInit, Mac};
use plait_proto::yarn::{self, Token};
use prost::Message;
use sha1::Sha1;

pub const AM_RM_KIND: &str = "YARN_AM_RM_TOKEN";
pub const NM_KIND: &str = "NMToken";
pub const CONTAINER_KIND: &str = "ContainerToken";
pub const DELEGATION_KIND: &str = "RM_DELEGATION_TOKEN";

const MAGIC: &[u8] = b"HDTS";
const WRITABLE_FORMAT: u8 = 0;
const PROTOBUF_FORMAT: u8 = 1;

/// The password that a master key gives to an identifier.
pub fn sign(key: &[u8], identifier: &[u8]) -> Bytes {
    let signer = Hmac::<Sha1>::new_from_slice(key).expect("HMAC takes a key of any length");
    signer.chain_update(identifier).finalize().into_bytes().to_vec().into()
}

/// Makes a token with no service, as a ResourceManager does.
pub fn issue(key: &[u8], kind: &str, identifier: &impl Message) -> Token {
    let identifier = Bytes::from(identifier.encode_to_vec());
    Token { password: sign(key, &identifier), identifier, kind: kind.to_owned(), service: String::new() }
}

/// A token as Hadoop writes it in URLs, headers and REST bodies.
pub fn to_text(token: &Token) -> String {
    let mut bytes = Vec::new();
    put_token(&mut bytes, token);
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn from_text(text: &str) -> Option<Token> {
    Reader(&BASE64_URL_SAFE_NO_PAD.decode(text.trim().trim_end_matches('=')).ok()?).token()
}

/// Stands for a secret, and does not give it away.
pub fn fingerprint(secret: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sign(b"plait fingerprint", secret))
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadCredentials {
    #[error("it is not a Hadoop credentials file")]
    NotCredentials,
    #[error("the credentials file has the unknown format {0}")]
    UnknownFormat(u8),
    #[error("the credentials file is cut short or damaged")]
    Damaged,
}

/// Tokens and secret keys, each under an alias. It has no `Debug`, so that no secret key can reach a log.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub tokens: Vec<(String, Token)>,
    pub secrets: Vec<(String, Bytes)>,
}

impl Credentials {
    pub fn read(file: &[u8]) -> Result<Self, BadCredentials> {
        match file.strip_prefix(MAGIC).and_then(<[u8]>::split_first).ok_or(BadCredentials::NotCredentials)? {
            (&WRITABLE_FORMAT, body) => Reader(body).credentials().ok_or(BadCredentials::Damaged),
            (&PROTOBUF_FORMAT, body) => {
                let all = yarn::Credentials::decode_length_delimited(body).map_err(|_| BadCredentials::Damaged)?;
                Ok(Self {
                    tokens: all.tokens.into_iter().filter_map(|entry| Some((entry.alias, entry.token?))).collect(),
                    secrets: all.secrets.into_iter().filter_map(|entry| Some((entry.alias, entry.secret?))).collect(),
                })
            }
            (&format, _) => Err(BadCredentials::UnknownFormat(format)),
        }
    }

    /// Writes the older format, which every Hadoop reads.
    pub fn write(&self) -> Vec<u8> {
        let mut file = [MAGIC, &[WRITABLE_FORMAT]].concat();
        put_count(&mut file, self.tokens.len());
        for (alias, token) in &self.tokens {
            put_item(&mut file, alias.as_bytes());
            put_token(&mut file, token);
        }
        put_count(&mut file, self.secrets.len());
        for (alias, secret) in &self.secrets {
            put_item(&mut file, alias.as_bytes());
            put_item(&mut file, secret);
        }
        file
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Token> {
        self.tokens.iter().map(|(_, token)| token).filter(move |token| token.kind == kind)
    }
}

/// Hadoop's VInt: a number up to 127 stands for itself. Else `-112 - n` comes first, then `n` big-endian bytes.
fn put_count(file: &mut Vec<u8>, count: usize) {
    if let Ok(small) = i8::try_from(count) {
        return file.put_i8(small);
    }
    let width = count.ilog(256) + 1;
    file.put_i8(-112 - width as i8);
    file.put_uint(count as u64, width as usize);
}

fn put_item(file: &mut Vec<u8>, item: &[u8]) {
    put_count(file, item.len());
    file.extend_from_slice(item);
}

fn put_token(file: &mut Vec<u8>, token: &Token) {
    for item in [&token.identifier[..], &token.password, token.kind.as_bytes(), token.service.as_bytes()] {
        put_item(file, item);
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn credentials(&mut self) -> Option<Credentials> {
        let tokens = (0..self.count()?).map(|_| Some((self.text()?, self.token()?))).collect::<Option<_>>()?;
        let secrets = (0..self.count()?).map(|_| Some((self.text()?, self.bytes()?))).collect::<Option<_>>()?;
        Some(Credentials { tokens, secrets })
    }

    fn token(&mut self) -> Option<Token> {
        Some(Token { identifier: self.bytes()?, password: self.bytes()?, kind: self.text()?, service: self.text()? })
    }

    fn count(&mut self) -> Option<usize> {
        match self.0.try_get_i8().ok()? {
            small @ 0.. => Some(small as usize),
            marker @ -116..=-113 => Some(self.0.try_get_uint((-112 - marker) as usize).ok()? as usize),
            _ => None,
        }
    }

    fn bytes(&mut self) -> Option<Bytes> {
        let length = self.count()?;
        self.0.split_off(..length).map(Bytes::copy_from_slice)
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?.into()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Credentials {
        let token =
            Token { identifier: vec![1; 300].into(), ..issue(b"key", AM_RM_KIND, &yarn::Priority { priority: 1 }) };
        Credentials { tokens: vec![(String::new(), token)], secrets: vec![("shuffle".into(), vec![2; 128].into())] }
    }

    #[test]
    fn credentials_read_back_as_written() {
        let file = sample().write();
        assert_eq!(file[..10], *b"HDTS\x00\x01\x00\x8e\x01\x2c");
        assert!(Credentials::read(&file).unwrap() == sample());
    }

    #[test]
    fn a_file_cut_anywhere_is_refused() {
        let file = sample().write();
        assert!((0..file.len()).all(|length| Credentials::read(&file[..length]).is_err()));
        assert_eq!(Credentials::read(b"HDTS\x07").err(), Some(BadCredentials::UnknownFormat(7)));
    }

    #[test]
    fn a_token_never_prints_its_password() {
        let token = Token { password: "marker".into(), ..Default::default() };
        assert!(!format!("{token:?}").contains("marker"));
    }
}
