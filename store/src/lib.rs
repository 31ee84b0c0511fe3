//! The shared state of a federation, in Redis or in one embedded file.
