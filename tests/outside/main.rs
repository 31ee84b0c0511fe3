//! Plait against real outside parts: stock Hadoop, Spark and Redis. `tests/run-outside` runs these.

mod admin;
mod agent;
mod apps;
mod builtin;
mod campaign;
mod client_calls;
mod console;
mod doctor;
mod drain;
mod estate;
mod full;
mod generator;
mod jobs;
mod kerberos;
mod lab;
mod monitoring;
mod redis;
mod rest;
mod run;
mod schema;
mod site;
