//! One round: from a picture of the federation to a plan.

use std::collections::BTreeMap;
use std::time::Duration;

use plait_policy::Allowance;
use plait_proto::yarn::ApplicationId;
use plait_store::{Guidance, Standing};

use crate::Picture;
use crate::quota::Steward;
use crate::tune::Tuner;

pub struct Generator {
    tuner: Tuner,
    steward: Steward,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    pub guidance: Guidance,
    pub allowances: BTreeMap<ApplicationId, Allowance>,
    pub standings: Vec<Standing>,
}

impl Generator {
    /// Goes on from what the last leader published.
    pub fn new(guidance: &Guidance, allowances: BTreeMap<ApplicationId, Allowance>) -> Self {
        Self { tuner: Tuner::new(&guidance.tuning), steward: Steward::new(guidance.rationing, allowances) }
    }

    /// `now` counts from when this generator was made.
    pub fn round(&mut self, now: Duration, picture: &Picture<'_>) -> Plan {
        let plan = self.steward.round(now, picture);
        Plan { guidance: Guidance { tuning: self.tuner.round(now, picture), ..plan.guidance }, ..plan }
    }
}
