//! Starts stock Hadoop, Redis and Plait on loopback for tests and benchmarks.
