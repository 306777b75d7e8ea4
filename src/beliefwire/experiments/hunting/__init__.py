"""The search for faults that break a scenario."""
