//! A small YARN client and application master that runs copies of a command.
