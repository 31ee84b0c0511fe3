//! A granted container: handing it to its master, starting it, and taking it back.

use bytes::Bytes;
use plait_proto::exit_status;
use plait_proto::yarn::{
    ApplicationId, Container, ContainerId, ContainerState, ContainerStatus, ContainerTokenIdentifier, NmToken,
    NmTokenIdentifier, Priority, SignalContainerCommand, StartContainerRequest,
};
use prost::Message;
use subtle::ConstantTimeEq;

use super::application::{Application, AttemptState, Held};
use super::{Command, Launch, Millis, Refusal, ResourceManager, Size, millis};

impl ResourceManager {
    /// Hands containers to their master: with their tokens, and those of any nodes that are new to it.
    pub(super) fn hand_over(&mut self, now: Millis, ids: &[ContainerId]) -> (Vec<Container>, Vec<NmToken>) {
        let (mut containers, mut node_tokens) = (Vec::with_capacity(ids.len()), Vec::new());
        let Some(application) = ids.first().and_then(|id| self.applications.get_mut(&id.application())) else {
            return (containers, node_tokens);
        };
        let app_attempt_id = application.id().attempt(application.attempts.len() as i32);
        for &id in ids {
            let Some(held) = application.containers.get_mut(&id) else { continue };
            let deadline = self.settings.start_expiry.map(|expiry| now.saturating_add(millis(expiry)));
            match deadline {
                Some(deadline) => self.start_deadlines.push_back((deadline, id)),
                None => held.started = true,
            }
            let node_id = &self.nodes.all[held.node].id;
            let address = node_id.to_string();
            let app_submitter = application.user.clone();
            if application.session.known_nodes.insert(held.node) {
                let (node_id, app_submitter) = (node_id.clone(), app_submitter.clone());
                let identifier = NmTokenIdentifier { app_attempt_id, node_id, app_submitter, key_id: 0 };
                let token = self.keys.nodes.token(&identifier, address.clone());
                node_tokens.push(NmToken { node_id: identifier.node_id, token });
            }
            let identifier = ContainerTokenIdentifier {
                container_id: id,
                nm_host_addr: address.clone(),
                app_submitter,
                resource: held.size.into(),
                expiry_time_stamp: deadline.unwrap_or(Millis::MAX),
                ..Default::default()
            };
            containers.push(Container {
                id,
                node_id: node_id.clone(),
                node_http_address: self.instance.web_address.clone(),
                resource: held.size.into(),
                priority: Priority { priority: held.key.priority },
                container_token: Some(self.keys.containers.token(&identifier, address)),
                allocation_request_id: held.key.request_id,
                version: held.version,
                ..Default::default()
            });
        }
        (containers, node_tokens)
    }

    /// Checks who is signing in to a node, and gives the password that the caller must know.
    pub(crate) fn check_node_token(&self, identifier: &[u8]) -> Result<(NmTokenIdentifier, Bytes), Refusal> {
        let caller = NmTokenIdentifier::decode(identifier).map_err(|_| Refusal::BadToken("it is not an NMToken"))?;
        Ok((caller, self.keys.nodes.password(identifier)))
    }

    /// A master starts a container on the node that it has signed in to.
    pub(crate) fn start_container(
        &mut self,
        caller: &NmTokenIdentifier,
        request: StartContainerRequest,
    ) -> Result<(), Refusal> {
        let token = &request.container_token;
        let signed = self.keys.containers.password(&token.identifier).ct_eq(&token.password).into();
        let identifier = ContainerTokenIdentifier::decode(&*token.identifier).ok().filter(|_| signed);
        let container = identifier.ok_or(Refusal::BadToken("the container's token was not made here"))?.container_id;
        self.check_access(caller, container)?;
        let held = self.held_mut(container)?;
        if std::mem::replace(&mut held.started, true) {
            return Err(Refusal::AlreadyStarted(container));
        }
        self.commands.push_back(Command::Start(Box::new(Launch {
            container,
            node: caller.node_id.clone(),
            user: caller.app_submitter.clone(),
            context: request.container_launch_context,
            master_token: None,
        })));
        Ok(())
    }

    /// Whether a caller of a node may touch a container. Any attempt of its application may, as on a NodeManager.
    pub(crate) fn check_access(&self, caller: &NmTokenIdentifier, container: ContainerId) -> Result<(), Refusal> {
        if caller.app_attempt_id.application_id != container.application() {
            return Err(Refusal::BadToken("the NMToken is for another application"));
        }
        if self.nodes.all[self.held(container)?.1.node].id != caller.node_id {
            return Err(Refusal::BadToken("the container is on another node"));
        }
        Ok(())
    }

    /// A node has started a master.
    pub fn container_started(&mut self, now: Millis, container: ContainerId) {
        let Ok(held) = self.held_mut(container) else { return };
        held.started = true;
        if let Some(application) = self.applications.get_mut(&container.application())
            && let Some(attempt) = application.attempts.last_mut()
            && (attempt.state, attempt.master) == (AttemptState::AppAttemptAllocated, Some(container))
        {
            attempt.state = AttemptState::AppAttemptLaunched;
            application.launched_at = now;
            application.session.heard_at = now;
        }
    }

    /// Ends a container, and tells its master. One that has already ended is ignored.
    pub fn complete_container(&mut self, now: Millis, container: ContainerId, exit_status: i32, diagnostics: &str) {
        let Some(size) = self.free(now, container) else { return };
        let Some(application) = self.applications.get_mut(&container.application()) else { return };
        if application.is_master(container) {
            return self.master_ended(now, container, exit_status, diagnostics);
        }
        application.session.completed.push(ContainerStatus {
            container_id: container,
            state: ContainerState::CComplete.into(),
            diagnostics: diagnostics.to_owned(),
            exit_status,
            capability: Some(size.into()),
        });
        self.rebook(container.application());
    }

    pub(crate) fn signal_container(
        &mut self,
        container: ContainerId,
        signal: SignalContainerCommand,
    ) -> Result<(), Refusal> {
        self.held(container)?;
        self.commands.push_back(Command::Signal(container, signal));
        Ok(())
    }

    pub(super) fn expire_unstarted_containers(&mut self, now: Millis) {
        while let Some((_, container)) = self.start_deadlines.pop_front_if(|(deadline, _)| *deadline <= now) {
            if self.held(container).is_ok_and(|(_, held)| !held.started) {
                self.complete_container(now, container, exit_status::ABORTED, "The container was not started in time.");
            }
        }
    }

    /// Ends some of an application's containers, and tells nobody.
    pub(super) fn drop_containers(
        &mut self,
        now: Millis,
        id: ApplicationId,
        which: impl Fn(ContainerId, &Held) -> bool,
    ) {
        let all = self.applications.get(&id).into_iter().flat_map(|application| &application.containers);
        let chosen: Vec<_> = all.filter(|(id, held)| which(**id, held)).map(|(id, _)| *id).collect();
        for container in chosen {
            self.free(now, container);
        }
        self.rebook(id);
    }

    fn free(&mut self, now: Millis, container: ContainerId) -> Option<Size> {
        let application = self.applications.get_mut(&container.application())?;
        let held = application.containers.remove(&container)?;
        application.meter.add(now, held.size.times(-1));
        self.nodes.charge(held.node, held.size.times(-1), -1);
        self.commands.push_back(Command::Stop(container));
        Some(held.size)
    }

    pub(super) fn held(&self, container: ContainerId) -> Result<(&Application, &Held), Refusal> {
        let application = self.application(container.application())?;
        Ok((application, application.containers.get(&container).ok_or(Refusal::UnknownContainer(container))?))
    }

    fn held_mut(&mut self, container: ContainerId) -> Result<&mut Held, Refusal> {
        let application = self.applications.get_mut(&container.application());
        application.and_then(|it| it.containers.get_mut(&container)).ok_or(Refusal::UnknownContainer(container))
    }
}
