//! Growing and shrinking live containers.

use plait_proto::yarn::{
    AllocateResponse, ApplicationId, ContainerUpdateType, UpdateContainerError, UpdateContainerRequest,
    UpdatedContainer,
};

use super::{Millis, ResourceManager, Size};

impl ResourceManager {
    /// Takes new requests in, then carries out every one that its node has room for. The others wait.
    pub(super) fn update_containers(
        &mut self,
        now: Millis,
        id: ApplicationId,
        requests: Vec<UpdateContainerRequest>,
        reply: &mut AllocateResponse,
    ) {
        for request in requests {
            match (self.check_update(id, &request), self.applications.get_mut(&id)) {
                (Ok(size), Some(application)) => {
                    application.session.updates.insert(request.container_id, (request, size));
                }
                (Err((reason, current_container_version)), _) => reply.update_errors.push(UpdateContainerError {
                    reason: reason.to_owned(),
                    update_request: request,
                    current_container_version,
                }),
                (Ok(_), None) => {}
            }
        }

        let waiting =
            self.applications.get_mut(&id).map(|application| std::mem::take(&mut application.session.updates));
        for (container, (request, size)) in waiting.into_iter().flatten() {
            let Some(application) = self.applications.get_mut(&id) else { return };
            let Some(held) = application.containers.get_mut(&container) else { continue };
            let growth = size - held.size;
            if !growth
                .fits_in(self.nodes.all[held.node].free.each(self.queues.headroom(application.booked.queue), i64::min))
            {
                application.session.updates.insert(container, (request, size));
                continue;
            }
            (held.size, held.version) = (size, held.version + 1);
            self.nodes.charge(held.node, growth, 0);
            application.meter.add(now, growth);
            self.rebook(id);
            let updated = self.hand_over(now, &[container]).0.into_iter();
            let update_type = request.update_type;
            reply.updated_containers.extend(updated.map(|container| UpdatedContainer { update_type, container }));
        }
    }

    /// The container's new size, or YARN's name for the fault and the container's version.
    fn check_update(&self, id: ApplicationId, request: &UpdateContainerRequest) -> Result<Size, (&'static str, i32)> {
        let container = request.container_id;
        let found = self.held(container).ok().filter(|_| container.application() == id);
        let (application, held) = found.ok_or(("INVALID_CONTAINER_ID", -1))?;
        if request.container_version != held.version {
            return Err(("INCORRECT_CONTAINER_VERSION_ERROR", held.version));
        }
        if application.session.updates.contains_key(&container) {
            return Err(("UPDATE_OUTSTANDING_ERROR", held.version));
        }
        let size = request.capability.as_ref().and_then(|capability| self.check_size(capability).ok());
        let in_range = |size: &Size| match request.update_type() {
            ContainerUpdateType::IncreaseResource => held.size.fits_in(*size),
            ContainerUpdateType::DecreaseResource => size.fits_in(held.size),
            ContainerUpdateType::PromoteExecutionType | ContainerUpdateType::DemoteExecutionType => false,
        };
        size.filter(in_range).ok_or(("RESOURCE_OUTSIDE_ALLOWED_RANGE", held.version))
    }
}
