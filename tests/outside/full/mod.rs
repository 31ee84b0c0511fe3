//! The long tests, which only `tests/run-outside --full` runs.

mod doctor;
mod fleet;
mod generator;
mod lab;
mod operator;
mod records;
mod routers;
mod schedulers;
mod secure;
mod services;
mod spanning;
mod spark;
mod versions;
mod yarn_commands;
