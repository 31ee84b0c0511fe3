//! `/apps`: one row for each application, wherever it runs and even while its home is away.

use http::Uri;
use plait_proto::yarn::{ApplicationReport, GetApplicationsRequest, YarnApplicationState};

use super::call::Call;
use super::cluster::{off_thread, unreadable_answers};
use super::document::{Element, Format};
use super::merge::Answers;
use super::merge::secondaries::{ROW, Rows};
use super::query;
use super::reply::{Outcome, Reply};

const NO_FINAL_STATUS: &str = "UNDEFINED";

enum Listed {
    Whole(Reply),
    /// Secondaries count against an RM's limit, and may have crowded out rows that belong in the list.
    Crowded,
}

impl Call<'_> {
    pub(super) async fn list(&self) -> Outcome {
        // A limit that is no positive number goes down as it is, for the RMs to refuse.
        let limit = self.parameter("limit").and_then(|limit| limit.parse::<usize>().ok());
        let mut asked = limit;
        loop {
            let gathered = self.router.gather(|upstream| {
                let mut request = self.with_queue_parameter_for(&upstream);
                if let Some(asked) = asked.filter(|_| asked != limit) {
                    query::set(&mut request, "limit", &asked.to_string());
                }
                self.send(upstream, request)
            });
            let gathered = gathered.await?;
            let stranded = match filter_of(self.request.uri()) {
                Some(filter) => {
                    self.router.stranded(&self.user, &gathered.missing, &filter, limit.unwrap_or(usize::MAX)).await
                }
                None => Vec::new(),
            };

            let answers = self.answers("apps", gathered);
            let listed =
                off_thread(answers.bytes(), move || list(&answers, &stranded, limit.unwrap_or(usize::MAX), asked));
            match listed.await.ok_or_else(unreadable_answers)? {
                Listed::Whole(reply) => return Ok(reply),
                Listed::Crowded => asked = asked.map(|asked| asked.saturating_mul(4)),
            }
        }
    }
}

fn list(answers: &Answers, stranded: &[ApplicationReport], limit: usize, asked: Option<usize>) -> Option<Listed> {
    let mut crowded = false;
    let reply = answers.merge(|lists| {
        let Rows { mut rows, mut rest, longest } = Rows::read(lists)?;
        crowded = rows.len() < limit && asked == Some(longest) && longest > 0;
        rows.extend(stranded.iter().map(|report| row_of(answers.format, report)));
        rows.truncate(limit);
        rest.children_mut().splice(..0, rows);
        Some(rest.into())
    })?;
    Some(if crowded { Listed::Crowded } else { Listed::Whole(reply) })
}

/// The query as the RPC has it. `None` if it lets no unfinished application through.
fn filter_of(uri: &Uri) -> Option<GetApplicationsRequest> {
    let one = |name| query::values(uri, name).next().map(String::from);
    let number = |name| one(name)?.parse().ok();
    let all = |name| {
        let lists: Vec<_> = query::values(uri, name).collect();
        let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty());
        items.map(str::to_owned).collect::<Vec<_>>()
    };
    let states = [all("state"), all("states")].concat();
    let states = states.iter().filter_map(|state| YarnApplicationState::from_str_name(&state.to_uppercase()));
    one("finalStatus").is_none_or(|status| status == NO_FINAL_STATUS).then(|| GetApplicationsRequest {
        application_states: states.map(i32::from).collect(),
        application_types: all("applicationTypes"),
        application_tags: all("applicationTags"),
        users: one("user").into_iter().collect(),
        queues: one("queue").into_iter().collect(),
        name: one("name"),
        start_begin: number("startedTimeBegin"),
        start_end: number("startedTimeEnd"),
        finish_begin: number("finishedTimeBegin"),
        finish_end: number("finishedTimeEnd"),
        ..GetApplicationsRequest::default()
    })
}

/// The row of an application that is known only by its record. It has every field that an RM always writes.
fn row_of<'a>(format: Format, report: &ApplicationReport) -> Element<'a> {
    const UNKNOWN_AMOUNTS: &str = "priority launchTime finishedTime elapsedTime allocatedMB allocatedVCores reservedMB \
        reservedVCores runningContainers memorySeconds vcoreSeconds preemptedResourceMB preemptedResourceVCores \
        numNonAMContainerPreempted numAMContainerPreempted preemptedMemorySeconds preemptedVcoreSeconds";
    const UNKNOWN_SHARES: &str = "progress queueUsagePercentage clusterUsagePercentage";
    let (id, tags) = (report.application_id.to_string(), report.application_tags.join(","));
    let texts = [
        ("id", id.as_str()),
        ("user", &report.user),
        ("name", &report.name),
        ("queue", &report.queue),
        ("state", report.yarn_application_state().as_str_name()),
        ("finalStatus", NO_FINAL_STATUS),
        ("trackingUI", "ApplicationMaster"),
        ("trackingUrl", &report.tracking_url),
        ("diagnostics", &report.diagnostics),
        ("rmClusterId", report.rm_cluster_id()),
        ("applicationType", &report.application_type),
        ("applicationTags", &tags),
    ];
    let mut fields: Vec<_> = texts.into_iter().map(|(name, text)| Element::string(format, name, text)).collect();
    fields.push(Element::literal(format, "clusterId", report.application_id.cluster_timestamp));
    fields.push(Element::literal(format, "startedTime", report.start_time));
    fields.push(Element::literal(format, "unmanagedApplication", report.unmanaged_application));
    fields.extend(UNKNOWN_AMOUNTS.split(' ').map(|name| Element::literal(format, name, 0)));
    fields.extend(UNKNOWN_SHARES.split(' ').map(|name| Element::literal(format, name, "0.0")));
    Element::record(format, ROW, fields).listed()
}
