//! An AM with no Plait proxy: at its home alone, or spanning as under Hadoop's `LocalityMulticastAMRMProxyPolicy`.
//!
//! That policy keeps no ledger. Each count that the AM sends is split anew, and a sub-cluster whose part is zero keeps
//! the count that it had. So asks spread out over time, and the AM gives back a surplus.

use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, AmrmTokenIdentifier, ApplicationId, ResourceRequest, Token,
};
use rand::seq::IndexedRandom;

use crate::sites::{Site, caller, site_of};
use crate::{Millis, Random};

pub(crate) struct Multicast {
    application: ApplicationId,
    /// Absent if the job does not span.
    spanning: Option<Spanning>,
    /// The home is first.
    links: Vec<Link>,
}

pub(crate) struct Spanning {
    pub queue: String,
    pub random: Random,
}

struct Link {
    site: usize,
    /// Absent until the secondary is open, which takes one heartbeat.
    caller: Option<AmrmTokenIdentifier>,
    next: AllocateRequest,
}

impl Multicast {
    pub(crate) fn new(now: Millis, sites: &mut [Site], home: usize, token: &Token, spanning: Option<Spanning>) -> Self {
        let link = Link { site: home, caller: register(now, &mut sites[home], token), next: Default::default() };
        Self { application: caller(token).app_attempt_id.application_id, spanning, links: vec![link] }
    }

    pub(crate) fn allocate(&mut self, now: Millis, sites: &mut [Site], request: AllocateRequest) -> AllocateResponse {
        let known = self.links.len();
        for (site, ask) in self.divide(sites, request.ask) {
            self.link(site).next.ask = ask;
        }
        request.release.into_iter().for_each(|container| self.link(site_of(container)).next.release.push(container));
        let mut merged = AllocateResponse::default();
        for link in &mut self.links[..known] {
            let site = &mut sites[link.site];
            if let (None, Some(Spanning { queue, .. })) = (&link.caller, &self.spanning) {
                link.caller = site.open_secondary(now, self.application, queue).and_then(|it| register(now, site, &it));
            }
            let Some(caller) = link.caller.as_ref().filter(|_| !site.is_lost) else { continue };
            let Ok(reply) = site.rm.allocate(now, caller, std::mem::take(&mut link.next)) else { continue };
            link.next.response_id = reply.response_id;
            merged.allocated_containers.extend(reply.allocated_containers);
            merged.completed_container_statuses.extend(reply.completed_container_statuses);
        }
        merged
    }

    /// The last of `asks` is their total.
    fn divide(&mut self, sites: &[Site], asks: Vec<ResourceRequest>) -> Vec<(usize, Vec<ResourceRequest>)> {
        let Some(total) = asks.last() else { return Vec::new() };
        let Some(Spanning { random, .. }) = &mut self.spanning else { return vec![(self.links[0].site, asks)] };
        if total.num_containers == 0 {
            return self.links.iter().map(|link| (link.site, asks.clone())).collect();
        }
        let owns = |site: &Site| {
            !site.is_lost && asks.iter().any(|ask| ask.resource_name.strip_prefix('/') == Some(site.id.as_str()))
        };
        if let Some(owner) = sites.iter().position(owns) {
            return vec![(owner, asks)];
        }
        let weight = |site: &Site| if site.is_lost { 0 } else { site.rm.node_count() as u64 };
        let counts = split(total.num_containers as u64, &Vec::from_iter(sites.iter().map(weight)), random);
        let part = |count| vec![ResourceRequest { num_containers: count as i32, ..total.clone() }];
        (0..).zip(counts).filter(|(_, count)| *count > 0).map(|(site, count)| (site, part(count))).collect()
    }

    fn link(&mut self, site: usize) -> &mut Link {
        let at = self.links.iter().position(|link| link.site == site).unwrap_or_else(|| {
            self.links.push(Link { site, caller: None, next: AllocateRequest::default() });
            self.links.len() - 1
        });
        &mut self.links[at]
    }
}

/// Parts are rounded down, and each container that is left over is drawn by weight.
fn split(total: u64, weights: &[u64], random: &mut Random) -> Vec<u64> {
    let sum = weights.iter().sum::<u64>().max(1);
    let mut counts: Vec<_> = weights.iter().map(|weight| total * weight / sum).collect();
    let sites = Vec::from_iter(0..weights.len());
    let left_over = (total - counts.iter().sum::<u64>()) as usize;
    let draws = sites.choose_weighted_iter(random, |site| weights[*site]).into_iter().flatten();
    draws.take(left_over).for_each(|site| counts[*site] += 1);
    counts
}

fn register(now: Millis, site: &mut Site, token: &Token) -> Option<AmrmTokenIdentifier> {
    let caller = caller(token);
    site.rm.register(now, caller.app_attempt_id, Default::default()).ok().map(|_| caller)
}
