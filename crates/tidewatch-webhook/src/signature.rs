//! The symmetric signature of Standard Webhooks.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use tidewatch::Result;
use tidewatch::connector::Secret;

#[derive(Clone)]
pub(crate) struct Signer {
    key: PKey<Private>,
    /// Whether the secret has the form that the standard's libraries read.
    pub(crate) is_standard: bool,
}

impl Signer {
    pub(crate) fn new(secret: &Secret) -> Result<Self> {
        let encoded = secret.expose().strip_prefix("whsec_");
        let key = match encoded {
            // The decoder's own error would show a byte of the secret.
            Some(encoded) => BASE64_STANDARD_NO_PAD
                .decode(encoded.trim_end_matches('='))
                .map_err(|_| "a signing secret that starts with whsec_ must go on in base64")?,
            None => secret.expose().as_bytes().to_vec(),
        };
        if key.is_empty() {
            return Err("the signing secret is empty".into());
        }
        Ok(Self { key: PKey::hmac(&key)?, is_standard: encoded.is_some() })
    }

    /// The value of `webhook-signature`.
    pub(crate) fn sign(&self, id: &str, unix_seconds: u64, body: &[u8]) -> Result<String> {
        let mut hmac = openssl::sign::Signer::new(MessageDigest::sha256(), &self.key)?;
        hmac.update(format!("{id}.{unix_seconds}.").as_bytes())?;
        hmac.update(body)?;
        Ok(format!("v1,{}", BASE64_STANDARD.encode(hmac.sign_to_vec()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign(secret: &str) -> Result<String> {
        let body = br#"{"test": 2432232314}"#;
        Signer::new(&Secret::new(secret))?.sign("msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    }

    #[test]
    fn gives_the_known_answer_of_standard_webhooks() {
        let signature = sign("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }

    #[test]
    fn other_secrets_are_used_as_they_are() {
        assert_eq!(sign("hush").unwrap(), sign("whsec_aHVzaA==").unwrap());
        assert_eq!(sign("hush").unwrap(), sign("whsec_aHVzaA").unwrap());
    }

    #[test]
    fn unusable_secrets_are_refused() {
        for secret in ["", "whsec_", "whsec_hush!"] {
            assert!(!sign(secret).unwrap_err().to_string().contains("hush"));
        }
    }
}
