//! What follows from an RM's answer, or from its silence.

use bytes::Bytes;
use plait_ipc::{CallError, Exception, class};
use plait_policy::{Resources, SubclusterId};
use plait_proto::exit_status::ABORTED;
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{
    AllocateResponse as Reply, ContainerId, ContainerState, ContainerStatus, NmToken, NodeReport, NodeState,
    NodeUpdateType, Token,
};
use prost::Message;

use super::containers::Sighting;
use super::federation::Site;
use super::ledger::Key;
use super::link::{Blame, Outcome};
use super::messages::{Allocation, Granted, Piece, Registration};
use super::outbox::{Grant, KEY_AND_LENGTH};
use super::{Action, HOME, Notice, Session, SiteIndex};

impl Session {
    pub(super) fn on_answer(&mut self, subcluster: &SubclusterId, result: Result<Bytes, CallError>) {
        let Some(site) = self.index_of(subcluster) else { return };
        let now = self.now;
        match self.link(site).answered(result.as_ref(), now) {
            Outcome::Registered(registration) => self.on_registered(site, registration),
            Outcome::Allocated(allocation) => self.on_allocation(site, *allocation),
            Outcome::Finished(reply) if site == HOME => self.on_home_finished(reply.cloned()),
            Outcome::Finished(_) => self.link(site).close(),
            // Either says that the home knows more of this AM than we do, which only the AM can sort out.
            Outcome::AlreadyRegistered(exception) | Outcome::Restarted(exception) if !self.master.is_confirmed() => {
                self.fail(exception)
            }
            Outcome::Restarted(_) => self.on_restarted(site),
            Outcome::Refused(exception, blame) => self.on_refused(site, exception, blame),
            Outcome::Gone(exception) if site == HOME => self.fail(exception),
            Outcome::Gone(exception) => self.close_secondary(site, exception.to_string()),
            Outcome::FirstFailure(cause) => self.report(site, Notice::Unreachable(cause)),
            Outcome::AlreadyRegistered(_) | Outcome::Nothing => {}
        }
    }

    fn on_registered(&mut self, site: SiteIndex, registration: Registration) {
        if site == HOME && !self.master.is_confirmed() {
            self.master.confirmation = Some(registration.bare);
            self.actions.push_back(Action::Watch);
        }
        self.take_nm_tokens(site, registration.nm_tokens);
        registration.inherited.into_iter().for_each(|container| self.on_inherited(site, container));
        self.unsaved = true;
    }

    fn on_allocation(&mut self, site: SiteIndex, allocation: Allocation<'_>) {
        self.unsaved |= allocation.has_news();
        if site == HOME {
            keep(&mut self.outbox.priority, allocation.priority);
            keep(&mut self.outbox.collector, allocation.collector);
            self.outbox.unknown.extend_from_slice(&allocation.rest);
            // The home's word that this attempt lives shows that no later one is using the secondaries.
            self.links_mut().for_each(|link| link.end_dispute());
        } else if std::mem::take(&mut self.link(site).lost) {
            self.report_nodes(site, NodeState::NsRunning, NodeUpdateType::NodeUsable);
        }
        if let Some(token) = allocation.token {
            self.on_token(site, token);
        }
        if let Some(message) = allocation.preemption {
            self.outbox.preemptions.insert(site, message);
        }
        self.take_nm_tokens(site, allocation.nm_tokens);
        allocation.inherited.into_iter().for_each(|container| self.on_inherited(site, container));
        let lacks_tokens = site != HOME && self.rejoin_for_unknown_nodes(site, &allocation.granted);
        allocation.granted.into_iter().for_each(|container| self.on_grant(site, container));
        if lacks_tokens {
            self.void_grants(site);
        }
        let forgotten = self.link(site).told.last_releases();
        self.unsaved |= self.link(site).told.confirm();

        for Piece { view, raw } in allocation.updated {
            self.link(site).told.end_update(view.container.id);
            if self.containers.site_of(view.container.id) == Some(site) {
                let (id, key) = (view.container.id, Key::of_container(&view.container));
                let size = Resources::from(&view.container.resource);
                self.containers.hold(site, &Granted { id, key, size, ..Granted::default() });
                self.outbox.add(Reply::UPDATED_CONTAINERS, &raw);
            }
        }
        for Piece { view, raw } in allocation.update_errors {
            self.link(site).told.end_update(view.update_request.container_id);
            self.outbox.add(Reply::UPDATE_ERRORS, &raw);
        }
        for Piece { view, raw } in allocation.rejected {
            self.link(site).told.end_scheduling(&view.request);
            self.outbox.add(Reply::REJECTED_SCHEDULING_REQUESTS, &raw);
        }
        self.outbox.reserve(allocation.completed.iter().map(|(_, status)| status.len() + KEY_AND_LENGTH).sum());
        allocation.completed.into_iter().for_each(|(id, status)| self.on_completed(site, id, status));
        for id in forgotten {
            if self.containers.site_of(id) == Some(site) {
                self.abort(id, "Container released by application".to_owned());
            }
        }
        allocation.node_updates.into_iter().for_each(|node| self.outbox.add(Reply::UPDATED_NODES, node));
    }

    /// An RM repeats a new token in each reply until we connect with it.
    fn on_token(&mut self, site: SiteIndex, token: Token) {
        let link = self.link(site);
        if link.token.as_ref() == Some(&token) {
            return;
        }
        link.token = Some(token.clone());
        if site == HOME {
            self.outbox.add(Reply::AM_RM_TOKEN, &token.encode_to_vec());
            self.master.add_token(token);
        } else {
            self.sites[site].publication.due = true;
        }
        self.unsaved = true;
    }

    /// An RM sends a node's token once, even if the container that it came with is surplus.
    fn take_nm_tokens(&mut self, site: SiteIndex, tokens: Vec<Bytes>) {
        for token in tokens.iter().filter(|_| site != HOME) {
            if let Ok(Some(Ok(node))) = wire::find(token, NmToken::NODE_ID).map(|node| node.map(Value::message)) {
                self.nodes.insert(site, &node);
            }
        }
        self.outbox.nm_tokens.extend(tokens);
    }

    /// A container on a node whose token we never got shows that another registration took that token.
    fn rejoin_for_unknown_nodes(&mut self, site: SiteIndex, granted: &[Granted]) -> bool {
        let unknown = granted.iter().filter(|container| self.nodes.insert(site, &container.node())).count();
        if unknown > 0 {
            self.link(site).rejoin();
        }
        unknown > 0
    }

    fn on_inherited(&mut self, site: SiteIndex, container: Granted) {
        match self.containers.sight(site, container.id) {
            Sighting::Repeat => {}
            Sighting::New if self.inherits_from(site) => {
                self.containers.hold(site, &container);
                self.outbox.inherited.push(container.raw);
            }
            Sighting::New | Sighting::Clash => self.release_unseen(site, &container),
        }
    }

    /// A secondary always keeps its containers, so it is the proxy that ends them for a job that does not.
    fn inherits_from(&self, site: SiteIndex) -> bool {
        site == HOME || (self.attempt.attempt_id > 1 && self.rules.as_ref().is_some_and(|rules| rules.keep_containers))
    }

    fn on_grant(&mut self, site: SiteIndex, container: Granted) {
        let (key, now) = (container.key, self.now);
        let sighting = self.containers.sight(site, container.id);
        if sighting == Sighting::Repeat {
            return;
        }
        let size = container.size.clone();
        if sighting == Sighting::Clash && !std::mem::replace(&mut self.link(site).clashed, true) {
            self.report(site, Notice::Clash(container.id));
        }
        if site == HOME && self.master.uses_scheduling_requests && self.ledger.group(key).is_none() {
            self.link(HOME).told.granted_scheduled(key, sighting == Sighting::New);
            if sighting == Sighting::Clash {
                return self.link(HOME).told.release(container.id);
            }
            if !self.may_hold(key, &container.size) {
                self.withheld.want_again(key);
                return self.link(HOME).told.release(container.id);
            }
            self.containers.hold(site, &container);
            self.outbox.grants.insert(container.id, Grant { site, container: container.raw, claim: None });
        } else if sighting == Sighting::Clash {
            self.release_unseen(site, &container);
        } else if let Some(place) = self.offer(site, container) {
            self.link(site).told.granted(key, place.as_deref());
            self.placement.granted(key, site, now);
            let Site { room, line_mb, .. } = &mut self.sites[site];
            room.iter_mut().for_each(|room| *room -= &size);
            *line_mb = line_mb.saturating_sub(size.memory_mb);
        }
    }

    /// Queues a container for the AM if it wants one, and tells which host or rack that used up. Else releases it.
    fn offer(&mut self, site: SiteIndex, container: Granted) -> Option<Option<String>> {
        let is_allowed = self.may_hold(container.key, &container.size);
        let claim = is_allowed.then(|| self.ledger.claim(&container, |rack| self.places.concerns(rack, site)));
        let Some(claim) = claim.flatten() else {
            self.release_unseen(site, &container);
            return None;
        };
        self.containers.hold(site, &container);
        self.outbox.grants.insert(container.id, Grant { site, container: container.raw, claim: Some(claim.clone()) });
        self.review_links();
        Some(claim.place)
    }

    pub(super) fn offer_again(&mut self, grant: Grant) {
        self.offer(grant.site, grant.read());
    }

    /// The RM has counted the container against an ask and we have not, so it must hear that ask again.
    fn release_unseen(&mut self, site: SiteIndex, container: &Granted) {
        let told = &mut self.link(site).told;
        told.release(container.id);
        told.doubt_group(container.key);
    }

    /// Takes grants out of the next reply, and wants them again.
    pub(super) fn take_back_grants(&mut self, mut which: impl FnMut(&Grant) -> bool) -> Vec<Grant> {
        let ids: Vec<_> = self.outbox.grants.iter().filter(|(_, grant)| which(grant)).map(|(id, _)| *id).collect();
        ids.into_iter().filter_map(|id| self.take_back_grant(id)).collect()
    }

    fn take_back_grant(&mut self, id: ContainerId) -> Option<Grant> {
        self.outbox.grants.get(&id)?.claim.as_ref()?;
        let grant = self.outbox.grants.remove(&id)?;
        self.containers.forget(id);
        self.ledger.restore(grant.claim.as_ref()?);
        self.review_links();
        Some(grant)
    }

    /// Releases the grants of a site that the AM has not seen yet, because it could not start them.
    fn void_grants(&mut self, site: SiteIndex) {
        for grant in self.take_back_grants(|grant| grant.site == site) {
            self.release_unseen(site, &grant.read());
        }
    }

    fn on_completed(&mut self, site: SiteIndex, id: ContainerId, status: &[u8]) {
        self.link(site).told.container_ended(id);
        let is_news = match self.containers.site_of(id) {
            Some(holder) if holder != site => false,
            Some(_) => match self.take_back_grant(id).and_then(|grant| grant.claim) {
                Some(claim) => {
                    self.link(site).told.doubt_group(claim.key);
                    false
                }
                None => true,
            },
            // An earlier attempt's, or one that ended before we had fetched it.
            None => self.containers.sight(site, id) == Sighting::New && self.inherits_from(site),
        };
        if is_news {
            self.containers.forget(id);
            self.outbox.add(Reply::COMPLETED_CONTAINER_STATUSES, &self.status_for_master(id, status));
        }
    }

    /// Nodes refuse container tokens from before their RM's restart.
    fn on_restarted(&mut self, site: SiteIndex) {
        self.report(site, Notice::Restarted);
        self.void_grants(site);
        self.unsaved = true;
    }

    fn on_refused(&mut self, site: SiteIndex, exception: Exception, blame: Blame) {
        match blame {
            Blame::Undecided => {}
            Blame::Group(key) => {
                self.report(site, Notice::RefusedAsk(exception.clone()));
                self.placement.refused(key, site, exception, self.now);
            }
            Blame::Other if site == HOME => {
                if exception.is(class::INVALID_RELEASE) {
                    let attempt = self.attempt;
                    self.link(HOME).told.drop_releases(|id| id.app_attempt_id != attempt);
                }
                self.blame_master(exception, None);
            }
            Blame::Other => self.report(site, Notice::RefusedAsk(exception)),
        }
    }

    pub(super) fn give_up_on_silent_secondaries(&mut self) {
        for site in HOME + 1..self.linked_end {
            let Some(link) = self.sites[site].link.as_deref().filter(|link| link.token.is_some()) else { continue };
            if !self.sites[site].listed && link.is_lagging(self.now) {
                self.close_secondary(site, "it has left the federation".to_owned());
            } else if !link.lost && link.silence(self.now) >= self.settings.lost_after {
                self.lose(site);
            }
        }
    }

    /// For good: an RM never takes the same application id again.
    pub(super) fn close_secondary(&mut self, site: SiteIndex, cause: String) {
        self.sites[site].publication.due = self.link(site).token.is_some();
        if self.is_running() {
            self.report(site, Notice::Closed(cause));
            self.lose(site);
        }
        self.link(site).close();
        self.unsaved = true;
    }

    /// Tells the AM what an RM would of lost nodes. Should the site come back, it gets to release the containers.
    fn lose(&mut self, site: SiteIndex) {
        self.void_grants(site);
        let lost = self.containers.held_at(site);
        if !lost.is_empty() {
            self.report(site, Notice::Lost { containers: lost.len() });
        }
        let diagnostics = format!("Container released because sub-cluster {} is lost", self.sites[site].info.id);
        for id in lost {
            self.abort(id, diagnostics.clone());
            self.link(site).told.release(id);
        }
        if !std::mem::replace(&mut self.link(site).lost, true) {
            // MapReduce then runs again the finished maps whose output lay there.
            self.report_nodes(site, NodeState::NsLost, NodeUpdateType::NodeUnusable);
        }
    }

    /// Tells the AM of the end of a container whose RM will not.
    fn abort(&mut self, container_id: ContainerId, diagnostics: String) {
        let state = ContainerState::CComplete.into();
        let status = ContainerStatus { container_id, state, diagnostics, exit_status: ABORTED, capability: None };
        self.outbox.add(Reply::COMPLETED_CONTAINER_STATUSES, &status.encode_to_vec());
        self.containers.forget(container_id);
        self.unsaved = true;
    }

    fn report_nodes(&mut self, site: SiteIndex, state: NodeState, update: NodeUpdateType) {
        for node_id in self.nodes.of(site) {
            let node = NodeReport {
                node_id,
                node_state: state.into(),
                node_update_type: Some(update.into()),
                ..Default::default()
            };
            self.outbox.add(Reply::UPDATED_NODES, &node.encode_to_vec());
        }
        self.unsaved = true;
    }
}

fn keep(kept: &mut Bytes, latest: Option<&[u8]>) {
    if let Some(latest) = latest.filter(|latest| kept != latest) {
        *kept = Bytes::copy_from_slice(latest);
    }
}
