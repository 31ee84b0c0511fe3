//! Every REST path, with its errors, gets the same answer from a stock RM and from a Router in front of it alone.

use plait_harness::{eventually, within};
use plait_proto::login_name;
use plait_proto::yarn::ApplicationId;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Format;
use super::twins::{SETTLING, Twins};
use crate::client_calls::{start_lab, start_router};

const UNKNOWN: ApplicationId = ApplicationId { cluster_timestamp: 1_600_000_000_000, id: 1 };
const ALICE: &str = "user.name=alice";

#[tokio::test]
async fn a_router_answers_every_rest_path_as_the_stock_rm_behind_it_does() {
    let lab = start_lab().await;
    let rm = &lab.cluster("sc1").rms[0].address;
    let node = format!("{}:8041", lab.cluster("sc1").nodes[0].ip);
    let stop = CancellationToken::new();
    let _stop = stop.drop_guard_ref();
    let alone = format!("http://{}", start_router(rm, &["sc1"], &stop).await.web);
    let doubled = format!("http://{}", start_router(rm, &["sc1", "again"], &stop).await.web);

    for format in Format::BOTH {
        let twins = Twins { format, rm: rm.web.clone(), router: alone.clone() };
        cluster_reads(&twins, &node).await;
        labels_and_nodes(&twins, &node).await;
        let app = submissions(&twins).await;
        application_reads(&twins, app).await;
        cluster_reads(&twins, &node).await;
        with_the_rm_twice(&Twins { format, rm: rm.web.clone(), router: doubled.clone() }).await;
        application_writes(&twins, app).await;
        reservations(&twins).await;
        settings_and_tokens(&twins).await;
        twins.once(200, &format!("POST /remove-node-labels?labels=gpu&labels=ssd&{}", admin()), "").await;
    }
}

fn admin() -> String {
    format!("user.name={}", login_name())
}

/// Each path is read by a caller without a name, and by one with.
async fn read(twins: &Twins, status: u16, paths: &str) {
    for path in paths.split_whitespace() {
        twins.agree(status, &format!("GET {path}"), "").await;
        twins.agree(status, &format!("GET {path}{}{ALICE}", if path.contains('?') { '&' } else { '?' }), "").await;
    }
}

async fn cluster_reads(twins: &Twins, node: &str) {
    let paths = format!(
        "/ /info /userinfo /metrics /scheduler /scheduler-overview /appstatistics \
         /appstatistics?states=accepted&applicationTypes=yarn /nodes /nodes/ /nodes?states=lost /nodes/{node} \
         /nodes/{node}/get-labels /nodes/other:1/get-labels /get-node-labels /get-rm-node-labels /get-node-to-labels \
         /label-mappings /label-mappings?labels=gpu /scheduler/activities /scheduler/activities?nodeId={node} \
         /scheduler/activities?nodeId=nowhere /scheduler/bulk-activities?activitiesCount=2"
    );
    read(twins, 200, &paths).await;
    let lists = "/apps /apps?limit=1 /apps?states=accepted,killed /apps?user=bob /apps?queue=etl \
        /apps?applicationTags=one&deSelects=resourceRequests /apps?finalStatus=UNDEFINED&startedTimeBegin=1";
    for list in lists.split(' ') {
        for caller in ["", ALICE] {
            // The seconds that an application has used are the values of a map.
            twins
                .agree_but(
                    "value",
                    200,
                    &format!("GET {list}{}{caller}", if list.contains('?') { '&' } else { '?' }),
                    "",
                )
                .await;
        }
    }
    let bad = "/nodes?states=x /nodes/x /apps?states=x /apps?limit=0 /apps?limit=x /apps?queue=x /appstatistics?states=x \
        /appstatistics?applicationTypes=a,b /scheduler/bulk-activities?groupBy=x";
    read(twins, 400, bad).await;
    read(twins, 404, "/nodes/nowhere:1").await;
    read(twins, 403, "/queues/etl/access?user=bob").await;
    read(twins, 503, "/reservation/submit").await;
    twins.agree(200, "GET /queues/etl/access?user=bob&user.name=nobody", "").await;
    twins.agree(if twins.format == Format::Xml { 200 } else { 204 }, "OPTIONS /info", "").await;
    twins.agree(200, "HEAD /nodes", "").await;
    twins.agree(503, "DELETE /apps", "").await;
}

async fn labels_and_nodes(twins: &Twins, node: &str) {
    let (admin, format) = (admin(), twins.format);
    let labels = |names: &[&str]| {
        let labels: Value = names.iter().map(|name| json!({"name": name, "exclusivity": false})).collect();
        format.body("nodeLabelsInfo", &json!({"nodeLabelInfo": labels}))
    };
    twins.agree(200, &format!("POST /add-node-labels?{admin}"), &labels(&["gpu", "ssd"])).await;
    twins.agree(400, &format!("POST /add-node-labels?{admin}"), &labels(&["a b"])).await;
    twins.agree(401, &format!("POST /add-node-labels?{ALICE}"), &labels(&["mine"])).await;
    twins.agree(400, &format!("POST /remove-node-labels?labels=x&{admin}"), "").await;
    twins.agree(200, &format!("POST /nodes/other:1/replace-labels?labels=gpu&{admin}"), "").await;
    twins.agree(400, &format!("POST /nodes/{node}/replace-labels?labels=x&{admin}"), "").await;
    for (status, label) in [(200, "ssd"), (400, "x")] {
        let entries = json!({"nodeToLabels": [{"nodeId": "third:1", "labels": [label]}, {"nodeId": "fourth:1", "labels": ["gpu"]}]});
        twins
            .agree(status, &format!("POST /replace-node-to-labels?{admin}"), &format.body("nodeToLabelsName", &entries))
            .await;
    }
    let size =
        format.body("resourceOption", &json!({"resource": {"memory": 2048, "vCores": 64}, "overCommitTimeout": -1}));
    twins.agree(200, &format!("POST /nodes/{node}/resource?{admin}"), &size).await;
    twins.agree(404, &format!("POST /nodes/nowhere:1/resource?{admin}"), &size).await;
}

async fn submissions(twins: &Twins) -> ApplicationId {
    let new_id = async || {
        let new = twins.agree_but("application-id", 200, &format!("POST /apps/new-application?{ALICE}"), "").await;
        twins.format.values(&new, "application-id").remove(0)
    };
    let submission = |id: &str, memory: u32| {
        let content = json!({"application-id": id, "application-name": "<é & \"more\">", "queue": "etl",
            "application-type": "YARN", "application-tags": {"tag": ["one", "two"]},
            "resource": {"memory": memory, "vCores": 1}, "am-container-spec": {"commands": {"command": "trap '' QUIT; sleep 600"}}});
        twins.format.body("application-submission-context", &content)
    };
    let submit = format!("POST /apps?{ALICE}");
    twins.agree(400, &submit, &submission(&new_id().await, 1 << 20)).await;
    twins.agree(400, &submit, &submission("job_1", 128)).await;
    let id = new_id().await;
    twins.agree(202, &submit, &submission(&id, 128)).await;

    let unreadable = [&twins.rm, &twins.router].map(|origin| twins.format.send(origin, &submit, "<{"));
    let [from_rm, from_router] = futures::future::join_all(unreadable).await.try_into().unwrap();
    let kind = |answer: &http::Response<String>| (answer.status(), twins.format.values(answer.body(), "javaClassName"));
    assert_eq!(kind(&from_router), kind(&from_rm));
    id.parse().unwrap()
}

async fn master_of(twins: &Twins, app: ApplicationId) -> String {
    eventually("the master's container", async || {
        let attempts = twins.once(200, &format!("GET /apps/{app}/appattempts?{ALICE}"), "").await;
        twins.format.values(attempts.body(), "containerId").pop().filter(|id| !id.is_empty())
    })
    .await
}

async fn application_reads(twins: &Twins, app: ApplicationId) {
    let (attempt, master) = (app.attempt(1), master_of(twins, app).await);
    for caller in ["", ALICE] {
        twins.agree_but("value", 200, &format!("GET /apps/{app}?{caller}"), "").await;
    }
    for below in ["state", "queue", "priority", "timeouts", "timeouts/lifetime", "appattempts"] {
        read(twins, 200, &format!("/apps/{app}/{below}")).await;
        read(twins, 404, &format!("/apps/{UNKNOWN}/{below}")).await;
        read(twins, 400, &format!("/apps/job_1/{below}")).await;
    }
    for below in ["", "/containers", &format!("/containers/{master}")] {
        twins.agree(200, &format!("GET /apps/{app}/appattempts/{attempt}{below}?{ALICE}"), "").await;
    }
    let absent = format!(
        "/apps/{UNKNOWN} /apps/{UNKNOWN}/appattempts/{0} /apps/{UNKNOWN}/appattempts/{0}/containers \
         /apps/{app}/appattempts/{0} /apps/{app}/appattempts/{attempt}/containers/{1}",
        UNKNOWN.attempt(1),
        UNKNOWN.attempt(1).container(0, 1),
    );
    read(twins, 404, &absent).await;
    let no_container = attempt.container(0, 99);
    twins.agree(404, &format!("GET /apps/{app}/appattempts/{attempt}/containers/{no_container}?{ALICE}"), "").await;
    read(twins, 400, &format!("/apps/job_1 /apps/{app}/timeouts/x /apps/{app}?deSelects=x /apps/{app}/appattempts/x"))
        .await;
    read(twins, 200, &format!("/scheduler/app-activities/{app} /scheduler/app-activities/{UNKNOWN}")).await;
}

/// A Router must now merge. What is a union or a share must not change, and what is an amount doubles.
async fn with_the_rm_twice(twins: &Twins) {
    read(twins, 200, "/get-node-to-labels /nodes/other:1/get-labels /scheduler-overview").await;
    for path in ["/label-mappings", "/get-node-labels", "/get-rm-node-labels"] {
        twins.agree_but("memory vCores value activeNMs", 200, &format!("GET {path}"), "").await;
    }
    within(SETTLING, "the queues to add up", async || {
        let [once, twice] = [&twins.rm, &twins.router].map(|origin| twins.format.send(origin, "GET /scheduler", ""));
        let (once, twice) = (once.await.into_body(), twice.await.into_body());
        let numbers = |body, field| twins.format.values(body, field).into_iter().map(|it| it.parse::<f64>().unwrap());
        let holds = |factor: f64, field| {
            let pairs: Vec<_> = numbers(&once, field).zip(numbers(&twice, field)).collect();
            // An RM rounds a queue's share to whole megabytes before it works out how much of it is used.
            !pairs.is_empty() && pairs.iter().all(|(once, twice)| (once * factor - twice).abs() < 0.1)
        };
        assert_eq!(twins.format.values(&once, "queuePath"), twins.format.values(&twice, "queuePath"));
        let shares = ["capacity", "usedCapacity", "maxCapacity", "absoluteCapacity", "absoluteUsedCapacity"];
        let amounts = ["numApplications", "allocatedContainers", "maxApplications"];
        (shares.into_iter().all(|it| holds(1.0, it)) && amounts.into_iter().all(|it| holds(2.0, it))).then_some(())
    })
    .await;
}

async fn application_writes(twins: &Twins, app: ApplicationId) {
    let (format, master) = (twins.format, master_of(twins, app).await);
    let state = |state| format.body("appstate", &json!({"state": state}));
    let lifetime = json!({"type": "LIFETIME", "expiryTime": "2100-01-01T00:00:00.000+0000"});
    let lifetime = if format == Format::Json { json!({"timeout": lifetime}) } else { lifetime };
    let changes = [
        ("priority", format.body("applicationpriority", &json!({"priority": 3}))),
        ("queue", format.body("appqueue", &json!({"queue": "root.default"}))),
        ("timeout", format.body("timeout", &lifetime)),
    ];
    for (field, body) in &changes {
        twins.agree(403, &format!("PUT /apps/{app}/{field}?user.name=bob"), body).await;
        twins.agree(200, &format!("PUT /apps/{app}/{field}?{ALICE}"), body).await;
        twins.agree(404, &format!("PUT /apps/{UNKNOWN}/{field}?{ALICE}"), body).await;
    }
    twins.agree(403, &format!("PUT /apps/{app}/queue?{ALICE}"), &format.body("appqueue", &json!({"queue": "x"}))).await;
    twins.agree(400, &format!("POST /containers/{master}/signal/x?{ALICE}"), "").await;
    for absent in [app.attempt(1).container(0, 99), UNKNOWN.attempt(1).container(0, 1)] {
        twins.agree(500, &format!("POST /containers/{absent}/signal/output_thread_dump?{ALICE}"), "").await;
    }

    let kill = format!("PUT /apps/{app}/state?{ALICE}");
    twins.agree(400, &kill, &state("FINISHED")).await;
    twins.agree(403, &format!("PUT /apps/{app}/state"), &state("KILLED")).await;
    twins.agree(404, &format!("PUT /apps/{UNKNOWN}/state?{ALICE}"), &state("KILLED")).await;
    twins.agree(200, &format!("POST /containers/{master}/signal/output_thread_dump?{ALICE}"), "").await;
    let begun = twins.once(202, &kill, &state("KILLED")).await;
    assert_eq!(begun.headers()["location"], format!("{}/ws/v1/cluster/apps/{app}/state", twins.router));
    twins.agree(200, &kill, &state("KILLED")).await;
    let killed = twins.agree(200, &format!("GET /apps/{app}?{ALICE}"), "").await;
    assert_eq!(format.values(&killed, "trackingUrl"), [format!("{}/cluster/app/{app}", twins.router)]);
}

async fn reservations(twins: &Twins) {
    let call = |name| format!("POST /reservation/{name}?{ALICE}");
    let new = twins.agree_but("reservation-id", 200, &call("new-reservation"), "").await;
    let (id, arrival) = (twins.format.values(&new, "reservation-id").remove(0), plait_store::now_ms() + 3_600_000);
    let body = |root: &str, queue: &str| {
        let ask = json!({"duration": 60_000, "num-containers": 1, "min-concurrency": 1, "capability": {"memory": 128, "vCores": 1}});
        let definition = json!({"arrival": arrival, "deadline": arrival + 600_000, "reservation-name": "r",
            "reservation-requests": {"reservation-request-interpreter": 1, "reservation-request": [ask]}});
        let content = json!({"queue": queue, "reservation-id": id, "reservation-definition": definition});
        twins.format.body(&format!("reservation-{root}-context"), &content)
    };
    twins.agree(400, &call("update"), &body("update", "")).await;
    twins.agree(400, &call("submit"), &body("submission", "default")).await;
    twins.agree(400, &call("submit"), &twins.format.body("reservation-submission-context", &json!({}))).await;
    twins.agree(202, &call("submit"), &body("submission", "root.adhoc")).await;
    twins.agree(200, &call("update"), &body("update", "")).await;
    let listed = twins.agree(200, &format!("GET /reservation/list?queue=root.adhoc&{ALICE}"), "").await;
    assert_eq!(twins.format.values(&listed, "reservation-id"), [id.as_str()]);
    read(twins, 400, "/reservation/list").await;
    twins.once(200, &call("delete"), &body("delete", "")).await;
    twins.agree(400, &call("delete"), &body("delete", "")).await;
}

/// Without a mutable scheduler configuration and without Kerberos, all of these are refused.
async fn settings_and_tokens(twins: &Twins) {
    let (admin, settings) = (admin(), twins.format.body("sched-conf", &json!({})));
    let calls = ["GET /scheduler-conf", "GET /scheduler-conf/version", "GET /scheduler-conf/format"];
    for call in calls {
        twins.agree(400, &format!("{call}?{admin}"), "").await;
        twins.agree(403, call, "").await;
    }
    twins.agree(400, &format!("PUT /scheduler-conf?{admin}"), &settings).await;
    twins.agree(400, &format!("POST /scheduler-conf/validate?{admin}"), &settings).await;
    twins.agree(400, &format!("POST /scheduler/logs?{admin}"), "time=0").await;
    twins.agree(403, "POST /delegation-token", &twins.format.body("delegation-token", &json!({"renewer": "a"}))).await;
    twins.agree(403, "POST /delegation-token/expiration", "").await;
    twins.agree(403, "DELETE /delegation-token", "").await;
}
