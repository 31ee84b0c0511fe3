//! Taking an application in, and what a client may change about it afterwards.

use plait_proto::yarn::{ApplicationId, ApplicationSubmissionContext, Resource, ResourceRequest};

use super::application::Application;
use super::asks::{ANY, Ask};
use super::{Millis, Refusal, ResourceManager, Size};

// A stock ResourceManager's limits.
const MOST_TAGS: usize = 10;
const LONGEST_TAG: usize = 100;
const LONGEST_TYPE: usize = 20;

impl ResourceManager {
    pub(crate) fn new_application_id(&mut self) -> ApplicationId {
        self.ids_minted += 1;
        ApplicationId::new(self.started_at, self.ids_minted)
    }

    /// Like a stock ResourceManager, this ignores a known id, and takes an application for a bad queue only to fail it.
    pub fn submit(
        &mut self,
        now: Millis,
        user: &str,
        mut context: ApplicationSubmissionContext,
    ) -> Result<(), Refusal> {
        let id = context.application_id;
        let tags = &context.application_tags;
        if tags.len() > MOST_TAGS || tags.iter().any(|tag| tag.len() > LONGEST_TAG || !tag.is_ascii()) {
            return Err(Refusal::BadTags { most: MOST_TAGS, longest: LONGEST_TAG });
        }
        if self.applications.contains_key(&id) {
            return Ok(());
        }
        context.application_type = context.application_type.chars().take(LONGEST_TYPE).collect();
        let master_asks = self.master_asks(&context)?;
        let queue = self.admit(&context.queue);

        self.arrivals += 1;
        let application = Application {
            user: user.to_owned(),
            arrival: self.arrivals,
            queue: queue.as_ref().ok().copied(),
            priority: context.priority.unwrap_or_default().priority,
            submitted_at: now,
            master_size: master_asks
                .first()
                .map_or(Size { vcores: 0, ..self.smallest_container() }, |(_, ask)| ask.size),
            master_asks,
            context,
            ..Application::default()
        };
        self.applications.insert(id, application);
        match queue {
            Ok(_) => {
                self.waiting.insert(self.arrivals, id);
                self.start_attempt(now, id);
            }
            Err(refusal) => self.fail(now, id, format!("Application {id} of user {user} was turned away: {refusal}")),
        }
        Ok(())
    }

    pub(crate) fn move_to_queue(&mut self, id: ApplicationId, queue: &str) -> Result<(), Refusal> {
        self.application(id)?;
        let queue = self.queues.find_open_leaf(queue)?;
        self.unfinished(id)?.queue = Some(queue);
        self.rebook(id);
        Ok(())
    }

    pub(crate) fn set_priority(&mut self, id: ApplicationId, priority: i32) -> Result<(), Refusal> {
        self.unfinished(id)?.priority = priority;
        self.rebook(id);
        Ok(())
    }

    fn unfinished(&mut self, id: ApplicationId) -> Result<&mut Application, Refusal> {
        let application = self.applications.get_mut(&id).ok_or(Refusal::UnknownApplication(id))?;
        if application.outcome.is_some() { Err(Refusal::Ended(id)) } else { Ok(application) }
    }

    fn admit(&self, queue: &str) -> Result<usize, Refusal> {
        let unfinished = self.applications.len() - self.ended.len();
        if unfinished >= self.settings.max_unfinished_applications {
            return Err(Refusal::TooManyApplications(unfinished));
        }
        self.queues.find_open_leaf(if queue.is_empty() { "default" } else { queue })
    }

    /// The asks for a master's container, all for one container of one size. An unmanaged master has none.
    fn master_asks(&self, context: &ApplicationSubmissionContext) -> Result<Vec<(String, Ask)>, Refusal> {
        if context.unmanaged_am {
            return Ok(Vec::new());
        }
        let requests = &context.am_container_resource_request;
        let total = requests.iter().find(|request| request.resource_name == ANY).cloned().unwrap_or_else(|| {
            let capability = context.resource.clone().unwrap_or_default();
            ResourceRequest { resource_name: ANY.to_owned(), capability, ..Default::default() }
        });
        let total = Ask { count: 1, ..self.check_ask(&total, context)? };
        let located = requests.iter().filter(|request| request.resource_name != ANY).map(|request| {
            (request.resource_name.clone(), Ask { relax_locality: request.relax_locality, ..total.clone() })
        });
        Ok(located.chain([(ANY.to_owned(), total.clone())]).collect())
    }

    pub(super) fn check_ask(
        &self,
        request: &ResourceRequest,
        context: &ApplicationSubmissionContext,
    ) -> Result<Ask, Refusal> {
        let is_total = request.resource_name == ANY;
        let inherited = context.node_label_expression.as_deref().filter(|_| is_total);
        let label = request.node_label_expression.as_deref().or(inherited).unwrap_or_default().trim();
        if !label.is_empty() && !is_total {
            return Err(Refusal::LabelOnLocatedAsk);
        }
        if !label.is_empty() && !self.nodes.labels.contains(label) {
            return Err(Refusal::UnknownLabel(label.to_owned()));
        }
        Ok(Ask {
            count: request.num_containers.into(),
            size: self.check_size(&request.capability)?,
            relax_locality: request.relax_locality,
            label: label.to_owned(),
        })
    }

    /// The size that a container asked for like this would have.
    pub(super) fn check_size(&self, resource: &Resource) -> Result<Size, Refusal> {
        let mut others = resource.resource_value_map.iter().filter(|entry| entry.value > 0);
        if let Some(other) = others.find(|entry| !matches!(entry.key.as_str(), "memory-mb" | "vcores")) {
            return Err(Refusal::UnknownResourceType(other.key.clone()));
        }
        let (asked, step, largest) = (Size::from(resource), self.smallest_container(), self.largest_container());
        if !Size::default().fits_in(asked) || !asked.fits_in(largest) {
            return Err(Refusal::BadSize { asked, largest });
        }
        let rounded = asked.each(step, |amount, step| (amount.max(1) + step - 1) / step * step);
        Ok(rounded.each(largest, i64::min))
    }
}
