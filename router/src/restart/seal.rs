//! Encrypts the submissions that are kept for a restart. They hold their users' tokens.
//!
//! The key is derived from a secret in the Routers' settings, which is never in the store.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use bytes::Bytes;
use plait_proto::control::Secret;
use plait_proto::yarn::ApplicationId;
use prost::Message;

const PURPOSE: &[u8] = b"plait kept submission 1";

/// A submission as its client sent it. It has no `Debug`, because of the tokens.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct Original {
    /// The request of the RPC, or the body of the REST call.
    #[prost(bytes = "bytes", tag = "1")]
    pub body: Bytes,
    /// Set for a REST call.
    #[prost(string, optional, tag = "2")]
    pub media_type: Option<String>,
    /// Who acted for the user, if anybody did.
    #[prost(string, optional, tag = "3")]
    pub real_user: Option<String>,
}

pub(crate) struct Seal(RandomizedNonceKey);

impl Seal {
    pub(crate) fn new(secret: &Secret) -> Self {
        let mut key = [0; 32];
        let material = Salt::new(HKDF_SHA256, PURPOSE).extract(secret.expose().as_bytes());
        material.expand(&[], &AES_256_GCM).and_then(|it| it.fill(&mut key)).expect("a key is a fit length for HKDF");
        Self(RandomizedNonceKey::new(&AES_256_GCM, &key).expect("the key has the cipher's length"))
    }

    /// It opens only for the same application and user, so nobody who can write to the store can run it as another.
    pub(super) fn close(&self, id: ApplicationId, user: &str, original: &Original) -> Vec<u8> {
        let mut sealed = original.encode_to_vec();
        let nonce = self.0.seal_in_place_append_tag(owner(id, user), &mut sealed).expect("a request is small enough");
        sealed.extend_from_slice(nonce.as_ref());
        sealed
    }

    pub(super) fn open(&self, id: ApplicationId, user: &str, sealed: &[u8]) -> Option<Original> {
        let (sealed, nonce) = sealed.split_last_chunk::<NONCE_LEN>()?;
        let mut sealed = sealed.to_vec();
        Original::decode(&*self.0.open_in_place(Nonce::from(nonce), owner(id, user), &mut sealed).ok()?).ok()
    }
}

fn owner(id: ApplicationId, user: &str) -> Aad<String> {
    Aad::from(format!("{id} {user}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submission_opens_only_with_its_secret_id_and_user() {
        let [seal, other] = ["the-operators-secret", "another-secret"].map(|secret| Seal::new(&Secret::new(secret)));
        let (id, original) = (ApplicationId::new(1, 1), Original { body: "a token".into(), ..Original::default() });
        let sealed = seal.close(id, "ann", &original);
        assert!(!sealed.windows(5).any(|window| window == b"token"));
        assert!(seal.open(id, "ann", &sealed) == Some(original));
        assert!(other.open(id, "ann", &sealed).is_none());
        assert!(seal.open(id, "bob", &sealed).is_none());
        assert!(seal.open(ApplicationId::new(1, 2), "ann", &sealed).is_none());
        assert!(seal.open(id, "ann", &sealed[1..]).is_none() && seal.open(id, "ann", &[]).is_none());
    }
}
