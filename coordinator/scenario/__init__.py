"""The scenario file: its schema, how it is read, and its per-agent values."""

from beliefwire.coordinator.scenario.schema import Scenario

__all__ = ["Scenario"]
