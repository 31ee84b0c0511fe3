//! What Plait and Hadoop say to each other: messages, ids and `*-site.xml` files, and Plait's own control API.
//!
//! prost drops the fields that it does not know. So code that passes a message on keeps its bytes, decodes only a
//! view, and edits with [`wire`]. This crate uses no other crate of the workspace.

mod common;
pub mod control;
pub mod exit_status;
mod finding;
mod ids;
pub mod site;
pub mod tls;
pub mod wire;

pub use common::{aside, login_name, root_cause};
pub use finding::least_skew_ms;
pub use ids::BadId;

/// YARN's messages. Each has its field numbers as constants, such as `ApplicationReport::QUEUE`.
#[allow(clippy::enum_variant_names)]
pub mod yarn {
    include!(concat!(env!("OUT_DIR"), "/plait.yarn.rs"));
    include!(concat!(env!("OUT_DIR"), "/plait.yarn.numbers.rs"));

    impl YarnApplicationState {
        pub const UNFINISHED: [Self; 5] = [Self::New, Self::NewSaving, Self::Submitted, Self::Accepted, Self::Running];

        /// Whether the application has ended, one way or another.
        pub fn is_final(self) -> bool {
            matches!(self, Self::Finished | Self::Failed | Self::Killed)
        }
    }

    impl std::fmt::Debug for Token {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.debug_struct("Token").field("kind", &self.kind).field("service", &self.service).finish_non_exhaustive()
        }
    }

    crate::opaque_debug!(ContainerLaunchContext, CredentialsKv);
}

/// The envelope of Hadoop IPC.
pub mod rpc {
    include!(concat!(env!("OUT_DIR"), "/plait.rpc.rs"));
    include!(concat!(env!("OUT_DIR"), "/plait.rpc.numbers.rs"));

    crate::opaque_debug!(RpcSasl);
}

/// The names by which IPC calls address YARN's protocols.
pub mod protocol {
    pub const CLIENT: &str = "org.apache.hadoop.yarn.api.ApplicationClientProtocolPB";
    pub const SCHEDULER: &str = "org.apache.hadoop.yarn.api.ApplicationMasterProtocolPB";
    pub const CONTAINER: &str = "org.apache.hadoop.yarn.api.ContainerManagementProtocolPB";
    pub const ADMIN: &str = "org.apache.hadoop.yarn.server.api.ResourceManagerAdministrationProtocolPB";
    pub const HIGH_AVAILABILITY: &str = "org.apache.hadoop.ha.HAServiceProtocol";
}

/// A request of one of Hadoop's protocols.
pub trait Call: prost::Message + Default {
    const PROTOCOL: &'static str;
    const METHOD: &'static str;
    type Reply: prost::Message + Default;
}

/// The application tag that marks a secondary: the unmanaged AM that holds a job's containers away from its home.
pub const SECONDARY_TAG: &str = "plait-secondary";
/// A secondary also carries this prefix, followed by the id of its home sub-cluster.
pub const HOME_TAG_PREFIX: &str = "plait-home:";
/// The application type of `plait run`.
pub const RUN_TYPE: &str = "PLAIT";
/// In the diagnostics of a second copy of an application that the generator has killed. Lists leave such a copy out.
pub const STRAY_COPY: &str = "Plait ended this copy";

/// Our Hadoop schema as an encoded `FileDescriptorSet`, so that a test can hold it against the real one.
pub const HADOOP_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hadoop.descriptors"));

/// Gives messages that carry secrets a `Debug` that shows only their name.
macro_rules! opaque_debug {
    ($($message:ident),*) => {$(
        impl std::fmt::Debug for $message {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}
use opaque_debug;
