//! From a request to its answer: limits, log-in and rights, and then the view.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::http::header::{self, HeaderValue};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum_extra::extract::CookieJar;
use gpuacct_views::delimited;
use r2d2::{Pool, PooledConnection};
use serde_json::json;

use crate::error::{Error, Refusal};
use crate::export::{Exports, Headway};
use crate::login::{self, Login, Oidc, Peer, secrets};
use crate::openapi;
use crate::orders::Orders;
use crate::page::{self, Page, Reply, assets, layout, menu};
use crate::portal::{OpenReaders, Portal};
use crate::refused;
use crate::routes::{self, Access, Route};
use crate::throttle::Throttle;
use crate::visit::{Params, Visit};

/// Up to nine of them may be waiting, for Slurm or for the identity provider.
pub const WORKERS: usize = 12;
pub const MAX_BODY_BYTES: usize = 32 << 10;
const MAX_ADDRESS_BYTES: usize = 8 << 10;
const QUERY_LIMIT: Duration = Duration::from_secs(3);
const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone, Copy)]
pub enum Target {
    Route(&'static Route),
    Home,
    Asset,
    OpenApi,
    LogIn,
    LoggedIn,
    LogOut,
    WrongMethod,
    Nothing,
}

impl Target {
    /// These are all paths besides the routes, and whether each takes a POST.
    pub const OTHERS: [(&str, bool, Self); 6] = [
        ("/", false, Self::Home),
        ("/assets/{name}", false, Self::Asset),
        ("/api/openapi.json", false, Self::OpenApi),
        ("/login", false, Self::LogIn),
        ("/login/done", false, Self::LoggedIn),
        ("/logout", true, Self::LogOut),
    ];
}

pub struct Asked {
    pub target: Target,
    pub peer: Peer,
    pub subject: String,
    pub head: Parts,
    /// It is `None` if it was too long.
    pub body: Option<Bytes>,
}

pub struct App {
    portal: Arc<Portal>,
    login: Login,
    orders: Orders,
    exports: Exports,
    throttle: Throttle,
    form_key: String,
    readers: Pool<OpenReaders>,
}

impl App {
    pub fn new(portal: Arc<Portal>, login: Login) -> Result<Self, Error> {
        let pool = Pool::builder().max_size(WORKERS as u32).idle_timeout(None).max_lifetime(None);
        let readers = pool.build(OpenReaders(portal.clone()))?;
        let form_key = portal.notes_db.secret("forms", &secrets::random())?;
        Ok(Self {
            portal,
            login,
            orders: Orders::default(),
            exports: Exports::default(),
            throttle: Throttle::default(),
            form_key,
            readers,
        })
    }

    pub fn prefix(&self) -> String {
        self.portal.site.config().portal.prefix.clone()
    }

    pub fn greeting(&self, origin: &str) -> String {
        let (address, user) = (format!("{origin}{}/", self.prefix()), &self.portal.own_name);
        match &self.login {
            Login::Token(token) => format!(
                "No log-in is set up. Whoever has this link sees what {user} may see:\n{address}?token={token}"
            ),
            Login::Proxy(_) => format!("Listening for the proxy on {address}"),
            Login::Oidc(oidc) => format!("Listening on {address}, for visitors of {}/", oidc.url),
        }
    }

    pub fn answer(self: &Arc<Self>, asked: &Asked) -> Response {
        let (prefix, whole_path) = (self.prefix(), asked.head.uri.path());
        let path = whole_path.strip_prefix(&prefix).unwrap_or(whole_path);
        let api_path = path.strip_prefix("/api").filter(|rest| rest.starts_with('/'));
        let mut visit = Visit {
            portal: &self.portal,
            db: &self.free_readers(),
            orders: &self.orders,
            config: self.portal.site.config(),
            user: None,
            role: Default::default(),
            path: api_path.unwrap_or(path),
            subject: &asked.subject,
            params: Params::new(),
            clusters: Vec::new(),
            cluster_names: Vec::new(),
            root: match path.matches('/').count() {
                0 | 1 => "./".to_owned(),
                slashes => "../".repeat(slashes - 1),
            },
            form_token: String::new(),
            may_order: self.login.is_for_own_user() || !nix::unistd::geteuid().is_root(),
            can_log_out: matches!(self.login, Login::Oidc(_)),
            page_takes: routes::page_takes,
            is_api: api_path.is_some(),
            has_script_token: false,
            mistake: None,
        };
        let outcome = self.admit(asked, &mut visit).and_then(|()| self.dispatch(asked, &mut visit));
        let mut response = outcome.unwrap_or_else(|Refusal(status, message)| {
            let retry =
                (status == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "10")]);
            if visit.is_api {
                return (status, retry, Json(json!({"error": message}))).into_response();
            }
            let route = if let Target::Route(route) = asked.target { Some(route) } else { None };
            let page = refused::page(&mut visit, route, status, message);
            (status, retry, Html(layout::html(&visit, &page))).into_response()
        });
        for (name, value) in HEADERS {
            response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
        }
        response
    }

    /// There are as many sets as threads, so one is always free.
    fn free_readers(&self) -> PooledConnection<OpenReaders> {
        let readers = self.readers.get().expect("the pool has opened all its connections");
        let deadline = Instant::now() + QUERY_LIMIT;
        for db in [&readers.index, &readers.queue, &readers.readings] {
            db.progress_handler(10_000, Some(move || Instant::now() > deadline));
        }
        readers
    }

    /// Fills in who asks, and with which parameters.
    fn admit(
        &self,
        Asked { head, peer, body, .. }: &Asked,
        visit: &mut Visit,
    ) -> Result<(), Refusal> {
        let by_token =
            if visit.is_api { login::user_of_script(&self.portal, &head.headers)? } else { None };
        visit.has_script_token = by_token.is_some();
        visit.user = by_token.map_or_else(
            || self.login.user(&self.portal, *peer, &head.headers),
            |user| Ok(Some(user)),
        )?;
        if let Some(user) = &visit.user {
            (visit.role, visit.form_token) =
                (self.portal.role_of(user), secrets::sign(&self.form_key, user));
        }
        let too_long = |status, what, bytes: usize| {
            Refusal(status, format!("{what} may have {} KiB at most.", bytes >> 10))
        };
        if head
            .uri
            .path_and_query()
            .is_some_and(|address| address.as_str().len() > MAX_ADDRESS_BYTES)
        {
            return Err(too_long(StatusCode::URI_TOO_LONG, "An address", MAX_ADDRESS_BYTES));
        }
        let body = body.as_ref().ok_or_else(|| {
            too_long(StatusCode::PAYLOAD_TOO_LARGE, "A request's body", MAX_BODY_BYTES)
        })?;
        let query = head.uri.query().unwrap_or_default();
        let mut pairs: Vec<(String, String)> =
            serde_urlencoded::from_str(query).map_err(Refusal::bad)?;
        if head.method == Method::POST && visit.user.is_some() {
            pairs.extend(if visit.is_api {
                json_fields(head, body)?
            } else {
                form_fields(body, &visit.form_token)?
            });
        }
        let pairs = pairs.into_iter().map(|(name, value)| (name, value.trim().to_owned()));
        visit.params = pairs.filter(|(_, value)| !value.is_empty()).collect();
        Ok(())
    }

    fn dispatch(self: &Arc<Self>, asked: &Asked, visit: &mut Visit) -> Result<Response, Refusal> {
        let (kept, headers) = (&self.portal.notes_db, &asked.head.headers);
        let (is_api, go) = (visit.is_api, |(to, jar): (String, CookieJar)| {
            (jar, Redirect::to(&to)).into_response()
        });
        if let Some(token) = visit.params.remove("token").filter(|_| !is_api) {
            let wrong = || {
                Refusal(
                    StatusCode::UNAUTHORIZED,
                    "That token is wrong. The portal prints a new link whenever it starts."
                        .to_owned(),
                )
            };
            return Ok(go((
                visit.again_with(&[]),
                CookieJar::new().add(self.login.cookie_for(&token).ok_or_else(wrong)?),
            )));
        }
        match asked.target {
            Target::Route(route) => self.follow(route, asked, visit),
            Target::Home if visit.user.is_none() && !visit.config.portal.public => {
                self.ask_to_log_in(headers, "/", is_api)
            }
            Target::Home => Ok(Redirect::to(&menu::home(visit)).into_response()),
            Target::Asset => {
                let (kind, text) =
                    assets::named(&asked.subject).ok_or_else(|| Refusal::no_such("file"))?;
                Ok((
                    [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000")],
                    text,
                )
                    .into_response())
            }
            Target::OpenApi => Ok(Json(openapi::document()).into_response()),
            Target::LogIn if visit.user.is_some() => Ok(Redirect::to(&visit.root).into_response()),
            Target::LogIn => self.ask_to_log_in(headers, "/", is_api),
            Target::LoggedIn => match (visit.param("state"), visit.param("code")) {
                (Some(state), Some(code)) => {
                    self.oidc()?.finish(kept, headers, state, code).map(go)
                }
                _ => Err(Refusal::forbidden("The identity provider did not log you in.")),
            },
            Target::LogOut => {
                self.oidc()?.log_out(kept, headers)?;
                (visit.user, visit.role) = Default::default();
                let text = "You have left the portal. Your identity provider may still know you.";
                Ok(Html(layout::html(visit, &Page::of_text("Logged out", text))).into_response())
            }
            Target::WrongMethod => Err(Refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                format!("This address takes no {}.", asked.head.method),
            )),
            Target::Nothing => Err(Refusal::no_such("page")),
        }
    }

    fn follow(
        self: &Arc<Self>,
        route: &Route,
        asked: &Asked,
        visit: &mut Visit,
    ) -> Result<Response, Refusal> {
        let is_open = route.access == Access::Public && visit.config.portal.public;
        if visit.user.is_none() && !is_open {
            let query = asked.head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            return self.ask_to_log_in(
                &asked.head.headers,
                &format!("{}{query}", visit.path),
                visit.is_api || route.is_post,
            );
        } else if route.access == Access::Staff && !visit.role.is_staff {
            return Err(Refusal::forbidden(
                "This is for staff, who are Slurm's operators and administrators.",
            ));
        }
        if let Some(unknown) = visit.params.keys().find(|name| !route.takes(name)) {
            let known: Vec<_> = route.params().map(|(name, _)| name).collect();
            return Err(Refusal::bad(format_args!(
                "There is no parameter `{unknown}` here. Choose from: {}.",
                known.join(", ")
            )));
        }
        visit.choose_clusters()?;
        let visit = &*visit;
        self.throttle.within(visit.name(), || {
            let reply = match (route.view)(visit)? {
                Reply::Page(page) => page.into_reply(visit)?,
                reply => reply,
            };
            self.send(reply, asked, visit)
        })
    }

    fn send(
        self: &Arc<Self>,
        reply: Reply,
        asked: &Asked,
        visit: &Visit,
    ) -> Result<Response, Refusal> {
        let file = |name: String, kind: &str, body: Body| {
            let name =
                name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-+".contains(c), "_");
            let how = format!("attachment; filename=\"{name}\"");
            ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, &how)], body)
                .into_response()
        };
        Ok(match reply {
            Reply::Page(page) if visit.is_api => Json(page::to_json(visit, page)).into_response(),
            Reply::Page(page) => Html(layout::html(visit, &page)).into_response(),
            Reply::Done { answer, .. } if visit.is_api => Json(answer).into_response(),
            Reply::Elsewhere(path) if visit.is_api => {
                Redirect::to(&path.replacen(&visit.root, &format!("{}api/", visit.root), 1))
                    .into_response()
            }
            Reply::Done { back: path, .. } | Reply::Elsewhere(path) => {
                Redirect::to(&path).into_response()
            }
            Reply::File { name, kind, content } => file(name, kind, content.into()),
            Reply::Rows { name, mut next } => {
                let (app, mut is_first) = (self.clone(), true);
                let piece = move || {
                    let Some(table) =
                        next(&app.portal, &app.free_readers()).map_err(std::io::Error::other)?
                    else {
                        return Ok(None);
                    };
                    let mut bytes = Vec::new();
                    delimited::csv(
                        &table,
                        std::mem::take(&mut is_first),
                        &app.portal.site.zone,
                        &mut bytes,
                    )
                    .map(|()| Some(bytes))
                };
                let headway = asked.head.extensions.get::<Headway>().cloned().unwrap_or_default();
                file(name, page::CSV, self.exports.body(visit.name(), headway, piece)?)
            }
        })
    }

    fn ask_to_log_in(
        &self,
        headers: &HeaderMap,
        next: &str,
        is_for_a_script: bool,
    ) -> Result<Response, Refusal> {
        // A live page that fetches itself again could not follow the way to the provider.
        let is_for_a_script = is_for_a_script || headers.contains_key("X-Requested-With");
        let how = match &self.login {
            Login::Oidc(oidc) if !is_for_a_script => {
                let (provider, jar) = oidc.begin(headers, next)?;
                return Ok((jar, Redirect::to(&provider)).into_response());
            }
            Login::Oidc(_) => "Please log in first. A script needs a token from the page /tokens.",
            Login::Proxy(_) => "Please log in through your site's own address for this portal.",
            Login::Token(_) => {
                "Please open the link with the token that the portal printed when it started."
            }
        };
        Err(Refusal(StatusCode::UNAUTHORIZED, how.to_owned()))
    }

    fn oidc(&self) -> Result<&Oidc, Refusal> {
        if let Login::Oidc(oidc) = &self.login { Ok(oidc) } else { Err(Refusal::no_such("page")) }
    }
}

/// Another site's page can't send this type without the portal's consent, so no token is needed.
fn json_fields(head: &Parts, body: &[u8]) -> Result<Vec<(String, String)>, Refusal> {
    let kind = head
        .headers
        .get(header::CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "Send the body as application/json.".to_owned(),
        ));
    }
    let fields: Params = serde_json::from_slice(body).map_err(|error| {
        Refusal::bad(format_args!("The body must be a JSON object of strings: {error}."))
    })?;
    Ok(fields.into_iter().collect())
}

fn form_fields(body: &[u8], token: &str) -> Result<Vec<(String, String)>, Refusal> {
    let mut fields: Params = serde_urlencoded::from_bytes(body).map_err(Refusal::bad)?;
    if !fields.remove("form").is_some_and(|shown| secrets::same(&shown, token)) {
        return Err(Refusal::forbidden(
            "That form did not come from the portal. Load its page again.",
        ));
    }
    Ok(fields.into_iter().collect())
}
