//! Logs visitors in by OpenID Connect, with the authorization code flow and PKCE.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::header::COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum_extra::extract::CookieJar;
use axum_extra::extract::cookie::Cookie;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gpuacct_config::OidcSettings;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::url::{Host, Url};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use ureq::tls::{RootCerts, TlsConfig};

use super::secrets;
use crate::error::{Error, Refusal};
use crate::site::now;
use crate::store::notes_db::NotesDb;

const SESSION: &str = "gpuacct-session";
/// Each tab has its own attempt, whose cookie is named by this and its state.
const ATTEMPT: &str = "gpuacct-login-";
/// Attempts that were given up must not fill the browser's headers.
const MOST_ATTEMPTS: usize = 8;
const SESSION_SECS: i64 = 12 * 3600;
const PROVIDER_LIMIT: Duration = Duration::from_secs(10);
/// The provider's addresses and keys are fetched again after this long.
const DISCOVERY_LASTS: Duration = Duration::from_secs(60);
const FAILED: &str = "The log-in failed";
const NO_CLAIM: &str = "oidc.user_claim is missing. Name the claim that holds a visitor's name in \
    Slurm, and that visitors can't change. It has no default, because many providers let visitors \
    choose their own preferred_username, and one could then choose root";
const NEEDS_HTTPS: &str =
    "must begin with https://, or anybody on the network could answer for the provider";

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

pub struct Oidc {
    issuer: IssuerUrl,
    id: ClientId,
    secret: Option<ClientSecret>,
    /// The portal's own address, with no slash at its end.
    pub url: String,
    way_back: RedirectUrl,
    claim: String,
    scopes: Vec<String>,
    agent: ureq::Agent,
    discovered: Mutex<Option<(Client, Instant)>>,
    /// A slow provider may hold up only so many of the portal's threads.
    calls: tokio::sync::Semaphore,
}

/// The browser keeps this while it is at the provider, so that nobody can fill the portal with them.
#[derive(Serialize, Deserialize)]
struct Attempt {
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    next: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct AnyClaims(Map<String, Value>);

impl AdditionalClaims for AnyClaims {}

impl Oidc {
    pub fn of(settings: &OidcSettings) -> Result<Self, Error> {
        let needed = |value: &Option<String>, key| {
            value.clone().ok_or_else(|| Error::Login(format!("oidc.{key} is missing")))
        };
        let bad = |error| Error::Login(format!("an address under oidc is not valid: {error}"));
        let issuer = IssuerUrl::new(needed(&settings.issuer, "issuer")?).map_err(bad)?;
        if !is_protected(issuer.url()) {
            return Err(Error::Login(format!("oidc.issuer {NEEDS_HTTPS}")));
        }
        let claim = settings.user_claim.clone().ok_or_else(|| Error::Login(NO_CLAIM.into()))?;
        let url = needed(&settings.url, "url")?.trim_end_matches('/').to_owned();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        #[expect(
            deprecated,
            reason = "ring lacks only post-quantum key exchange, and its successor takes minutes to build"
        )]
        let tls =
            tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(PROVIDER_LIMIT));
        Ok(Self {
            issuer,
            id: ClientId::new(needed(&settings.client_id, "client_id")?),
            secret: settings
                .client_secret_file
                .as_deref()
                .map(secrets::read)
                .transpose()?
                .map(ClientSecret::new),
            way_back: RedirectUrl::new(format!("{url}/login/done")).map_err(bad)?,
            url,
            claim,
            scopes: settings
                .scopes
                .clone()
                .unwrap_or_else(|| ["profile", "email"].map(str::to_owned).into()),
            agent: agent.http_status_as_error(false).max_redirects(0).build().into(),
            discovered: Mutex::default(),
            calls: tokio::sync::Semaphore::new(3),
        })
    }

    pub fn user(&self, kept: &NotesDb, headers: &HeaderMap) -> Result<Option<String>, Refusal> {
        let Some(digest) = session(headers) else { return Ok(None) };
        Ok(kept.user_of_session(&digest, now())?)
    }

    /// Gives the provider's address to go to. `next` is the path to come back to.
    pub fn begin(&self, headers: &HeaderMap, next: &str) -> Result<(String, CookieJar), Refusal> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client = self.client()?;
        let request = client.authorize_url(
            CoreAuthenticationFlow::AuthorizationCode,
            CsrfToken::new_random,
            Nonce::new_random,
        );
        let scopes = self.scopes.iter().filter(|name| *name != "openid").cloned().map(Scope::new);
        let (address, state, nonce) =
            request.add_scopes(scopes).set_pkce_challenge(challenge).url();
        // A cookie holds 4 KiB.
        let next =
            Some(next).filter(|next| next.starts_with('/') && next.len() < 2000).unwrap_or("/");
        let mut jar = CookieJar::new();
        // Browsers send the oldest cookie first.
        let sent = headers
            .get_all(COOKIE)
            .iter()
            .filter_map(|line| line.to_str().ok())
            .flat_map(Cookie::split_parse)
            .flatten();
        let earlier: Vec<_> = sent.filter(|cookie| cookie.name().starts_with(ATTEMPT)).collect();
        for cookie in earlier.iter().rev().skip(MOST_ATTEMPTS - 1) {
            jar = jar.add(self.removal(cookie.name()));
        }
        let name = format!("{ATTEMPT}{}", state.secret());
        let attempt = json!(Attempt { state, nonce, verifier, next: next.to_owned() });
        Ok((
            address.into(),
            jar.add(self.cookie(&name, URL_SAFE_NO_PAD.encode(attempt.to_string()))),
        ))
    }

    /// Gives the portal's address to go to, and the new session's cookie.
    pub fn finish(
        &self,
        kept: &NotesDb,
        headers: &HeaderMap,
        state: &str,
        code: &str,
    ) -> Result<(String, CookieJar), Refusal> {
        let name = format!("{ATTEMPT}{state}");
        let attempt = CookieJar::from_headers(headers).get(&name).and_then(|cookie| {
            serde_json::from_slice::<Attempt>(&URL_SAFE_NO_PAD.decode(cookie.value()).ok()?).ok()
        });
        let attempt = attempt.filter(|attempt| {
            secrets::same(state, attempt.state.secret()) && attempt.next.starts_with('/')
        });
        let Attempt { nonce, verifier, next, .. } = attempt.ok_or_else(|| {
            Refusal::bad("This log-in was not begun in this browser. Please try again.")
        })?;
        let (client, _turn) = (self.client()?, self.turn()?);
        let user =
            self.identify(&client, code, verifier, &nonce).map_err(|error| refuse(&*error))?;
        let session = secrets::random();
        kept.start_session(&secrets::digest(&session), &user, now(), SESSION_SECS)?;
        Ok((
            format!("{}{next}", self.url),
            CookieJar::new().add(self.cookie(SESSION, session)).add(self.removal(&name)),
        ))
    }

    pub fn log_out(&self, kept: &NotesDb, headers: &HeaderMap) -> Result<(), Refusal> {
        Ok(session(headers).map_or(Ok(()), |digest| kept.end_session(&digest))?)
    }

    fn identify(
        &self,
        client: &Client,
        code: &str,
        verifier: PkceCodeVerifier,
        nonce: &Nonce,
    ) -> Result<String, Box<dyn std::error::Error>> {
        let http = |request| self.fetch(request);
        let tokens = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))?
            .set_pkce_verifier(verifier)
            .request(&http)?;
        let id_token = tokens.id_token().ok_or("the provider gave no ID token")?;
        let subject = id_token.claims(&client.id_token_verifier(), nonce)?.subject().clone();
        // The library drops the claims that it doesn't know, so the checked token is read again.
        let payload =
            URL_SAFE_NO_PAD.decode(id_token.to_string().split('.').nth(1).unwrap_or_default())?;
        let mut claims: Value = serde_json::from_slice(&payload)?;
        if claims.get(&self.claim).is_none() {
            let more: UserInfoClaims<AnyClaims, CoreGenderClaim> =
                client.user_info(tokens.access_token().clone(), Some(subject))?.request(&http)?;
            claims = json!(more);
        }
        if self.claim == "email"
            && ![json!(true), json!("true")].contains(&claims["email_verified"])
        {
            return Err(
                "the provider does not say that it has verified the visitor's mail address".into(),
            );
        }
        let name = claims[&self.claim].as_str().filter(|name| !name.is_empty());
        Ok(name.ok_or_else(|| format!("the provider gave no claim {}", self.claim))?.to_owned())
    }

    fn client(&self) -> Result<Client, Refusal> {
        let discovered = || self.discovered.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((client, _)) =
            discovered().as_ref().filter(|(_, at)| at.elapsed() < DISCOVERY_LASTS)
        {
            return Ok(client.clone());
        }
        let _turn = self.turn()?;
        let provider = CoreProviderMetadata::discover(&self.issuer, &|request| self.fetch(request));
        let client = CoreClient::from_provider_metadata(
            provider.map_err(|error| refuse(&error))?,
            self.id.clone(),
            self.secret.clone(),
        );
        let client = client.set_redirect_uri(self.way_back.clone());
        *discovered() = Some((client.clone(), Instant::now()));
        Ok(client)
    }

    fn turn(&self) -> Result<tokio::sync::SemaphorePermit<'_>, Refusal> {
        let busy = |_| {
            Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                "Too many log-ins are under way. Please try again.".to_owned(),
            )
        };
        self.calls.try_acquire().map_err(busy)
    }

    /// The provider's own list of addresses may name one without TLS.
    fn fetch(&self, request: HttpRequest) -> Result<HttpResponse, ureq::Error> {
        let address = request.uri().to_string();
        if !Url::parse(&address).is_ok_and(|url| is_protected(&url)) {
            return Err(ureq::Error::BadUri(format!("{address} {NEEDS_HTTPS}")));
        }
        let (head, mut body) = self.agent.run(request)?.into_parts();
        Ok(HttpResponse::from_parts(head, body.read_to_vec()?))
    }

    fn removal(&self, name: &str) -> Cookie<'static> {
        let mut cookie = self.cookie(name, String::new());
        cookie.make_removal();
        cookie
    }

    fn cookie(&self, name: &str, value: String) -> Cookie<'static> {
        let path = self.way_back.url().path().trim_end_matches("login/done");
        let mut cookie = secrets::cookie(name.to_owned(), value, path);
        cookie.set_secure(self.url.starts_with("https:"));
        cookie
    }
}

/// Whether nobody on the network can read or change what is sent to that address.
fn is_protected(url: &Url) -> bool {
    url.scheme() == "https"
        || url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
}

fn session(headers: &HeaderMap) -> Option<Vec<u8>> {
    Some(secrets::digest(CookieJar::from_headers(headers).get(SESSION)?.value()))
}

fn refuse(error: &dyn std::error::Error) -> Refusal {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    Refusal::failed(
        FAILED,
        causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")),
    )
}
