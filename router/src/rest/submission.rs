//! The calls that start an application, and those about reservations. The core picks the sub-cluster.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;
use plait_ipc::token::{self, Credentials};
use plait_ipc::{CallError, Identity};
use plait_proto::wire;
use plait_proto::yarn::{ApplicationSubmissionContext, ContainerLaunchContext, ReservationId, Resource};
use tokio::time::timeout;

use super::call::{Call, MAX_REPLY_BYTES, exception_for, header_text};
use super::cluster::combine;
use super::document::{Document, Element, Format};
use super::merge::{self, tables};
use super::reply::{Fault, Outcome};
use crate::restart::Original;
use crate::submit::Edits;
use crate::{Router, Upstream, User};

/// A sub-cluster that is slower than this has no say in the largest container, unless all are.
const CAPABILITY_DEADLINE: Duration = Duration::from_secs(1);
const SUBMISSION: &str = "application-submission-context";
const APPLICATION_ID: &str = "application-id";
const KEEP_CONTAINERS: &str = "keep-containers-across-application-attempts";
const CANCEL_TOKENS: &str = "cancel-tokens-when-complete";
const RESERVATION_ID: &str = "reservation-id";
/// In the order of their field numbers in Hadoop's `LogAggregationContext`, from 1.
const LOG_SETTINGS: [&str; 6] = [
    "log-include-pattern",
    "log-exclude-pattern",
    "rolled-log-include-pattern",
    "rolled-log-exclude-pattern",
    "log-aggregation-policy-class-name",
    "log-aggregation-policy-parameters",
];

impl Call<'_> {
    /// The RMs say whether the caller may submit, and how large a container can be. The id is the Router's.
    pub(super) async fn new_application(&self) -> Outcome {
        let federation = self.router.federation();
        let prompt = self.router.ask(&federation.upstreams, |upstream| async {
            let too_slow = |_| Err(CallError::Unanswered("it did not answer in time".into()));
            timeout(CAPABILITY_DEADLINE, self.forward(upstream)).await.unwrap_or_else(too_slow)
        });
        let mut gathered = prompt.await;
        if gathered.answers.is_empty() {
            gathered = self.router.gather(|upstream| self.forward(upstream)).await?;
        }
        gathered.missing.clear();
        let id = self.router.new_application_id().to_string();
        let merged = combine(self.answers("NewApplication", gathered), move |parts| {
            let mut merged = merge::by_rule(&tables::NEW_APPLICATION, parts)?;
            merged.root.child_mut(APPLICATION_ID)?.set_text(&id);
            Some(merged)
        });
        merged.await
    }

    pub(super) async fn submit(&self) -> Outcome {
        let mut body = self.document(SUBMISSION)?;
        let context = context_of(&mut body.root)?;
        let media_type = || Some(header_text(self.request.headers(), CONTENT_TYPE).to_owned());
        let original = || Original { body: body.write().into(), media_type: media_type(), real_user: None };
        let send = |home, edits, send_by| {
            let mut request = self.with_body(&edited(body.clone(), &edits));
            request.extensions_mut().insert(send_by);
            self.send(home, request)
        };
        Ok(self.router.submit(&self.user, &context, original, send).await?)
    }

    /// An RM says whether reservations are on. The id is the Router's.
    pub(super) async fn new_reservation(&self) -> Outcome {
        let reply = self.at_any().await?;
        let Ok(mut new) = Document::parse(self.format, reply.body(), "new-reservation") else { return Ok(reply) };
        new.root.put(RESERVATION_ID, &self.router.new_reservation_id().to_string());
        let body = new.write();
        Ok(reply.map(|_| body.into()))
    }

    pub(super) async fn submit_reservation(&self) -> Outcome {
        let mut body = self.document("reservation-submission-context")?;
        let id = body.root.settle(RESERVATION_ID).and_then(|id| id.parse().ok());
        let Some((id, queue)) = id.zip(body.root.settle("queue")) else {
            // Any RM says what is wrong with it.
            return Ok(self.router.at_any(|upstream| self.send(upstream, self.with_body(&body))).await?);
        };
        let send = |upstream, queue| self.send(upstream, self.with_queue(&body, queue));
        Ok(self.router.submit_reservation(&self.user, id, &queue, send).await?)
    }

    pub(super) async fn update_reservation(&self) -> Outcome {
        let id = self.reservation("reservation-update-context")?;
        Ok(self.router.at_reservation(id, |holder| self.forward(holder)).await?)
    }

    pub(super) async fn delete_reservation(&self) -> Outcome {
        let id = self.reservation("reservation-delete-context")?;
        let reply = self.router.at_reservation(id, |holder| self.forward(holder)).await?;
        self.router.forget_reservation(id).await;
        Ok(reply)
    }

    fn reservation(&self, root: &str) -> Result<ReservationId, Fault> {
        Ok(self.document(root)?.root.value_at(RESERVATION_ID).unwrap_or_default())
    }
}

/// Sends a kept submission to the new home of its application.
pub(crate) async fn resubmit(
    router: &Router,
    user: &User,
    upstream: &Upstream,
    media_type: &str,
    body: &[u8],
    edits: &Edits,
) -> Result<(), CallError> {
    let unreadable = || CallError::NotSent("the kept submission cannot be read".into());
    let body = Format::of_media_type(media_type).and_then(|format| Document::parse(format, body, SUBMISSION).ok());
    let body = Bytes::from(edited(body.ok_or_else(unreadable)?, edits).write());
    let request = Request::post("/ws/v1/cluster/apps").header(CONTENT_TYPE, media_type).body(body);
    let mut request = request.map_err(|_| unreadable())?;
    request.extensions_mut().insert(Identity::user(user.name()));
    let reply = upstream.guard(upstream.web.fetch(request, MAX_REPLY_BYTES, router.limits().call_timeout)).await?;
    if reply.status().is_success() { Ok(()) } else { Err(exception_for(&reply).into()) }
}

fn edited<'a>(mut body: Document<'a>, edits: &Edits) -> Document<'a> {
    edits.queue.iter().for_each(|queue| body.root.put("queue", queue));
    if edits.keep_tokens {
        body.root.put(CANCEL_TOKENS, "false");
    }
    body
}

/// What routing reads of a submission.
fn context_of(body: &mut Element) -> Result<ApplicationSubmissionContext, Fault> {
    let id = body.settle(APPLICATION_ID).unwrap_or_default();
    let unparsed = |_| Fault::bad_request(format!("java.lang.Exception: Could not parse application id {id}"));
    let mut application_tags = Vec::new();
    for tag in body.all_mut("application-tags").flat_map(|tags| tags.all_mut("tag")) {
        let text = tag.text().into_owned();
        tag.set_text(&text);
        application_tags.push(text);
    }
    let am_container_spec = ContainerLaunchContext { tokens: credentials(body), ..ContainerLaunchContext::default() };
    let labels = ["am-container-node-label-expression", "app-node-label-expression"].map(|name| body.text_at(name));
    let defaults = ApplicationSubmissionContext::default();
    Ok(ApplicationSubmissionContext {
        application_id: id.parse().map_err(unparsed)?,
        application_name: body.text_at("application-name").unwrap_or_default(),
        application_type: body.text_at("application-type").unwrap_or_default(),
        application_tags,
        am_container_spec,
        cancel_tokens_when_complete: body.value_at(CANCEL_TOKENS).unwrap_or(true),
        queue: body.settle("queue").unwrap_or_else(|| defaults.queue.clone()),
        unmanaged_am: body.value_at("unmanaged-AM").unwrap_or_default(),
        resource: Some(Resource {
            memory: body.value_at("resource/memory").unwrap_or_default(),
            virtual_cores: body.value_at("resource/vCores").unwrap_or_default(),
            ..Resource::default()
        }),
        node_label_expression: labels.into_iter().flatten().find(|label| !label.trim().is_empty()),
        keep_containers_across_application_attempts: body.value_at(KEEP_CONTAINERS).unwrap_or_default(),
        log_aggregation_context: log_context(body),
        reservation_id: body.value_at(RESERVATION_ID),
        ..defaults
    })
}

/// The job's tokens, as a submission over RPC holds them.
fn credentials(body: &Element) -> Option<Bytes> {
    let mut body = body.clone();
    let entries = body.child_mut("am-container-spec")?.child_mut("credentials")?.child_mut("tokens")?.all_mut("entry");
    let tokens = entries.filter_map(|entry| Some((String::new(), token::from_text(&entry.text_at("value")?)?)));
    Some(Credentials { tokens: tokens.collect(), secrets: Vec::new() }.write().into())
}

/// The job's log settings as its secondaries are given them.
fn log_context(body: &Element) -> Option<Bytes> {
    let mut context = Vec::new();
    for (number, name) in (1..).zip(LOG_SETTINGS) {
        if let Some(text) = body.text_at(&format!("log-aggregation-context/{name}")) {
            wire::put(&mut context, number, text.as_str().into());
        }
    }
    (!context.is_empty()).then(|| context.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submissions_tokens_are_read_for_their_renewal() {
        let token = token::issue(b"key", token::DELEGATION_KIND, &Resource::default());
        let entry = serde_json::json!([{"key": "rm", "value": token::to_text(&token)}]);
        let spec = serde_json::json!({"credentials": {"tokens": {"entry": entry}}});
        let body = serde_json::json!({"application-id": "application_1_1", "am-container-spec": spec}).to_string();
        let mut body = Document::parse(Format::Json, body.as_bytes(), SUBMISSION).ok().unwrap();

        let context = context_of(&mut body.root).ok().unwrap();

        assert_eq!(Credentials::read(&context.am_container_spec.tokens.unwrap()).unwrap().tokens[0].1, token);
    }

    #[test]
    fn a_submissions_log_settings_are_kept_for_its_secondaries() {
        let body =
            br#"{"application-id": "application_1_1", "log-aggregation-context": {"log-exclude-pattern": "gc"}}"#;
        let mut body = Document::parse(Format::Json, body, SUBMISSION).ok().unwrap();

        let context = context_of(&mut body.root).ok().unwrap();

        assert_eq!(context.log_aggregation_context.unwrap(), b"\x12\x02gc"[..]);
    }
}
