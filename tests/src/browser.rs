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
        let capabilities =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": capabilities}}));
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
        self.go_to(&format!("file://{}", page.display()));
    }

    pub fn go_to(&self, url: &str) {
        self.post("/url", json!({"url": url}));
        self.settle();
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
        self.settle();
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
        self.settle();
    }

    /// Opens a tab, turns to it, and gives its name for [`Self::turn_to`].
    pub fn new_tab(&self) -> String {
        let tab =
            self.post("/window/new", json!({"type": "tab"}))["handle"].as_str().unwrap().to_owned();
        self.turn_to(&tab);
        tab
    }

    pub fn turn_to(&self, tab: &str) {
        self.post("/window", json!({"handle": tab}));
    }

    /// Opens all that the page has folded away.
    pub fn unfold(&self) {
        self.eval("all('details.fold').forEach(fold => (fold.open = true))");
        self.settle();
    }

    /// Waits until the texts of such elements, joined, have those words.
    #[track_caller]
    pub fn await_text(&self, selector: &str, words: &str) {
        let mut last = String::new();
        crate::until(&format!("{selector} to say {words}"), || {
            let text = self.texts(selector).join(" ");
            if text != last {
                eprintln!("{selector} says {text}");
            }
            last = text;
            last.contains(words)
        });
    }

    /// Adds these to every request from now on.
    pub fn send_headers(&self, headers: &[(&str, &str)]) {
        let headers: serde_json::Map<_, _> =
            headers.iter().map(|&(name, value)| (name.to_owned(), json!(value))).collect();
        self.devtools("Network.enable", json!({}));
        self.devtools("Network.setExtraHTTPHeaders", json!({"headers": headers}));
    }

    /// Presses keys wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}));
    }

    /// A live page may draw a chart anew at any moment, and the focus goes over to the new one.
    pub fn press_in(&self, selector: &str, keys: &str) {
        self.eval(&format!("all({})[0].focus()", json!(selector)));
        self.press(keys);
    }

    /// Drags the mouse across the element, between those shares of its width.
    pub fn drag(&self, selector: &str, shares: [f64; 2]) {
        let place = self.eval(&format!("(chart => (chart.scrollIntoView({{block: 'center'}}), chart.getBoundingClientRect()))(all({})[0])", json!(selector)));
        let [x, y, width, height] =
            ["x", "y", "width", "height"].map(|key| place[key].as_f64().unwrap());
        let [from, to] = shares.map(|share| json!({"type": "pointerMove", "x": (x + share * width) as i64, "y": (y + height / 3.0) as i64}));
        let moves = [
            from,
            json!({"type": "pointerDown", "button": 0}),
            to,
            json!({"type": "pointerUp", "button": 0}),
        ];
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": moves}]}),
        );
    }

    /// Gives the rules of axe-core that the page breaks, each with its first element.
    pub fn accessibility_faults(&self) -> Value {
        let axe = std::fs::read_to_string(
            crate::layout::web_tools().join("node_modules/axe-core/axe.min.js"),
        );
        let axe = axe.expect("axe-core is missing: use `cargo xtask test`");
        self.eval(&format!(
            "(() => {{ {axe}\n return window.axe.run({{preload: false, resultTypes: ['violations']}}); }})()
               .then(found => found.violations.map(rule => [rule.id, rule.nodes[0].html, rule.nodes[0].failureSummary]))"
        ))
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
        let all: Vec<Value> =
            serde_json::from_value(self.post("/se/log", json!({"type": "browser"}))).unwrap();
        // Chromium's own start page complains on a slow machine.
        all.into_iter()
            .filter(|entry| !entry["message"].to_string().starts_with("\"chrome://"))
            .collect()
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
