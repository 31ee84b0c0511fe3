//! Callers that heartbeat with the tokens of real application masters.

use std::{
    collections::HashSet,
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::ensure;
use async_trait::async_trait;
use futures::future::try_join_all;
use plait_ipc::{Client, Endpoints, Identity};
use plait_proto::{Call, protocol, yarn::*};
use prost::Message;

use super::{CALL_LIMIT, Caller};
use crate::{
    stage::{Side, Stage, jobs},
    workloads::{Port, Work},
};

const ANYWHERE: &str = "*";

pub(crate) struct Master {
    client: Client,
    response_id: AtomicI32,
    /// Encoded asks, for the even heartbeats and the odd ones. They differ, so that a proxy has to pass them on.
    asks: [Vec<u8>; 2],
}

pub(crate) async fn register(stage: &Stage, side: Side, work: Work, count: usize) -> anyhow::Result<Vec<Master>> {
    let (kind, asks) = match work {
        // Hadoop's proxy keeps them at home too.
        Work::LocatedAsks(hosts) => (jobs::AT_HOME, [1, 2].map(|containers| located_asks(hosts, containers))),
        Work::SpanningHeartbeat if side.federates() => (jobs::SPANNING, Default::default()),
        _ => (jobs::USUAL, Default::default()),
    };
    let endpoints = Endpoints::new([stage.address(side, Port::Scheduler, 0)?]);
    let register = async |token| {
        let client = Client::new(endpoints.clone(), protocol::SCHEDULER, Identity::Token(token));
        client.call(&RegisterApplicationMasterRequest::default(), CALL_LIMIT).await?;
        let master = Master { client, response_id: 0.into(), asks: asks.clone() };
        if kind == jobs::SPANNING {
            master.span().await?;
        }
        Ok(master)
    };
    try_join_all(stage.masters(side, kind, count).await?.into_iter().map(register)).await
}

impl Master {
    async fn allocate(&self, asks: &[u8]) -> anyhow::Result<AllocateResponse> {
        let response_id = self.response_id.load(Relaxed);
        // Encoded messages that are joined read as one.
        let request = [asks, &AllocateRequest { response_id, ..Default::default() }.encode_to_vec()].concat();
        let reply = self.client.forward(AllocateRequest::METHOD, request.into(), CALL_LIMIT).await?;
        let reply = AllocateResponse::decode(reply)?;
        ensure!(reply.response_id == response_id + 1, "heartbeat {response_id} got reply {}", reply.response_id);
        self.response_id.store(reply.response_id, Relaxed);
        Ok(reply)
    }

    /// Gets containers on both sub-clusters' nodes.
    async fn span(&self) -> anyhow::Result<()> {
        let asks = AllocateRequest { ask: vec![ask(ANYWHERE, 4, true)], ..Default::default() }.encode_to_vec();
        let (mut asks, mut hosts, began) = (&asks[..], HashSet::new(), Instant::now());
        while hosts.len() < 2 {
            ensure!(began.elapsed() < CALL_LIMIT, "a master that should span has containers on {hosts:?}");
            tokio::time::sleep(Duration::from_millis(200)).await;
            let granted = self.allocate(std::mem::take(&mut asks)).await?.allocated_containers;
            hosts.extend(granted.into_iter().map(|container| container.node_id.host));
        }
        Ok(())
    }
}

fn ask(place: &str, num_containers: i32, relax_locality: bool) -> ResourceRequest {
    ResourceRequest {
        resource_name: place.to_owned(),
        capability: jobs::container_size(),
        num_containers,
        relax_locality,
        // Hadoop's proxy fails without it.
        execution_type_request: Some(ExecutionTypeRequest::default()),
        ..Default::default()
    }
}

/// For hosts that no cluster has, and for nowhere else.
fn located_asks(hosts: usize, containers: i32) -> Vec<u8> {
    let on_hosts = (0..hosts).map(|number| ask(&format!("node-{number}.example.com"), containers, true));
    let wider = ["/rack-1", ANYWHERE].map(|place| ask(place, containers * hosts as i32, false));
    AllocateRequest { ask: on_hosts.chain(wider).collect(), ..Default::default() }.encode_to_vec()
}

#[async_trait]
impl Caller for Master {
    async fn call(&self) -> anyhow::Result<usize> {
        self.allocate(&self.asks[self.response_id.load(Relaxed) as usize % 2]).await.map(|_| 0)
    }
}
