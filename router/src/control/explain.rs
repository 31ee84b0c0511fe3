//! Where an imagined job would go, and why.

use std::sync::Arc;

use plait_policy::{Job, Resources, SpanKind};
use plait_proto::control::operator::{ExplainRequest, Explanation, Verdict};

use super::error::Result;
use crate::Router;

impl Router {
    pub(crate) async fn explain(&self, request: ExplainRequest) -> Result<Explanation> {
        let ExplainRequest { user, queue, name, application_type, tags, am, label, near, policy } = request;
        let federation = self.federation();
        let policy = match policy {
            Some(text) => Arc::new(self.checked_policy(text).await?),
            None => federation.policy.clone(),
        };
        let am = am.map(Resources::from).unwrap_or_default();
        let near = self.owners(&near.iter().map(String::as_str).collect::<Vec<_>>()).await;
        let job = Job {
            user,
            queue,
            name,
            application_type,
            tags,
            am,
            labels: Vec::from_iter(label),
            near,
            only_near: false,
        };

        let placement = self.rehearse(&policy, &job, 0);
        let span = policy.settings_in(&placement.queue, &job).span;
        let spans = !matches!(span.kind, SpanKind::Home | SpanKind::Reject) && span.max_subclusters != Some(1);
        let open = federation.view.members.values().filter(|member| spans && member.cordon.is_none());
        let home = placement.candidates.first().map(|first| &first.id);
        let open = open.filter(|member| home.is_none_or(|home| federation.versions_allow(&span, home, &member.id)));
        let verdict = |id: &dyn ToString, reason: &dyn ToString| Verdict {
            subcluster: id.to_string(),
            reason: reason.to_string(),
        };
        Ok(Explanation {
            route: placement.route.to_string(),
            span: span.kind.to_string(),
            span_to: open.filter(|member| span.weight(&member.id) > 0.0).map(|member| member.id.to_string()).collect(),
            max_subclusters: span.max_subclusters.map(|most| most as u64),
            candidates: placement.candidates.iter().map(|candidate| verdict(&candidate.id, candidate)).collect(),
            ruled_out: placement.ruled_out.iter().map(|out| verdict(&out.id, &out.reason)).collect(),
            refusal: placement.refusal().map(|refusal| refusal.to_string()),
            queue: placement.queue,
            scope: placement.scope,
        })
    }
}
