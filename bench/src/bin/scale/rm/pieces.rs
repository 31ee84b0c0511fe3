//! The parts of an allocate reply, encoded beforehand. Their tokens are filler, of about the size of Hadoop's.

use plait_ipc::token::{CONTAINER_KIND, NM_KIND};
use plait_proto::wire::{self, Value};
use plait_proto::yarn::{
    AllocateResponse as Reply, Container, ContainerId, ContainerState, ContainerStatus, NmToken, Token,
};
use prost::Message;

use crate::estate::{self, NODES};

const CONTAINER_IDENTIFIER_BYTES: usize = 180;
const NODE_IDENTIFIER_BYTES: usize = 80;
const PASSWORD_BYTES: usize = 20;

pub(super) struct Pieces {
    /// By node: a container without its id, and the node's token.
    nodes: Vec<(Vec<u8>, Vec<u8>)>,
    /// A status without its id.
    completion: Vec<u8>,
    scratch: Vec<u8>,
}

impl Pieces {
    /// At most, with its node's token.
    pub(super) const GRANT_BYTES: usize = 700;

    pub(super) fn new(subcluster: usize) -> Self {
        let of_node = |node| {
            let node_id = estate::node_id(subcluster, node);
            let token = |kind: &str, bytes| Token {
                identifier: vec![1; bytes].into(),
                password: vec![2; PASSWORD_BYTES].into(),
                kind: kind.to_owned(),
                service: node_id.to_string(),
            };
            let container = Container {
                node_id: node_id.clone(),
                node_http_address: format!("{}:8042", node_id.host),
                resource: estate::slots(1),
                container_token: Some(token(CONTAINER_KIND, CONTAINER_IDENTIFIER_BYTES)),
                ..Default::default()
            };
            let node_token = NmToken { node_id: node_id.clone(), token: token(NM_KIND, NODE_IDENTIFIER_BYTES) };
            (without(&container, Container::ID), node_token.encode_to_vec())
        };
        let status = ContainerStatus { state: ContainerState::CComplete.into(), exit_status: 0, ..Default::default() };
        let completion = without(&status, ContainerStatus::CONTAINER_ID);
        Self { nodes: (0..NODES).map(of_node).collect(), completion, scratch: Vec::new() }
    }

    pub(super) fn put_grant(&mut self, reply: &mut Vec<u8>, id: ContainerId, node: usize, with_token: bool) {
        let (container, token) = &self.nodes[node];
        wire::put(reply, Reply::ALLOCATED_CONTAINERS, join(&mut self.scratch, Container::ID, id, container));
        if with_token {
            wire::put(reply, Reply::NM_TOKENS, Value::Bytes(token));
        }
    }

    pub(super) fn put_completion(&mut self, reply: &mut Vec<u8>, id: ContainerId) {
        let status = join(&mut self.scratch, ContainerStatus::CONTAINER_ID, id, &self.completion);
        wire::put(reply, Reply::COMPLETED_CONTAINER_STATUSES, status);
    }
}

fn without(message: &impl Message, number: u32) -> Vec<u8> {
    wire::without(&message.encode_to_vec(), &[number]).expect("it was encoded just now")
}

fn join<'a>(scratch: &'a mut Vec<u8>, number: u32, id: ContainerId, rest: &[u8]) -> Value<'a> {
    scratch.clear();
    wire::put_message(scratch, number, &id);
    scratch.extend_from_slice(rest);
    Value::Bytes(scratch)
}
