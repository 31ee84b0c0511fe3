//! The Router: one ResourceManager interface in front of every sub-cluster.
