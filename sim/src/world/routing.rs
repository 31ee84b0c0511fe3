//! The Routers' part: choosing each job's home, and telling its proxy what it may use.

use plait_amrmproxy::session::{self, Metering, Subcluster, View};
use plait_policy::{Availability, Member, OnLost, Policy, SubclusterId, full_queue_name};
use plait_proto::yarn::ApplicationId;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::World;
use crate::{Hadoop, HadoopRoute, Rules};

pub(super) struct Home {
    pub site: usize,
    /// The queue whose settings apply.
    queue: String,
    /// It is kept free of secondaries, for a restart.
    spare: Option<SubclusterId>,
}

impl World<'_> {
    /// An id's number is the job's index. Its timestamp stands for the start time of the RM that minted it.
    pub(super) fn mint_id(&mut self) -> ApplicationId {
        let minters =
            if let Rules::Hadoop(Hadoop { ids_in_order: false, .. }) = self.rules { self.sites.len() } else { 1 };
        ApplicationId::new(self.random.random_range(1..=minters as i64), self.ids.len() as i32)
    }

    /// Submits a job anywhere but to `spent`. `None` if it is refused.
    pub(super) fn submit(&mut self, index: usize, spent: &[usize]) -> Option<Home> {
        let job = &self.workload.jobs[index].description;
        let plain = |site| (Home { site, queue: full_queue_name(&job.queue), spare: None }, None);
        let (home, renamed) = match self.rules {
            Rules::Plait(policy) => self.route(policy, job, spent)?,
            Rules::Hadoop(Hadoop { route, .. }) => plain(self.route_as_hadoop(*route)?),
            Rules::Ideal => plain(0),
        };
        let site = &mut self.sites[home.site];
        site.placed.iter_mut().for_each(|placed| placed.add(job));
        site.submit(self.now, self.ids[index], renamed.as_ref().unwrap_or(&home.queue), Some(&job.am)).then_some(home)
    }

    fn route(&mut self, policy: &Policy, job: &plait_policy::Job, spent: &[usize]) -> Option<(Home, Option<String>)> {
        let members = self.sites.iter().enumerate().map(|(index, site)| Member {
            id: &site.id,
            availability: if site.is_lost || spent.contains(&index) {
                Availability::Unreachable
            } else {
                Availability::Ready
            },
            snapshot: Some(&site.snapshot),
            placed: site.placed[1].clone(),
        });
        let next_turn = |scope: &str| *self.turns.entry(scope.to_owned()).and_modify(|turn| *turn += 1).or_default();
        let tuning = &self.plan.guidance.tuning;
        let placement = policy.route_tuned(tuning, job, &members.collect::<Vec<_>>(), self.random.random(), next_turn);
        let (first, others) = placement.candidates.split_first()?;
        let restarts = policy.settings_in(&placement.queue, job).on_lost == OnLost::Resubmit;
        let site = self.sites.iter().position(|site| site.id == first.id)?;
        let spare = others.last().filter(|_| restarts).map(|last| last.id.clone());
        Some((Home { site, queue: placement.queue, spare }, first.queue.as_deref().map(full_queue_name)))
    }

    fn route_as_hadoop(&mut self, route: HadoopRoute) -> Option<usize> {
        let live: Vec<_> = (0..self.sites.len()).filter(|site| !self.sites[*site].is_lost).collect();
        match route {
            HadoopRoute::Uniform => live.choose(&mut self.random),
            HadoopRoute::ByCapacity => {
                live.choose_weighted(&mut self.random, |site| self.sites[*site].rm.capacity().memory_mb).ok()
            }
            HadoopRoute::MostFreeMemory => live.iter().max_by_key(|site| self.sites[**site].free_memory_mb),
        }
        .copied()
    }

    /// `None` where jobs have no Plait proxy.
    pub(super) fn view(&self, index: usize) -> Option<View> {
        let (Rules::Plait(policy), Some(home)) = (self.rules, &self.placements[index]) else { return None };
        let job = &self.workload.jobs[index].description;
        let span = policy.settings_in(&home.queue, job).span;
        let subclusters = self.sites.iter().map(|site| Subcluster {
            weight: if home.spare.as_ref() == Some(&site.id) { 0.0 } else { span.weight(&site.id) },
            available: !site.is_lost,
            queue: span.queue_in(&site.id).map_or_else(|| home.queue.clone(), full_queue_name),
            largest_container: site.snapshot.largest_container.clone(),
            ..Subcluster::new(site.id.clone())
        });
        let limit = policy.tightest_limit(&home.queue);
        let is_metered = self.plan.guidance.rationing || !limit.is_empty();
        let rules = session::Rules {
            kind: span.kind,
            headroom_alpha: span.headroom_alpha,
            max_subclusters: span.max_subclusters,
            keep_containers: false,
            metering: is_metered.then(|| Metering { queue: home.queue.clone(), master: job.am.clone(), limit }),
        };
        Some(View { rules, subclusters: subclusters.map(Into::into).collect(), superseded: false })
    }
}
