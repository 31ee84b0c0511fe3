//! Stand-ins for the ResourceManagers, on their addresses. Each gives a list that it recorded from the real one,
//! with the one item in it repeated under many ids.

use std::{collections::HashMap, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, anyhow, bail};
use axum::extract::State;
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri, header};
use parking_lot::Mutex;
use plait_harness::{Lab, PATIENCE, Subcluster};
use plait_ipc::{Client, Endpoints, Exception, Identity, Request, Service};
use plait_proto::{
    Call, protocol,
    wire::{self, Value},
    yarn::*,
};
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};

use super::hadoop::ip_of;
use crate::workloads::{Port, Work, Workload};

const JSON: &str = "application/json";
const XML: &str = "application/xml";
const PROTOBUF: &str = "protobuf";
/// The field of a list that holds its items, and the field of an item that holds its id.
const FIRST_FIELD: u32 = 1;

/// By the method or the last part of the path, and the format.
type Answers = HashMap<(&'static str, &'static str), Bytes>;

pub(super) struct StandIn {
    ip: Ipv4Addr,
    application: ApplicationId,
    node: NodeId,
    recorded: Answers,
    multiplied: Mutex<Answers>,
}

pub(super) struct Replay {
    stand_ins: Vec<Arc<StandIn>>,
    _servers: JoinSet<()>,
}

impl Replay {
    /// Each cluster must have one node, and one application of that type.
    pub(super) async fn record(lab: &Lab, application_type: &str) -> anyhow::Result<Vec<StandIn>> {
        futures::future::try_join_all(lab.clusters.iter().map(|it| StandIn::record(it, application_type))).await
    }

    pub(super) async fn serve(stand_ins: Vec<StandIn>) -> anyhow::Result<Self> {
        let (stand_ins, mut servers) = (Vec::from_iter(stand_ins.into_iter().map(Arc::new)), JoinSet::new());
        for stand_in in &stand_ins {
            let bind = |port: Port| TcpListener::bind((stand_in.ip, port.of_resource_manager()));
            servers.spawn(plait_ipc::serve(bind(Port::Rpc).await?, stand_in.clone(), Default::default()));
            let pages = axum::Router::new().fallback(page).with_state(stand_in.clone());
            let web = axum::serve(bind(Port::Rest).await?, pages);
            servers.spawn(async { web.await.expect("it serves until it is dropped") });
        }
        Ok(Self { stand_ins, _servers: servers })
    }

    /// Each takes an equal share of the workload's list.
    pub(super) fn multiply(&self, workload: &Workload) -> anyhow::Result<()> {
        let (method, path, count) = match workload.work {
            Work::Applications(count) => (GetApplicationsRequest::METHOD, "apps", count),
            Work::Nodes(count) => (GetClusterNodesRequest::METHOD, "nodes", count),
            _ => bail!("only lists are replayed"),
        };
        let keys = if workload.port == Port::Rpc { vec![(method, PROTOBUF)] } else { vec![(path, JSON), (path, XML)] };
        let share = (count / self.stand_ins.len()) as i32;
        for (stand_in, place) in self.stand_ins.iter().zip(0..) {
            let numbers = || place * share + 1..=(place + 1) * share;
            let list = |&key| Ok((key, stand_in.list(key, path == "apps", numbers())?.into()));
            *stand_in.multiplied.lock() = keys.iter().map(list).collect::<anyhow::Result<_>>()?;
        }
        Ok(())
    }
}

impl StandIn {
    async fn record(cluster: &Subcluster, application_type: &str) -> anyhow::Result<Self> {
        let rm = &cluster.rms[0].address;
        let client = Client::new(Endpoints::new([&rm.client]), protocol::CLIENT, Identity::Own);
        let listing = GetApplicationsRequest { application_types: vec![application_type.into()], ..Default::default() };
        let mut recorded = Answers::new();
        for (method, request) in [
            (GetApplicationsRequest::METHOD, listing.encode_to_vec()),
            (GetClusterNodesRequest::METHOD, Vec::new()),
            (GetClusterMetricsRequest::METHOD, Vec::new()),
        ] {
            recorded.insert((method, PROTOBUF), client.forward(method, request.into(), PATIENCE).await?);
        }
        // Most of a long list has ended, and so has no asks to show.
        let query = format!("applicationTypes={application_type}&deSelects=resourceRequests");
        for (path, format) in [("apps", JSON), ("apps", XML), ("nodes", JSON), ("nodes", XML)] {
            let request = http::Request::get(format!("{}/ws/v1/cluster/{path}?{query}", rm.web));
            let answer = plait_harness::http::send(request.header(header::ACCEPT, format).body("")?).await;
            recorded.insert((path, format), answer.map_err(|error| anyhow!(error))?.into_body().into());
        }
        let application = client.call(&listing, PATIENCE).await?.applications.pop().context("no application")?;
        let node = client.call(&GetClusterNodesRequest::default(), PATIENCE).await?.node_reports.pop();
        let (application, node) = (application.application_id, node.context("no node")?.node_id);
        Ok(Self { ip: ip_of(cluster), application, node, recorded, multiplied: Mutex::default() })
    }

    fn list(
        &self,
        key: (&'static str, &'static str),
        of_applications: bool,
        numbers: impl Iterator<Item = i32>,
    ) -> anyhow::Result<Vec<u8>> {
        let application = |id| ApplicationId { id, ..self.application };
        let node = |number| NodeId { host: format!("node-{number}.example.com"), port: self.node.port };
        let recorded = &self.recorded[&key];
        match (key.1, of_applications) {
            (PROTOBUF, true) => repeat_message(recorded, numbers.map(application)),
            (PROTOBUF, false) => repeat_message(recorded, numbers.map(node)),
            (_, true) => repeat_text(
                recorded,
                "app",
                &self.application.to_string(),
                numbers.map(|it| application(it).to_string()),
            ),
            (_, false) => repeat_text(recorded, "node", &self.node.host, numbers.map(|it| node(it).host)),
        }
    }

    fn answer(&self, name: &str, format: &str) -> Option<Bytes> {
        let find = |answers: &Answers| answers.iter().find(|(key, _)| **key == (name, format)).map(|it| it.1.clone());
        find(&self.multiplied.lock()).or_else(|| find(&self.recorded))
    }
}

fn repeat_message(list: &[u8], ids: impl Iterator<Item = impl Message>) -> anyhow::Result<Vec<u8>> {
    let item = wire::repeated(list, FIRST_FIELD).next().context("the recorded list is empty")??;
    let (rest, mut long) = (wire::without(item, &[FIRST_FIELD])?, Vec::new());
    for id in ids {
        let mut item = Vec::new();
        wire::put_message(&mut item, FIRST_FIELD, &id);
        item.extend_from_slice(&rest);
        wire::put(&mut long, FIRST_FIELD, Value::Bytes(&item));
    }
    Ok(long)
}

fn repeat_text(list: &[u8], tag: &str, id: &str, ids: impl Iterator<Item = String>) -> anyhow::Result<Vec<u8>> {
    let list = str::from_utf8(list)?;
    let (start, end, separator) = match list.starts_with('<') {
        true => (list.find(&format!("<{tag}>")), list.rfind("</"), ""),
        false => (list.find('[').map(|bracket| bracket + 1), list.rfind(']'), ","),
    };
    let (start, end) = start.zip(end).context("the recorded list is empty")?;
    let items: Vec<_> = ids.map(|other| list[start..end].replace(id, &other)).collect();
    Ok([&list[..start], &items.join(separator), &list[end..]].concat().into())
}

impl Service for StandIn {
    fn protocol(&self) -> &'static str {
        protocol::CLIENT
    }

    async fn call(&self, request: Request) -> Result<Bytes, Exception> {
        let method = &*request.method;
        self.answer(method, PROTOBUF).ok_or_else(|| Exception::no_such_method(method, protocol::CLIENT))
    }
}

async fn page(
    State(stand_in): State<Arc<StandIn>>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<([(header::HeaderName, &'static str); 1], Bytes), StatusCode> {
    let format = if headers.get(header::ACCEPT).is_some_and(|accepted| accepted == XML) { XML } else { JSON };
    let body = stand_in.answer(uri.path().rsplit('/').next().unwrap_or_default(), format);
    Ok(([(header::CONTENT_TYPE, format)], body.ok_or(StatusCode::NOT_FOUND)?))
}

#[cfg(test)]
mod tests {
    use super::repeat_text;

    #[test]
    fn a_recorded_item_is_repeated_under_each_id() {
        let repeat = |list: &str| repeat_text(list.as_bytes(), "app", "x", ["1", "2"].map(String::from).into_iter());
        assert_eq!(
            repeat(r#"{"app":[{"id":"x","t":[]}]}"#).unwrap(),
            br#"{"app":[{"id":"1","t":[]},{"id":"2","t":[]}]}"#
        );
        assert_eq!(repeat("<apps><app>x</app></apps>").unwrap(), b"<apps><app>1</app><app>2</app></apps>");
    }
}
