//! Hadoop IPC: client, server, SASL and tokens.
