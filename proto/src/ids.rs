//! YARN's ids in the text form that Hadoop prints, and in the order that its schedulers use.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::yarn::{ApplicationAttemptId, ApplicationId, ContainerId, NodeId, ReservationId};

/// A container's number holds its ResourceManager's epoch above this many bits of counter.
const COUNTER_BITS: u32 = 40;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an id like {example}")]
pub struct BadId {
    text: String,
    example: &'static str,
}

impl ApplicationId {
    pub fn new(cluster_timestamp: i64, id: i32) -> Self {
        Self { id, cluster_timestamp }
    }

    pub fn attempt(self, attempt_id: i32) -> ApplicationAttemptId {
        ApplicationAttemptId { application_id: self, attempt_id }
    }

    fn parse(text: &str) -> Option<Self> {
        let [timestamp, id] = parts(text.strip_prefix("application_")?)?;
        Some(Self::new(timestamp.parse().ok()?, id.parse().ok()?))
    }
}

impl ApplicationAttemptId {
    pub fn container(self, epoch: i64, counter: i64) -> ContainerId {
        ContainerId { app_attempt_id: self, id: epoch << COUNTER_BITS | counter }
    }

    fn from_parts([timestamp, id, attempt]: [&str; 3]) -> Option<Self> {
        Some(ApplicationId::new(timestamp.parse().ok()?, id.parse().ok()?).attempt(attempt.parse().ok()?))
    }

    fn parse(text: &str) -> Option<Self> {
        Self::from_parts(parts(text.strip_prefix("appattempt_")?)?)
    }
}

impl ContainerId {
    pub fn application(self) -> ApplicationId {
        self.app_attempt_id.application_id
    }

    pub fn epoch(self) -> i64 {
        self.id >> COUNTER_BITS
    }

    pub fn counter(self) -> i64 {
        self.id & ((1 << COUNTER_BITS) - 1)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix("container_")?;
        let (epoch, text) = match text.strip_prefix('e') {
            Some(rest) => rest.split_once('_')?,
            None => ("0", text),
        };
        let [timestamp, id, attempt, counter] = parts(text)?;
        let attempt = ApplicationAttemptId::from_parts([timestamp, id, attempt])?;
        Some(attempt.container(epoch.parse().ok()?, counter.parse().ok()?))
    }
}

impl ReservationId {
    fn parse(text: &str) -> Option<Self> {
        let [timestamp, id] = parts(text.strip_prefix("reservation_")?)?;
        Some(Self { cluster_timestamp: timestamp.parse().ok()?, id: id.parse().ok()? })
    }
}

impl NodeId {
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Self { host: host.to_owned(), port: port.parse().ok()? })
    }
}

fn parts<const N: usize>(text: &str) -> Option<[&str; N]> {
    let mut pieces = text.split('_');
    let parts = std::array::from_fn(|_| pieces.next().unwrap_or_default());
    pieces.next().is_none().then_some(parts)
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster_timestamp, self.id)
    }
}

impl fmt::Display for ApplicationAttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let app = self.application_id;
        write!(f, "appattempt_{}_{:04}_{:06}", app.cluster_timestamp, app.id, self.attempt_id)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        let app = self.application();
        write!(f, "{}_{:04}_{:02}_{:06}", app.cluster_timestamp, app.id, self.app_attempt_id.attempt_id, self.counter())
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reservation_{}_{:04}", self.cluster_timestamp, self.id)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

macro_rules! timestamp_first {
    ($($id:ty),*) => {$(
        impl Ord for $id {
            fn cmp(&self, other: &Self) -> Ordering {
                (self.cluster_timestamp, self.id).cmp(&(other.cluster_timestamp, other.id))
            }
        }

        impl PartialOrd for $id {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }
    )*};
}
timestamp_first!(ApplicationId, ReservationId);

macro_rules! as_text {
    ($($id:ty => $example:literal,)*) => {$(
        impl FromStr for $id {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                Self::parse(text).ok_or_else(|| BadId { text: text.to_owned(), example: $example })
            }
        }

        impl Serialize for $id {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}
as_text! {
    ApplicationId => "application_1700000000000_0001",
    ApplicationAttemptId => "appattempt_1700000000000_0001_000001",
    ContainerId => "container_1700000000000_0001_01_000002",
    ReservationId => "reservation_1700000000000_0001",
    NodeId => "host:8041",
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_print_and_parse_as_hadoop_writes_them() {
        let attempt = ApplicationId::new(1700, 12).attempt(2);
        assert_eq!("application_1700_0012".parse(), Ok(attempt.application_id));
        assert_eq!("appattempt_1700_0012_000002".parse(), Ok(attempt));
        assert_eq!(attempt.to_string(), "appattempt_1700_0012_000002");
        for (id, text) in [
            (attempt.container(0, 7), "container_1700_0012_02_000007"),
            (attempt.container(3, 1_234_567), "container_e03_1700_0012_02_1234567"),
        ] {
            assert_eq!(id.to_string(), text);
            assert_eq!(text.parse(), Ok(id));
        }
    }

    #[test]
    fn a_bad_id_is_refused_with_an_example() {
        for text in ["", "application_1", "application_1_2_3", "job_1_2", "application_x_2"] {
            let error = text.parse::<ApplicationId>().unwrap_err();
            assert!(error.to_string().contains("application_1700000000000_0001"), "{error}");
        }
    }

    #[test]
    fn applications_sort_by_timestamp_first() {
        assert!(ApplicationId::new(1, 9) < ApplicationId::new(2, 1));
    }
}
