//! Queue names.

pub(crate) const ROOT: &str = "root";
pub(crate) const DEFAULT: &str = "default";
/// The table that every queue inherits from.
pub(crate) const ANY: &str = "*";

/// A queue's path from the root: `etl` is `root.etl`, and no name is `root.default`.
pub fn full_queue_name(name: &str) -> String {
    match or_default(name) {
        name if is_rooted(name) => name.to_owned(),
        name => format!("{ROOT}.{name}"),
    }
}

/// A submission's queue as an RM reads it.
pub(crate) fn or_default(name: &str) -> &str {
    Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or(DEFAULT)
}

pub(crate) fn is_rooted(name: &str) -> bool {
    name.split('.').next() == Some(ROOT)
}

/// A path and then each of its parents, up to `root`.
pub(crate) fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| path.rsplit_once('.').map(|(parent, _)| parent))
}

/// The name under which a policy keeps a queue's table.
pub(crate) fn table_name(key: &str) -> String {
    if key.trim() == ANY { ANY.to_owned() } else { full_queue_name(key) }
}
