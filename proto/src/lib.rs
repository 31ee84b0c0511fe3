//! Hadoop's messages, ids and site files, and Plait's control API.
