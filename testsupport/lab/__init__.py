"""Faults on a real Kubernetes node, with Tocsin's reports scored and their first steps run."""
