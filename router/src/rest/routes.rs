//! Every path of the web port, and how it is treated.

use http::{Method, StatusCode};
use percent_encoding::percent_decode_str;

use self::Treatment::*;
use super::merge::{Rule, tables};
use super::reply::Fault;
use crate::Cost;

pub(super) const API: &str = "/ws/v1/cluster";

#[derive(Clone, Copy)]
pub(super) enum Treatment {
    /// Any RM's answer will do.
    Any,
    Info,
    /// All are asked. With the name of the root element, and its rule.
    Merge(&'static str, &'static Rule),
    Metrics,
    Statistics,
    Scheduler,
    /// It goes to the node's sub-cluster.
    Node,
    NodeActivities,
    /// A change that every RM makes.
    Everywhere,
    LabelNode,
    LabelNodes,
    /// Each RM has its own, so the caller must say which.
    Named,
    /// With Kerberos, the Routers answer these two. Else they go to any RM, and to the token's issuer.
    NewToken,
    Issuer,
    List,
    Application,
    /// The application's home answers alone.
    Home,
    Kill,
    Move,
    Prioritize,
    Containers,
    Container,
    NewApplication,
    Submit,
    NewReservation,
    SubmitReservation,
    UpdateReservation,
    DeleteReservation,
    ClusterPage,
    JobPage,
}

type Routes = [(&'static str, &'static str, Treatment)];

/// Below [`API`]. The first match counts. `*` is one segment, and `**` is all that is left.
static REST: &Routes = &[
    ("GET", "apps/*", Application),
    ("GET", "apps", List),
    ("POST", "apps", Submit),
    ("POST", "apps/new-application", NewApplication),
    ("GET", "apps/*/appattempts/*/containers", Containers),
    ("GET", "apps/*/appattempts/*/containers/*", Container),
    // Its state, queue, priority, time-outs and attempts.
    ("GET", "apps/*/**", Home),
    ("PUT", "apps/*/state", Kill),
    ("PUT", "apps/*/queue", Move),
    ("PUT", "apps/*/priority", Prioritize),
    ("PUT", "apps/*/timeout", Home),
    ("POST", "containers/*/signal/*", Container),
    ("GET", "", Info),
    ("GET", "info", Info),
    ("GET", "userinfo", Any),
    ("GET", "metrics", Metrics),
    ("GET", "appstatistics", Statistics),
    ("GET", "scheduler", Scheduler),
    ("GET", "scheduler-overview", Merge("scheduler", &tables::OVERVIEW)),
    ("GET", "scheduler/activities", NodeActivities),
    ("GET", "scheduler/bulk-activities", Merge("bulkActivities", &tables::ACTIVITIES)),
    ("GET", "scheduler/app-activities/*", Home),
    ("POST", "scheduler/logs", Everywhere),
    // With its format and its version.
    ("GET", "scheduler-conf/**", Named),
    ("PUT", "scheduler-conf", Named),
    ("POST", "scheduler-conf/validate", Named),
    ("GET", "queues/*/access", Merge("rmQueueAclInfo", &tables::ACCESS)),
    ("GET", "nodes", Merge("nodes", &tables::NODES)),
    ("GET", "nodes/*", Node),
    ("POST", "nodes/*/resource", Node),
    ("GET", "nodes/*/get-labels", Merge("nodeLabelsInfo", &tables::LABELS)),
    ("POST", "nodes/*/replace-labels", LabelNode),
    ("POST", "replace-node-to-labels", LabelNodes),
    ("GET", "get-node-labels", Merge("nodeLabelsInfo", &tables::LABELS)),
    ("GET", "get-rm-node-labels", Merge("nodeLabelsInfo", &tables::LABELS)),
    ("GET", "get-node-to-labels", Merge("nodeToLabelsInfo", &tables::NODES_TO_LABELS)),
    ("GET", "label-mappings", Merge("labelsToNodesInfo", &tables::LABELS_TO_NODES)),
    ("POST", "add-node-labels", Everywhere),
    ("POST", "remove-node-labels", Everywhere),
    ("POST", "reservation/new-reservation", NewReservation),
    ("POST", "reservation/submit", SubmitReservation),
    ("POST", "reservation/update", UpdateReservation),
    ("POST", "reservation/delete", DeleteReservation),
    ("GET", "reservation/list", Merge("reservationListInfo", &tables::RESERVATIONS)),
    ("POST", "delegation-token", NewToken),
    ("POST", "delegation-token/expiration", Issuer),
    ("DELETE", "delegation-token", Issuer),
    // What another version or a fork may serve.
    ("GET", "**", Any),
    ("OPTIONS", "**", Any),
    ("*", "**", Named),
];

/// Below `/`. An RM's `/conf`, `/logs`, `/stacks` and `/jmx` are left out on purpose.
static PAGES: &Routes = &[
    ("GET", "proxy/redirect/*/**", JobPage),
    ("PUT", "proxy/redirect/*/**", JobPage),
    ("GET", "proxy/*/**", JobPage),
    ("PUT", "proxy/*/**", JobPage),
    ("GET", "cluster/app/*", Home),
    ("GET", "cluster/appattempt/*", Home),
    ("GET", "cluster/container/*", Home),
    ("GET", "cluster/logaggregationstatus/*", Home),
    ("GET", "cluster/failure/*", Home),
    ("GET", "cluster/**", ClusterPage),
    ("GET", "", ClusterPage),
    ("GET", "static/**", Any),
];

impl Treatment {
    pub(super) fn cost(self) -> Cost {
        match self {
            Merge(..) | Metrics | Statistics | Scheduler | List | Everywhere | LabelNodes | Issuer => Cost::Heavy,
            Submit | SubmitReservation | NewApplication | NewToken => Cost::Heavy,
            _ => Cost::Light,
        }
    }

    /// Whether, other than as a read, it is an admin's change.
    pub(super) fn administers(self) -> bool {
        matches!(self, Node | Everywhere | LabelNode | LabelNodes | Named)
    }

    /// Whether sending it straight to one RM would get round the policy, or leave Plait's records wrong.
    pub(super) fn needs_routing(self) -> bool {
        matches!(self, NewApplication | Submit | Kill | Move | Prioritize)
            || matches!(self, SubmitReservation | UpdateReservation | DeleteReservation)
    }
}

pub(super) struct Route {
    pub(super) treatment: Treatment,
    /// What stood at each `*`.
    pub(super) names: Vec<String>,
    pub(super) is_api: bool,
}

impl Route {
    pub(super) fn find(method: &Method, path: &str) -> Result<Self, Fault> {
        // Read as an RM's web server reads it, so that no other spelling of a path gets another treatment.
        let decoded = percent_decode_str(path).decode_utf8_lossy();
        let segments = decoded.split('/').filter_map(|segment| segment.split(';').next()).filter(|it| !it.is_empty());
        let segments: Vec<&str> = segments.collect();
        if segments.iter().any(|segment| matches!(*segment, "." | "..")) {
            return Err(Fault::bad_request("a path may not have . or .. as a segment"));
        }
        let (routes, segments, is_api) = match &segments[..] {
            ["ws", "v1", "cluster", below @ ..] => (REST, below, true),
            all => (PAGES, all, false),
        };
        let method = if method == Method::HEAD { "GET" } else { method.as_str() };
        let found = routes
            .iter()
            .filter(|route| route.0 == method || route.0 == "*")
            .find_map(|&(_, pattern, treatment)| Some(Self { treatment, names: names_in(pattern, segments)?, is_api }));
        found.ok_or_else(|| match routes.iter().any(|route| names_in(route.1, segments).is_some()) {
            true => Fault::new(StatusCode::METHOD_NOT_ALLOWED, format!("{path} does not take {method}")),
            false => Fault::new(StatusCode::NOT_FOUND, format!("there is no {path}; the REST API is under {API}")),
        })
    }
}

fn names_in(pattern: &str, segments: &[&str]) -> Option<Vec<String>> {
    let mut segments = segments.iter();
    let mut names = Vec::new();
    for wanted in pattern.split_terminator('/') {
        match (wanted, segments.next()) {
            ("**", _) => return Some(names),
            ("*", Some(&name)) => names.push(name.to_owned()),
            (_, Some(&segment)) if segment == wanted => {}
            _ => return None,
        }
    }
    segments.next().is_none().then_some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_submission_gets_past_routing() {
        for path in
            ["/ws/v1/cluster/apps/", "/ws/v1/cluster/%61pps", "/ws/v1//cluster/apps;x=1", "/ws%2Fv1/cluster;a/apps"]
        {
            assert!(matches!(Route::find(&Method::POST, path).unwrap().treatment, Submit), "{path}");
        }
    }

    #[test]
    fn no_path_leads_to_the_settings_or_logs_of_an_rm() {
        for path in ["/conf", "/logs/", "/static/../conf", "/static/%2e%2e/conf", "/ws/v1/cluster/..;/../../jmx"] {
            assert!(Route::find(&Method::GET, path).is_err(), "{path}");
        }
    }
}
