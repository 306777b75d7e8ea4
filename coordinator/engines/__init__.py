"""Engines carry out a plan. Each is the subclass of `Engine` that the module of its name calls `ENGINE`."""

ENGINES = ("processes", "simulated", "array")
