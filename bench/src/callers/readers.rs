//! Callers that ask for a report or a list.

use std::collections::HashSet;

use anyhow::ensure;
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use http::Method;
use plait_ipc::Client;
use plait_proto::{Call, protocol, yarn::*};
use prost::Message;
use serde::Deserialize;

use super::{CALL_LIMIT, Caller, Web};
use crate::stage::jobs::listed_type;

pub(super) enum Line {
    Rpc(Client),
    /// Each call goes on a new connection like this client's.
    Fresh(Client),
    Rest(Box<Web>),
}

#[derive(Clone, Copy)]
pub(super) enum Subject {
    Application(ApplicationId),
    Applications(usize),
    Nodes(usize),
}

pub(super) struct Reader {
    lines: Vec<Line>,
    subject: Subject,
    method: &'static str,
    request: Bytes,
    path: String,
}

/// As much of a REST answer as names its applications or nodes.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Page {
    App(Named),
    Apps { app: Vec<Named> },
    Nodes { node: Vec<Named> },
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

impl Reader {
    pub(super) fn new(lines: Vec<Line>, subject: Subject) -> Self {
        fn encoded<C: Call>(request: C) -> (&'static str, Bytes) {
            (C::METHOD, request.encode_to_vec().into())
        }
        let ((method, request), path) = match subject {
            Subject::Application(id) => {
                (encoded(GetApplicationReportRequest { application_id: id }), format!("apps/{id}"))
            }
            Subject::Applications(count) => {
                let kind = listed_type(count);
                let path = format!("apps?applicationTypes={kind}");
                (encoded(GetApplicationsRequest { application_types: vec![kind], ..Default::default() }), path)
            }
            Subject::Nodes(_) => (encoded(GetClusterNodesRequest::default()), "nodes".to_owned()),
        };
        Self { lines, subject, method, request, path }
    }

    async fn ask(&self, line: &Line) -> anyhow::Result<Bytes> {
        match line {
            Line::Rpc(client) => Ok(client.forward(self.method, self.request.clone(), CALL_LIMIT).await?),
            Line::Fresh(like) => {
                let client = Client::new(like.endpoints().clone(), protocol::CLIENT, like.identity().clone());
                Ok(client.forward(self.method, self.request.clone(), CALL_LIMIT).await?)
            }
            Line::Rest(web) => web.send(Method::GET, &self.path, Bytes::new()).await,
        }
    }

    async fn replies(&self) -> anyhow::Result<Vec<Bytes>> {
        try_join_all(self.lines.iter().map(|line| self.ask(line))).await
    }

    fn ids_in(&self, reply: Bytes) -> anyhow::Result<Vec<String>> {
        let id_of = |report: ApplicationReport| report.application_id.to_string();
        Ok(match (&self.lines[0], self.subject) {
            (Line::Rest(_), _) => match serde_json::from_slice(&reply)? {
                Page::App(app) => vec![app.id],
                Page::Apps { app: all } | Page::Nodes { node: all } => all.into_iter().map(|it| it.id).collect(),
            },
            (_, Subject::Application(_)) => {
                vec![id_of(GetApplicationReportResponse::decode(reply)?.application_report)]
            }
            (_, Subject::Applications(_)) => {
                GetApplicationsResponse::decode(reply)?.applications.into_iter().map(id_of).collect()
            }
            (_, Subject::Nodes(_)) => {
                GetClusterNodesResponse::decode(reply)?.node_reports.iter().map(|it| it.node_id.to_string()).collect()
            }
        })
    }
}

#[async_trait]
impl Caller for Reader {
    async fn call(&self) -> anyhow::Result<usize> {
        Ok(self.replies().await?.iter().map(Bytes::len).sum())
    }

    async fn checked_call(&self) -> anyhow::Result<usize> {
        let (mut ids, mut size) = (Vec::new(), 0);
        for reply in self.replies().await? {
            size += reply.len();
            ids.extend(self.ids_in(reply)?);
        }
        match self.subject {
            Subject::Application(id) => ensure!(ids == [id.to_string()], "the report of {id} is about {ids:?}"),
            Subject::Applications(count) | Subject::Nodes(count) => {
                let (rows, distinct) = (ids.len(), HashSet::<String>::from_iter(ids).len());
                ensure!(
                    [rows, distinct] == [count; 2],
                    "a list of {count} has {rows} rows, {distinct} of them distinct"
                );
            }
        }
        Ok(size)
    }
}
