//! An AM with no Plait proxy: at its home alone, or spanning as under Hadoop's `LocalityMulticastAMRMProxyPolicy`.
//!
//! That policy sends an ask for a host to its owner, splits any other by weight, and never moves an ask.

use plait_policy::{Share, split};
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, AmrmTokenIdentifier, ApplicationId, ResourceRequest, Token,
};

use crate::Millis;
use crate::sites::{Site, caller, site_of};

pub(crate) struct Multicast {
    application: ApplicationId,
    queue: String,
    spans: bool,
    links: Vec<Link>,
}

struct Link {
    site: usize,
    /// Absent until the secondary is open, which takes one heartbeat.
    caller: Option<AmrmTokenIdentifier>,
    next: AllocateRequest,
}

impl Multicast {
    pub(crate) fn new(now: Millis, sites: &mut [Site], home: usize, token: &Token, queue: &str, spans: bool) -> Self {
        let caller = register(now, &mut sites[home], token);
        let links = vec![Link { site: home, caller, next: AllocateRequest::default() }];
        Self { application: self::caller(token).app_attempt_id.application_id, queue: queue.to_owned(), spans, links }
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
            if link.caller.is_none() {
                link.caller =
                    site.open_secondary(now, self.application, &self.queue).and_then(|it| register(now, site, &it));
            }
            let Some(caller) = link.caller.as_ref().filter(|_| !site.is_lost) else { continue };
            let Ok(reply) = site.rm.allocate(now, caller, std::mem::take(&mut link.next)) else { continue };
            link.next.response_id = reply.response_id;
            merged.allocated_containers.extend(reply.allocated_containers);
            merged.completed_container_statuses.extend(reply.completed_container_statuses);
        }
        merged
    }

    fn divide(&self, sites: &[Site], asks: Vec<ResourceRequest>) -> Vec<(usize, Vec<ResourceRequest>)> {
        let Some(total) = asks.last() else { return Vec::new() };
        let owns = |site: &Site| {
            !site.is_lost && asks.iter().any(|ask| ask.resource_name.strip_prefix('/') == Some(site.id.as_str()))
        };
        if let Some(only) = if self.spans { sites.iter().position(owns) } else { Some(self.links[0].site) } {
            return vec![(only, asks)];
        }
        let weight = |site: &Site| if site.is_lost { 0.0 } else { site.rm.capacity().memory_mb as f64 };
        let shares: Vec<_> = sites.iter().map(|site| Share { weight: weight(site), headroom: None }).collect();
        let counts =
            split(total.num_containers as u32, &shares, 0.0, self.application.id as u64).into_iter().enumerate();
        let part = |count: u32| vec![ResourceRequest { num_containers: count as i32, ..total.clone() }];
        counts.filter(|(_, count)| *count > 0).map(|(site, count)| (site, part(count))).collect()
    }

    fn link(&mut self, site: usize) -> &mut Link {
        let at = self.links.iter().position(|link| link.site == site).unwrap_or_else(|| {
            self.links.push(Link { site, caller: None, next: AllocateRequest::default() });
            self.links.len() - 1
        });
        &mut self.links[at]
    }
}

fn register(now: Millis, site: &mut Site, token: &Token) -> Option<AmrmTokenIdentifier> {
    let caller = caller(token);
    site.rm.register(now, caller.app_attempt_id, Default::default()).ok().map(|_| caller)
}
