//! Allocate requests and replies, taken apart so that each piece keeps its own bytes.

use bytes::Bytes;
use plait_policy::Resources;
use plait_proto::wire::{self, Field, Malformed};
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, Container, ContainerId, ContainerStatus, EnhancedHeadroom, NodeId,
    PreemptionMessage, Priority, RegisterApplicationMasterResponse, RejectedSchedulingRequest, Resource,
    ResourceBlacklistRequest, ResourceInformation, ResourceRequest, SchedulerResourceTypes, SchedulingRequest, Token,
    UpdateContainerError, UpdateContainerRequest, UpdatedContainer,
};
use prost::Message;

use super::ledger::{ANY, Key};

/// A nested message: what we read of it, and what we pass on.
pub(super) struct Piece<M> {
    pub view: M,
    /// A copy, since a slice would keep its whole frame alive.
    pub raw: Bytes,
}

impl<M: Message + Default> Piece<M> {
    fn of(field: Field<'_>) -> Result<Self, Malformed> {
        let raw = Bytes::copy_from_slice(bytes(field)?);
        Ok(Self { view: M::decode(raw.clone())?, raw })
    }
}

/// A container. Most of a busy proxy's bytes are these, so little of one is read, and none of it is copied.
#[derive(Default)]
pub(super) struct Granted {
    pub id: ContainerId,
    pub key: Key,
    pub size: Resources,
    /// It keeps its RM's whole reply alive, until the AM's next call.
    pub raw: Bytes,
}

impl Granted {
    pub(super) fn read(raw: Bytes) -> Result<Self, Malformed> {
        let mut it = Self { key: Key::of_container(&Container::default()), ..Self::default() };
        for field in wire::fields(&raw) {
            let field = field?;
            match field.number {
                Container::ID => it.id = field.value.message()?,
                Container::RESOURCE => it.size = size(bytes(field)?)?,
                Container::PRIORITY => it.key.0 = field.value.message::<Priority>()?.priority,
                Container::ALLOCATION_REQUEST_ID => it.key.1 = field.value.int().ok_or(Malformed)?,
                _ => {}
            }
        }
        Ok(Self { raw, ..it })
    }

    pub(super) fn node(&self) -> NodeId {
        wire::find(&self.raw, Container::NODE_ID).ok().flatten().and_then(|it| it.message().ok()).unwrap_or_default()
    }
}

/// An ask. A call may have thousands for hosts and racks, and their sizes and labels are never looked at.
pub(super) struct Ask<'a> {
    pub key: Key,
    pub place: &'a str,
    pub count: u32,
    pub relaxed: bool,
    /// The whole of it, if it is a group's total.
    pub total: Option<Box<ResourceRequest>>,
    /// The message before its count, and after.
    rest: [&'a [u8]; 2],
    has_id: bool,
}

impl<'a> Ask<'a> {
    fn read(raw: &'a [u8]) -> Result<Self, Malformed> {
        let (mut view, mut place, mut has_id) = (ResourceRequest::default(), "", false);
        let (mut rest, mut offset) = ([raw, &[]], 0);
        for field in wire::fields(raw) {
            let field = field?;
            match field.number {
                ResourceRequest::NUM_CONTAINERS => {
                    (view.num_containers, rest) = (int(field)?, [&raw[..offset], &raw[offset + field.raw.len()..]])
                }
                ResourceRequest::RESOURCE_NAME => place = field.value.str().ok_or(Malformed)?,
                ResourceRequest::PRIORITY => view.priority = field.value.message()?,
                ResourceRequest::RELAX_LOCALITY => view.relax_locality = int(field)? != 0,
                ResourceRequest::ALLOCATION_REQUEST_ID => {
                    (view.allocation_request_id, has_id) = (field.value.int().ok_or(Malformed)?, true)
                }
                _ => {}
            }
            offset += field.raw.len();
        }
        Ok(Self {
            key: Key(view.priority.priority, view.allocation_request_id),
            place,
            count: view.num_containers.max(0) as u32,
            relaxed: view.relax_locality,
            total: (place == ANY).then(|| Box::decode(raw)).transpose()?,
            rest,
            has_id,
        })
    }

    /// The message, less its count. Mostly only the count has changed, and then `earlier` serves again.
    pub(super) fn template(&self, earlier: Option<&Bytes>) -> Bytes {
        // Hadoop 2 reads a missing id as 0, and Hadoop 3 as -1. Once it is spelled out, every RM grants under our key.
        let mut id = Vec::new();
        if !self.has_id {
            wire::put(&mut id, ResourceRequest::ALLOCATION_REQUEST_ID, self.key.1.into());
        }
        let parts = [self.rest[0], self.rest[1], &id];
        let is_same = |it: &&Bytes| parts.iter().try_fold(&it[..], |left, part| left.strip_prefix(*part)) == Some(&[]);
        earlier.filter(is_same).cloned().unwrap_or_else(|| parts.concat().into())
    }
}

/// It skips the entries of the list that only repeat memory and cores.
pub(super) fn size(resource: &[u8]) -> Result<Resources, Malformed> {
    let mut size = Resource::default();
    for field in wire::fields(resource) {
        let field = field?;
        match field.number {
            Resource::MEMORY => size.memory = field.value.int().ok_or(Malformed)?,
            Resource::VIRTUAL_CORES => size.virtual_cores = int(field)?,
            Resource::RESOURCE_VALUE_MAP => match wire::repeated(bytes(field)?, ResourceInformation::KEY).next() {
                Some(Ok(b"memory-mb" | b"vcores")) => {}
                _ => size.resource_value_map.push(field.value.message()?),
            },
            _ => {}
        }
    }
    Ok(Resources::from(&size))
}

/// A container's status, with the id that it is about.
fn status(raw: &[u8]) -> Result<(ContainerId, &[u8]), Malformed> {
    let id = wire::repeated(raw, ContainerStatus::CONTAINER_ID).next().ok_or(Malformed)??;
    Ok((ContainerId::decode(id)?, raw))
}

/// The first item makes room for all of its kind in the message.
fn push<T>(list: &mut Vec<T>, item: T, message: &[u8], field: Field<'_>) {
    if list.is_empty() {
        list.reserve_exact(wire::repeated(message, field.number).count());
    }
    list.push(item);
}

fn bytes(field: Field<'_>) -> Result<&[u8], Malformed> {
    field.value.bytes().ok_or(Malformed)
}

fn int(field: Field<'_>) -> Result<i32, Malformed> {
    Ok(field.value.int().ok_or(Malformed)? as i32)
}

pub(super) fn next_response_id(id: i32) -> i32 {
    id.wrapping_add(1) & i32::MAX
}

pub(super) fn previous_response_id(id: i32) -> i32 {
    id.wrapping_sub(1) & i32::MAX
}

/// An AM's allocate request.
#[derive(Default)]
pub(super) struct Heartbeat<'a> {
    pub response_id: i32,
    pub progress: f32,
    pub asks: Vec<Ask<'a>>,
    pub releases: Vec<ContainerId>,
    pub blacklist: ResourceBlacklistRequest,
    pub updates: Vec<Piece<UpdateContainerRequest>>,
    pub scheduling: Vec<Piece<SchedulingRequest>>,
    /// Whole fields that only the home gets: the tracking URL, and any that we do not know.
    pub rest: Vec<u8>,
}

impl<'a> Heartbeat<'a> {
    pub(super) fn read(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut it = Self::default();
        for field in wire::fields(body) {
            let field = field?;
            match field.number {
                AllocateRequest::RESPONSE_ID => it.response_id = int(field)?,
                AllocateRequest::PROGRESS => it.progress = field.value.float().ok_or(Malformed)?,
                AllocateRequest::ASK => push(&mut it.asks, Ask::read(bytes(field)?)?, body, field),
                AllocateRequest::RELEASE => push(&mut it.releases, field.value.message()?, body, field),
                AllocateRequest::BLACKLIST_REQUEST => it.blacklist.merge(bytes(field)?)?,
                AllocateRequest::UPDATE_REQUESTS => it.updates.push(Piece::of(field)?),
                AllocateRequest::SCHEDULING_REQUESTS => it.scheduling.push(Piece::of(field)?),
                _ => it.rest.extend_from_slice(field.raw),
            }
        }
        Ok(it)
    }

    pub(super) fn items(&self) -> usize {
        let blacklist = self.blacklist.blacklist_additions.len() + self.blacklist.blacklist_removals.len();
        let lists = self.asks.len() + self.releases.len() + self.updates.len() + self.scheduling.len();
        lists + blacklist + usize::from(!self.rest.is_empty())
    }
}

/// An RM's allocate reply. It borrows what an idle RM repeats each time.
#[derive(Default)]
pub(super) struct Allocation<'a> {
    pub response_id: i32,
    pub limit: &'a [u8],
    pub nodes: i32,
    pub load: Option<EnhancedHeadroom>,
    pub priority: Option<&'a [u8]>,
    pub collector: Option<&'a [u8]>,
    pub token: Option<Token>,
    pub preemption: Option<PreemptionMessage>,
    pub granted: Vec<Granted>,
    pub inherited: Vec<Granted>,
    pub completed: Vec<(ContainerId, &'a [u8])>,
    pub updated: Vec<Piece<UpdatedContainer>>,
    pub update_errors: Vec<Piece<UpdateContainerError>>,
    pub rejected: Vec<Piece<RejectedSchedulingRequest>>,
    pub nm_tokens: Vec<Bytes>,
    pub node_updates: Vec<&'a [u8]>,
    /// Whole fields that we do not know.
    pub rest: Vec<u8>,
}

impl<'a> Allocation<'a> {
    pub(super) fn read(body: &'a Bytes) -> Result<Self, Malformed> {
        let (mut it, share) = (Self::default(), |field| bytes(field).map(|part| body.slice_ref(part)));
        for field in wire::fields(body) {
            let field = field?;
            match field.number {
                AllocateResponse::RESPONSE_ID => it.response_id = int(field)?,
                AllocateResponse::LIMIT => it.limit = bytes(field)?,
                AllocateResponse::NUM_CLUSTER_NODES => it.nodes = int(field)?,
                AllocateResponse::ENHANCED_HEADROOM => it.load = Some(field.value.message()?),
                AllocateResponse::APPLICATION_PRIORITY => it.priority = Some(bytes(field)?),
                AllocateResponse::COLLECTOR_INFO => it.collector = Some(bytes(field)?),
                AllocateResponse::AM_RM_TOKEN => it.token = Some(field.value.message()?),
                AllocateResponse::PREEMPT => it.preemption = Some(field.value.message()?),
                AllocateResponse::ALLOCATED_CONTAINERS => {
                    push(&mut it.granted, Granted::read(share(field)?)?, body, field)
                }
                AllocateResponse::CONTAINERS_FROM_PREVIOUS_ATTEMPTS => it.inherited.push(Granted::read(share(field)?)?),
                AllocateResponse::COMPLETED_CONTAINER_STATUSES => {
                    push(&mut it.completed, status(bytes(field)?)?, body, field)
                }
                AllocateResponse::UPDATED_CONTAINERS => it.updated.push(Piece::of(field)?),
                AllocateResponse::UPDATE_ERRORS => it.update_errors.push(Piece::of(field)?),
                AllocateResponse::REJECTED_SCHEDULING_REQUESTS => it.rejected.push(Piece::of(field)?),
                AllocateResponse::NM_TOKENS => push(&mut it.nm_tokens, share(field)?, body, field),
                AllocateResponse::UPDATED_NODES => it.node_updates.push(bytes(field)?),
                _ => it.rest.extend_from_slice(field.raw),
            }
        }
        Ok(it)
    }

    /// Whether it holds anything that the RM says only once.
    pub(super) fn has_news(&self) -> bool {
        let containers = self.granted.len() + self.inherited.len() + self.completed.len() + self.updated.len();
        let others = self.update_errors.len() + self.rejected.len() + self.nm_tokens.len() + self.node_updates.len();
        containers + others > 0
    }
}

/// An RM's register reply.
pub(super) struct Registration {
    /// Without the two lists below.
    pub bare: Bytes,
    pub inherited: Vec<Granted>,
    pub nm_tokens: Vec<Bytes>,
    pub counts_cores: bool,
}

impl Registration {
    pub(super) fn read(body: &Bytes) -> Result<Self, Malformed> {
        const CONTAINERS: u32 = RegisterApplicationMasterResponse::CONTAINERS_FROM_PREVIOUS_ATTEMPTS;
        const TOKENS: u32 = RegisterApplicationMasterResponse::NM_TOKENS_FROM_PREVIOUS_ATTEMPTS;
        let bare = Bytes::from(wire::without(body, &[CONTAINERS, TOKENS])?);
        let types = RegisterApplicationMasterResponse::decode(bare.clone())?.scheduler_resource_types;
        let list = |number| wire::repeated(body, number).map(|part| part.map(|part| body.slice_ref(part)));
        Ok(Self {
            bare,
            inherited: list(CONTAINERS).map(|it| Granted::read(it?)).collect::<Result<_, _>>()?,
            nm_tokens: list(TOKENS).collect::<Result<_, _>>()?,
            counts_cores: types.contains(&SchedulerResourceTypes::Cpu.into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use plait_proto::wire::Value;

    use super::*;

    #[test]
    fn an_ask_without_an_allocation_request_id_goes_to_an_rm_with_one() {
        const ID: u32 = ResourceRequest::ALLOCATION_REQUEST_ID;
        let raw = wire::without(&ResourceRequest::default().encode_to_vec(), &[ID]).unwrap();

        let template = Ask::read(&raw).unwrap().template(None);

        assert_eq!(wire::find(&template, ID), Ok(Some(Value::from(-1_i64))));
    }
}
