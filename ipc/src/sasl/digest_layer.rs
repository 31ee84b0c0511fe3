//! The integrity and privacy layers of DIGEST-MD5 (RFC 2831, sections 2.3 and 2.4).

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::Layer;
use crate::frame::{Fatal, Side};

const MAC_BYTES: usize = 10;
const BLOCK_BYTES: usize = 8;

pub(crate) struct DigestLayer {
    outgoing: Direction<cbc::Encryptor<TdesEde2>>,
    incoming: Direction<cbc::Decryptor<TdesEde2>>,
}

struct Direction<Cipher> {
    signer: Hmac<Md5>,
    /// Its chain runs on from one message to the next.
    cipher: Option<Cipher>,
    sequence: u32,
}

impl<Cipher: KeyIvInit> Direction<Cipher> {
    fn new(session_key: &[u8; 16], name: &str, encrypts: bool) -> Self {
        let derive = |purpose: String| Md5::new().chain_update(session_key).chain_update(purpose).finalize();
        let signing = derive(format!("Digest session key to {name} signing key magic constant"));
        let sealing = derive(format!("Digest H(A1) to {name} sealing key magic constant"));
        let key = [des_key(&sealing[..7]), des_key(&sealing[7..14])].concat();
        Self {
            signer: <Hmac<Md5> as KeyInit>::new_from_slice(&signing).expect("HMAC takes a key of any length"),
            cipher: encrypts.then(|| Cipher::new_from_slices(&key, &sealing[8..]).expect("the lengths are 3DES's")),
            sequence: 0,
        }
    }

    /// The next message's MAC and trailer. Both cover its place in the sequence, which is what stops a replay.
    fn sign(&mut self, message: &[u8]) -> ([u8; MAC_BYTES], [u8; 6]) {
        let [a, b, c, d] = self.sequence.to_be_bytes();
        self.sequence = self.sequence.wrapping_add(1);
        let mac = self.signer.clone().chain_update([a, b, c, d]).chain_update(message).finalize().into_bytes();
        (std::array::from_fn(|index| mac[index]), [0, 1, a, b, c, d])
    }
}

/// Spreads 56 bits over 8 bytes. DES ignores the lowest bit of each.
fn des_key(bytes: &[u8]) -> [u8; 8] {
    let bits = bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte));
    std::array::from_fn(|index| ((bits >> (49 - 7 * index)) << 1) as u8)
}

impl DigestLayer {
    pub(crate) fn new(session_key: &[u8; 16], side: Side, encrypts: bool) -> Self {
        let (outgoing, incoming) = match side {
            Side::Client => ("client-to-server", "server-to-client"),
            Side::Server => ("server-to-client", "client-to-server"),
        };
        Self {
            outgoing: Direction::new(session_key, outgoing, encrypts),
            incoming: Direction::new(session_key, incoming, encrypts),
        }
    }
}

impl Layer for DigestLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Fatal> {
        let (mac, trailer) = self.outgoing.sign(message);
        let mut token = Vec::with_capacity(message.len() + BLOCK_BYTES + MAC_BYTES + trailer.len());
        token.extend_from_slice(message);
        if let Some(cipher) = &mut self.outgoing.cipher {
            let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
            token.resize(message.len() + padding, padding as u8);
            token.extend(mac);
            cipher.encrypt_blocks(Array::slice_as_chunks_mut(&mut token).0);
        } else {
            token.extend(mac);
        }
        token.extend(trailer);
        Ok(token)
    }

    fn unwrap(&mut self, token: &[u8]) -> Result<Vec<u8>, Fatal> {
        let refused = || Fatal::broken("A wrapped frame was altered, repeated or out of order");
        let (body, trailer) = token.split_last_chunk::<6>().ok_or_else(refused)?;
        let mut body = body.to_vec();
        let mut padding = 0;
        if let Some(cipher) = &mut self.incoming.cipher {
            cipher.decrypt_blocks(Array::slice_as_chunks_mut(&mut body).0);
            padding = body.iter().nth_back(MAC_BYTES).copied().ok_or_else(refused)?.into();
        }
        let (padded, mac) = body.split_last_chunk::<MAC_BYTES>().ok_or_else(refused)?;
        let length = padded.len().saturating_sub(padding);
        let (right_mac, right_trailer) = self.incoming.sign(&padded[..length]);
        if !bool::from(mac.ct_eq(&right_mac) & trailer.ct_eq(&right_trailer)) {
            return Err(refused());
        }
        body.truncate(length);
        Ok(body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(encrypts: bool) -> (DigestLayer, DigestLayer) {
        (DigestLayer::new(&[7; 16], Side::Client, encrypts), DigestLayer::new(&[7; 16], Side::Server, encrypts))
    }

    #[test]
    fn messages_of_every_length_arrive_whole() {
        for encrypts in [false, true] {
            let (mut client, mut server) = pair(encrypts);
            for length in 0..40 {
                let message = vec![b'x'; length];
                assert_eq!(server.unwrap(&client.wrap(&message).unwrap()).unwrap(), message);
            }
            assert_eq!(client.wrap(b"in the clear").unwrap().starts_with(b"in the clear"), !encrypts);
        }
    }

    #[test]
    fn a_replayed_altered_or_cut_frame_is_refused() {
        for encrypts in [false, true] {
            let (mut client, mut server) = pair(encrypts);
            let token = client.wrap(b"kill the job").unwrap();
            assert!(server.unwrap(&token).is_ok());
            assert!(server.unwrap(&token).is_err());
            for index in 0..token.len() {
                let mut altered = token.clone();
                altered[index] ^= 1;
                assert!(pair(encrypts).1.unwrap(&altered).is_err());
                assert!(pair(encrypts).1.unwrap(&token[..index]).is_err());
            }
        }
    }
}
