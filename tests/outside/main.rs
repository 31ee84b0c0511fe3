//! Plait against real outside parts: stock Hadoop, Spark and Redis. `tests/run-outside` runs these.

mod admin;
mod agent;
mod builtin;
mod client_calls;
mod estate;
mod full;
mod jobs;
mod kerberos;
mod lab;
mod redis;
mod rest;
mod run;
mod schema;
mod site;
