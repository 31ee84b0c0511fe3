//! Opens a secondary: an unmanaged AM under the application's own id, as its user, in another sub-cluster.
//!
//! It is recorded before it is submitted, and its token is stored before it is handed out. So every secondary can be
//! found and ended, and a later attempt can take it over.

use std::sync::Arc;
use std::time::Duration;

use plait_ipc::token::AM_RM_KIND;
use plait_ipc::{Identity, class};
use plait_policy::{Obstacle, SpanKind, SubclusterId};
use plait_proto::control::node::{OpenReply, OpenRequest, PublishRequest};
use plait_proto::yarn::{
    AmrmTokenIdentifier, ApplicationAclMap, ApplicationAttemptId, ApplicationId, ApplicationReport,
    ApplicationSubmissionContext, ContainerLaunchContext, GetApplicationReportRequest, SubmitApplicationRequest, Token,
    YarnApplicationState,
};
use plait_proto::{HOME_TAG_PREFIX, SECONDARY_TAG};
use plait_store::{AppRecord, Outcome, Secondary, SecondaryToken, now_ms};
use prost::Message;
use tokio::time::{Instant, sleep};

use super::view::queue_there;
use super::{NodeError, Result};
use crate::{Error, Failure, Federation, Router, Upstream, User};

pub(super) const START_WAIT: Duration = Duration::from_secs(15);
const START_POLL: Duration = Duration::from_millis(20);
/// An RM takes ten tags by default, and two are ours.
const MAX_JOB_TAGS: usize = 8;

/// An attempt that its home has vouched for.
struct Master {
    attempt: ApplicationAttemptId,
    record: AppRecord,
    report: ApplicationReport,
    user: User,
}

enum Found {
    Token(Token),
    /// It runs, so its RM shows the token no more.
    Registered,
    Refused(String),
    /// The id belongs to somebody else's application there.
    Foreign,
}

impl Router {
    pub(super) async fn open_secondary(&self, request: OpenRequest) -> Result<OpenReply> {
        let master = self.vouch(request.master_token, &request.home).await?;
        let upstream = self.secondary_upstream(&master, &request.subcluster)?;
        let (application, id) = (master.record.id, &upstream.id);
        let refuse = |refusal| {
            tracing::info!(app = %application, subcluster = %id, refusal, "no secondary");
            Ok(OpenReply { refusal, ..OpenReply::default() })
        };
        if self.record_secondary(&master, id).await?.ended {
            return refuse("its secondary there has ended".to_owned());
        }

        let found = self.start_secondary(&master, &upstream, request.acls).await?;
        let record = self.change_as(&master, |record| match &found {
            Found::Token(token) => record.secondaries.entry(id.clone()).or_default().keep(token),
            Found::Refused(_) => record.secondaries.entry(id.clone()).or_default().end(),
            Found::Foreign => drop(record.secondaries.remove(id)),
            Found::Registered => {}
        });
        let record = record.await?;
        let token = match (found, record.secondaries.get(id).and_then(token_of)) {
            (Found::Refused(refusal), _) => return refuse(refusal),
            (Found::Foreign, _) => return refuse("another application has its id there".to_owned()),
            (_, Some(token)) => token,
            (_, None) => {
                self.end_secondary(&record, id, Outcome::Killed).await?;
                return refuse("the token of its secondary there is lost".to_owned());
            }
        };
        let places = if master.attempt.attempt_id > 1 { self.places_of(id).await } else { Vec::new() };
        Ok(OpenReply { token: Some(token), places, ..OpenReply::default() })
    }

    pub(super) async fn publish_secondary(&self, request: PublishRequest) -> Result<()> {
        let master = self.vouch(request.master_token, &request.home).await?;
        let id: SubclusterId = request.subcluster.parse().map_err(|_| NodeError::Invalid("sub-cluster"))?;
        let is_own = |token| attempt_of(token).is_ok_and(|attempt| attempt.application_id == master.record.id);
        if id == master.record.home || !request.token.iter().all(is_own) {
            return Err(NodeError::Invalid("secondary"));
        }
        let record = self.change_as(&master, |record| {
            request.token.iter().for_each(|token| record.secondaries.entry(id.clone()).or_default().keep(token));
        });
        let record = record.await?;
        if request.token.is_none() && !self.end_secondary(&record, &id, Outcome::Killed).await? {
            return Err(NodeError::NotEnded(id));
        }
        Ok(())
    }

    /// Signs in to the home with the AM's token. An RM takes that only from a live attempt.
    async fn vouch(&self, token: Option<Token>, home: &str) -> Result<Master> {
        let token = token.ok_or(NodeError::Invalid("AM's token"))?;
        let attempt = attempt_of(&token)?;
        let home = self.federation().upstream(home)?.clone();
        let client = home.scheduler(token);
        home.guard(client.connect(self.limits.call_timeout)).await.map_err(|error| home.failure(error))?;

        let record = self.record_at_home(attempt.application_id, home.id.as_str()).await?;
        let report = report(&self.user(&Identity::Own), &home, record.id).await?;
        let report = report.ok_or(Error::ApplicationNotFound(record.id))?;
        if report.yarn_application_state().is_final() {
            return Err(NodeError::Superseded(attempt));
        }
        Ok(Master { attempt, record, user: self.user(&Identity::user(&report.user)), report })
    }

    fn secondary_upstream(&self, master: &Master, id: &str) -> Result<Arc<Upstream>> {
        let upstream = self.federation().upstream(id)?.clone();
        if upstream.id == master.record.home { Err(NodeError::Invalid("sub-cluster")) } else { Ok(upstream) }
    }

    /// Changes the record unless a later attempt has done so, and shuts out all earlier ones.
    async fn change_as(&self, master: &Master, change: impl Fn(&mut AppRecord)) -> Result<AppRecord> {
        let number = master.attempt.attempt_id;
        let record = self.store.update_app(master.record.id, |record| {
            if record.attempt <= number {
                (record.attempt, record.accepted) = (number, true);
                change(record);
            }
        });
        let record = record.await?.ok_or(Error::ApplicationNotFound(master.record.id))?;
        if record.attempt == number { Ok(record) } else { Err(NodeError::Superseded(master.attempt)) }
    }

    /// One that is already there needs no leave from the policy.
    async fn record_secondary(&self, master: &Master, id: &SubclusterId) -> Result<Secondary> {
        let federation = self.federation();
        let span = federation.span_of(&master.record);
        let spans = !matches!(span.kind, SpanKind::Home | SpanKind::Reject);
        let record = self.change_as(master, |record| {
            let touched = 1 + record.secondaries.values().filter(|secondary| !secondary.ended).count();
            let within_limit = span.max_subclusters.is_none_or(|most| touched < most);
            let allowed = spans && federation.weight_for(record, &span, id) > 0.0;
            if record.ended.is_none() && (record.secondaries.contains_key(id) || (allowed && within_limit)) {
                record.secondaries.entry(id.clone()).or_default().opened_ms = now_ms();
            }
        });
        let mut record = record.await?;
        let not_allowed = || NodeError::NotAllowed { application: master.record.id, subcluster: id.clone() };
        record.secondaries.remove(id).filter(|_| record.ended.is_none()).ok_or_else(not_allowed)
    }

    /// An RM ignores the submission of an id that it knows, so only its report tells what is there.
    async fn start_secondary(
        &self,
        master: &Master,
        upstream: &Upstream,
        acls: Vec<ApplicationAclMap>,
    ) -> Result<Found> {
        let federation = self.federation();
        let span = federation.span_of(&master.record);
        let queue = queue_there(&master.record, &span, &upstream.id);
        let certain_refusal = federation.foreseen_refusal(master, &queue, &upstream.id);
        let queue = federation.queue_in(&span, &queue, &upstream.id).unwrap_or(queue);
        let submit = SubmitApplicationRequest { application_submission_context: context(master, queue, acls) };
        let (deadline, mut pause) = (Instant::now() + START_WAIT, START_POLL);
        while Instant::now() < deadline {
            let Some(report) = report(&master.user, upstream, master.record.id).await? else {
                if let Some(obstacle) = certain_refusal {
                    return Ok(Found::Refused(format!("it {obstacle}")));
                }
                match master.user.call(upstream, &submit).await.map_err(|error| upstream.failure(error)) {
                    Ok(_) => tracing::info!(app = %master.record.id, subcluster = %upstream.id, "opened a secondary"),
                    Err(failure) if failure.is_silence() => return Err(failure.into()),
                    Err(failure) => return Ok(Found::Refused(failure.error.to_string())),
                }
                sleep(START_POLL).await;
                continue;
            };
            let state = report.yarn_application_state();
            match report.am_rm_token {
                _ if !is_secondary_of(&report, &master.report.user) => return Ok(Found::Foreign),
                _ if state.is_final() => return Ok(Found::Refused(report.diagnostics)),
                Some(token) => return Ok(Found::Token(token)),
                None if state == YarnApplicationState::Running => return Ok(Found::Registered),
                None => sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        Err(NodeError::NotStarted(upstream.id.clone()))
    }

    async fn places_of(&self, id: &SubclusterId) -> Vec<String> {
        let Some((_, nodes)) = self.nodes().await.into_iter().find(|(owner, _)| owner == id) else { return Vec::new() };
        nodes.hosts().map(str::to_owned).chain(nodes.ids.iter().chain(&nodes.racks).cloned()).collect()
    }
}

impl Federation {
    /// An RM takes a secondary in before it fails it for its queue, and the Timeline server would then show the whole
    /// job as failed. Mapping rules may still place a job that names no queue, or one that its home has put elsewhere.
    fn foreseen_refusal(&self, master: &Master, queue: &str, id: &SubclusterId) -> Option<Obstacle> {
        let [named, given] = [&master.record.job.queue, &master.report.queue].map(|it| it.trim().rsplit('.').next());
        let is_unmapped = named == given && named != Some("default");
        self.snapshot(id).filter(|_| is_unmapped)?.fault_of_queue(queue)
    }
}

/// A secondary writes the same Timeline entity and logs as its home, so it gets the same description. It carries no
/// delegation tokens, because its RM would cancel them when it ends.
fn context(master: &Master, queue: String, acls: Vec<ApplicationAclMap>) -> ApplicationSubmissionContext {
    let Master { report, record, .. } = master;
    let own_tags = [SECONDARY_TAG.to_owned(), format!("{HOME_TAG_PREFIX}{}", record.home)];
    ApplicationSubmissionContext {
        application_id: record.id,
        application_name: report.name.clone(),
        application_type: report.application_type.clone(),
        application_tags: report.application_tags.iter().take(MAX_JOB_TAGS).cloned().chain(own_tags).collect(),
        queue,
        priority: report.priority,
        // An RM shows "<Not set>" and the like where there is none.
        node_label_expression: report.app_node_label_expression.clone().filter(|label| !label.starts_with('<')),
        log_aggregation_context: record.log_context.clone(),
        am_container_spec: ContainerLaunchContext { application_acls: acls, ..ContainerLaunchContext::default() },
        unmanaged_am: true,
        // It lets the proxy of a later attempt register again.
        keep_containers_across_application_attempts: true,
        ..ApplicationSubmissionContext::default()
    }
}

/// `None` if the RM does not know the application.
pub(super) async fn report(
    user: &User,
    upstream: &Upstream,
    application_id: ApplicationId,
) -> Result<Option<ApplicationReport>, Failure> {
    match user.call(upstream, &GetApplicationReportRequest { application_id }).await {
        Ok(reply) => Ok(Some(reply.application_report)),
        Err(error) if error.is(class::APPLICATION_NOT_FOUND) => Ok(None),
        Err(error) => Err(upstream.failure(error)),
    }
}

pub(super) fn is_secondary_of(report: &ApplicationReport, user: &str) -> bool {
    report.user == user && report.application_tags.iter().any(|tag| tag == SECONDARY_TAG)
}

pub(super) fn token_of(secondary: &Secondary) -> Option<Token> {
    let SecondaryToken { identifier, password } = secondary.token.clone()?;
    Some(Token { identifier, password, kind: AM_RM_KIND.to_owned(), service: String::new() })
}

fn attempt_of(token: &Token) -> Result<ApplicationAttemptId> {
    let identifier = AmrmTokenIdentifier::decode(token.identifier.clone());
    identifier.map(|identifier| identifier.app_attempt_id).map_err(|_| NodeError::Invalid("token"))
}
