//! The AMRMProxy: lets one application take containers from many sub-clusters.
