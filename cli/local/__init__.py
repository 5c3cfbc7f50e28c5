"""Real servers run on this machine, for `tocsin up`, the demo and the tests."""
