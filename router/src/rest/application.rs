//! The calls about one application, its attempts and its containers.

use std::sync::Arc;

use http::Method;
use plait_ipc::{CallError, Exception};
use plait_proto::SECONDARY_TAG;
use plait_proto::yarn::{ApplicationAttemptId, ApplicationId, ContainerId};

use super::call::{Call, is_denial};
use super::cluster::combine;
use super::document::Document;
use super::merge::secondaries::{self, ROW};
use super::merge::{self, Answers, tables};
use super::query;
use super::reply::{self, Fault, Outcome, Reply};
use super::routes::API;
use crate::{Error, Footprint, Gathered, Repeat, Upstream};

/// How an RM says that it cannot signal a container that it does not know.
const ABSENT_CONTAINER: &str = "absent container";

/// The home's answer, and the application if it exists.
type AtHome = (Reply, Option<(ApplicationId, Arc<Footprint>)>);

impl Call<'_> {
    pub(super) async fn about_application(&self) -> Outcome {
        Ok(self.at_home(|home| self.forward(home)).await?.0)
    }

    /// The hot path. Without secondaries, the home's answer is not parsed.
    pub(super) async fn application(&self) -> Outcome {
        let at_home = self.at_home(|home| async move {
            let reply = self.forward(home).await?;
            match self.subject() {
                // The record is wrong, and this makes the Router search for the real home.
                Some(id) if self.shows_secondary(&reply) => Err(Exception::from(Error::ApplicationNotFound(id)).into()),
                _ => Ok(reply),
            }
        });
        match at_home.await? {
            (reply, Some((_, footprint))) if !footprint.secondaries.is_empty() => {
                let answers = Box::pin(self.with_secondaries(ROW, reply, &footprint, |it| self.forward(it))).await?;
                combine(answers, secondaries::fold).await
            }
            (reply, _) => Ok(reply),
        }
    }

    pub(super) async fn kill(&self) -> Outcome {
        let state = self.document("appstate").ok().and_then(|body| body.root.text_at("state"));
        let (reply, found) = self.at_home(|home| self.forward(home)).await?;
        // An RM also takes the state that the application is in, and then does nothing.
        if let Some((id, footprint)) = found.filter(|_| state.as_deref() == Some("KILLED")) {
            self.router.kill_secondaries(&self.user, id, &footprint).await;
        }
        Ok(reply)
    }

    pub(super) async fn move_to_queue(&self) -> Outcome {
        let mut body = self.document("appqueue")?;
        let queue = body.root.settle("queue").unwrap_or_default();
        let moved = self.at_home(|home| {
            let renamed = self.router.queue_in(&self.user, &queue, &home.id);
            self.send(home, self.with_queue(&body, renamed))
        });
        let (reply, found) = moved.await?;
        if let Some((id, footprint)) = found {
            self.router.move_secondaries(&self.user, id, &footprint, &queue).await;
        }
        Ok(reply)
    }

    pub(super) async fn prioritize(&self) -> Outcome {
        let (reply, found) = self.at_home(|home| self.forward(home)).await?;
        // The home may have capped it.
        let granted = reply::field_of(&reply, "applicationpriority", "priority").and_then(|it| it.parse().ok());
        if let Some(((id, footprint), priority)) = found.zip(granted) {
            self.router.prioritize_secondaries(&self.user, id, &footprint, priority).await;
        }
        Ok(reply)
    }

    pub(super) async fn containers(&self) -> Outcome {
        let (reply, found) = self.at_home(|home| self.forward(home)).await?;
        let Some((id, footprint)) = found else { return Ok(reply) };
        // A secondary has one attempt, which serves every attempt at the home.
        let mut request = self.request.clone();
        query::set_path(&mut request, &format!("{API}/apps/{id}/appattempts/{}/containers", id.attempt(1)));
        let answers =
            self.with_secondaries("containers", reply, &footprint, |it| self.send(it, request.clone())).await?;
        combine(answers, |parts| merge::by_rule(&tables::CONTAINERS, parts)).await
    }

    pub(super) async fn at_container(&self) -> Outcome {
        let denies = |error: &CallError| is_denial(error) || error.to_string().contains(ABSENT_CONTAINER);
        let at_home = self.at_home(|home| self.forward(home)).await.map(|(reply, _)| reply);
        let denied = matches!(&at_home, Err(Fault::Core(Error::Upstream(failure))) if denies(&failure.error));
        let container = self.route.names.iter().find_map(|name| name.parse::<ContainerId>().ok());
        let Some(container) = container.filter(|_| denied) else { return at_home };
        let secondaries = match self.router.locate(&self.user, container.application()).await {
            Ok(footprint) if !footprint.secondaries.is_empty() => self.router.secondaries(&footprint),
            _ => return at_home,
        };
        let mut request = self.request.clone();
        if request.method() == Method::GET {
            let (id, attempt) = (container.application(), container.app_attempt_id);
            query::set_path(&mut request, &format!("{API}/apps/{id}/appattempts/{attempt}/containers/{container}"));
        }
        match self.router.at_holder(&secondaries, denies, |upstream| self.send(upstream, request.clone())).await {
            Err(Error::Upstream(failure)) if denies(&failure.error) => at_home,
            outcome => Ok(outcome?),
        }
    }

    /// The application that the path names, itself or by an attempt or a container.
    fn subject(&self) -> Option<ApplicationId> {
        let name = self.route.names.first()?;
        let by_attempt = || name.parse().ok().map(|attempt: ApplicationAttemptId| attempt.application_id);
        name.parse().ok().or_else(by_attempt).or_else(|| name.parse().ok().map(ContainerId::application))
    }

    /// A path that names no application goes to any RM, which says what is wrong with it.
    async fn at_home<F>(&self, call: impl Fn(Arc<Upstream>) -> F) -> Result<AtHome, Fault>
    where
        F: Future<Output = Result<Reply, CallError>>,
    {
        let Some(id) = self.subject() else { return Ok((Box::pin(self.router.at_any(call)).await?, None)) };
        let repeat = if self.request.method() == Method::POST { Repeat::Unsafe } else { Repeat::Safe };
        let (reply, footprint) = self.router.at_home(&self.user, id, repeat, call).await?;
        Ok((reply, footprint.map(|footprint| (id, footprint))))
    }

    fn shows_secondary(&self, reply: &Reply) -> bool {
        memchr::memmem::find(reply.body(), SECONDARY_TAG.as_bytes()).is_some()
            && Document::parse(self.format, reply.body(), ROW).is_ok_and(|app| secondaries::is_secondary(&app.root))
    }

    /// The home's answer, and then those of the secondaries.
    async fn with_secondaries<F>(
        &self,
        root: &'static str,
        from_home: Reply,
        footprint: &Footprint,
        call: impl Fn(Arc<Upstream>) -> F,
    ) -> Result<Answers, Fault>
    where
        F: Future<Output = Result<Reply, CallError>>,
    {
        let home = self.router.federation().upstream(footprint.home.as_str())?.clone();
        let mut gathered = Gathered { answers: vec![(home, from_home)], missing: Vec::new() };
        for (upstream, outcome) in self.router.ask_secondaries(footprint, call).await {
            match outcome {
                Ok(reply) => gathered.answers.push((upstream, reply)),
                // Its RM has forgotten it, or never took it.
                Err(error) if is_denial(&error) => {}
                Err(error) => gathered.missing.push(upstream.failure(error)),
            }
        }
        Ok(self.answers(root, gathered))
    }
}
