//! Plait end to end with nothing but Rust: its services in front of built-in and scripted sub-clusters.

mod amrmproxy;
mod apps;
mod builtin;
mod federation;
mod generator;
mod layers;
mod operator;
mod rest;
mod router;
mod run;
mod security;
mod simulate;
mod up;
