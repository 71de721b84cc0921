//! Finds out who a visitor is. What they may see is then up to Slurm's roles.

mod oidc;
mod proxy;
pub mod secrets;

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::Cookie;

pub use self::oidc::Oidc;
use self::proxy::Proxy;
use crate::error::{Error, Refusal};
use crate::portal::Portal;
use crate::site::now;

/// By this a proxy can tell the portal's tokens from its own.
pub const SCRIPT_TOKEN_START: &str = "gpuacct_";

#[derive(Clone)]
pub enum Address {
    Network(SocketAddr),
    Unix(PathBuf),
}

/// Who is at the other end of a connection, as far as the kernel tells.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Network,
    User(u32),
}

impl Peer {
    fn uid(self) -> Option<u32> {
        if let Self::User(uid) = self { Some(uid) } else { None }
    }
}

pub enum Login {
    /// Whoever has this token is the user who started the portal.
    Token(String),
    Proxy(Proxy),
    Oidc(Box<Oidc>),
}

impl Login {
    pub fn of(portal: &Portal, address: &Address) -> Result<Self, Error> {
        let settings = &portal.site.config().portal;
        match (settings.has_proxy(), settings.has_oidc(), address) {
            (true, true, _) => {
                Err(Error::Login("set up either a proxy or [portal.oidc], and not both".into()))
            }
            (true, false, _) => {
                Proxy::of(settings, matches!(address, Address::Unix(_))).map(Self::Proxy)
            }
            (false, true, _) => Ok(Self::Oidc(Oidc::of(&settings.oidc)?.into())),
            (.., Address::Network(address)) if !address.ip().is_loopback() => {
                Err(Error::NotLoopback(*address))
            }
            _ => Ok(Self::Token(secrets::random())),
        }
    }

    pub fn is_for_own_user(&self) -> bool {
        matches!(self, Self::Token(_))
    }

    pub fn user(
        &self,
        portal: &Portal,
        peer: Peer,
        headers: &HeaderMap,
    ) -> Result<Option<String>, Refusal> {
        let name = match self {
            Self::Token(token) => {
                let jar = CookieJar::from_headers(headers);
                let mut shown = bearer(headers)
                    .into_iter()
                    .chain(jar.get(&token_cookie(token)).map(Cookie::value));
                return Ok(shown
                    .any(|shown| secrets::same(shown, token))
                    .then(|| portal.own_name.clone()));
            }
            Self::Proxy(proxy) => proxy.user(peer.uid(), headers)?,
            Self::Oidc(oidc) => oidc.user(&portal.notes_db, headers)?,
        };
        match (name, &portal.site.config().portal.user_domain) {
            (Some(name), Some(domain)) => in_domain(&name, domain).map(Some),
            (name, _) => Ok(name),
        }
    }

    /// Gives the cookie that stands in for the token, if that is the right one.
    pub fn cookie_for(&self, shown: &str) -> Option<Cookie<'static>> {
        let Self::Token(token) = self else { return None };
        secrets::same(shown, token)
            .then(|| secrets::cookie(token_cookie(token), token.clone(), "/"))
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("Bearer").then_some(token.trim())
}

/// Names the owner of the script's token, if the request has one. A wrong one is refused, whatever else
/// the request shows.
pub fn user_of_script(portal: &Portal, headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let Some(token) = bearer(headers).filter(|token| token.starts_with(SCRIPT_TOKEN_START)) else {
        return Ok(None);
    };
    let wrong = || {
        Refusal(
            StatusCode::UNAUTHORIZED,
            "That token is wrong, has expired or was revoked.".to_owned(),
        )
    };
    portal.notes_db.user_of_token(&secrets::digest(token), now())?.ok_or_else(wrong).map(Some)
}

/// A bare name is refused too, since a provider that serves several domains may let anybody take one.
fn in_domain(name: &str, domain: &str) -> Result<String, Refusal> {
    match name.rsplit_once('@') {
        Some((user, own)) if !user.is_empty() && own.eq_ignore_ascii_case(domain) => {
            Ok(user.to_owned())
        }
        _ => Err(Refusal::forbidden(format_args!(
            "You are logged in as {name}, and this portal serves only names that end in @{domain}."
        ))),
    }
}

/// Browsers share cookies among a host's ports, so each portal names its own differently.
fn token_cookie(token: &str) -> String {
    format!("gpuacct-{}", &secrets::sign(token, "cookie")[..8])
}
