use plait_policy::{Job, Policy, RouteKind, SpanKind};

use super::conversion::{Conversion, Sources};
use crate::output::causes;

const SAVE: &str = include_str!("../../tests/fixtures/import/save.txt");
const LIST: &str = include_str!("../../tests/fixtures/import/list.txt");
const BATCH: &str = include_str!("../../tests/fixtures/import/batch.xml");
const JSON: &str = include_str!("../../tests/fixtures/import/b.json");
const MACHINES: &str = include_str!("../../tests/fixtures/import/machine-list.csv");
const SITE: &str = include_str!("../../tests/fixtures/import/yarn-site.xml");

/// JSON is taken to be queue `b`'s.
fn import(texts: &[&str]) -> Result<Conversion, String> {
    let mut sources = Sources::default();
    let is_json = |text: &str| text.contains('{') && !text.contains('<');
    let added = texts.iter().try_for_each(|text| sources.add(text, is_json(text).then_some("b")));
    added.and_then(|()| sources.convert(None)).map_err(|error| causes(&error))
}

fn settings(texts: &[&str], queue: &str) -> plait_policy::Settings {
    Policy::parse(&import(texts).unwrap().policy).unwrap().settings_in(queue, &Job::default())
}

#[test]
fn every_form_gives_the_same_weights_the_right_way_round() {
    let (a, first) = (settings(&[SAVE], "a"), "SC-1".parse().unwrap());
    assert_eq!((a.route, a.span.kind, a.span.headroom_alpha), (RouteKind::Locality, SpanKind::Weighted, 1.0));
    assert_eq!((a.weights.of(&first), a.span.weight(&first)), (0.7, 0.6));

    assert_eq!(import(&[BATCH]), import(&[SAVE]));
    assert_eq!(settings(&[JSON], "b"), settings(&[SAVE], "b"));
    let listed = settings(&[LIST], "a");
    assert_eq!((listed.weights, listed.span.weights), (a.weights, a.span.weights));
}

#[test]
fn a_site_file_gives_the_manager_the_default_and_the_ports_and_names_the_rest() {
    for queue in ["a", "other"] {
        let settings = settings(&[SAVE, SITE], queue);
        assert_eq!((settings.route, settings.span.kind), (RouteKind::Priority, SpanKind::Broadcast));
    }
    let Conversion { settings, notes, .. } = import(&[SITE]).unwrap();
    assert_eq!(settings, "client_port = 9050\n");
    let named: Vec<_> = notes.iter().filter_map(|note| Some(note.split_once(" has no equivalent")?.0)).collect();
    assert_eq!(
        named,
        ["yarn.federation.enabled", "yarn.federation.state-store.sql.password", "yarn.router.submit.retry"]
    );
    assert!(!notes.concat().contains("marker"));

    let custom = import(&[&SITE.replace("PriorityBroadcast", "OurOwn")]).unwrap();
    assert!(custom.notes.concat().contains("\"OurOwnPolicyManager\" has no equivalent"), "{custom:?}");
}

#[test]
fn the_machine_list_is_counted_and_held_against_the_weights() {
    let notes = import(&[MACHINES, &SAVE.replace("SC-2:1.0", "SC-3:1.0")]).unwrap().notes.concat();
    assert!(notes.contains("2 in SC-1, 1 in SC-2") && notes.contains("unknown sub-cluster \"SC-3\""), "{notes}");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for clean in [SAVE, LIST, BATCH, JSON, MACHINES, SITE] {
        let untidy = format!("\u{feff}\r\n  {}", clean.replace('\n', " \r\n\r\n\t"));
        assert_eq!(import(&[&untidy]).unwrap(), import(&[clean]).unwrap());
        assert_eq!(import(&[&clean.replace('\n', "\r")]).unwrap(), import(&[clean]).unwrap());
    }
    assert_eq!(import(&["\"a\";\"SC-1:1\";\"SC-1:1\";\"1\";\n;;;"]).unwrap(), import(&["a;SC-1:1;SC-1:1;1"]).unwrap());
}

#[test]
fn each_mistake_names_its_place_and_cause() {
    for (texts, cause) in [
        (&[&*format!("{SAVE}\nroot.c;SC-1:1")][..], "line 4: expected QUEUE;"),
        (&["root.a;SC-1:x;SC-1:1;1"], "queue root.a: \"SC-1:x\" is not a list of weights"),
        (&[SAVE, "a;SC-1:1;SC-1:1;1"], "root.a has two different policies"),
        (&[&*BATCH.replace("headroomAlpha", "headroomAlfa")], "unknown field `headroomAlfa`"),
        (&[&*JSON.replace("amrmPolicy", "amPolicy")], "unknown field `amPolicyWeights`"),
        (&[r#"{"routerPolicyWeights":{"SC-1":1}}"#], "expected weights such as"),
        (&["node1, SC-1, rack1\nnode2"], "line 2: expected NODE"),
        (&["<html/>"], "no queue's policy"),
        (&[" \n"], "it is empty"),
    ] {
        let error = import(texts).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
