use std::fs;

use super::*;

fn folder(files: &[(&str, &str)]) -> Result<Site, SiteError> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        fs::write(dir.path().join(name), text).unwrap();
    }
    Site::load_dir(dir.path())
}

fn xml(settings: &[(&str, &str)]) -> String {
    render(&settings.iter().map(|(name, value)| Property::new(*name, *value)).collect::<Vec<_>>())
}

fn refusal(files: &[(&str, &str)]) -> String {
    folder(files).err().expect("a refusal").to_string()
}

#[test]
fn variables_expand_innermost_first_and_unknown_ones_stay() {
    let settings = [("id", "b"), ("host.b", "rm<2>"), ("a", "${host.${id}}:${env.PLAIT_UNSET:-80} ${nope}/${id}")];
    let site = Site::parse(&xml(&settings)).unwrap();
    assert_eq!(site.get("a").unwrap().as_deref(), Some("rm<2>:80 ${nope}/b"));
}

#[test]
fn a_variable_cycle_names_its_setting() {
    let site = Site::parse(&xml(&[("a", "${b}"), ("b", "x${a}")])).unwrap();
    assert!(site.get("a").unwrap_err().to_string().starts_with("the setting a needs more than 20"));
}

#[test]
fn a_later_file_overrides_all_but_final_settings() {
    let core = render(&[Property { is_final: true, ..Property::new("a", "core") }, Property::new("b", "core")]);
    let site = folder(&[("core-site.xml", &core), ("yarn-site.xml", &xml(&[("a", "yarn"), ("b", "yarn")]))]).unwrap();
    assert_eq!([site.get("a").unwrap().unwrap(), site.get("b").unwrap().unwrap()], ["core", "yarn"]);
}

const INCLUDING: &str = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <xi:include href="more.xml"/>
  <xi:include href="absent.xml"><xi:fallback><property name="b" value="fallback"/></xi:fallback></xi:include>
</configuration>"#;

#[test]
fn includes_are_read_in_place_with_their_fallbacks() {
    let site = folder(&[("yarn-site.xml", INCLUDING), ("more.xml", &xml(&[("a", "more"), ("b", "more")]))]).unwrap();
    assert_eq!([site.get("a").unwrap().unwrap(), site.get("b").unwrap().unwrap()], ["more", "fallback"]);
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    assert!(refusal(&[]).contains("has no yarn-site.xml"));
    assert!(refusal(&[("yarn-site.xml", INCLUDING)]).contains("more.xml"));
    assert!(refusal(&[("yarn-site.xml", INCLUDING), ("more.xml", INCLUDING)]).contains("includes itself"));
    assert!(refusal(&[("yarn-site.xml", "<configuration>\n<property></configuration>")]).contains("2:"));
    assert!(refusal(&[("yarn-site.xml", &"<configuration>".repeat(100_000))]).contains("nests more than 64"));
    assert!(Site::parse(INCLUDING).is_err(), "a document from elsewhere may not read our files");
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let settings = [
        (" yarn.resourcemanager.ha.enabled\n", " TRUE "),
        ("yarn.resourcemanager.ha.rm-ids", "\n  one,\n  two,\n"),
        ("yarn.resourcemanager.hostname.one", "a"),
        ("yarn.resourcemanager.hostname.two", "b"),
        ("yarn.resourcemanager.address.two", " c:1 "),
    ];
    let text = format!("\u{feff}\n<?xml version=\"1.0\"?>\n{}", xml(&settings)).replace('\n', "\r\n");
    let one = RmAddress { id: "one".into(), ..RmAddress::on_host("a") };
    let two = RmAddress { id: "two".into(), client: "c:1".into(), ..RmAddress::on_host("b") };
    assert_eq!(folder(&[("yarn-site.xml", &text)]).unwrap().resource_managers().unwrap(), [one, two]);
}

#[test]
fn local_dirs_default_to_a_folder_under_hadoops_own() {
    let site = Site::parse(&xml(&[("hadoop.tmp.dir", "/var/h")])).unwrap();
    assert_eq!(site.local_dirs().unwrap(), [PathBuf::from("/var/h/nm-local-dir")]);
}

#[test]
fn a_port_that_is_bound_to_every_interface_is_dialled_at_the_rms_host() {
    for named in [("yarn.resourcemanager.address", "rm1:8032"), ("yarn.resourcemanager.hostname", "rm1")] {
        let settings = xml(&[named, ("yarn.resourcemanager.webapp.address", "0.0.0.0:8088")]);
        let rms = folder(&[("yarn-site.xml", &settings)]).unwrap().resource_managers().unwrap();
        assert_eq!(rms, [RmAddress::on_host("rm1")]);
    }
}
