//! One Router's part in submitting an application exactly once. It does no I/O and reads no clock.
//!
//! An RM ignores an id that it knows, so sending twice to one home is harmless. What must never happen is a send to
//! a second home. So each send first puts a *ticket* into the application's record, and the home changes only while
//! the record holds none. A ticket is taken out only by its owner, who has seen that it reached no RM. The ticket of
//! an unanswered send, or of a Router that died, stays for good.
//!
//! When the store may have lost tickets, it first lets sends in flight land, and then demands a search.

use plait_policy::SubclusterId;
use plait_store::AppRecord;

/// Stands for any number of tickets, and is nobody's to take out. It keeps a record small.
const COUNTLESS: u64 = 0;
const MAX_TICKETS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Step {
    /// Route the job, and change its record atomically with [`Submission::amend`].
    Claim,
    /// Ask every RM whether it has the application.
    Search,
    Send(SubclusterId),
    /// Wait a little, or give up if the last obstacle will stay or the caller has waited long enough.
    Pause,
}

/// How a step ended. An RM's answer to a send is no event: it ends the submission.
#[derive(Debug)]
pub(super) enum Event<'a> {
    /// The record as it stands after the claim.
    Claimed(Option<&'a AppRecord>),
    /// The claim failed, though it may have been written, or took so long that the store no longer vouches for it.
    ClaimFailed,
    /// The store wrote nothing, and wants a search first.
    Doubted,
    Found(SubclusterId),
    FoundNowhere,
    SearchFailed,
    /// No RM can have seen the send.
    NotSent,
    Unanswered,
    Paused,
}

pub(super) struct Submission {
    step: Step,
    /// For the next send. No two sends share one, so a write that the store applies late cannot undo a newer one.
    ticket: u64,
    /// Own tickets that reached no RM, and may still be in the record.
    unused: Vec<u64>,
    /// Homes that have refused a connection since the last pause.
    avoided: Vec<SubclusterId>,
    searched_without_store: bool,
}

impl Submission {
    /// `seed` sets this submission's tickets apart from those of all others.
    pub(super) fn new(seed: u64) -> Self {
        let ticket = (seed >> 1) + 1;
        Self { step: Step::Claim, ticket, unused: Vec::new(), avoided: Vec::new(), searched_without_store: false }
    }

    pub(super) fn step(&self) -> &Step {
        &self.step
    }

    pub(super) fn avoided(&self) -> &[SubclusterId] {
        &self.avoided
    }

    /// What a claim makes of the stored record. `proposal` names the home that routing picked, if it found one.
    pub(super) fn amend(&self, stored: Option<AppRecord>, proposal: Option<&AppRecord>) -> Option<AppRecord> {
        let Some(mut record) = stored else {
            return proposal.map(|proposal| AppRecord { senders: vec![self.ticket], ..proposal.clone() });
        };
        if record.accepted {
            return None;
        }
        record.senders.retain(|ticket| *ticket != self.ticket && !self.unused.contains(ticket));
        match proposal {
            Some(proposal) if record.senders.is_empty() => record = proposal.clone(),
            None if record.senders.is_empty() => return Some(AppRecord { refused: true, ..record }),
            // Stepping back lets the last of several refused senders move.
            _ if self.avoided.contains(&record.home) => return Some(record),
            _ => {}
        }
        if record.senders.len() >= MAX_TICKETS || record.senders.contains(&COUNTLESS) {
            record.senders = vec![COUNTLESS];
        } else {
            record.senders.push(self.ticket);
        }
        Some(AppRecord { refused: false, ended: None, ..record })
    }

    pub(super) fn handle(&mut self, event: Event) {
        self.step = match event {
            Event::Claimed(Some(record)) if self.may_send(record) => Step::Send(record.home.clone()),
            Event::ClaimFailed => {
                self.unused.push(self.ticket);
                self.ticket += 1;
                // A repeat of a submission that got through needs no store.
                if std::mem::replace(&mut self.searched_without_store, true) { Step::Pause } else { Step::Search }
            }
            Event::Doubted => Step::Search,
            Event::Found(home) if !self.avoided.contains(&home) => Step::Send(home),
            Event::FoundNowhere => Step::Claim,
            Event::NotSent => {
                if let Step::Send(home) = &self.step {
                    self.avoided.push(home.clone());
                }
                self.unused.push(self.ticket);
                self.ticket += 1;
                Step::Claim
            }
            Event::Unanswered => {
                self.ticket += 1;
                Step::Pause
            }
            Event::Claimed(_) | Event::Found(_) | Event::SearchFailed => Step::Pause,
            Event::Paused => {
                self.avoided.clear();
                Step::Claim
            }
        };
    }

    fn may_send(&self, record: &AppRecord) -> bool {
        let held = record.accepted || record.senders.iter().any(|ticket| [self.ticket, COUNTLESS].contains(ticket));
        held && !self.avoided.contains(&record.home)
    }
}
