"""The ways in which Kubernetes fails. Each module reads a namespace, with no I/O."""
