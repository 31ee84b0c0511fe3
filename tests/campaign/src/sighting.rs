//! What the ResourceManagers themselves say, with no Plait in the way.

use std::collections::BTreeMap;

use plait_harness::{Lab, PATIENCE};
use plait_job::Client;
use plait_proto::SECONDARY_TAG;
use plait_proto::yarn::{ApplicationId, ApplicationReport, GetApplicationsRequest};

#[derive(Debug, Default)]
pub struct Sighting {
    pub(crate) applications: BTreeMap<ApplicationId, Copies>,
    /// How many containers each cluster's nodes hold.
    pub(crate) containers: BTreeMap<String, i64>,
}

/// The reports on one id, by cluster.
#[derive(Debug, Default)]
pub(crate) struct Copies {
    pub homes: BTreeMap<String, ApplicationReport>,
    pub secondaries: BTreeMap<String, ApplicationReport>,
}

impl Sighting {
    pub async fn of(lab: &Lab) -> Self {
        let mut sighting = Self::default();
        for cluster in &lab.clusters {
            let direct = Client::new([&cluster.rms[0].address.client], "ada").with_patience(PATIENCE);
            for report in direct.call(&GetApplicationsRequest::default()).await.expect("a listing").applications {
                sighting.add(&cluster.id, report);
            }
            let nodes = cluster.rest("nodes").await;
            let nodes = nodes["nodes"]["node"].as_array().expect("a list of nodes");
            let containers = nodes.iter().map(|node| node["numContainers"].as_i64().expect("a count")).sum();
            sighting.containers.insert(cluster.id.clone(), containers);
        }
        sighting
    }

    pub(crate) fn add(&mut self, cluster: &str, report: ApplicationReport) {
        let Copies { homes, secondaries } = self.applications.entry(report.application_id).or_default();
        let is_secondary = report.application_tags.iter().any(|tag| tag == SECONDARY_TAG);
        if is_secondary { secondaries } else { homes }.insert(cluster.to_owned(), report);
    }

    /// The clusters that take themselves for the home of each application.
    pub fn homes(&self) -> BTreeMap<ApplicationId, Vec<String>> {
        self.applications.iter().map(|(id, copies)| (*id, copies.homes.keys().cloned().collect())).collect()
    }
}
