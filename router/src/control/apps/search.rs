//! Finding applications, a page at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use memchr::memmem::Finder;
use plait_policy::full_queue_name;
use plait_proto::aside;
use plait_proto::control::operator::{ListApplicationsReply, ListApplicationsRequest};
use plait_proto::yarn::ApplicationId;
use tonic::Status;

use super::index::{Row, State};
use super::{Result, application_id};
use crate::{Error, Router};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;
const MAX_WORDS: usize = 16;
/// How long a listing waits to hear whether its unfinished applications run yet.
const GLANCE: Duration = Duration::from_millis(120);
/// How many of a page's applications are asked about.
const GLANCES: usize = 200;

struct Filter {
    words: Vec<Finder<'static>>,
    user: String,
    queue: String,
    subcluster: String,
    state: Option<State>,
}

impl Filter {
    fn new(request: &ListApplicationsRequest) -> Result<Self> {
        let [search, user, queue, subcluster, state] =
            [&request.search, &request.user, &request.queue, &request.subcluster, &request.state]
                .map(|text| text.trim().to_lowercase());
        if search.split_whitespace().count() > MAX_WORDS {
            return Err(Status::invalid_argument(format!("a search may have {MAX_WORDS} words at most")));
        }
        let unknown = || format!("{state:.40?} is not a state; use one of: {}", State::ALL.map(State::name).join(", "));
        let named = || State::ALL.into_iter().find(|it| it.name() == state).ok_or_else(unknown);
        Ok(Self {
            words: search.split_whitespace().map(|word| Finder::new(word).into_owned()).collect(),
            user,
            queue: if queue.is_empty() { queue } else { full_queue_name(&queue) },
            subcluster,
            state: (!state.is_empty()).then(named).transpose().map_err(Status::invalid_argument)?,
        })
    }

    fn admits(&self, row: &Row) -> bool {
        let has_fields = || {
            let [places, user, queue] = row.fields();
            let is_below = |rest: &str| rest.is_empty() || rest.starts_with('.');
            (self.user.is_empty() || self.user == user)
                && (self.queue.is_empty() || queue.strip_prefix(&self.queue).is_some_and(is_below))
                && (self.subcluster.is_empty() || places.split(' ').any(|place| place == self.subcluster))
        };
        self.state.is_none_or(|state| state == row.state)
            && ([&self.user, &self.queue, &self.subcluster].iter().all(|field| field.is_empty()) || has_fields())
            && self.words.iter().all(|word| word.find(row.words().as_bytes()).is_some())
    }

    /// The page's ids, and the reply but for its applications.
    fn page(
        &self,
        rows: &BTreeMap<ApplicationId, Row>,
        before: Option<ApplicationId>,
        limit: usize,
    ) -> (Vec<ApplicationId>, ListApplicationsReply) {
        let matches: Vec<_> = rows.iter().rev().filter(|(_, row)| self.admits(row)).map(|(id, _)| id).collect();
        let start = before.map_or(0, |before| matches.partition_point(|id| **id >= before));
        let end = matches.len().min(start + limit);
        let cursor =
            |position: usize| position.checked_sub(1).map(|last| matches[last].to_string()).unwrap_or_default();
        let reply = ListApplicationsReply {
            applications: Vec::new(),
            matches: matches.len() as u64,
            newer: start as u64,
            next: (end < matches.len()).then(|| cursor(end)),
            previous: (start > 0).then(|| cursor(start.saturating_sub(limit))),
        };
        (matches[start..end].iter().map(|id| **id).collect(), reply)
    }
}

impl Router {
    pub(crate) async fn list_applications(
        self: &Arc<Self>,
        request: &ListApplicationsRequest,
    ) -> Result<ListApplicationsReply> {
        let filter = Filter::new(request)?;
        let before = (!request.before.is_empty()).then(|| application_id(&request.before)).transpose()?;
        let limit = if request.limit == 0 { USUAL_PAGE } else { LARGEST_PAGE.min(request.limit as usize) };

        // In a task of its own, because the caller may hang up.
        let router = self.clone();
        let caught_up = tokio::spawn(async move { router.index.catch_up(&router.store).await }).await;
        caught_up.map_err(|_| Status::unavailable("the Router is stopping"))?.map_err(Error::from)?;
        let router = self.clone();
        let (ids, reply) = aside(move || filter.page(&router.index.rows.read(), before, limit)).await;

        let records = self.store.apps_by_id(&ids).await.map_err(Error::from)?;
        let (asked, rest) = records.split_at(records.len().min(GLANCES));
        let mut applications = join_all(asked.iter().map(|record| self.current_summary(record, GLANCE))).await;
        applications.extend(rest.iter().map(super::summary));
        Ok(ListApplicationsReply { applications, ..reply })
    }
}

#[cfg(test)]
mod tests {
    use plait_policy::Job;
    use plait_store::{AppRecord, Ended, Outcome};

    use super::*;

    fn rows() -> BTreeMap<ApplicationId, Row> {
        let jobs =
            [("ann", "etl", "Daily Load"), ("bob", "etl.big", "load"), ("anna", "etlx", "x\0ann\0y"), ("ann", "", "")];
        let row = |((user, queue, name), number): ((&str, &str, &str), i32)| {
            let mut record = AppRecord::new(ApplicationId::new(7, number), "sc1".parse().unwrap());
            record.job = Job { user: user.into(), queue: queue.into(), name: name.into(), ..Job::default() };
            if number == 2 {
                record.secondaries.insert("sc10".parse().unwrap(), Default::default());
                record.ended = Some(Ended { outcome: Outcome::Failed, at_ms: 1 });
            }
            (record.id, Row::new(&record))
        };
        jobs.into_iter().zip(1..).map(row).collect()
    }

    fn found(set: impl FnOnce(&mut ListApplicationsRequest)) -> Vec<i32> {
        let mut request = ListApplicationsRequest::default();
        set(&mut request);
        Filter::new(&request).unwrap().page(&rows(), None, 10).0.iter().map(|id| id.id).collect()
    }

    #[test]
    fn each_filter_matches_whole_names_in_any_letter_case() {
        assert_eq!(found(|it| it.user = " ANN ".into()), [4, 1]);
        assert_eq!(found(|it| it.queue = "root.etl".into()), [2, 1]);
        assert_eq!(found(|it| it.queue = "default".into()), [4]);
        assert_eq!(found(|it| it.subcluster = "SC10".into()), [2]);
        assert_eq!(found(|it| it.state = "Failed".into()), [2]);
        assert_eq!(found(|it| it.search = "LOAD  ann".into()), [1]);
        assert_eq!(found(|it| it.search = "7_0003".into()), [3]);
    }

    #[test]
    fn pages_lead_to_each_other_both_ways() {
        let filter = Filter::new(&ListApplicationsRequest::default()).unwrap();
        let page = |before: &str| filter.page(&rows(), before.parse().ok(), 1).1;
        let second = page(&page("").next.unwrap());
        let third = page(second.next.as_ref().unwrap());
        assert_eq!((third.newer, third.matches), (2, 4));
        assert_eq!(page(third.previous.as_ref().unwrap()), second);
        assert_eq!((second.previous.as_deref(), page("").previous), (Some(""), None));
        assert_eq!(page(&third.next.unwrap()).next, None);
    }
}
