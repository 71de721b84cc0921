//! Makes, reads and compares secrets.

use std::path::Path;

use axum_extra::extract::cookie::{Cookie, SameSite};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::{digest, hmac};

use crate::error::Error;

pub fn random() -> String {
    let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
    URL_SAFE_NO_PAD.encode(bytes.expect("the kernel gives random bytes").expose())
}

pub fn digest(secret: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, secret.as_bytes()).as_ref().to_vec()
}

/// The time that it takes to compare two digests says nothing of the secret.
pub fn same(shown: &str, secret: &str) -> bool {
    digest(shown) == digest(secret)
}

pub fn sign(key: &str, text: &str) -> String {
    URL_SAFE_NO_PAD
        .encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), text.as_bytes()))
}

pub fn read(path: &Path) -> Result<String, Error> {
    use std::os::unix::fs::PermissionsExt;
    if path.metadata().map_err(Error::at(path))?.permissions().mode() & 0o004 != 0 {
        return Err(Error::at(path)("all users can read this secret; run `chmod o-r` on it"));
    }
    let text = std::fs::read_to_string(path).map_err(Error::at(path))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

/// Scripts can't read it, and other sites' forms don't send it.
pub fn cookie(name: String, value: String, path: &str) -> Cookie<'static> {
    Cookie::build((name, value))
        .path(path.to_owned())
        .http_only(true)
        .same_site(SameSite::Lax)
        .build()
}
