//! What goes into a session, and what comes out.

use std::fmt;

use bytes::Bytes;
use plait_ipc::{CallError, Exception};
use plait_policy::{Allowance, SubclusterId, Usage};
use plait_proto::Call;
use plait_proto::yarn::{
    AllocateRequest, ApplicationAclMap, ContainerId, FinishApplicationMasterRequest, RegisterApplicationMasterRequest,
    Token,
};

use super::{Survey, View};

/// The caller's own name for one call of the AM.
pub type CallId = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Register,
    Allocate,
    Finish,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Register => RegisterApplicationMasterRequest::METHOD,
            Self::Allocate => AllocateRequest::METHOD,
            Self::Finish => FinishApplicationMasterRequest::METHOD,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Allocate, Self::Register, Self::Finish].into_iter().find(|method| method.name() == name)
    }
}

pub enum Input {
    /// A call of the AM. It gets one [`Action::Reply`].
    Master {
        call: CallId,
        method: Method,
        body: Bytes,
    },
    Answered {
        subcluster: SubclusterId,
        result: Result<Bytes, CallError>,
    },
    View(View),
    /// No view is to be had just now.
    RoutersAway,
    /// `None` if no Router answered.
    Surveyed(Option<Survey>),
    Opened {
        subcluster: SubclusterId,
        outcome: Opened,
    },
    Published {
        subcluster: SubclusterId,
        stored: bool,
    },
    Verified(Result<(), CallError>),
    /// `None` if there is no news, or no Router answered.
    Metered(Option<Allowance>),
    Tick,
}

#[derive(Debug, Clone)]
pub enum Opened {
    /// `places` are the hosts and racks that an earlier attempt may have blacklisted.
    Secondary {
        token: Token,
        places: Vec<String>,
    },
    Refused(String),
    NotNow(String),
}

pub enum Action {
    /// Store [`Session::record`](super::Session::record) before going on to the next action.
    Save,
    Reply {
        call: CallId,
        result: Result<Bytes, Exception>,
    },
    /// Call an RM by [`Session::route`](super::Session::route), and answer with [`Input::Answered`].
    Call {
        subcluster: SubclusterId,
        method: Method,
        body: Bytes,
    },
    /// From now on, pass the Routers' views in as they come.
    Watch,
    /// Answer with [`Input::Surveyed`].
    Survey {
        queues: Vec<(SubclusterId, String)>,
        places: Vec<String>,
    },
    /// Answer with [`Input::Opened`].
    Open {
        subcluster: SubclusterId,
        acls: Vec<ApplicationAclMap>,
    },
    /// Have a Router store a secondary's token, or end it if there is none. Answer with [`Input::Published`].
    Publish {
        subcluster: SubclusterId,
        token: Option<Token>,
    },
    /// Tell a Router what the job uses, or that it reports no more. Answer with [`Input::Metered`].
    Meter(Option<Box<Usage>>),
    /// Sign in to the home on a new connection, call nothing, and answer with [`Input::Verified`].
    Verify,
    Report {
        subcluster: SubclusterId,
        notice: Notice,
    },
    /// Delete the record and drop the session.
    End,
}

/// Something about one sub-cluster that an operator may want to know.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Notice {
    Joined,
    Unreachable(String),
    Restarted,
    RefusedAsk(Exception),
    Closed(String),
    Lost { containers: usize },
    Clash(ContainerId),
    Recalled(ContainerId),
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Joined => write!(f, "the application now spans into this sub-cluster"),
            Self::Unreachable(cause) => write!(f, "no answer, so trying again: {cause}"),
            Self::Restarted => write!(f, "the ResourceManager has restarted, so registering and asking again"),
            Self::RefusedAsk(exception) => write!(f, "the ResourceManager refused an ask: {exception}"),
            Self::Closed(cause) => write!(f, "the application cannot use this sub-cluster: {cause}"),
            Self::Lost { containers } => write!(f, "reporting {containers} containers to the AM as lost"),
            Self::Recalled(id) => write!(f, "releasing {id}, because another queue needs its guarantee back"),
            Self::Clash(id) => write!(
                f,
                "another sub-cluster has also issued {id}, so duplicates are released and asked for again; \
                 give each ResourceManager its own yarn.resourcemanager.epoch"
            ),
        }
    }
}
