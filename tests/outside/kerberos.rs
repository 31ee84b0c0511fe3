//! A Router with a keytab and a certificate, in front of built-in sub-clusters. It needs a KDC, and no Java.

use plait_harness::{Browser, Certificates, Curl, Kdc, Plait, Router, Sandbox};

struct Realm {
    sandbox: Sandbox,
    kdc: Kdc,
    certificates: Certificates,
    plait: Plait,
}

impl Realm {
    async fn start() -> Self {
        let sandbox = Sandbox::new("kerberos");
        let (kdc, certificates) = (Kdc::start(&sandbox).await, Certificates::issue(&sandbox).await);
        let plait = Plait::new(env!("CARGO_BIN_EXE_plait"), &sandbox).secure(&kdc, &certificates);
        Self { sandbox, kdc, certificates, plait }
    }

    async fn up(&self) -> Router {
        let ip = self.sandbox.fresh_ip();
        self.plait.serve("plait-up", self.plait.command(&["up", "--bind", &ip.to_string()]), ip).await
    }
}

#[tokio::test]
async fn a_ticket_runs_a_job_as_its_holder_and_without_one_nothing_is_served() {
    let realm = Realm::start().await;
    let (up, ticket) = (realm.up().await, realm.kdc.ticket("alice").await);
    let (alice, nobody) =
        (realm.kdc.curl("alice", &realm.certificates).await, Curl::without_ticket(&realm.sandbox, &realm.certificates));

    let app = up.cli_with(&ticket, &["run", "-n", "10", "--", "true"]).succeed().await.application();

    let url = up.url(&format!("/ws/v1/cluster/apps/{app}"));
    let jar = realm.sandbox.dir().join("cookies").display().to_string();
    assert_eq!(alice.fetch(&url, &["-c", &jar]).await.json()["app"]["user"], "alice");
    assert_eq!(nobody.fetch(&url, &["-b", &jar]).await.status, 200);
    realm.sandbox.write("cookies", std::fs::read_to_string(&jar).unwrap().replace("alice", "ops"));
    for options in [&[][..], &["-b", &jar], &["-G", "-d", "user.name=alice"]] {
        assert_eq!(nobody.fetch(&url, options).await.status, 401, "{options:?}");
    }
    assert_eq!(alice.fetch(&format!("{url}?doAs=bob"), &[]).await.status, 403);
    assert_eq!(alice.fetch(&url.replace("https:", "http:"), &[]).await.status, 0);
    let refused = up.cli_with(&ticket, &["subcluster", "cordon", "sc1", "-m", "mine"]).finish().await;
    assert!(!refused.status.success() && refused.stderr.contains("names its admins"), "{refused}");
    let refused = up.cli_with("/no/ticket".as_ref(), &["run", "--", "true"]).finish().await;
    assert!(!refused.status.success() && refused.stderr.contains("run kinit"), "{refused}");
}

#[tokio::test]
async fn a_certificate_from_another_authority_is_refused() {
    let realm = Realm::start().await;
    let (up, other) = (realm.up().await, Certificates::issue(&realm.sandbox).await);

    up.cli(&["status"]).succeed().await;
    let refused = up.cli(&["status", "--tls-ca", &other.authority]).finish().await;

    assert!(!refused.status.success() && refused.stderr.contains("invalid peer certificate"), "{refused}");
}

#[tokio::test]
async fn unsafe_or_wrong_settings_stop_the_start_and_name_the_cause() {
    let realm = Realm::start().await;
    let (bobs, other) = (realm.kdc.keytab("bob"), Certificates::issue(&realm.sandbox).await);
    for (options, without, cause) in [
        (&["--bind", "0.0.0.0"][..], &["PLAIT_TLS_CERT", "PLAIT_TLS_KEY"][..], "needs --tls-cert and --tls-key"),
        (&["--keytab", &bobs], &[], "cannot sign in as plait/lab@LAB"),
        (&["--keytab", &bobs, "--principal", "bob"], &[], "to name a host"),
        (&["--tls-key", &other.key], &[], "does not go with"),
        (&[], &["PLAIT_PRINCIPAL"], "go together"),
    ] {
        let mut command = realm.plait.command(&[&["up"], options].concat());
        for variable in without {
            command.env_remove(variable);
        }
        let refused = realm.sandbox.run("plait-up", command).finish().await;
        assert!(!refused.status.success() && refused.stderr.contains(cause), "{cause}: {refused}");
    }
}

#[tokio::test]
async fn the_console_shows_nothing_until_an_operator_has_signed_in() {
    let realm = Realm::start().await;
    let (up, browser) = (realm.up().await, Browser::start(&realm.sandbox).await);
    let alice = realm.kdc.curl("alice", &realm.certificates).await;
    let over_tls = |path| up.console(path).replace("http:", "https:");
    assert_eq!(alice.fetch(&over_tls("/policy"), &[]).await.status, 401);
    assert_eq!(alice.fetch(&over_tls("/session"), &["-X", "POST"]).await.status, 403);

    browser.open(&up.console("/")).await;
    browser.fill("#secret", &format!("{}{}", Plait::OPERATOR_SECRET, Browser::ENTER)).await;
    browser.shows("main", "3 of 3").await;
    browser.click("nav a[href='/subclusters']").await;
    browser.shows("main", "Cordon sc1").await;
    browser.click("#account").await;
    browser.shows("main", "For operators only").await;
}
