//! Joining what the files say into one policy, one set of settings, and notes on the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use plait_policy::{HadoopQueuePolicy, Policy, full_queue_name};
use plait_proto::site::Site;

use super::machines::{self, Machines};
use super::site::{self, Settings};
use super::{lines, policies};

const ANY_QUEUE: &str = "*";
/// Hadoop's Router saves weights under no other managers. The first is the one that its manual uses.
const WEIGHTED: [&str; 3] =
    ["WeightedLocalityPolicyManager", "WeightedHomePolicyManager", "PriorityBroadcastPolicyManager"];
const HEADING: &str = "# Imported from Hadoop's federation.\n";

#[derive(Default)]
pub(super) struct Sources {
    /// By full queue name, or `*`.
    queues: BTreeMap<String, HadoopQueuePolicy>,
    machines: Machines,
    settings: Settings,
    notes: BTreeSet<String>,
}

#[derive(Debug, PartialEq, serde::Serialize)]
pub(super) struct Conversion {
    pub policy: String,
    pub settings: String,
    pub notes: Vec<String>,
}

impl Sources {
    /// `queue` is for a file that does not name its own.
    pub(super) fn add(&mut self, text: &str, queue: Option<&str>) -> anyhow::Result<()> {
        let text = text.trim_start_matches('\u{feff}');
        let (_, first) = lines(text).next().context("it is empty")?;
        ensure!(queue.is_none() || first.starts_with('{'), "QUEUE=FILE is only for JSON; this file names its queues");
        let found = match first.chars().next() {
            Some('<') if site::is_site(text) => return self.add_site(&Site::parse(text)?, None),
            Some('<') => policies::from_xml(text)?,
            Some('{') => {
                let queue = queue.context("a WeightedPolicyInfo names no queue: give it as QUEUE=FILE, or '*=FILE'")?;
                vec![policies::from_json(text, queue)?]
            }
            _ if policies::is_listing(text) => {
                self.notes.insert("`-policy -list` does not show headroomAlpha, so each queue inherits it.".into());
                policies::from_listing(text)?
            }
            _ if first.contains(';') && first.contains(':') => policies::from_lines(text)?,
            _ => return machines::read(text, &mut self.machines),
        };
        ensure!(!found.is_empty(), "it holds no queue's policy");
        found.into_iter().try_for_each(|policy| self.add_queue(policy))
    }

    pub(super) fn add_site(&mut self, site: &Site, folder: Option<&Path>) -> anyhow::Result<()> {
        self.settings.read(site, folder, &mut self.notes)
    }

    fn add_queue(&mut self, mut policy: HadoopQueuePolicy) -> anyhow::Result<()> {
        ensure!(!policy.queue.is_empty(), "a policy names no queue");
        if policy.queue != ANY_QUEUE {
            policy.queue = full_queue_name(&policy.queue);
        }
        match self.queues.insert(policy.queue.clone(), policy.clone()) {
            Some(earlier) if earlier != policy => bail!("queue {} has two different policies; keep one", policy.queue),
            _ => Ok(()),
        }
    }

    pub(super) fn convert(mut self, manager: Option<&str>) -> anyhow::Result<Conversion> {
        let manager = self.manager_of_weights(manager);
        self.queues.values_mut().for_each(|policy| policy.manager.clone_from(&manager));
        // As in Hadoop, a stored default comes before the configured one.
        if let Some(default) = self.settings.default_policy.take() {
            self.queues.entry(ANY_QUEUE.to_owned()).or_insert(default);
        }
        let queues: Vec<_> = self.queues.values().cloned().collect();
        let policy = Policy::parse(HEADING)?.with_hadoop_policies(&queues).map_err(|error| {
            let at_fault =
                queues.iter().find(|it| Policy::default().with_hadoop_policies(std::slice::from_ref(it)).is_err());
            anyhow!("{}: {error}", at_fault.map_or("the policy".into(), |it| format!("queue {}", it.queue)))
        })?;

        if !self.queues.contains_key(ANY_QUEUE) {
            self.notes.insert("No default policy was found, so other queues are routed by load, and spill.".into());
        }
        if self.queues.keys().any(|queue| queue != ANY_QUEUE) {
            self.notes.insert("A queue's policy now covers the queues below it. Hadoop gave those the default.".into());
        }
        if !self.machines.is_empty() {
            self.notes.insert(machines::note(&self.machines));
            if let Err(error) = policy.check_subclusters(self.machines.keys()) {
                self.notes.insert(format!("The policy and the machine list disagree: {}", error.message));
            }
        }
        let settings = self.settings.table.to_string();
        Ok(Conversion { policy: policy.text().to_owned(), settings, notes: self.notes.into_iter().collect() })
    }

    fn manager_of_weights(&mut self, named: Option<&str>) -> String {
        let configured = self.settings.default_policy.as_ref().map(|policy| policy.manager.as_str());
        let known = named.or(configured.filter(|class| WEIGHTED.iter().any(|weighted| class.ends_with(weighted))));
        let manager = known.unwrap_or(WEIGHTED[0]).to_owned();
        if known.is_none() && !self.queues.is_empty() {
            self.notes.insert(format!("The weights are read as those of {manager}. For another, pass --manager."));
        }
        manager
    }
}
