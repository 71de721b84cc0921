//! Headless Chromium, through its WebDriver.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use serde_json::{Value, json};

pub struct Browser {
    driver: Child,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let mut driver = Command::new("chromedriver");
        let driver = driver.arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("chromedriver is missing: use `cargo xtask test`");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        std::thread::spawn(move || lines.count());
        let profile = tempfile::tempdir().unwrap();
        let flags = "headless disable-gpu disable-quic no-first-run disable-background-networking \
                     disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars";
        let mut flags: Vec<_> = flags.split_whitespace().map(|flag| format!("--{flag}")).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox refuses root.
        let is_root = std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0;
        flags.extend(is_root.then(|| "--no-sandbox".to_owned()));
        let session = format!("http://127.0.0.1:{}/session", port.unwrap());
        let mut browser = Self { driver, session, _profile: profile };
        let wishes =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wishes}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.look_as(1200, "light");
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let mut response =
            agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        assert!(response.status().is_success(), "{path} {body}: {}", answer["value"]["message"]);
        answer["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// `scheme` is `light` or `dark`.
    pub fn look_as(&self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    /// Returns once the page has been painted.
    pub fn open(&self, page: &Path) {
        self.post("/url", json!({"url": format!("file://{}", page.display())}));
        self.settle();
    }

    pub fn settle(&self) {
        self.eval("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => requestAnimationFrame(done))))");
    }

    /// A JavaScript expression, in which `all(selector)` gives an array of elements.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!(
            "const all = selector => [...document.querySelectorAll(selector)]; return {expression}"
        );
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// What can be read in each such element.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!(
            "all({}).map(element => element.innerText ?? element.textContent)",
            json!(selector)
        ));
        serde_json::from_value(texts).unwrap()
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.act_on(selector, "value", json!({"text": text}));
    }

    /// Errors and warnings in the console since the last call. A blocked request is one.
    pub fn complaints(&self) -> Vec<Value> {
        serde_json::from_value(self.post("/se/log", json!({"type": "browser"}))).unwrap()
    }

    /// Saves a picture of the whole page, as a PNG.
    pub fn screenshot(&self, path: &Path) {
        let size = self.eval(
            "({x: 0, y: 0, scale: 1, width: innerWidth, height: document.body.scrollHeight})",
        );
        let shot = self.devtools(
            "Page.captureScreenshot",
            json!({"captureBeyondViewport": true, "clip": size}),
        );
        let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap());
        std::fs::write(path, png.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = ureq::Agent::config_builder()
            .proxy(None)
            .build()
            .new_agent()
            .delete(&self.session)
            .call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
