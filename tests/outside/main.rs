//! Plait against real outside parts: stock Hadoop, Spark and Redis. `tests/run-outside` runs these.

mod full;
mod lab;
mod schema;
