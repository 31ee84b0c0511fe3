//! The session state machine in virtual time: a seeded simulation of whole jobs, and single cases by hand.

mod bench;
mod cases;
mod giving_way;
mod model;
mod quota;
mod simulation;
