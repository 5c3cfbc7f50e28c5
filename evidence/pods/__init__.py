"""Pods, as kube-state-metrics and cAdvisor show them."""
