//! Logging in with Chromium, through real proxies and a real identity provider.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use gpuacct_lab::browser::Browser;
use gpuacct_lab::portal::{BEHIND_PROXY, OWN_USER, request};
use gpuacct_lab::story::Story;
use gpuacct_lab::{Lab, layout, manual, until};
use gpuacct_marks::scenario;

use crate::refusal;

const SOCKET: &str = "/run/gpuacct-portal/portal.sock";
const APACHE_OIDC: &str = "
    OIDCProviderMetadataURL http://127.0.0.1:9000/.well-known/openid-configuration
    OIDCClientID apache
    OIDCClientSecret the-secret-of-apache
    OIDCRedirectURI http://localhost/gpuacct/redirect
    OIDCCryptoPassphrase anything
    OIDCRemoteUserClaim sub
    OIDCCookieSameSite Off";

/// A program of this host that runs in the lab's network until it is dropped.
struct Partner(Child);

impl Partner {
    fn start(command: &mut Command, port: u16) -> Self {
        let partner = Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        until(&format!("{command:?} to listen"), || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        partner
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// alice has job 7, and bob job 8.
fn lab_and_provider(config: &str) -> (Lab, Partner) {
    let lab = Lab::of(1).release(layout::USUAL_RELEASE).config(config).start();
    lab.root(&format!("{OWN_USER}; install -d -o gpuacct /run/gpuacct-portal"));
    let story = |id, user: &str| Story {
        id,
        user: user.into(),
        start: lab.now() - 20_000,
        ..Story::default()
    };
    lab.add_history(
        [story(7, "alice"), story(8, "bob")].map(|story| (story.clone(), story.json())),
    );
    lab.enter_network();
    let provider =
        Partner::start(Command::new("node").arg(layout::web_tools().join("provider.js")), 9000);
    (lab, provider)
}

fn start_apache(lab: &Lab, site: &str) {
    std::fs::write(lab.path("/etc/apache2/conf-enabled/portal.conf"), site).unwrap();
    lab.root("a2enmod -q proxy_http headers auth_openidc; mkdir -p /run/lock; apache2ctl start </dev/null &>/lab/log/apache.log");
    until("Apache to listen", || TcpStream::connect("127.0.0.1:80").is_ok());
}

/// Starts at alice's job, logs in as her on the way, and goes on by the pages' own links.
fn alice_visits(base: &str) -> Browser {
    let browser = Browser::start();
    browser.go_to(&format!("{base}/jobs?sort=job"));
    browser.type_into("[name=login]", "alice");
    browser.type_into("[name=password]", "any\n");
    until("the question of consent", || browser.texts("button") == ["Continue"]);
    browser.click("button");
    until("the page that she asked for", || {
        browser.eval("location.href") == format!("{base}/jobs?sort=job")
    });
    until("her job alone", || {
        browser.go_to(&format!("{base}/jobs"));
        browser.texts("td.job") == ["7"]
    });
    browser.complaints();
    browser.click("td.job a");
    until("its page", || browser.texts(".verdict p").concat().starts_with("Efficient"));
    browser.click(".brand");
    until("her jobs again", || browser.eval("location.href") == format!("{base}/jobs"));
    assert_eq!(browser.complaints(), [(); 0].map(serde_json::Value::from));
    let forged = format!(
        "fetch('{base}/api/jobs/8', {{headers: {{'X-Forwarded-User': 'bob', 'X-Forwarded-Email': 'bob'}}}}).then(answer => answer.status)"
    );
    assert_eq!(browser.eval(&forged), 404);
    browser
}

#[scenario(slow)]
fn behind_apache_with_mod_auth_openidc_as_the_manual_has_it() {
    let [config, site] = ["toml", "apache"]
        .map(|language| manual::blocks("docs/portal.md", "Through your proxy", language).remove(0));
    let (lab, _provider) = lab_and_provider(&format!("{config}refresh_secs = 1"));
    assert!(refusal(&lab, "head", "gpuacct", "gpuacct-portal").contains("needs a Unix socket"));
    let _portal = lab.start_portal("head", "gpuacct", &format!("--listen {SOCKET}"));
    start_apache(&lab, &format!("{APACHE_OIDC}\n{site}"));
    let manifest = std::fs::read_to_string(
        layout::workspace().join("packaging/ondemand/gpuacct/manifest.yml"),
    )
    .unwrap();
    let app_url = manifest.lines().find_map(|line| line.strip_prefix("url: ")).unwrap();
    let browser = alice_visits(&format!("http://localhost{}", app_url.trim_end_matches('/')));

    let token = browser.eval("fetch('api/tokens/new', {method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{\"name\": \"a\"}'}).then(answer => answer.json())")["token"].clone();
    let status = |token: &str, path: &str| {
        let headers =
            [("Authorization", &format!("Bearer {token}")[..]), ("X-Forwarded-User", "bob")];
        request(&format!("http://localhost/gpuacct{path}"), &headers, None).status
    };
    assert_eq!(
        ["/api/jobs/7", "/api/jobs/8", "/jobs/8"].map(|path| status(token.as_str().unwrap(), path)),
        [200, 404, 401]
    );
    assert_eq!(status("gpuacct_guess", "/api/jobs/8"), 401);
    let direct = format!(
        "curl -s --unix-socket {SOCKET} -H 'X-Forwarded-User: alice' -o /dev/null -w '%{{http_code}}' http://localhost/jobs/7"
    );
    assert_eq!(lab.run("head", "bob", &direct), "401");
}

#[scenario(slow)]
fn behind_oauth2_proxy_which_keeps_the_prefix_and_sends_a_mail_address() {
    let config = "[portal]\nrefresh_secs = 1\nproxy_user = 'root'\nprefix = '/node/head/8080/'\nuser_header = 'X-Forwarded-Email'\nuser_domain = 'example.org'";
    let (lab, _provider) = lab_and_provider(config);
    let _portal = lab.start_portal("head", "gpuacct", &format!("--listen {SOCKET}"));
    let options = "provider=oidc oidc-issuer-url=http://127.0.0.1:9000 client-id=oauth2-proxy client-secret=the-secret-of-oauth2-proxy \
        redirect-url=http://localhost:4180/oauth2/callback email-domain=example.org cookie-secret=0123456789abcdef cookie-secure=false skip-provider-button";
    let mut proxy = Command::new(layout::oauth2_proxy().join("bin/oauth2-proxy"));
    proxy.args(options.split_whitespace().map(|option| format!("--{option}")));
    let _proxy = Partner::start(
        proxy.arg(format!("--upstream=unix://{}", lab.path(SOCKET).display())),
        4180,
    );
    let browser = alice_visits("http://localhost:4180/node/head/8080");
    browser.go_to("http://localhost:4180/node/head/8080");
    assert_eq!(browser.texts("h1"), ["My jobs"]);
}

#[scenario(slow)]
fn by_openid_connect_itself_with_a_session_that_outlasts_a_restart() {
    let base = "http://localhost/hpc/gpus";
    let config = manual::blocks("docs/portal.md", "By OpenID Connect", "toml").remove(0);
    let config = config
        .replace("https://login.example.org", "http://127.0.0.1:9000")
        .replace("https://hpc.example.org/gpuacct", base);
    let (lab, _provider) = lab_and_provider(&format!("[portal]\nrefresh_secs = 1\n{config}"));
    lab.root("echo the-secret-of-gpuacct >/etc/gpuacct/oidc-secret");
    assert!(
        refusal(&lab, "head", "gpuacct", "gpuacct-portal")
            .contains("all users can read this secret")
    );
    lab.root("cd /etc/gpuacct; chown gpuacct oidc-secret; chmod 600 oidc-secret");
    let portal = lab.start_portal("head", "gpuacct", "");
    start_apache(&lab, "ProxyPass /hpc/gpus/ http://127.0.0.1:8080/ retry=0");
    let browser = alice_visits(base);

    let status =
        |path: &str, headers: &[_]| request(&format!("{base}{path}"), headers, None).status;
    assert_eq!(
        status("/api/jobs", &[("X-Forwarded-User", "alice"), ("Cookie", "gpuacct-session=guess")]),
        401
    );
    let begun = request(&format!("{base}/jobs"), &[], None);
    let cookie =
        [("Cookie", begun.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap())];
    let state = begun.headers["location"]
        .to_str()
        .unwrap()
        .split('&')
        .find(|part| part.starts_with("state="))
        .unwrap();
    let done = format!("/login/done?code=made-up&{state}");
    assert_eq!(
        [
            status(&done, &[]),
            status("/login/done?code=x&state=other", &cookie),
            status(&done, &cookie)
        ],
        [400, 400, 503]
    );

    portal.kill();
    let _portal = lab.start_portal("head", "gpuacct", "");
    let own_status =
        || browser.eval(&format!("fetch('{base}/api/jobs/7').then(answer => answer.status)"));
    until("her session to be known still", || own_status() == 200);
    browser.click("header form button");
    until("her to be logged out", || browser.texts("h1") == ["Logged out"]);
    assert_eq!(own_status(), 401);
}

#[scenario(slow)]
fn two_tabs_log_in_at_once_by_a_claim_that_needs_its_own_scope() {
    let base = "http://localhost/hpc/gpus";
    let (lab, _provider) = lab_and_provider(&format!(
        "[portal]\nrefresh_secs = 1\nuser_domain = 'example.org'\n[portal.oidc]\nissuer = 'http://127.0.0.1:9000'\nclient_id = 'gpuacct'\nurl = '{base}'\n\
         client_secret_file = '/srv/secret'\nuser_claim = 'eppn'\nscopes = ['org.cilogon.userinfo']"
    ));
    lab.root(
        "echo the-secret-of-gpuacct >/srv/secret; chown gpuacct /srv/secret; chmod 600 /srv/secret",
    );
    let _portal = lab.start_portal("head", "gpuacct", "");
    start_apache(&lab, "ProxyPass /hpc/gpus/ http://127.0.0.1:8080/ retry=0");
    let browser = Browser::start();
    let tabs = [("jobs", "My jobs"), ("runs", "My runs")].map(|(path, title)| {
        let tab = browser.new_tab();
        browser.go_to(&format!("{base}/{path}"));
        (tab, title)
    });
    for (tab, title) in tabs {
        browser.turn_to(&tab);
        browser.type_into("[name=login]", "alice");
        browser.type_into("[name=password]", "any\n");
        until(title, || {
            browser.eval("all('button').find(button => button.textContent == 'Continue')?.click()");
            browser.texts("h1") == [title]
        });
        assert_eq!(browser.texts("header > bdi"), ["alice"]);
    }
}

#[test]
fn a_log_in_that_would_let_a_stranger_be_root_is_refused() {
    let lab = Lab::of(1).start();
    let complaint = |keys: &str| {
        lab.set_config(&format!("[portal.oidc]\nclient_id = 'a'\nurl = 'https://b.test'\n{keys}"));
        refusal(&lab, "head", "alice", "timeout 20 gpuacct-portal")
    };
    let no_claim = complaint("issuer = 'https://login.test'");
    assert!(no_claim.contains("user_claim is missing") && no_claim.contains("root"), "{no_claim}");
    for (issuer, cure) in [
        ("http://login.test", "must begin with https://"),
        ("http://127.0.0.1.test", "must begin with https://"),
        ("http://localhost@login.test", "must begin with https://"),
        ("HTTP://login.test", "`portal.oidc.issuer`: expected an http or https address"),
    ] {
        let plain = complaint(&format!("issuer = '{issuer}'\nuser_claim = 'sub'"));
        assert!(plain.contains(cure), "{plain}");
    }

    lab.set_config(&format!("{BEHIND_PROXY}user_domain = 'example.org'"));
    let portal = lab.start_portal("head", "root", "");
    lab.enter_network();
    let status = |name| portal.get(name, "/api/cluster").status;
    until("root to be known as staff", || status("root@Example.org") == 200);
    let strangers = ["root", "root@elsewhere.org", "root@sub.example.org", "@example.org"];
    assert_eq!(strangers.map(status), [403; 4]);
}
