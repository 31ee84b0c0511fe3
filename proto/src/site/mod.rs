//! Hadoop's `*-site.xml` files, read as Hadoop reads them: `${var}`, `<final>` and XInclude.

mod resource_managers;
mod security;
#[cfg(test)]
mod tests;
mod xml;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

pub use resource_managers::RmAddress;
pub use security::{Kerberos, Protection, ProxyRule, Security, Spnego};
pub use xml::{Property, render};

/// Hadoop's own limit on nested `${var}` substitutions.
const MAX_SUBSTITUTIONS: usize = 20;
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The files of a configuration folder that concern YARN, in the order in which they override each other.
const FILES: [&str; 2] = ["core-site.xml", "yarn-site.xml"];

/// Hadoop's defaults for the settings that others are built from.
const DEFAULTS: [(&str, &str); 2] =
    [("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"), ("yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/nm-local-dir")];

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("{}: {problem}", path.display())]
    Syntax { path: PathBuf, problem: String },
    #[error("{} has no yarn-site.xml, so it is not a Hadoop configuration folder", .0.display())]
    NotAConfFolder(PathBuf),
    #[error("the setting {key} {problem}")]
    Setting { key: String, problem: String },
}

/// A set of Hadoop settings. It has no `Debug`, because site files hold passwords.
#[derive(Clone, Default)]
pub struct Site {
    properties: BTreeMap<String, Property>,
}

impl Site {
    /// Reads a Hadoop configuration folder.
    pub fn load_dir(dir: &Path) -> Result<Self, SiteError> {
        if !dir.join("yarn-site.xml").exists() {
            return Err(SiteError::NotAConfFolder(dir.to_owned()));
        }
        let mut site = Self::default();
        for path in FILES.map(|name| dir.join(name)).iter().filter(|path| path.exists()) {
            site.add_file(path)?;
        }
        Ok(site)
    }

    /// Lays a file's settings over the present ones, but for those marked final.
    pub fn add_file(&mut self, path: &Path) -> Result<(), SiteError> {
        self.extend(xml::read(path)?);
        Ok(())
    }

    /// Reads a document that came from elsewhere, such as a daemon's `/conf` page. It may not include files.
    pub fn parse(text: &str) -> Result<Self, SiteError> {
        let mut site = Self::default();
        site.extend(xml::parse(text)?);
        Ok(site)
    }

    fn extend(&mut self, properties: Vec<Property>) {
        for property in properties {
            if !self.properties.get(&property.name).is_some_and(|old| old.is_final) {
                self.properties.insert(property.name.clone(), property);
            }
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.extend(vec![Property::new(name, value)]);
    }

    pub fn is_final(&self, key: &str) -> bool {
        self.properties.get(key).is_some_and(|property| property.is_final)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.properties.keys().map(String::as_str)
    }

    /// A setting, trimmed and with its variables filled in. An empty one counts as absent.
    pub fn get(&self, key: &str) -> Result<Option<String>, SiteError> {
        let Some(raw) = self.raw(key) else { return Ok(None) };
        let value = self.expand(raw).map_err(|problem| setting_error(key, problem))?;
        Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty()))
    }

    /// A comma-separated setting.
    pub fn list(&self, key: &str) -> Result<Vec<String>, SiteError> {
        let value = self.get(key)?.unwrap_or_default();
        Ok(value.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// A number, or a `bool` in any letter case.
    pub fn parsed<T: FromStr>(&self, key: &str) -> Result<Option<T>, SiteError> {
        let wrong =
            |value: &str| setting_error(key, format!("is {value:?}, which is no {}", std::any::type_name::<T>()));
        self.get(key)?.map(|value| value.to_ascii_lowercase().parse().map_err(|_| wrong(&value))).transpose()
    }

    /// The folders in which a NodeManager with these settings keeps its containers' files.
    pub fn local_dirs(&self) -> Result<Vec<PathBuf>, SiteError> {
        let dirs = self.list("yarn.nodemanager.local-dirs")?;
        Ok(dirs.iter().map(|dir| local_path(dir).into()).collect())
    }

    fn raw(&self, key: &str) -> Option<&str> {
        let default = || DEFAULTS.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
        self.properties.get(key).map(|property| property.value.as_str()).or_else(default)
    }

    /// Fills in variables, innermost first. As in Hadoop, an unknown one stays as written.
    fn expand(&self, text: &str) -> Result<String, &'static str> {
        let mut text = text.to_owned();
        let (mut done, mut substitutions) = (0, 0);
        while let Some(end) = text[done..].find('}').map(|offset| done + offset) {
            let found = text[..end].rfind("${").and_then(|start| Some((start, self.variable(&text[start + 2..end])?)));
            let Some((start, value)) = found else {
                done = end + 1;
                continue;
            };
            substitutions += 1;
            if substitutions > MAX_SUBSTITUTIONS {
                return Err("needs more than 20 substitutions: does a ${variable} refer to itself?");
            }
            text.replace_range(start..=end, &value);
            if text.len() > MAX_VALUE_BYTES {
                return Err("grows past 1 MiB");
            }
            done = start;
        }
        Ok(text)
    }

    fn variable(&self, name: &str) -> Option<String> {
        let env = |name| std::env::var(name).ok();
        match name.strip_prefix("env.") {
            Some(name) => match (name.split_once(":-"), name.split_once('-')) {
                (Some((name, default)), _) => env(name).filter(|value| !value.is_empty()).or(Some(default.into())),
                (None, Some((name, default))) => env(name).or(Some(default.into())),
                (None, None) => env(name),
            },
            None if name == "user.name" => Some(crate::login_name()),
            None => self.raw(name).map(str::to_owned),
        }
    }
}

fn setting_error(key: &str, problem: impl Into<String>) -> SiteError {
    SiteError::Setting { key: key.to_owned(), problem: problem.into() }
}

/// Hadoop takes a `file:` URL wherever it takes a path.
fn local_path(text: &str) -> &str {
    text.strip_prefix("file://").or(text.strip_prefix("file:")).unwrap_or(text)
}
