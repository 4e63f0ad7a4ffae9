//! Manages the whole life of Kubernetes nodes.
