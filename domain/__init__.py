"""The vocabulary of Tocsin. No I/O."""
