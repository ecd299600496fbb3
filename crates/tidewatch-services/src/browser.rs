//! Headless Chromium, driven over WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};

use crate::program::repository;
use crate::wait::within_patience;

/// One page in a browser of its own, which is closed when this is dropped. Elements are named by CSS selectors.
pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    /// The Tab key, for [`press`](Self::press).
    pub const TAB: &str = "\u{e004}";
    /// The Enter key.
    pub const ENTER: &str = "\u{e007}";
    /// The Escape key.
    pub const ESCAPE: &str = "\u{e00c}";

    /// Opens `url` in a window that is `width` pixels wide.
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
            "--hide-scrollbars",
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
        browser.resize(width, 900);
        browser.post("/url", json!({"url": url}));
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        assert!(response.status().is_success(), "{answer}");
        answer["value"].clone()
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    /// Sets the window's size in pixels.
    pub fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    /// Sets the system's colour scheme, `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", features);
    }

    /// The value of a JavaScript expression.
    pub fn value(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text that an element shows, with single spaces between its words. It is empty if the element is hidden or missing.
    pub fn text(&self, selector: &str) -> String {
        let shown = format!(
            "(it => it?.checkVisibility() ? it.innerText : '')(document.querySelector({selector:?}))"
        );
        Vec::from_iter(self.value(&shown).as_str().unwrap().split_whitespace()).join(" ")
    }

    /// Waits until an element's [text](Self::text) passes a test, and returns that text.
    #[track_caller]
    pub fn until(&self, selector: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut shown = String::new();
        let has_held = within_patience(Duration::from_millis(100), || {
            shown = self.text(selector);
            holds(&shown)
        });
        assert!(
            has_held,
            "{selector} shows {shown:?}, in the page: {}\n{}",
            self.text("body"),
            self.complaints()
        );
        shown
    }

    /// Waits until an element shows some words, and returns all its text.
    #[track_caller]
    pub fn sees(&self, selector: &str, words: &str) -> String {
        self.until(selector, |shown| shown.contains(words))
    }

    /// Types into whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": Vec::from_iter(strokes)}]}),
        );
    }

    /// Waits for an element to show some text, and clicks it with the mouse, which then stays over it.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.until(selector, |shown| !shown.is_empty());
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        let id = found.as_object().and_then(|it| it.values().next()?.as_str()).unwrap();
        self.post(&format!("/element/{id}/click"), json!({}));
    }

    /// What the page has logged since the last call, such as exceptions and breaches of its security policy. Requests that the
    /// server refused are left out, since a page handles those.
    pub fn complaints(&self) -> Value {
        let log = self.post("/se/log", json!({"type": "browser"}));
        log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").cloned().collect()
    }

    /// Saves what the window shows as `target/tmp/NAME.png`, for people to look at.
    pub fn screenshot(&self, name: &str) {
        let (picture, folder) =
            (self.devtools("Page.captureScreenshot", json!({})), repository().join("target/tmp"));
        let png = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(format!("{name}.png")), png).unwrap();
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent()
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = agent().delete(&self.session).call();
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
