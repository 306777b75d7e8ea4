"""Each agent's parameter under each hypothesis. It lies apart from its reader, which takes long to import."""

from typing import NamedTuple

from beliefwire.agent.arrays import Array

KEY = "model.parameters"


class ParameterTable(NamedTuple):
    origin: str
    agents: list[str] | None  # None if the rows are known only by their order, or hold for all
    hypotheses: list[str]
    symbols: list[str] | None
    values: Array  # by agent, hypothesis and part
    notes: list[str]
