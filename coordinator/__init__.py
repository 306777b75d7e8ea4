"""Builds the network, injects observations and faults, and records the run. It takes no part in inference."""
