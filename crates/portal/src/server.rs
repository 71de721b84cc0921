//! Listens, and hands each request to a thread that may block.

use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use std::{fs, io};

use axum::extract::{RawPathParams, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower_http::timeout::TimeoutLayer;

use crate::answer::{App, Asked, MAX_BODY_BYTES, Target, WORKERS};
use crate::error::Error;
use crate::export::Headway;
pub use crate::login::Address;
use crate::login::Peer;
use crate::routes::ROUTES;

const MAX_CONNECTIONS: usize = 512;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// This is also for how long a connection may stay idle.
const HEADER_LIMIT: Duration = Duration::from_secs(10);
const REQUEST_LIMIT: Duration = Duration::from_secs(60);
/// A visitor who reads an answer ever more slowly can't keep a connection for good.
const CONNECTION_LIMIT: Duration = Duration::from_secs(600);

pub enum Listener {
    Network(std::net::TcpListener),
    Unix(std::os::unix::net::UnixListener),
}

impl Address {
    /// Also says in words where it listens.
    pub fn bind(&self) -> Result<(Listener, String), Error> {
        match self {
            Self::Network(address) => {
                let failed = |error| Error::Listen(address.to_string(), error);
                let listener = std::net::TcpListener::bind(address).map_err(failed)?;
                let origin = format!("http://{}", listener.local_addr()?);
                Ok((Listener::Network(listener), origin))
            }
            Self::Unix(path) => {
                let bind = || {
                    let is_socket =
                        fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
                    if is_socket && std::os::unix::net::UnixStream::connect(path).is_err() {
                        fs::remove_file(path)?;
                    }
                    let listener = std::os::unix::net::UnixListener::bind(path)?;
                    // Anybody may connect, since the kernel tells who they are.
                    fs::set_permissions(path, fs::Permissions::from_mode(0o666)).map(|()| listener)
                };
                let listener =
                    bind().map_err(|error| Error::Listen(path.display().to_string(), error))?;
                Ok((Listener::Unix(listener), format!("unix:{}:", path.display())))
            }
        }
    }
}

impl std::str::FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('/') {
            return Ok(Self::Unix(text.trim_start_matches("unix:").into()));
        }
        let port = text.trim_start_matches(':').parse().ok();
        let port = port.map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let address = port.or_else(|| text.to_socket_addrs().ok()?.next());
        address
            .map(Self::Network)
            .ok_or("write it as 127.0.0.1:8080, as 8080 or as a path".to_owned())
    }
}

pub fn run(listener: Listener, app: App) -> Result<Infallible, Error> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(WORKERS).build()?;
    Ok(runtime.block_on(serve(listener, router(Arc::new(app))))?)
}

async fn serve(listener: Listener, router: Router) -> io::Result<Infallible> {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let place = async || room.clone().acquire_owned().await.expect("it is never closed");
    // Out of descriptors, accepting would fail again at once.
    let pause = || tokio::time::sleep(Duration::from_millis(100));
    match listener {
        Listener::Network(listener) => {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            loop {
                match (place().await, listener.accept().await) {
                    (place, Ok((stream, _))) => {
                        let _ = stream.set_nodelay(true);
                        talk(stream, Peer::Network, &router, place);
                    }
                    _ => pause().await,
                }
            }
        }
        Listener::Unix(listener) => {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::UnixListener::from_std(listener)?;
            loop {
                match (place().await, listener.accept().await) {
                    (place, Ok((stream, _))) => {
                        let peer =
                            stream.peer_cred().map_or(Peer::Network, |peer| Peer::User(peer.uid()));
                        talk(stream, peer, &router, place);
                    }
                    _ => pause().await,
                }
            }
        }
    }
}

fn talk(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    peer: Peer,
    router: &Router,
    place: OwnedSemaphorePermit,
) {
    let service = TowerToHyperService::new(router.clone());
    let headway = Headway::default();
    let is_exporting = headway.0.clone();
    let with_peer = hyper::service::service_fn(move |mut request| {
        axum::http::Request::extensions_mut(&mut request).insert(peer);
        axum::http::Request::extensions_mut(&mut request).insert(headway.clone());
        hyper::service::Service::call(&service, request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_LIMIT).max_buf_size(MAX_HEADER_BYTES);
    let connection = http.serve_connection(TokioIo::new(stream), with_peer);
    tokio::spawn(async move {
        let mut connection = std::pin::pin!(connection);
        if tokio::time::timeout(CONNECTION_LIMIT, &mut connection).await.is_err() {
            connection.as_mut().graceful_shutdown();
            while tokio::time::timeout(REQUEST_LIMIT, &mut connection).await.is_err()
                && is_exporting.swap(false, Ordering::Relaxed)
            {}
        }
        drop(place);
    });
}

fn router(app: Arc<App>) -> Router {
    let prefix = app.prefix();
    let handler = |target: Target| {
        let app = app.clone();
        move |Extension(peer), params: Result<RawPathParams, _>, request| {
            let subject = params
                .ok()
                .and_then(|params: RawPathParams| Some(params.iter().next()?.1.to_owned()));
            hand_over(app, target, peer, subject.unwrap_or_default(), request)
        }
    };
    let mut router = Router::new();
    for (route, is_api) in ROUTES.iter().flat_map(|route| [(route, false), (route, true)]) {
        let method = if route.is_post { MethodFilter::POST } else { MethodFilter::GET };
        let path = format!("{prefix}{}{}", if is_api { "/api" } else { "" }, route.path);
        router = router.route(&path, on(method, handler(Target::Route(route))));
    }
    for (path, is_post, target) in Target::OTHERS {
        let method = if is_post { MethodFilter::POST } else { MethodFilter::GET };
        router = router.route(&format!("{prefix}{path}"), on(method, handler(target)));
    }
    if let Some((_, last)) = prefix.rsplit_once('/') {
        router = router.route(&prefix, get(Redirect::permanent(&format!("./{last}/"))));
    }
    (router
        .fallback(handler(Target::Nothing))
        .method_not_allowed_fallback(handler(Target::WrongMethod)))
    .layer(TimeoutLayer::with_status_code(StatusCode::SERVICE_UNAVAILABLE, REQUEST_LIMIT))
}

async fn hand_over(
    app: Arc<App>,
    target: Target,
    peer: Peer,
    subject: String,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, MAX_BODY_BYTES).await.ok();
    let asked = Asked { target, peer, subject, head, body };
    let answer = tokio::task::spawn_blocking(move || app.answer(&asked)).await;
    answer.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}
