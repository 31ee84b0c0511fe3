//! Hadoop's versions, as far as they decide where a job can run.

use std::fmt;

/// A line of Hadoop's releases, such as 3.4. Only within one do a master and its tasks surely understand each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
}

impl Release {
    /// Reads a version as a ResourceManager gives it. A built-in sub-cluster has none.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.split(['.', '-']).map(str::parse);
        Some(Self { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_or_a_vendors_build_stays_in_its_line() {
        for version in ["3.4.0", "3.4.2-amzn-1", "3.4.1.7.3.1.0-197", "3.4-SNAPSHOT"] {
            assert_eq!(Release::of(version), Some(Release { major: 3, minor: 4 }), "{version}");
        }
        assert!(Release::of("2.9.2") < Release::of("2.10.2"));
        assert_eq!(["built-in", "", "3"].map(Release::of), [None; 3]);
    }
}
