//! The scheduler protocol: register, allocate and finish.

use std::mem::take;

use bytes::Bytes;
use plait_proto::exit_status;
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, AmrmTokenIdentifier, ApplicationAttemptId, ContainerId,
    FinishApplicationMasterRequest, FinishApplicationMasterResponse, Priority, RegisterApplicationMasterRequest,
    RegisterApplicationMasterResponse, SchedulerResourceTypes, Token, YarnApplicationState,
};
use prost::Message;

use super::application::{Application, AttemptState};
use super::asks::{ANY, Ask, Key};
use super::{Command, Millis, Refusal, ResourceManager};

impl ResourceManager {
    /// Checks who is signing in to the scheduler, and gives the password that the caller must know.
    pub(crate) fn check_master_token(&self, identifier: &[u8]) -> Result<(AmrmTokenIdentifier, Bytes), Refusal> {
        let caller =
            AmrmTokenIdentifier::decode(identifier).map_err(|_| Refusal::BadToken("it is not an AMRMToken"))?;
        let attempt = self.applications.get(&caller.app_attempt_id.application_id).and_then(Application::live_attempt);
        if attempt.is_none_or(|attempt| attempt.id != caller.app_attempt_id) {
            return Err(Refusal::BadToken("its attempt is unknown here, or has ended"));
        }
        if !self.keys.accepts(caller.key_id) {
            return Err(Refusal::BadToken("its key is no longer in use"));
        }
        Ok((caller, self.keys.masters.password(identifier)))
    }

    /// A token for an attempt whose master has been started.
    pub fn master_token(&self, id: ApplicationAttemptId) -> Option<Token> {
        let attempt = self.applications.get(&id.application_id)?.live_attempt()?;
        (attempt.id == id && attempt.has_master()).then(|| self.keys.master_token(id))
    }

    pub fn register(
        &mut self,
        now: Millis,
        id: ApplicationAttemptId,
        request: RegisterApplicationMasterRequest,
    ) -> Result<RegisterApplicationMasterResponse, Refusal> {
        let application = self.hear_from(now, id).filter(|it| it.outcome.is_none()).ok_or(Refusal::MasterGone(id))?;
        let keeps_containers = application.context.keep_containers_across_application_attempts;
        if application.session.last_reply.is_some() && !(application.context.unmanaged_am && keeps_containers) {
            return Err(Refusal::AlreadyRegistered(id.application_id));
        }
        application.session.last_reply = Some(AllocateResponse::default());
        if let Some(attempt) = application.live_attempt_mut() {
            (attempt.state, attempt.registration) = (AttemptState::AppAttemptRunning, Some(request));
        }
        let mut kept = Vec::new();
        if keeps_containers {
            application.session.known_nodes.clear();
            kept.extend(application.containers.keys().filter(|&&container| !application.is_master(container)));
        }
        let (queue, application_acls) =
            (application.booked.queue, application.context.am_container_spec.application_acls.clone());
        let (containers_from_previous_attempts, nm_tokens_from_previous_attempts) = self.hand_over(now, &kept);
        Ok(RegisterApplicationMasterResponse {
            maximum_capability: self.largest_container().into(),
            application_acls,
            containers_from_previous_attempts,
            queue: self.queues.all[queue].path.clone(),
            nm_tokens_from_previous_attempts,
            scheduler_resource_types: vec![SchedulerResourceTypes::Memory.into(), SchedulerResourceTypes::Cpu.into()],
            resource_types: self.resource_types(),
        })
    }

    /// A request that repeats the last one's id gets the same reply, whatever it holds. An error changes nothing.
    pub fn allocate(
        &mut self,
        now: Millis,
        caller: &AmrmTokenIdentifier,
        request: AllocateRequest,
    ) -> Result<AllocateResponse, Refusal> {
        let id = caller.app_attempt_id;
        let application = self.hear_from(now, id).ok_or(Refusal::UnknownAttempt(id))?;
        let last = application.session.last_reply.as_ref().ok_or(Refusal::NotRegistered(id))?;
        let response_id = request.response_id.wrapping_add(1) & i32::MAX;
        if response_id == last.response_id {
            return Ok(last.clone());
        }
        if request.response_id != last.response_id {
            return Err(Refusal::WrongResponseId {
                attempt: id,
                expected: last.response_id,
                sent: request.response_id,
            });
        }

        let asks = self.check_allocate(id, &request)?;
        self.take_asks(id, asks, &request);
        for &container in request.release.iter().filter(|it| it.application() == id.application_id) {
            self.complete_container(now, container, exit_status::ABORTED, "Container released by application");
        }
        let mut reply = AllocateResponse { response_id, ..AllocateResponse::default() };
        self.update_containers(now, id.application_id, request.update_requests, &mut reply);

        // A master that has released its own container has ended its attempt.
        let application = self.hear_from(now, id).ok_or(Refusal::UnknownAttempt(id))?;
        let (granted, queue) = (take(&mut application.session.granted), application.booked.queue);
        reply.completed_container_statuses = take(&mut application.session.completed);
        reply.application_priority = Some(Priority { priority: application.priority });
        (reply.allocated_containers, reply.nm_tokens) = self.hand_over(now, &granted);
        reply.limit = Some(self.queues.headroom(queue).into());
        reply.num_cluster_nodes = self.nodes.all.len() as i32;
        reply.am_rm_token = self.keys.replacement(caller);
        if let Some(application) = self.applications.get_mut(&id.application_id) {
            application.session.last_reply = Some(reply.clone());
        }
        Ok(reply)
    }

    /// A managed master is told that it is unregistered only at its second call, as by a stock ResourceManager.
    pub fn finish(
        &mut self,
        now: Millis,
        id: ApplicationAttemptId,
        request: FinishApplicationMasterRequest,
    ) -> Result<FinishApplicationMasterResponse, Refusal> {
        let app = id.application_id;
        if let Some(application) = self.applications.get(&app).filter(|application| application.outcome.is_some()) {
            self.commands.extend(application.live_attempt().and_then(|attempt| attempt.master).map(Command::Dismissed));
            return Ok(FinishApplicationMasterResponse { is_unregistered: true });
        }
        let application = self.hear_from(now, id).ok_or(Refusal::MasterGone(id))?;
        application.session.last_reply.as_ref().ok_or(Refusal::NotRegistered(id))?;
        let attempt = application.live_attempt_mut().ok_or(Refusal::MasterGone(id))?;
        let (master, status) = (attempt.master, request.final_application_status());
        attempt.state = AttemptState::AppAttemptFinishing;
        if let Some(registration) = &mut attempt.registration {
            registration.tracking_url = request.tracking_url;
        }
        self.decide(now, app, YarnApplicationState::Finished, status, request.diagnostics.unwrap_or_default());
        match master {
            Some(master) => self.drop_containers(now, app, |container, _| container != master),
            None => self.close(now, app),
        }
        Ok(FinishApplicationMasterResponse { is_unregistered: master.is_none() })
    }

    /// The application of a live attempt, whose expiry starts afresh.
    fn hear_from(&mut self, now: Millis, id: ApplicationAttemptId) -> Option<&mut Application> {
        let application = self.applications.get_mut(&id.application_id)?;
        application.live_attempt().filter(|attempt| attempt.id == id)?;
        application.session.heard_at = now;
        Some(application)
    }

    fn check_allocate(&self, id: ApplicationAttemptId, request: &AllocateRequest) -> Result<Vec<Ask>, Refusal> {
        let context = &self.application(id.application_id)?.context;
        if !request.scheduling_requests.is_empty() {
            return Err(Refusal::Unsupported("scheduling requests"));
        }
        if request.blacklist_request.iter().flat_map(|blacklist| &blacklist.blacklist_additions).any(|it| it == ANY) {
            return Err(Refusal::BlacklistsEverything);
        }
        let is_foreign = |container: &&ContainerId| {
            container.app_attempt_id != id && !context.keep_containers_across_application_attempts
        };
        if let Some(&container) = request.release.iter().find(is_foreign) {
            return Err(Refusal::ForeignRelease(container));
        }
        request.ask.iter().map(|ask| self.check_ask(ask, context)).collect()
    }

    fn take_asks(&mut self, id: ApplicationAttemptId, asks: Vec<Ask>, request: &AllocateRequest) {
        let Some(application) = self.applications.get_mut(&id.application_id).filter(|it| it.outcome.is_none()) else {
            return;
        };
        application.progress = if request.progress.is_nan() { 0.0 } else { request.progress.clamp(0.0, 1.0) };
        let mut changed = !asks.is_empty();
        for (ask, sent) in asks.into_iter().zip(&request.ask) {
            let key = Key { priority: sent.priority.priority, request_id: sent.allocation_request_id };
            application.asks.set(key, &sent.resource_name, ask);
        }
        if let Some(blacklist) = &request.blacklist_request {
            application.asks.blacklist.extend(blacklist.blacklist_additions.iter().cloned());
            for name in &blacklist.blacklist_removals {
                changed |= application.asks.blacklist.remove(name);
            }
        }
        if changed {
            self.rebook(id.application_id);
        }
    }
}
