//! Real Chromium, driven through chromedriver's WebDriver API.

use std::{fs, path::Path};

use ::http::{Method, Request};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Daemon, Sandbox, eventually, http};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
/// It can name no host, so it reaches only loopback addresses.
const FLAGS: [&str; 9] = [
    "--headless=new",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.*",
];

pub struct Browser {
    session: String,
    _driver: Daemon,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";

    pub async fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command("chromedriver");
        command.arg("--port=0");
        let driver = sandbox.daemon("chromedriver", command);
        let port = async || Some(driver.log().split_once("successfully on port ")?.1.split_once('.')?.0.to_owned());
        let url = format!("http://127.0.0.1:{}/session", eventually("chromedriver's port", port).await);

        // Chromium's own sandbox refuses to start as root.
        let as_root = rustix::process::geteuid().is_root().then_some("--no-sandbox");
        let flags: Vec<_> = FLAGS.into_iter().chain(as_root).collect();
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = post(&url, json!({"capabilities": {"alwaysMatch": wanted}})).await.expect("Chromium starts");
        let browser =
            Self { session: format!("{url}/{}", started["sessionId"].as_str().expect("an id")), _driver: driver };
        browser.resize(1280, 800).await;
        browser
    }

    pub async fn open(&self, url: &str) {
        self.command("url", json!({"url": url})).await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.command("goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size})).await;
    }

    /// Runs the body of a function in the page, and waits for what it returns.
    pub async fn script(&self, script: &str) -> Value {
        self.command("execute/sync", json!({"script": script, "args": []})).await
    }

    /// Waits until an element shows these words, and gives all its text.
    pub async fn shows(&self, selector: &str, words: &str) -> String {
        let script =
            "const it = document.querySelector(arguments[0]); return it?.checkVisibility() ? it.innerText : null";
        eventually(&format!("{selector} to show {words:?}"), async || {
            let text = self.try_command("execute/sync", json!({"script": script, "args": [selector]})).await.ok()?;
            text.as_str().filter(|text| text.contains(words)).map(str::to_owned)
        })
        .await
    }

    pub async fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({})).await;
    }

    /// Types over what a field holds.
    pub async fn fill(&self, selector: &str, text: &str) {
        self.act_on(selector, "clear", json!({})).await;
        self.act_on(selector, "value", json!({"text": text})).await;
    }

    /// Presses keys, wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.command("actions", json!({"actions": [keyboard]})).await;
    }

    /// The errors that pages have logged since the last call.
    pub async fn errors(&self) -> Vec<String> {
        let log = self.command("se/log", json!({"type": "browser"})).await;
        let severe = log.as_array().into_iter().flatten().filter(|entry| entry["level"] == "SEVERE");
        severe.map(|entry| entry["message"].to_string()).collect()
    }

    /// Saves the whole page as a PNG.
    pub async fn screenshot(&self, file: &Path) {
        let clip = "const it = document.documentElement; \
                    return {x: 0, y: 0, width: it.scrollWidth, height: it.scrollHeight, scale: 1}";
        let params = json!({"captureBeyondViewport": true, "clip": self.script(clip).await});
        let shot = self.command("goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": params})).await;
        fs::create_dir_all(file.parent().expect("a folder")).expect("a writable folder");
        fs::write(file, BASE64_STANDARD.decode(shot["data"].as_str().expect("a picture")).expect("Base64"))
            .expect("a writable folder");
    }

    /// A page may be drawn again between finding an element and acting on it.
    async fn act_on(&self, selector: &str, action: &str, body: Value) {
        eventually(&format!("{selector} to take a {action}"), async || {
            let found = self.try_command("element", json!({"using": "css selector", "value": selector})).await.ok()?;
            self.try_command(&format!("element/{}/{action}", found[ELEMENT].as_str()?), body.clone()).await.ok()
        })
        .await;
    }

    async fn command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, body).await.unwrap_or_else(|error| panic!("the browser refused {path}: {error}"))
    }

    async fn try_command(&self, path: &str, body: Value) -> Result<Value, String> {
        post(&format!("{}/{path}", self.session), body).await
    }
}

async fn post(url: &str, body: Value) -> Result<Value, String> {
    let request = Request::builder().method(Method::POST).uri(url).body(body.to_string()).expect("a valid URL");
    let answer = http::send(request).await.expect("chromedriver answers");
    let value = serde_json::from_str::<Value>(answer.body()).expect("JSON")["value"].take();
    if answer.status().is_success() { Ok(value) } else { Err(value["message"].to_string()) }
}
