//! Headless Chromium, driven over WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use base64::Engine;
use serde_json::{Value, json};

use crate::shop::{agent, eventually};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn open(url: &str, width: u32) -> Self {
        let mut driver = Command::new("chromedriver")
            .arg("--port=0")
            .stdout(Stdio::piped())
            .spawn()
            .expect("chromedriver");
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = lines
            .find_map(|line| {
                Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
            })
            .unwrap();
        std::thread::spawn(|| lines.for_each(drop));
        let mut browser = Self { driver, session: format!("http://127.0.0.1:{port}/session") };
        // It is to reach nothing but the page.
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let id = browser.post("", json!({"capabilities": {"alwaysMatch": options}}))["sessionId"].clone();
        browser.session += &format!("/{}", id.as_str().unwrap());
        browser.emulate(
            "setDeviceMetricsOverride",
            json!({"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": false}),
        );
        browser.post("/url", json!({"url": url}));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        assert!(response.status().is_success(), "{answer}");
        answer["value"].clone()
    }

    pub fn emulate(&self, what: &str, settings: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{what}"), "params": settings}))
    }

    pub fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until an element shows some text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let shown = format!(
            "(it => it?.checkVisibility() ? it.textContent : '')(document.querySelector('{selector}'))"
        );
        eventually(|| self.value(&shown).as_str().unwrap().contains(text));
    }

    /// To whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// What the page has logged, such as exceptions and breaches of its security policy.
    pub fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }

    /// Leaves it under `target/tmp`, for people to look at.
    pub fn screenshot(&self, name: &str) {
        let picture = self.post("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}}));
        let png = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::write(format!("{}/{name}.png", env!("CARGO_TARGET_TMPDIR")), png).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
