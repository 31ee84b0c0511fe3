//! Activating applications, and granting them containers in turn.

use plait_proto::yarn::ApplicationId;

use super::application::{Application, AttemptState, Held};
use super::asks::Asks;
use super::queues::Booking;
use super::{Command, Launch, Millis, ResourceManager, Size};

impl ResourceManager {
    /// Grants up to `most` containers, and says how many. Each reaches its master with the next heartbeat.
    pub fn schedule(&mut self, now: Millis, most: usize) -> usize {
        if !self.worth_scheduling {
            return 0;
        }
        self.activate_waiting();
        let (mut granted, mut passed_over) = (0, Vec::new());
        while granted < most
            && self.nodes.with_room(self.smallest_container()).next().is_some()
            && let Some(id) = self.queues.whose_turn()
        {
            if self.grant(now, id).is_some() {
                granted += 1;
            } else if let Some(Application { booked, .. }) = self.applications.get_mut(&id) {
                self.queues.rebook(booked, Booking { turn: None, ..*booked });
                passed_over.push(id);
            }
        }
        passed_over.into_iter().for_each(|id| self.rebook(id));
        self.worth_scheduling = granted == most;
        granted
    }

    fn activate_waiting(&mut self) {
        let allowed = self.nodes.total.scaled(self.settings.masters_share);
        let mut after = 0;
        while let Some((&arrival, &id)) = self.waiting.range(after..).next() {
            after = arrival + 1;
            let masters = self.usage().masters;
            let Some(application) = self.applications.get_mut(&id) else { continue };
            if masters != Size::default() && !(masters + application.master_size).fits_in(allowed) {
                break;
            }
            if self.queues.may_activate_another(application.booked.queue) {
                application.active = true;
                self.waiting.remove(&arrival);
                self.rebook(id);
            }
        }
    }

    fn grant(&mut self, now: Millis, id: ApplicationId) -> Option<()> {
        let application = self.applications.get_mut(&id)?;
        let placement = application.asks.place(&self.nodes, self.queues.headroom(application.booked.queue))?;
        let attempt = application.attempts.last_mut()?;
        attempt.containers_granted += 1;
        let container = attempt.id.container(self.instance.epoch, attempt.containers_granted);
        let node = &self.nodes.all[placement.node];

        if attempt.state == AttemptState::AppAttemptScheduled {
            (attempt.state, attempt.master) = (AttemptState::AppAttemptAllocated, Some(container));
            application.asks = Asks::default();
            self.commands.push_back(Command::Start(Box::new(Launch {
                container,
                node: node.id.clone(),
                user: application.user.clone(),
                context: application.context.am_container_spec.clone(),
                master_token: Some(self.keys.master_token(attempt.id)),
            })));
        } else {
            application.asks.grant(&placement, node);
            application.session.granted.push(container);
        }
        let (node, size) = (placement.node, placement.size);
        let held = Held { node, size, key: placement.key, version: 0, granted_at: now, started: false };
        application.containers.insert(container, held);
        application.meter.add(now, size);
        self.nodes.charge(node, size, 1);
        self.rebook(id);
        Some(())
    }
}
