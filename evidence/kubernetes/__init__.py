"""The cause of an alert, read from a Kubernetes cluster's own objects and logs."""
