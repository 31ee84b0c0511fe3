//! Java exceptions as they cross the wire, and the ways in which a call can fail.

/// The Java class names that stock clients branch on.
pub mod class {
    pub const IO: &str = "java.io.IOException";
    pub const STANDBY: &str = "org.apache.hadoop.ipc.StandbyException";
    pub const RETRIABLE: &str = "org.apache.hadoop.ipc.RetriableException";
    pub const RPC_SERVER: &str = "org.apache.hadoop.ipc.RpcServerException";
    pub const NO_SUCH_METHOD: &str = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
    pub(crate) const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
    pub const SASL: &str = "javax.security.sasl.SaslException";
    pub const ACCESS_CONTROL: &str = "org.apache.hadoop.security.AccessControlException";
    pub const AUTHORIZATION: &str = "org.apache.hadoop.security.authorize.AuthorizationException";
    pub const INVALID_TOKEN: &str = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
    pub const YARN: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
    pub const APPLICATION_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";
    pub const ATTEMPT_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
    pub const CONTAINER_NOT_FOUND: &str = "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException";
    pub const NOT_REGISTERED: &str = "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";
    pub const INVALID_MASTER_REQUEST: &str =
        "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException";
    pub const INVALID_RESOURCE_REQUEST: &str = "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException";
    pub const INVALID_LABEL_REQUEST: &str = "org.apache.hadoop.yarn.exceptions.InvalidLabelResourceRequestException";
    pub const INVALID_BLACKLIST: &str = "org.apache.hadoop.yarn.exceptions.InvalidResourceBlacklistRequestException";
    pub const INVALID_RELEASE: &str = "org.apache.hadoop.yarn.exceptions.InvalidContainerReleaseException";
    pub const FEATURE_NOT_ENABLED: &str = "org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException";
}

/// An exception that a server threw, or that ours is about to.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", self.short_class(), self.summary())]
pub struct Exception {
    pub class: String,
    /// A stock server's message ends with its stack trace.
    pub message: String,
}

impl Exception {
    pub fn new(class: &str, message: impl Into<String>) -> Self {
        Self { class: class.to_owned(), message: message.into() }
    }

    pub fn no_such_method(method: &str, protocol: &str) -> Self {
        Self::new(class::NO_SUCH_METHOD, format!("Unknown method {method:?} called on {protocol} protocol."))
    }

    pub fn is(&self, class: &str) -> bool {
        self.class == class
    }

    /// The message without the stack trace.
    pub fn summary(&self) -> &str {
        self.message.split("\n\tat ").next().unwrap_or_default().trim_end()
    }

    fn short_class(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }
}

impl From<plait_proto::wire::Malformed> for Exception {
    fn from(_: plait_proto::wire::Malformed) -> Self {
        Self::new(class::RPC_SERVER, "The request is not a valid protobuf message of its type")
    }
}

/// Why a call failed. What matters most to a caller is whether the server may have run it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// No server can have run the call.
    #[error("{0}")]
    NotSent(String),
    /// The call was sent, and may or may not have run.
    #[error("{0}")]
    Unanswered(String),
    #[error(transparent)]
    Remote(#[from] Exception),
    /// The call ran, but its reply does not decode.
    #[error("the server's reply is not a valid message of its type")]
    BadReply,
}

impl CallError {
    /// Whether the server threw an exception of this class.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, Self::Remote(exception) if exception.is(class))
    }
}

impl From<plait_proto::wire::Malformed> for CallError {
    fn from(_: plait_proto::wire::Malformed) -> Self {
        Self::BadReply
    }
}
