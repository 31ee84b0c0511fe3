//! The console in real Chromium. The screenshots are left in `target/tmp/console/`.

use std::path::Path;

use plait_harness::{Browser, Plait, Router, Sandbox, eventually};
use serde_json::Value;

const HOSTILE: &str = "<img src=x onerror=\"document.title='hit'\"><b>\u{1b}[2J";

async fn start() -> (Router, Browser) {
    let sandbox = Sandbox::new("console");
    (Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).built_in(&[]).await, Browser::start(&sandbox).await)
}

async fn json(up: &Router, words: &[&str]) -> Value {
    serde_json::from_str(&up.cli(&[words, &["--json"]].concat()).succeed().await.stdout).unwrap()
}

async fn home_of_a_new_job(up: &Router) -> Value {
    up.cli(&["run", "--", "true"]).succeed().await;
    json(up, &["app", "list"]).await["applications"][0]["home"].take()
}

async fn sign_in(browser: &Browser, secret: &str) {
    browser.fill("#name", "ann").await;
    browser.fill("#secret", secret).await;
    browser.press(Browser::ENTER).await;
}

async fn photograph(browser: &Browser, name: &str) {
    browser.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("console/{name}.png"))).await;
}

fn only(id: &str) -> String {
    format!("[queue.\"*\"]\nroute = \"priority\"\nweights = {{ {id} = 1 }}\n")
}

#[tokio::test]
async fn a_policy_is_refused_at_its_line_then_applied_followed_by_jobs_and_rolled_back() {
    let (up, browser) = start().await;
    up.apply_policy(&only("sc2")).await;
    assert_eq!(home_of_a_new_job(&up).await, "sc2");
    browser.open(&up.console("/policy")).await;

    sign_in(&browser, "not-the-secret").await;
    browser.shows("#refusal", "Wrong secret").await;
    photograph(&browser, "sign-in").await;
    sign_in(&browser, Plait::OPERATOR_SECRET).await;
    browser.fill("#draft", &only("sc3").replace("weights", "wieghts")).await;
    // A session that ends in the middle of an edit does not take the draft with it.
    browser.script("localStorage.clear()").await;
    browser.click("#check").await;
    sign_in(&browser, Plait::OPERATOR_SECRET).await;
    let fault = browser.shows("#fault", "Line 3").await;
    assert!(fault.contains(r#"did you mean "weights"?"#), "{fault}");
    let selected = "const it = document.activeElement; return it.value.slice(it.selectionStart, it.selectionEnd)";
    assert_eq!(browser.script(selected).await, "wieghts = { sc3 = 1 }");
    photograph(&browser, "policy-refused").await;

    browser.fill("#draft", &only("sc3")).await;
    browser.click("#check").await;
    browser.shows(".diff ins", "sc3 = 1").await;
    browser.shows("#review", "1 of the last 1 jobs").await;
    photograph(&browser, "policy-review").await;
    browser.fill("#review [name=note]", "move to sc3").await;
    browser.click("#apply").await;
    browser.shows("#in-force", "version 2").await;
    assert_eq!(home_of_a_new_job(&up).await, "sc3");

    browser.click("a[href='/policy/versions/1']").await;
    browser.shows(".diff del", "sc3 = 1").await;
    photograph(&browser, "policy-version").await;
    browser.click("#restore").await;
    browser.shows("#in-force", "version 3").await;
    assert_eq!(home_of_a_new_job(&up).await, "sc2");
    let audit = json(&up, &["audit"]).await;
    assert_eq!((&audit[1]["author"], &audit[1]["detail"]), (&"ann".into(), &"version 2 move to sc3".into()));

    // Jobs' pages are served on the web port of the same host.
    browser.open(&up.url("/healthz")).await;
    assert_eq!(browser.script("return [document.cookie, localStorage.length]").await, serde_json::json!(["", 0]));
    let forged = format!(
        "return fetch('{}', {{method: 'POST', mode: 'no-cors', credentials: 'include', \
         body: new URLSearchParams({{base: 3}})}}).then(() => 0, () => 0)",
        up.console("/policy/versions/0/restore")
    );
    browser.script(&forged).await;
    assert_eq!(json(&up, &["status"]).await["policy_version"], 3);
}

#[tokio::test]
async fn every_page_shows_names_as_text_fits_a_narrow_window_and_works_by_keyboard() {
    let (up, browser) = start().await;
    up.apply_policy("[queue.etl]\nguarantee = { memory = \"2GiB\" }\nlimit = { memory = \"1TiB\" }\n").await;
    up.cli(&["run", "--name", HOSTILE, "--", "true"]).succeed().await;
    let _job = up.cli(&["run", "--name", "nightly load", "--queue", "etl", "-n", "200", "--", "sleep", "600"]);
    let (wide, hostile) = eventually("a job in all three", async || {
        let listed = json(&up, &["app", "list"]).await;
        let id = |place: usize| listed["applications"][place]["id"].as_str().map(str::to_owned);
        listed["applications"][0]["secondaries"].get(1).and(id(0).zip(id(1)))
    })
    .await;

    browser.open(&up.console("/")).await;
    sign_in(&browser, Plait::OPERATOR_SECRET).await;
    browser.shows("#account", "Sign out ann").await;
    let pages = [
        ("overview", "/".to_owned(), "3 of 3"),
        ("subclusters", "/subclusters".to_owned(), "Cordon sc3"),
        ("queues", "/queues".to_owned(), "1 TiB"),
        ("applications", "/applications".to_owned(), "<b>\\u{1b}[2J"),
        ("application", format!("/applications/{wide}"), "secondary"),
        ("application-ended", format!("/applications/{hostile}"), "<b>\\u{1b}[2J"),
        ("policy", "/policy".to_owned(), "Review changes"),
    ];
    for (name, path, words) in &pages {
        browser.open(&up.console(path)).await;
        browser.shows("main", words).await;
        assert_eq!(browser.script("return document.querySelectorAll('main img, main b').length").await, 0, "{name}");
        for (width, suffix) in [(360, "-narrow"), (1280, "")] {
            browser.resize(width, 800).await;
            assert_eq!(browser.script("return document.documentElement.scrollWidth").await, width, "{name}");
            photograph(&browser, &format!("{name}{suffix}")).await;
        }
    }
    // A navigation carries no token, so each page is refused once before the script fetches it.
    let errors = browser.errors().await;
    assert!(errors.iter().all(|error| error.contains("401")), "{errors:?}");

    let (tab, enter) = (Browser::TAB, Browser::ENTER);
    browser.open(&up.console("/")).await;
    browser.shows("main", "3 of 3").await;
    browser.press(&(tab.repeat(6) + enter)).await;
    browser.shows("main", "1 to 2 of 2").await;
    browser.press(&format!("{tab}{enter}{tab}NIGHTLY{enter}")).await;
    browser.shows("main", "1 to 1 of 1").await;

    browser.open(&up.console("/subclusters")).await;
    browser.fill("#sc2 input", &format!("new disks{enter}")).await;
    browser.shows("#sc2", "Cordoned by ann").await;
    browser.open(&up.console(&format!("/applications/{wide}"))).await;
    browser.fill("[name=reason]", &format!("wrong input{enter}")).await;
    browser.shows("pre", "Killed through Plait by ann. wrong input").await;

    // A live page follows the federation by itself.
    browser.open(&up.console("/subclusters")).await;
    up.cli(&["subcluster", "uncordon", "sc2"]).succeed().await;
    browser.shows("#sc2", "Cordon sc2").await;
}
