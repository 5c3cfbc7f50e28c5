"""Traces: where the requests behind an alert lose their time, fail or stop short."""
