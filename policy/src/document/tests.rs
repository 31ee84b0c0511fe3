use super::*;

const FULL: &str = r#"# Who runs where.
[queue."*"]
route = "load"
span = "spill"

[queue.etl] # nightly
route = "random"
weights = { sc1 = 70, sc2 = 30 }      # sc2 is older
tune = true
max_subclusters = 3
rename = { sc2 = "root.batch.etl" }
guarantee = { memory = "40TiB" }
limit = { memory = "60TiB", vcores = 20000 }
on_lost = "resubmit"

[queue."etl.daily"]
span = "weighted"
span_weights = { sc1 = 1, sc3 = 1 }

[[rule]]
match = { user = "ml-*", tag = "gpu", type = "SPARK" }
weights = { sc3 = 1 }
"#;

fn id(name: &str) -> SubclusterId {
    name.parse().unwrap()
}

fn parse(text: &str) -> Policy {
    Policy::parse(text).unwrap()
}

fn in_queue(policy: &Policy, queue: &str) -> Settings {
    policy.settings(&Job { queue: queue.into(), ..Job::default() })
}

fn weights(entries: &[(&str, f64)]) -> Weights {
    entries.iter().map(|(name, weight)| (id(name), *weight)).collect()
}

#[test]
fn with_no_policy_jobs_route_by_load_and_spill() {
    for policy in [Policy::default(), parse(""), parse("# nothing yet\n")] {
        let settings = in_queue(&policy, "any");
        assert_eq!((settings.route, settings.span.kind), (RouteKind::Load, SpanKind::Spill));
        assert_eq!(settings.weights.of(&id("sc9")), 1.0);
    }
}

#[test]
fn a_queue_inherits_key_by_key_from_its_parents_and_then_from_the_star() {
    let policy = parse(FULL);
    assert_eq!(in_queue(&policy, "etl"), in_queue(&policy, "root.etl"));
    assert_eq!(in_queue(&policy, "etlx").scope, "queue *");

    let parent = in_queue(&policy, "etl");
    assert_eq!((parent.span.kind, &parent.span.weights), (SpanKind::Spill, &parent.weights));

    let child = in_queue(&policy, "etl.daily.eu");
    assert_eq!(child.scope, "queue root.etl.daily");
    assert_eq!(
        (child.route, child.span.kind, child.on_lost),
        (RouteKind::Random, SpanKind::Weighted, OnLost::Resubmit)
    );
    assert_eq!(child.weights, weights(&[("sc1", 70.0), ("sc2", 30.0)]));
    assert_eq!((child.span.weight(&id("sc2")), child.span.weight(&id("sc3"))), (0.0, 1.0));
    assert_eq!(child.span.max_subclusters, Some(3));
    assert_eq!(child.span.queue_in(&id("sc2")), Some("root.batch.etl.daily.eu"));
    assert_eq!(child.span.queue_in(&id("sc1")), None);
}

#[test]
fn only_plait_run_spans_hadoop_versions_without_the_policys_leave() {
    use crate::SpanVersions::{Any, Same};
    let policy = parse("[queue.etl]\nspan_versions = 'any'\n[queue.ml]\nspan_versions = 'same'");
    let versions = |queue: &str, kind: &str| {
        policy.settings(&Job { queue: queue.into(), application_type: kind.into(), ..Job::default() }).span.versions
    };
    assert_eq!([versions("adhoc", "SPARK"), versions("adhoc", "PLAIT"), versions("etl.a", "SPARK")], [Same, Any, Any]);
    assert_eq!(versions("ml", "PLAIT"), Same, "anybody can claim that type, so the policy has the last word");
}

#[test]
fn a_rule_applies_only_when_all_its_conditions_hold() {
    let policy = parse(FULL);
    let job = Job {
        user: "ml-ann".into(),
        queue: "etl".into(),
        application_type: "spark".into(),
        tags: vec!["x".into(), "GPU".into()],
        ..Job::default()
    };
    let settings = policy.settings(&job);
    assert_eq!((settings.scope.as_str(), settings.route), ("rule 1", RouteKind::Random));
    assert_eq!(settings.weights, weights(&[("sc3", 1.0)]));
    assert_eq!(policy.settings(&Job { tags: vec![], ..job.clone() }).scope, "queue root.etl");
    assert_eq!(policy.settings(&Job { user: "ann".into(), ..job }).scope, "queue root.etl");
}

#[test]
fn the_first_matching_rule_wins_and_a_queue_condition_covers_children() {
    let policy = parse("[[rule]]\nmatch = { queue = ['a', 'b?'] }\n[[rule]]\nmatch = { queue = '*' }");
    let scopes = ["a.x", "root.b1", "b12"].map(|queue| in_queue(&policy, queue).scope);
    assert_eq!(scopes, ["rule 1", "rule 1", "rule 2"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_typed() {
    let clean = parse(FULL);
    let shouted = FULL.replace("route = \"random\"", "ROUTE = \" Random \"").replace("[queue.", "[Queue.");
    let variants = [
        format!("\u{feff}{FULL}"),
        FULL.replace('\n', "\r\n"),
        FULL.replace('\n', "\r"),
        FULL.replace('\n', " \t\n\n  "),
        shouted
            .replace("max_subclusters", "Max-Subclusters")
            .replace("40TiB", "40 tb")
            .replace("{ sc2 = \"", "{ SC2 = \""),
        FULL.replace("= 70", "= \"70\"").replace("true", "\"TRUE\""),
    ];
    for text in variants {
        assert_eq!(clean.changes_to(&parse(&text)), [], "{text}");
    }
    assert_eq!(in_queue(&clean, "etl").weights.of(&id("SC1")), 70.0);
}

#[test]
fn a_fault_names_its_line_and_the_cure() {
    let cases = [
        ("[queue.a]\nrout = 'load'", 2, "unknown key \"rout\"; did you mean \"route\"?"),
        ("[queue.a]\n\nroute = 'randon'", 3, "unknown route \"randon\"; did you mean \"random\"?"),
        ("[queue.a]\nspan = 'xyz'", 2, "use one of: home, spill, weighted, broadcast, reject"),
        ("[queues.a]", 1, "did you mean \"queue\"?"),
        ("route = 'load'", 1, "belongs in a table"),
        ("[queue.a]\nroute = load", 2, "not valid TOML"),
        ("\n[queue.etl.daily]\nroute = 'load'", 2, "[queue.\"etl.daily\"]"),
        ("[queue.a]\n[queue.\"root.a\"]", 2, "root.a has two tables"),
        ("[queue.\"a.*\"]", 1, "children inherit"),
        ("[queue.\"a..b\"]", 1, "not a queue name"),
        ("[queue.a]\nroute = 'load'\nRoute = 'hash'", 3, "set twice"),
        ("[queue.a]\nweights = { sc1 = 1, SC1 = 2 }", 2, "set twice"),
        ("[queue.a]\nweights = { sc1 = nan }", 2, "must be a number"),
        ("[queue.a]\nweights = { 'a b' = 1 }", 2, "not a sub-cluster id"),
        ("[queue.a]\nmax_subclusters = 0", 2, "1 or more"),
        ("[queue.a]\nheadroom_alpha = 2", 2, "between 0 and 1"),
        ("[queue.a]\nlimit = { memroy = '1G' }", 2, "did you mean \"memory\"?"),
        ("[queue.a]\nlimit = { memory = 'lots' }", 2, "not an amount of memory"),
        ("[queue.a]\nlimit = { memory = '1G' }\nguarantee = { memory = '2G' }", 3, "above its limit"),
        ("[queue.a]\nroute = 'priority'", 2, "needs weights"),
        ("[rule]\nroute = 'load'", 1, "[[rule]]"),
        ("[[rule]]\nmatch = { tag = 'a' }\n[[rule]]\nroute = 'load'", 3, "needs a condition"),
        ("[[rule]]\nmatch = { usr = 'a' }", 2, "did you mean \"user\"?"),
        ("[[rule]]\nmatch = { tag = 'a' }\nlimit = { vcores = 1 }", 3, "belongs to a queue"),
        ("[[rule]]\nmatch = { tag = 'a' }\n[[rule]]\nmatch = { tag = 'a' }", 4, "never applies"),
    ];
    for (text, line, cure) in cases {
        let error = Policy::parse(text).expect_err(text);
        assert!(error.line == line && error.message.contains(cure), "{text}\ngave {error}");
    }
}

#[test]
fn weights_that_could_have_no_effect_are_refused() {
    let cases = [
        ("route = 'reject'\nweights = { sc1 = 1 }", "ignores weights"),
        ("span = 'home'\nspan_weights = { sc1 = 1 }", "ignores span_weights"),
        ("weights = { sc1 = 0, sc2 = 0.0 }", "all zero"),
        ("weights = { sc1 = 2, sc2 = -1 }", "sc2 has a negative weight"),
        ("route = 'reject'\n[queue.\"a.b\"]\nweights = { sc1 = 1 }", "ignores weights"),
    ];
    for (keys, reason) in cases {
        let error = Policy::parse(&format!("[queue.a]\n{keys}")).expect_err(keys);
        assert!(error.message.contains(reason), "{keys}\ngave {error}");
    }
    let error = parse(FULL).check_subclusters(&[id("SC1"), id("sc2"), id("sc33")]).unwrap_err();
    assert!(error.to_string().starts_with("line 18: unknown sub-cluster \"sc3\"; did you mean"), "{error}");
}

#[test]
fn a_large_policy_is_read_and_one_past_a_limit_is_refused() {
    let queues =
        |count| (0..count).map(|n| format!("[queue.q{n}]\nweights = {{ sc1 = 1, sc2 = {n} }}\n")).collect::<String>();
    assert_eq!(in_queue(&parse(&queues(20_000)), "q19999").weights.of(&id("sc2")), 19_999.0);
    let rules: String = (0..1001).map(|n| format!("[[rule]]\nmatch = {{ tag = 't{n}' }}\n")).collect();
    let nested = format!("a = {}", "[".repeat(100_000));
    let cases =
        [(queues(20_001), "20000 queue"), (rules, "1000 rules"), (" ".repeat(9 << 20), "8 MiB"), (nested, "TOML")];
    for (text, limit) in cases {
        assert!(Policy::parse(&text).unwrap_err().message.contains(limit), "{limit}");
    }
}

#[test]
fn a_diff_lists_changed_keys_and_ignores_rules_that_only_shifted() {
    let next = FULL.replace("sc1 = 70", "sc1 = 50").replace("tune = true\n", "").replace("60TiB", "60.01TiB");
    let next = next.replace("[[rule]]", "[[rule]]\nmatch = { user = 'bob' }\nroute = 'reject'\n[[rule]]");
    let show = |change: Change| {
        let (before, after) = (change.before.unwrap_or_default(), change.after.unwrap_or_default());
        format!("{}: {}: {before} > {after}", change.place, change.key)
    };
    assert_eq!(
        parse(FULL).changes_to(&parse(&next)).into_iter().map(show).collect::<Vec<_>>(),
        [
            "queue root.etl: limit: { memory = 60 TiB, vcores = 20000 } > { memory = 62925046 MiB, vcores = 20000 }",
            "queue root.etl: tune: true > ",
            "queue root.etl: weights: { sc1 = 70, sc2 = 30 } > { sc1 = 50, sc2 = 30 }",
            "rule { user = bob }: position:  > 1",
            "rule { user = bob }: route:  > reject",
        ]
    );
    let (a, b) = ("[[rule]]\nmatch.tag = 'a'\n", "[[rule]]\nmatch.tag = 'b'\n");
    assert_eq!(parse(&format!("{a}{b}")).changes_to(&parse(&format!("{b}{a}"))).len(), 2);
}

fn hadoop(queue: &str, manager: &str) -> HadoopQueuePolicy {
    HadoopQueuePolicy {
        queue: queue.into(),
        manager: format!("org.apache.hadoop.yarn.server.federation.policies.manager.{manager}PolicyManager"),
        router_weights: "sc1:0.2,sc2:0.8".into(),
        amrm_weights: "sc1:0.6,sc2:0.4".into(),
        headroom_alpha: "1.0".into(),
    }
}

#[test]
fn saving_hadoop_weights_keeps_comments_and_other_keys() {
    let saved = parse(FULL).with_hadoop_policies(&[hadoop("root.etl", "UniformBroadcast")]).unwrap();
    let added = "\"resubmit\"\nspan_weights = { sc1 = 0.6, sc2 = 0.4 }\nheadroom_alpha = 1.0\n";
    assert_eq!(
        saved.text(),
        FULL.replace("sc1 = 70, sc2 = 30", "sc1 = 0.2, sc2 = 0.8").replace("\"resubmit\"\n", added)
    );
}

#[test]
fn a_hadoop_policy_lists_as_it_was_saved_and_deletes_without_a_trace() {
    for text in ["", FULL, "queue = { other = { span = 'home' } }\n"] {
        for manager in ["WeightedLocality", "PriorityBroadcast", "HashBroadcast"] {
            let (policy, queues) = (hadoop("root.a.b", manager), ["a.b".to_owned()]);
            let saved = parse(text).with_hadoop_policies(std::slice::from_ref(&policy)).unwrap();
            assert_eq!(saved.hadoop_policies(&queues, &[]), [policy]);
            assert_eq!(saved.without_hadoop_policies(&queues).unwrap().text().replace(' ', ""), text.replace(' ', ""));
        }
    }
    let saved = parse("# Ours.\n").with_hadoop_policies(&[hadoop("a", "WeightedHome")]).unwrap();
    assert_eq!(
        saved.text(),
        "# Ours.\n[queue.a]\nroute = \"random\"\nweights = { sc1 = 0.2, sc2 = 0.8 }\nspan = \"home\"\n"
    );
}

#[test]
fn deleting_a_hadoop_policy_leaves_quota_and_comments() {
    let left = parse(FULL).without_hadoop_policies(&["etl".into(), "*".into()]).unwrap();
    assert!(left.text().starts_with("# Who runs where.") && left.text().contains("60TiB"), "{}", left.text());
    assert_eq!(in_queue(&left, "etl").route, RouteKind::Load);
    assert_eq!(left.without_hadoop_policies(&["etl".into()]), Err(HadoopError::NotSet("root.etl".into())));
}

#[test]
fn a_bad_hadoop_policy_is_refused_with_the_cause() {
    let good = hadoop("a", "WeightedLocality");
    let cases = [
        (hadoop("a", "Custom"), "CustomPolicyManager"),
        (hadoop(" ", "Home"), "needs a queue"),
        (hadoop("a\"]\n[x", "Home"), "not a queue name"),
        (HadoopQueuePolicy { router_weights: "sc1=1".into(), ..good.clone() }, "not a list of weights"),
        (HadoopQueuePolicy { amrm_weights: "sc1:2,sc2:-1".into(), ..good.clone() }, "negative"),
        (HadoopQueuePolicy { headroom_alpha: "high".into(), ..good }, "not a headroom alpha"),
    ];
    for (policy, cause) in cases {
        let error = Policy::default().with_hadoop_policies(&[policy]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
