//! Stands in for a site's proxy in the demo, and lets the visitor choose who they are.

use std::net::TcpListener;

use anyhow::{Result, anyhow};
use gpuacct_lab::portal::{ORIGIN, as_proxy, request};
use tiny_http::{Header, Method, Request, Response, Server};

/// Each has the portal under a path of their name, since all its links are relative.
pub const VISITORS: [(&str, &str); 3] =
    [("alice", "a user"), ("carol", "a coordinator"), ("dave", "staff")];

/// Call this on a thread that has entered the lab's network.
pub fn serve(listener: TcpListener) -> Result<()> {
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;
    for asked in server.incoming_requests() {
        std::thread::spawn(move || pass_on(asked));
    }
    Ok(())
}

fn pass_on(mut asked: Request) -> std::io::Result<()> {
    let (url, mut body) = (asked.url().to_owned(), String::new());
    let visitor = VISITORS
        .iter()
        .find_map(|(user, _)| Some((*user, url.strip_prefix(&format!("/{user}/"))?)));
    let Some((user, path)) = visitor else {
        let first =
            Header::from_bytes("Location", format!("/{}/", VISITORS[0].0)).expect("it is plain");
        return asked.respond(Response::empty(303).with_header(first));
    };
    asked.as_reader().read_to_string(&mut body)?;
    let is_kept = |header: &&Header| {
        header.field.equiv("Content-Type") || header.field.equiv("Authorization")
    };
    let kept = asked
        .headers()
        .iter()
        .filter(is_kept)
        .map(|header| (header.field.as_str().as_str(), header.value.as_str()));
    let headers: Vec<_> = kept.chain(as_proxy(user)).collect();
    let answer = request(
        &format!("{ORIGIN}/{path}"),
        &headers,
        (*asked.method() == Method::Post).then_some(&body),
    );
    let is_page = answer
        .headers
        .get("content-type")
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let content = if is_page {
        answer.text().replacen("<body>", &format!("<body>{}", choice(user)), 1).into()
    } else {
        answer.body
    };
    let own = answer
        .headers
        .iter()
        .filter(|(name, _)| *name != "content-length")
        .filter_map(|(name, value)| Header::from_bytes(name.as_str(), value.as_bytes()).ok());
    asked.respond(
        own.fold(
            Response::from_data(content).with_status_code(answer.status),
            Response::with_header,
        ),
    )
}

fn choice(current: &str) -> String {
    let each = VISITORS.map(|(user, role)| {
        if user == current {
            format!("<strong>{role}</strong>")
        } else {
            format!("<a href=\"/{user}/\">{role}</a>")
        }
    });
    format!(
        "<aside class=\"notice\">A demo with simulated GPUs and made-up jobs. Visit as {}.</aside>",
        each.join(" · ")
    )
}
