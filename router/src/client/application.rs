//! The calls about one application, its attempts and its containers.

use std::sync::Arc;

use bytes::Bytes;
use plait_ipc::{CallError, Exception, class};
use plait_proto::wire::{self, Malformed, Value};
use plait_proto::yarn::*;
use prost::Message;

use super::Call;
use super::reports::{Report, Tracked};
use crate::merge::{Part, tables};
use crate::{Error, Footprint, Repeat, Result, Upstream};

/// What the first field of a request names.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Application,
    Attempt,
    Container,
}

/// How an RM says that it cannot signal a container, or an application, that it does not know.
const ABSENT_CONTAINER: &str = "absent container";

impl Subject {
    fn application(self, request: &[u8]) -> Result<ApplicationId, Malformed> {
        let id = wire::find(request, 1)?.unwrap_or(Value::Bytes(&[]));
        Ok(match self {
            Self::Application => id.message()?,
            Self::Attempt => id.message::<ApplicationAttemptId>()?.application_id,
            Self::Container => id.message::<ContainerId>()?.application(),
        })
    }
}

impl Call<'_> {
    pub(super) async fn at_home(&self, subject: Subject, repeat: Repeat) -> Result<(Bytes, Option<Arc<Footprint>>)> {
        let application = subject.application(&self.body)?;
        self.router.at_home(&self.user, application, repeat, |home| self.forward(home)).await
    }

    /// The hot path. For an application without secondaries it walks the reply once and copies it once.
    pub(super) async fn report(&self) -> Result<Bytes> {
        let application = Subject::Application.application(&self.body)?;
        let at_home = self.router.at_home(&self.user, application, Repeat::Safe, |home| async move {
            self.retrack_report(&self.forward(home).await?, application)
        });
        match at_home.await? {
            (reply, Some(footprint)) if !footprint.secondaries.is_empty() => {
                Box::pin(self.add_secondaries(&reply, &footprint)).await
            }
            (reply, _) => Ok(reply),
        }
    }

    fn retrack_report(&self, reply: &[u8], application: ApplicationId) -> Result<Bytes, CallError> {
        let web_url = &self.router.web_url;
        let mut out = Vec::with_capacity(reply.len() + web_url.len());
        for field in wire::fields(reply) {
            let field = field?;
            if field.number != GetApplicationReportResponse::APPLICATION_REPORT {
                out.extend_from_slice(field.raw);
                continue;
            }
            let report = Report::read(field.value.bytes().ok_or(Malformed)?)?;
            if report.is_secondary {
                // The record is wrong, and this makes the Router search for the real home.
                return Err(Exception::from(Error::ApplicationNotFound(application)).into());
            }
            report.tracked.write(&mut out, field.number, web_url);
        }
        Ok(out.into())
    }

    async fn add_secondaries(&self, reply: &[u8], footprint: &Footprint) -> Result<Bytes> {
        const REPORT: u32 = GetApplicationReportResponse::APPLICATION_REPORT;
        let replies = self.router.ask_secondaries(footprint, |upstream| self.forward(upstream)).await;
        let federation = self.router.federation();
        let read = |reply| Report::read(wire::find(reply, REPORT)?.and_then(Value::bytes).ok_or(Malformed)?);
        let mut secondaries = Vec::new();
        for (upstream, reply) in &replies {
            if let Some(report) = reply.as_ref().ok().map(|reply| read(reply)).transpose()?
                && report.is_secondary
            {
                secondaries.extend(report.usage.map(|message| Part { message, size: federation.size(&upstream.id) }));
            }
        }
        let report = read(reply)?.with_usage_of(federation.size(&footprint.home), &secondaries)?;
        Ok(wire::replace(reply, &[REPORT], Value::Bytes(&report))?.into())
    }

    /// Both replies hold their attempt reports in the same field.
    pub(super) async fn attempts(&self, subject: Subject) -> Result<Bytes> {
        const ATTEMPTS: u32 = GetApplicationAttemptsResponse::APPLICATION_ATTEMPTS;
        let (reply, _) = self.at_home(subject, Repeat::Safe).await?;
        let mut out = wire::without(&reply, &[ATTEMPTS])?;
        for attempt in wire::repeated(&reply, ATTEMPTS) {
            let attempt = Tracked::scan(attempt?, ApplicationAttemptReport::TRACKING_URL, |_| {})?;
            attempt.write(&mut out, ATTEMPTS, &self.router.web_url);
        }
        Ok(out.into())
    }

    pub(super) async fn kill(&self) -> Result<Bytes> {
        let request: KillApplicationRequest = self.decode()?;
        let (reply, footprint) = self.at_home(Subject::Application, Repeat::Safe).await?;
        if let Some(footprint) = footprint {
            self.router.kill_secondaries(&self.user, request.application_id, &footprint).await;
        }
        Ok(reply)
    }

    pub(super) async fn move_to_queue(&self) -> Result<Bytes> {
        let MoveApplicationAcrossQueuesRequest { application_id, target_queue } = self.decode()?;
        let moved = self.router.at_home(&self.user, application_id, Repeat::Safe, |home| {
            let renamed = self.router.queue_in(&self.user, &target_queue, &home.id);
            self.send_renamed(home, &[MoveApplicationAcrossQueuesRequest::TARGET_QUEUE], renamed)
        });
        let (reply, footprint) = moved.await?;
        if let Some(footprint) = footprint {
            self.router.move_secondaries(&self.user, application_id, &footprint, &target_queue).await;
        }
        Ok(reply)
    }

    pub(super) async fn prioritize(&self) -> Result<Bytes> {
        let UpdateApplicationPriorityRequest { application_id, application_priority } = self.decode()?;
        let (reply, footprint) = self.at_home(Subject::Application, Repeat::Safe).await?;
        // The home may have capped it.
        let granted = UpdateApplicationPriorityResponse::decode(reply.clone())?.application_priority;
        if let Some(footprint) = footprint {
            let Priority { priority } = granted.unwrap_or(application_priority);
            self.router.prioritize_secondaries(&self.user, application_id, &footprint, priority).await;
        }
        Ok(reply)
    }

    pub(super) async fn containers(&self) -> Result<Bytes> {
        let (reply, footprint) = self.at_home(Subject::Attempt, Repeat::Safe).await?;
        let Some(footprint) = footprint else { return Ok(reply) };
        // A secondary has one attempt, which serves every attempt at the home.
        let application_attempt_id = Subject::Attempt.application(&self.body)?.attempt(1);
        let request = Bytes::from(GetContainersRequest { application_attempt_id }.encode_to_vec());
        let others = self.router.ask_secondaries(&footprint, |upstream| self.send(upstream, request.clone())).await;
        let replies = [&reply].into_iter().chain(others.iter().filter_map(|(_, reply)| reply.as_ref().ok()));
        let parts: Vec<_> = replies.map(|message| Part { message, size: 1.0 }).collect();
        Ok(crate::merge::merge(&tables::CONTAINERS, &parts)?.into())
    }

    pub(super) async fn at_container(&self, repeat: Repeat) -> Result<Bytes> {
        let denies = |error: &CallError| {
            [class::CONTAINER_NOT_FOUND, class::ATTEMPT_NOT_FOUND, class::APPLICATION_NOT_FOUND]
                .iter()
                .any(|class| error.is(class))
                || error.to_string().contains(ABSENT_CONTAINER)
        };
        let denial = match self.at_home(Subject::Container, repeat).await {
            Err(Error::Upstream(failure)) if denies(&failure.error) => Error::Upstream(failure),
            outcome => return Ok(outcome?.0),
        };
        let application = Subject::Container.application(&self.body)?;
        let secondaries: Vec<Arc<Upstream>> = match self.router.locate(&self.user, application).await {
            Ok(footprint) if !footprint.secondaries.is_empty() => self.router.secondaries(&footprint),
            _ => Vec::new(),
        };
        if secondaries.is_empty() {
            return Err(denial);
        }
        match self.router.at_holder(&secondaries, denies, |upstream| self.forward(upstream)).await {
            Err(Error::Upstream(failure)) if denies(&failure.error) => Err(denial),
            outcome => outcome,
        }
    }
}
