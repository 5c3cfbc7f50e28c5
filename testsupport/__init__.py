"""The servers, stand-ins and drivers that tests and benchmarks share."""
