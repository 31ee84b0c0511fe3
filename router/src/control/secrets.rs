//! Rotating the two secrets. New ones are added beside the old, which work until they are retired.

use plait_proto::control::operator::{AddSecretsRequest, RetireSecretsReply};

use super::access::{Access, Operator};
use super::error::{OperatorError, Result};
use crate::security::Actor;

impl Access {
    pub(super) async fn add_secrets(&self, request: &AddSecretsRequest, actor: &Actor) -> Result<()> {
        let AddSecretsRequest { operator, node, .. } = request;
        if operator == node
            || operator.iter().any(|new| self.is_nodes(new))
            || node.iter().any(|new| self.is_operators(new))
        {
            return Err(OperatorError::EqualSecrets);
        }
        let added = self.router.store.change_secrets(|secrets| {
            operator.iter().for_each(|new| secrets.operator.add(new));
            node.iter().for_each(|new| secrets.node.add(new));
        });
        added.await?;
        self.router.audit(actor, "secret rotate", &named(operator.is_some(), node.is_some())).await;
        Ok(())
    }

    pub(super) async fn retire_secrets(&self, by: &Operator, actor: &Actor) -> Result<RetireSecretsReply> {
        let retired = self.router.store.change_secrets(|secrets| {
            let successor = secrets.operator.successor();
            if matches!(by, Operator::BySecret { fingerprint, .. } if successor.is_some_and(|new| new != fingerprint)) {
                return Err(OperatorError::OldSecret);
            }
            let reply = RetireSecretsReply { operator: successor.is_some(), node: secrets.node.successor().is_some() };
            secrets.operator.retire_older(&self.operator);
            secrets.node.retire_older(&self.node);
            Ok(reply)
        });
        let retired = retired.await??;
        if retired.operator || retired.node {
            self.router.audit(actor, "secret retire", &named(retired.operator, retired.node)).await;
        }
        Ok(retired)
    }
}

fn named(operator: bool, node: bool) -> String {
    let names = [operator.then_some("operator_secret"), node.then_some("node_secret")];
    names.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
