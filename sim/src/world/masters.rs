//! The jobs whose AM is up, and their heartbeats.

use std::cmp::Reverse;

use plait_policy::full_queue_name;
use plait_proto::yarn::AllocateResponse;
use rand::SeedableRng;

use super::World;
use crate::master::Master;
use crate::multicast::{Multicast, Spanning};
use crate::proxied::{Network, Proxied};
use crate::sites::site_of;
use crate::{Hadoop, Millis, Random, Rules};

const HEARTBEAT_MS: Millis = 1000;
/// An AM that waits for nothing has nothing to learn, so its heartbeats are thinned out.
const IDLE_HEARTBEAT_MS: Millis = 10_000;

pub(super) struct Running<'a> {
    pub master: Master<'a>,
    channel: Channel,
    beats_at: Millis,
}

enum Channel {
    Proxied(Box<Proxied>),
    Multicast(Multicast),
}

impl World<'_> {
    pub(super) fn start_masters(&mut self) {
        while let Some((_, container, token)) = self.starting.pop_front_if(|(up_at, ..)| *up_at <= self.now) {
            let (index, home) = (container.application().id as usize, site_of(container));
            let job = &self.workload.jobs[index];
            let channel = match self.view(index) {
                Some(view) => {
                    let mut settings = plait_amrmproxy::Settings::default();
                    settings.lost_after =
                        self.scenario.loss.as_ref().map_or(settings.lost_after, |loss| loss.lost_after);
                    let home = self.sites[home].id.clone();
                    let network = &mut Network {
                        now: self.now,
                        sites: &mut self.sites,
                        plan: &self.plan,
                        usage: &mut self.usage,
                    };
                    Channel::Proxied(Box::new(Proxied::register(network, (container, token), home, view, settings)))
                }
                None => {
                    let spanning = matches!(self.rules, Rules::Hadoop(Hadoop { spans: true, .. })).then(|| Spanning {
                        queue: full_queue_name(&job.description.queue),
                        random: Random::from_rng(&mut self.random),
                    });
                    Channel::Multicast(Multicast::new(self.now, &mut self.sites, home, &token, spanning))
                }
            };
            self.running.insert(index, Running { master: Master::new(job), channel, beats_at: self.now });
        }
    }

    pub(super) fn heartbeats(&mut self) {
        let now = self.now;
        let network = &mut Network { now, sites: &mut self.sites, plan: &self.plan, usage: &mut self.usage };
        for (&job, running) in &mut self.running {
            let Some(reply) = running.exchange(network) else { continue };
            for start in running.master.hear(reply) {
                self.endings.push(Reverse((now + start.runs_ms, start.container)));
                self.run.task_started(job, now, start.is_local);
            }
            let is_metered = matches!(&running.channel, Channel::Proxied(proxied) if proxied.is_metered());
            if running.master.is_idle() && !is_metered && !network.sites.iter().any(|site| site.is_lost) {
                running.beats_at = now + IDLE_HEARTBEAT_MS;
            }
        }
    }

    pub(super) fn show_views(&mut self) {
        for job in Vec::from_iter(self.running.keys().copied()) {
            if let (Some(view), Some(Running { channel: Channel::Proxied(proxied), beats_at, .. })) =
                (self.view(job), self.running.get_mut(&job))
            {
                proxied.show(
                    &mut Network { now: self.now, sites: &mut self.sites, plan: &self.plan, usage: &mut self.usage },
                    view,
                );
                *beats_at = (self.now + HEARTBEAT_MS).min(*beats_at);
            }
        }
    }
}

impl Running<'_> {
    /// Sends a heartbeat if one is due, and gives any reply.
    fn exchange(&mut self, network: &mut Network<'_>) -> Option<AllocateResponse> {
        let is_due = network.now >= self.beats_at;
        if is_due {
            self.beats_at = network.now + HEARTBEAT_MS;
        }
        match &mut self.channel {
            Channel::Multicast(multicast) => {
                is_due.then(|| multicast.allocate(network.now, network.sites, self.master.heartbeat()))
            }
            Channel::Proxied(proxied) => {
                if is_due && !proxied.is_calling() {
                    proxied.allocate(network, self.master.heartbeat());
                }
                proxied.advance(network)
            }
        }
    }
}
