//! The policy document, and routing and splitting as pure functions.
