use axum::routing::get;
use plait_ipc::Exception;
use plait_proto::site::RmAddress;
use serde_json::Value;

use super::Cli;
use crate::federation::{Federation, ScriptedRm};

/// The exit code, and each finding as `severity check subject`.
async fn doctor(cli: &Cli, options: &[&str]) -> (i32, Vec<String>) {
    let (code, stdout, stderr) = cli.output(&[&["doctor", "--json"], options].concat(), "").await;
    let findings: Vec<Value> = serde_json::from_str(&stdout).expect(&stderr);
    let head = |it: &Value| ["severity", "check", "subject"].map(|key| it[key].as_str().unwrap()).join(" ");
    (code, findings.iter().map(head).collect())
}

#[tokio::test]
async fn a_sound_federation_passes_until_a_subcluster_and_a_router_stop() {
    let federation = Federation::of(&["a", "b"]).routers(2).start().await;
    let cli = Cli::of(&federation);
    assert_eq!(cli.ok(&["doctor", "--strict"]).await, "No problem was found.\n");

    federation.subcluster("b").stop().await;
    federation.seen_down("b", true).await;
    federation.stop_router(1).await;

    let router = format!("fault reachability Router {}", federation.routers[1].addresses.control);
    assert_eq!(doctor(&cli, &[]).await, (3, vec!["fault reachability b".to_owned(), router]));
}

#[tokio::test]
async fn equal_epochs_are_read_from_container_ids_and_fail_only_a_strict_check() {
    let federation = Federation::of(&["a"]).builtin_with("b", |config| config.epoch = 0).start().await;
    for name in ["a", "b"] {
        federation.apply_policy(&format!("[queue.'*']\nweights = {{ {name} = 1 }}")).await;
        let application = federation.client(0).start("default").await;
        federation.subcluster(name).master_token(application.attempt(1)).await;
    }
    let (cli, clash) = (Cli::of(&federation), vec!["warning epochs b".to_owned()]);

    assert_eq!(doctor(&cli, &[]).await, (0, clash.clone()));
    assert_eq!(doctor(&cli, &["--strict"]).await, (3, clash));
}

#[tokio::test]
async fn a_slow_clock_an_old_version_and_a_refusal_to_act_for_a_user_are_read_from_the_resource_manager() {
    let rm = ScriptedRm::start(async |request: plait_ipc::Request| match request.caller.user.as_str() {
        "alice" => Err(Exception::new("org.apache.hadoop.security.authorize.AuthorizationException", "not for alice")),
        _ => Ok(Default::default()),
    });
    let (rm, web) = (rm.await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (scheduler, admin) = (rm.address.client.clone(), rm.address.client.clone());
    let address =
        RmAddress { web: format!("http://{}", web.local_addr().unwrap()), scheduler, admin, ..rm.address.clone() };
    let info = ([("date", "Sat, 01 Jan 2000 00:00:00 GMT")], r#"{"clusterInfo":{"hadoopVersion":"2.7.3"}}"#);
    let pages = axum::Router::new().route("/ws/v1/cluster/info", get(info)).route("/conf", get("<configuration/>"));
    tokio::spawn(axum::serve(web, pages).into_future());
    let federation = Federation::builder().member("old", &[address]).start().await;

    let (code, findings) = doctor(&Cli::of(&federation), &["--user", "alice"]).await;

    let expected = ["fault proxy-user old", "warning reachability old", "warning versions old", "warning clocks old"];
    assert_eq!((code, findings), (3, expected.map(String::from).into()));
}

#[tokio::test]
async fn a_node_needs_no_router_to_find_a_token_folder_that_it_cannot_read() {
    let (cli, node) = (Cli { routers: String::new(), secret: "" }, tempfile::tempdir().unwrap());
    let (good, bad) = (node.path().join("good"), node.path().join("bad"));
    std::fs::create_dir_all(good.join("nmPrivate")).unwrap();
    let dirs = format!("{},{}", good.display(), bad.display());
    let site = crate::federation::site_of(&RmAddress::on_host("rm"), &[("yarn.nodemanager.local-dirs", &dirs)]);
    std::fs::write(node.path().join("yarn-site.xml"), site).unwrap();

    let found = doctor(&cli, &["--node", "--hadoop-conf", node.path().to_str().unwrap()]).await;

    assert_eq!(found, (3, vec![format!("fault token-folders {}/nmPrivate", bad.display())]));
}
