//! Runs the portal in the lab, and visits it as its proxy would.

use std::fs::File;
use std::io::{BufRead, BufReader};

use nix::sched::{CloneFlags, setns};
use serde_json::Value;

use crate::browser::Browser;
use crate::{Lab, eventually, until};

pub const ORIGIN: &str = "http://127.0.0.1:8080";
pub const SECRET: &str = "only-the-proxy-knows-this";
/// The settings under which [`Portal::get`] is believed.
pub const BEHIND_PROXY: &str =
    "[portal]\nrefresh_secs = 1\nproxy_secret_file = '/etc/portal-secret'\n";
/// The portal's own user is an operator, as the manual asks.
pub const OWN_USER: &str = "
    useradd -m gpuacct
    sacctmgr -i add account services
    sacctmgr -i add user gpuacct account=services adminlevel=operator";

pub struct Portal<'a> {
    lab: &'a Lab,
    host: String,
    pid: String,
    /// What it printed when it started.
    pub greeting: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

impl Lab {
    /// From now on this thread, and all that it starts, reach the lab's network and no other.
    pub fn enter_network(&self) {
        setns(File::open(format!("/proc/{}/ns/net", self.head)).unwrap(), CloneFlags::CLONE_NEWNET)
            .unwrap();
    }

    /// Starts the portal as a site would, beside the relay on n1, and waits until it has read all.
    pub fn portal_and_browser(&self) -> (Portal<'_>, Browser) {
        let portal = self.start_portal("n1", "gpuacct", "");
        self.enter_network();
        portal.await_index();
        (portal, Browser::start())
    }

    pub fn start_portal(&self, host: &str, user: &str, arguments: &str) -> Portal<'_> {
        self.root(&format!("[ -e /etc/portal-secret ] || {{ echo {SECRET} >/etc/portal-secret; chown {user} /etc/portal-secret; chmod 600 /etc/portal-secret; }}; rm -f /lab/log/portal.*"));
        let pid = self.run(host, user, &format!("setsid gpuacct-portal {arguments} </dev/null >/lab/log/portal.out 2>/lab/log/portal.log & echo $!"));
        let greeting = eventually("the portal to listen", || {
            let log = self.read("/lab/log/portal.log").unwrap_or_default();
            assert!(!log.contains("gpuacct-portal: "), "{log}");
            self.read("/lab/log/portal.out")
                .filter(|text| text.contains("http://") || text.contains("unix:"))
        });
        Portal { lab: self, host: host.to_owned(), pid, greeting }
    }
}

/// Sends one request, and follows no redirect. With a body it is a POST.
pub fn request(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Answer {
    let (head, mut body) = send(url, headers, body).into_parts();
    Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        body: body.read_to_vec().unwrap(),
    }
}

fn send(
    url: &str,
    headers: &[(&str, &str)],
    body: Option<&str>,
) -> ureq::http::Response<ureq::Body> {
    let config =
        ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
    let request =
        ureq::http::Request::builder().uri(url).method(if body.is_some() { "POST" } else { "GET" });
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let answer = config.build().new_agent().run(request.body(body.unwrap_or_default()).unwrap());
    answer.unwrap_or_else(|error| panic!("{url}: {error}"))
}

/// An empty name is a visitor who has not logged in.
pub fn as_proxy(user: &str) -> [(&str, &str); 2] {
    [("X-Gpuacct-Secret", SECRET), ("X-Forwarded-User", user)]
}

impl Portal<'_> {
    pub fn get(&self, user: &str, path: &str) -> Answer {
        request(&format!("{ORIGIN}{path}"), &as_proxy(user), None)
    }

    /// Reads an answer of any length.
    pub fn count_lines(&self, user: &str, path: &str) -> usize {
        let body = send(&format!("{ORIGIN}{path}"), &as_proxy(user), None).into_body();
        BufReader::new(body.into_reader()).split(b'\n').map(Result::unwrap).count()
    }

    pub fn post(&self, user: &str, path: &str, kind: &str, body: &str) -> Answer {
        request(
            &format!("{ORIGIN}{path}"),
            &[&as_proxy(user)[..], &[("Content-Type", kind)]].concat(),
            Some(body),
        )
    }

    /// Gives the JSON under `/api`, which is an error's if the request is refused.
    pub fn api(&self, user: &str, path: &str) -> Value {
        serde_json::from_slice(&self.get(user, &format!("/api{path}")).body).unwrap_or_default()
    }

    /// Waits until `pick` finds what is expected in that JSON.
    #[track_caller]
    pub fn await_api(
        &self,
        user: &str,
        path: &str,
        pick: impl Fn(&Value) -> String,
        expected: &str,
    ) {
        let mut last = String::new();
        until(&format!("{path} to give {expected}"), || {
            let given = pick(&self.api(user, path));
            if given != last {
                eprintln!("{path} gives {given}");
            }
            last = given;
            last == expected
        });
    }

    /// Waits until it has the roles, the queue and the whole history.
    #[track_caller]
    pub fn await_index(&self) {
        self.await_api("root", "/notes", |answer| answer["notices"].to_string(), "[]");
    }

    pub fn open(&self, browser: &Browser, user: &str, path: &str) {
        browser.send_headers(&as_proxy(user));
        browser.go_to(&format!("{ORIGIN}{path}"));
    }

    /// The portal's peak resident memory.
    pub fn peak_mib(&self) -> f64 {
        let kib = self
            .lab
            .on(&self.host, &format!("awk '/VmHWM/ {{ print $2 }}' /proc/{}/status", self.pid));
        kib.parse::<f64>().unwrap() / 1024.0
    }

    pub fn kill(self) {
        let script = "kill -KILL $pid; while ps -o stat= -p $pid | grep -qv Z; do sleep 0.05; done";
        self.lab.on(&self.host, &format!("pid={}; {script}", self.pid));
    }
}

/// Joins those fields of each row, as in `1|alice 2|bob`. An unknown one is empty.
pub fn columns(rows: &Value, keys: &[&str]) -> String {
    let plain = |value: &Value| {
        value.as_str().map_or_else(|| value.to_string().replace("null", ""), str::to_owned)
    };
    let row = |row: &Value| keys.iter().map(|&key| plain(&row[key])).collect::<Vec<_>>().join("|");
    rows.as_array().into_iter().flatten().map(row).collect::<Vec<_>>().join(" ")
}
