//! The unfinished applications of a sub-cluster that does not answer, as a list shows them from their records.

use plait_policy::full_queue_name;
use plait_proto::yarn::{
    ApplicationReport, ApplicationResourceUsageReport, ApplicationsRequestScope, GetApplicationsRequest, Priority,
    YarnApplicationState,
};
use plait_store::AppRecord;

use crate::{Failure, Router, User};

const RECORDS_PER_PAGE: usize = 1000;
/// A record does not tell whether its application has started, only that it has not ended.
const STATE: YarnApplicationState = YarnApplicationState::Running;

impl Router {
    /// At most `limit` rows for the sub-clusters that were silent, as far as the store can tell.
    pub(crate) async fn stranded(
        &self,
        user: &User,
        missing: &[Failure],
        filter: &GetApplicationsRequest,
        limit: usize,
    ) -> Vec<ApplicationReport> {
        let mut rows = Vec::new();
        if self.federation().view.outage.is_some() {
            return rows;
        }
        for Failure { subcluster, .. } in missing.iter().filter(|failure| failure.is_silence()) {
            let is_open = self.federation().snapshot(subcluster).is_some_and(|snapshot| snapshot.open_lists);
            let shows_all = is_open && filter.scope() == ApplicationsRequestScope::All;
            // Only its RM could tell who else may view an application.
            let is_shown = |record: &&AppRecord| shows_all || record.job.user == user.name();
            let mut before = None;
            while rows.len() < limit
                && let Ok(page) = self.store.unfinished_apps(subcluster, before, RECORDS_PER_PAGE).await
                && let Some(last) = page.last()
            {
                before = Some(last.id);
                let wanted = page.iter().filter(is_shown).filter(|record| matches(filter, record));
                rows.extend(
                    wanted.map(|record| report_of(record, &self.web_url, &self.federation().prospects(record))),
                );
            }
        }
        rows.truncate(limit);
        rows
    }
}

/// An RM's filters, for an application that is known only by its record.
fn matches(filter: &GetApplicationsRequest, record: &AppRecord) -> bool {
    let job = &record.job;
    let any = |wanted: &[String], test: &dyn Fn(&str) -> bool| wanted.is_empty() || wanted.iter().any(|it| test(it));
    let within =
        |time, from: Option<i64>, to: Option<i64>| (from.unwrap_or(0)..=to.unwrap_or(i64::MAX)).contains(&time);
    let queue = full_queue_name(record.queue());
    (filter.application_states.is_empty() || filter.application_states().any(|state| state == STATE))
        && any(&filter.application_types, &|kind| kind.eq_ignore_ascii_case(&job.application_type))
        && any(&filter.users, &|user| user == job.user)
        && any(&filter.queues, &|name| name == job.queue || full_queue_name(name) == queue)
        && any(&filter.application_tags, &|tag| job.tags.iter().any(|it| it.eq_ignore_ascii_case(tag)))
        && filter.name.as_ref().is_none_or(|name| *name == job.name)
        && within(record.created_ms, filter.start_begin, filter.start_end)
        && within(0, filter.finish_begin, filter.finish_end)
}

fn report_of(record: &AppRecord, web_url: &str, prospects: &str) -> ApplicationReport {
    let job = record.job.clone();
    ApplicationReport {
        application_id: record.id,
        user: job.user,
        queue: job.queue,
        name: job.name,
        host: "N/A".into(),
        rpc_port: -1,
        yarn_application_state: STATE.into(),
        tracking_url: format!("{web_url}/proxy/{}/", record.id),
        diagnostics: format!(
            "Its home, sub-cluster {}, does not answer. This is what Plait last knew of it.{prospects}",
            record.home
        ),
        start_time: record.created_ms,
        app_resource_usage: Some(ApplicationResourceUsageReport::default()),
        original_tracking_url: Some("N/A".into()),
        current_application_attempt_id: Some(record.id.attempt(-1)),
        application_type: job.application_type,
        application_tags: job.tags,
        priority: Some(Priority::default()),
        submit_time: Some(record.created_ms),
        rm_cluster_id: Some(record.home.to_string()),
        ..ApplicationReport::default()
    }
}
