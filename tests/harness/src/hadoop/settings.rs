use std::{collections::BTreeMap, path::PathBuf};

use plait_proto::site::{Property, Site, render};

use crate::Sandbox;

/// The content of a Hadoop configuration folder. A later value replaces an earlier one.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<String, Property>);

impl Settings {
    /// Reads a `<configuration>` document, such as `plait site` prints.
    pub fn from_xml(text: &str) -> Self {
        let site = Site::parse(text).expect("a Hadoop configuration");
        site.keys().fold(Self::default(), |settings, key| {
            settings.put(key, site.get(key).expect("a value that expands").unwrap_or_default(), site.is_final(key))
        })
    }

    pub fn set(self, key: impl Into<String>, value: impl ToString) -> Self {
        self.put(key, value, false)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn with(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    fn put(mut self, key: impl Into<String>, value: impl ToString, is_final: bool) -> Self {
        let property = Property { is_final, ..Property::new(key, value.to_string()) };
        self.0.insert(property.name.clone(), property);
        self
    }

    /// Writes each setting to the file where Hadoop expects it, and gives the folder.
    pub fn write(&self, sandbox: &Sandbox, folder: &str, log_level: &str) -> PathBuf {
        for file in [
            "core-site.xml",
            "hdfs-site.xml",
            "yarn-site.xml",
            "mapred-site.xml",
            "capacity-scheduler.xml",
            "ssl-server.xml",
        ] {
            let properties: Vec<_> = self.0.values().filter(|p| file_for(&p.name) == file).cloned().collect();
            sandbox.write(&format!("{folder}/{file}"), render(&properties));
        }
        let logging = format!("log4j.rootLogger={log_level},stderr\n{}", include_str!("../../conf/log4j.properties"));
        sandbox.write(&format!("{folder}/log4j.properties"), logging);
        sandbox.folder(folder)
    }
}

fn file_for(key: &str) -> &'static str {
    match key.split('.').next() {
        _ if key.starts_with("yarn.scheduler.capacity.") => "capacity-scheduler.xml",
        Some("hadoop" | "ipc" | "fs" | "net") => "core-site.xml",
        Some("dfs") => "hdfs-site.xml",
        Some("ssl") => "ssl-server.xml",
        Some("mapreduce") => "mapred-site.xml",
        _ => "yarn-site.xml",
    }
}

impl<V: ToString, const N: usize> From<[(&str, V); N]> for Settings {
    fn from(pairs: [(&str, V); N]) -> Self {
        pairs.into_iter().fold(Self::default(), |settings, (key, value)| settings.set(key, value))
    }
}
