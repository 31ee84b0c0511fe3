//! Allocate requests and replies, taken apart so that each piece keeps its own bytes.

use bytes::Bytes;
use plait_proto::wire::{self, Field, Malformed};
use plait_proto::yarn::{
    AllocateRequest, AllocateResponse, Container, ContainerId, ContainerStatus, EnhancedHeadroom, PreemptionMessage,
    RegisterApplicationMasterResponse, RejectedSchedulingRequest, Resource, ResourceBlacklistRequest,
    ResourceInformation, ResourceRequest, SchedulerResourceTypes, SchedulingRequest, Token, UpdateContainerError,
    UpdateContainerRequest, UpdatedContainer,
};
use prost::Message;

use super::ledger::ANY;

/// A nested message: what we read of it, and what we pass on.
pub(super) struct Piece<M> {
    pub view: M,
    /// A copy, since a slice would keep its whole frame alive.
    pub raw: Bytes,
}

impl<M: Message + Default> Piece<M> {
    fn read(bytes: &[u8]) -> Result<Self, Malformed> {
        let raw = Bytes::copy_from_slice(bytes);
        Ok(Self { view: M::decode(raw.clone())?, raw })
    }

    fn of(field: Field<'_>) -> Result<Self, Malformed> {
        Self::read(bytes(field)?)
    }
}

impl Piece<Container> {
    /// Most of a busy proxy's bytes are grants, so this reads only the id, the node, the size and the ask's key.
    pub(super) fn grant(raw: &[u8]) -> Result<Self, Malformed> {
        let mut view = Container::default();
        for field in wire::fields(raw) {
            let field = field?;
            match field.number {
                Container::ID => view.id = field.value.message()?,
                Container::NODE_ID => view.node_id = field.value.message()?,
                Container::RESOURCE => view.resource = size(bytes(field)?)?,
                Container::PRIORITY => view.priority = field.value.message()?,
                Container::ALLOCATION_REQUEST_ID => view.allocation_request_id = field.value.int().ok_or(Malformed)?,
                _ => {}
            }
        }
        Ok(Self { view, raw: Bytes::copy_from_slice(raw) })
    }
}

impl Piece<ResourceRequest> {
    /// A call may name thousands of hosts and racks. Only a total's size is ever looked at, so theirs stay unread.
    fn ask(raw: &[u8]) -> Result<Self, Malformed> {
        let (mut view, mut capability) = (ResourceRequest::default(), &[][..]);
        for field in wire::fields(raw) {
            let field = field?;
            match field.number {
                ResourceRequest::CAPABILITY => capability = bytes(field)?,
                _ => view.merge(field.raw)?,
            }
        }
        if view.resource_name == ANY {
            view.capability = Resource::decode(capability)?;
        }
        Ok(Self { view, raw: Bytes::copy_from_slice(raw) })
    }
}

/// It leaves out the entries of the list that only repeat memory and cores.
fn size(resource: &[u8]) -> Result<Resource, Malformed> {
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
    Ok(size)
}

/// A container's status, with the id that it is about.
fn status(raw: &[u8]) -> Result<(ContainerId, &[u8]), Malformed> {
    let id = wire::repeated(raw, ContainerStatus::CONTAINER_ID).next().ok_or(Malformed)??;
    Ok((ContainerId::decode(id)?, raw))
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
pub(super) struct Heartbeat {
    pub response_id: i32,
    pub progress: f32,
    pub asks: Vec<Piece<ResourceRequest>>,
    pub releases: Vec<ContainerId>,
    pub blacklist: ResourceBlacklistRequest,
    pub updates: Vec<Piece<UpdateContainerRequest>>,
    pub scheduling: Vec<Piece<SchedulingRequest>>,
    /// Whole fields that only the home gets: the tracking URL, and any that we do not know.
    pub rest: Vec<u8>,
}

impl Heartbeat {
    pub(super) fn read(body: &[u8]) -> Result<Self, Malformed> {
        let mut it = Self::default();
        for field in wire::fields(body) {
            let field = field?;
            match field.number {
                AllocateRequest::RESPONSE_ID => it.response_id = int(field)?,
                AllocateRequest::PROGRESS => it.progress = field.value.float().ok_or(Malformed)?,
                AllocateRequest::ASK => it.asks.push(Piece::ask(bytes(field)?)?),
                AllocateRequest::RELEASE => it.releases.push(field.value.message()?),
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
    pub granted: Vec<Piece<Container>>,
    pub inherited: Vec<Piece<Container>>,
    pub completed: Vec<(ContainerId, &'a [u8])>,
    pub updated: Vec<Piece<UpdatedContainer>>,
    pub update_errors: Vec<Piece<UpdateContainerError>>,
    pub rejected: Vec<Piece<RejectedSchedulingRequest>>,
    pub nm_tokens: Vec<&'a [u8]>,
    pub node_updates: Vec<&'a [u8]>,
    /// Whole fields that we do not know.
    pub rest: Vec<u8>,
}

impl<'a> Allocation<'a> {
    pub(super) fn read(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut it = Self::default();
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
                AllocateResponse::ALLOCATED_CONTAINERS => it.granted.push(Piece::grant(bytes(field)?)?),
                AllocateResponse::CONTAINERS_FROM_PREVIOUS_ATTEMPTS => it.inherited.push(Piece::of(field)?),
                AllocateResponse::COMPLETED_CONTAINER_STATUSES => it.completed.push(status(bytes(field)?)?),
                AllocateResponse::UPDATED_CONTAINERS => it.updated.push(Piece::of(field)?),
                AllocateResponse::UPDATE_ERRORS => it.update_errors.push(Piece::of(field)?),
                AllocateResponse::REJECTED_SCHEDULING_REQUESTS => it.rejected.push(Piece::of(field)?),
                AllocateResponse::NM_TOKENS => it.nm_tokens.push(bytes(field)?),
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
pub(super) struct Registration<'a> {
    /// Without the two lists below.
    pub bare: Bytes,
    pub inherited: Vec<Piece<Container>>,
    pub nm_tokens: Vec<&'a [u8]>,
    pub counts_cores: bool,
}

impl<'a> Registration<'a> {
    pub(super) fn read(body: &'a [u8]) -> Result<Self, Malformed> {
        const CONTAINERS: u32 = RegisterApplicationMasterResponse::CONTAINERS_FROM_PREVIOUS_ATTEMPTS;
        const TOKENS: u32 = RegisterApplicationMasterResponse::NM_TOKENS_FROM_PREVIOUS_ATTEMPTS;
        let bare = Bytes::from(wire::without(body, &[CONTAINERS, TOKENS])?);
        let types = RegisterApplicationMasterResponse::decode(bare.clone())?.scheduler_resource_types;
        Ok(Self {
            bare,
            inherited: wire::repeated(body, CONTAINERS).map(|it| Piece::read(it?)).collect::<Result<_, _>>()?,
            nm_tokens: wire::repeated(body, TOKENS).collect::<Result<_, _>>()?,
            counts_cores: types.contains(&SchedulerResourceTypes::Cpu.into()),
        })
    }
}
