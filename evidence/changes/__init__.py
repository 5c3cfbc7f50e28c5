"""Deploys, flag flips and other changes that were reported to Tocsin."""
