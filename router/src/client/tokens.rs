//! The three calls about delegation tokens, where the Routers mint them.

use bytes::Bytes;
use plait_ipc::{Caller, Exception, class};
use plait_proto::Call as _;
use plait_proto::yarn::{
    CancelDelegationTokenRequest, GetDelegationTokenRequest, GetDelegationTokenResponse, RenewDelegationTokenRequest,
    RenewDelegationTokenResponse,
};
use prost::Message;

use super::Call;
use crate::{Error, Result};

impl Call<'_> {
    /// An RM wraps each refusal in a `YarnException`, whose message starts with the class of the cause.
    pub(super) async fn own_token(&self, caller: &Caller) -> Result<Bytes, Exception> {
        self.token_call(caller).await.map(Bytes::from).map_err(|error| match error {
            Error::Denied(_) | Error::InvalidToken(_) => {
                let cause = Exception::from(error);
                Exception::new(class::YARN, format!("{}: {}", cause.class, cause.message))
            }
            other => other.into(),
        })
    }

    async fn token_call(&self, caller: &Caller) -> Result<Vec<u8>> {
        Ok(match self.method {
            GetDelegationTokenRequest::METHOD => {
                let GetDelegationTokenRequest { renewer } = self.decode()?;
                let token = Some(self.router.issue_token(caller, &renewer).await?.token);
                GetDelegationTokenResponse { token }.encode_to_vec()
            }
            RenewDelegationTokenRequest::METHOD => {
                let RenewDelegationTokenRequest { token } = self.decode()?;
                let new_expiry_time = self.router.renew_token(caller, &token).await? as u64;
                RenewDelegationTokenResponse { new_expiry_time }.encode_to_vec()
            }
            _ => {
                self.router.cancel_token(caller, &self.decode::<CancelDelegationTokenRequest>()?.token).await?;
                Vec::new()
            }
        })
    }
}
