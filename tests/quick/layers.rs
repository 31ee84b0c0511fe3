//! The crates depend on one another only as `docs/architecture.md` says.

use std::path::Path;

/// From the bottom up. The services share a layer, so none may use another.
const LAYERS: [&[&str]; 8] = [
    &["plait-proto", "plait-chart"],
    &["plait-ipc"],
    &["plait-policy"],
    &["plait-store"],
    &["plait-job"],
    &["plait-router", "plait-amrmproxy", "plait-gpg", "plait-subcluster"],
    &["plait-sim"],
    &["plait"],
];

/// The crates of this workspace that `name` is built with.
fn used_by(name: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(name.strip_prefix("plait-").unwrap_or("."));
    let manifest: toml::Table = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
    let used = manifest["dependencies"].as_table().unwrap().keys();
    used.filter(|used| used.starts_with("plait")).cloned().collect()
}

#[test]
fn a_crate_of_the_product_uses_only_those_in_lower_layers() {
    for (height, layer) in LAYERS.iter().enumerate() {
        let below = LAYERS[..height].concat();
        for name in *layer {
            for used in used_by(name) {
                assert!(below.contains(&used.as_str()), "{name} may not use {used}");
            }
        }
    }
}

#[test]
fn a_node_has_no_way_to_the_store() {
    assert!(!used_by("plait-amrmproxy").contains(&"plait-store".to_owned()));
}
