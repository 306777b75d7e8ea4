"""Readings that the coordinator takes as they come."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.host.lines import STANDARD_INPUT
from beliefwire.agent.host.live_readings import LiveReadings
from beliefwire.agent.observations import Block
from beliefwire.coordinator.scenario.fields import refuse_idle
from beliefwire.coordinator.scenario.observations import Live, Table
from beliefwire.coordinator.sources.source import Demand, Source, Supplier
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError

LOG = "readings.csv"


def check_live_table(options: Table, moves: bool, notes: list[str]) -> None:
    refuse_idle(options, ("member", "sheet", "skip", "names", "columns"), "live readings, which are read line by line")
    if options.layout == "rows":
        raise InputError('observations.layout: live readings come in the layout "long" or "columns".')
    if options.round and moves:
        raise InputError("observations.round: a live reading is of the round in which it arrives. Leave this out.")
    notes += ["a live reading counts in the round in which it arrives, whatever observations.round says"] * bool(
        options.round
    )


def blank_sample(options: Table) -> Array | None:
    """For readings that cannot be seen first. It shows only their width, if they have several values."""
    width = len(options.value or ())
    return np.zeros((1, width)) if width > 1 else None


class Logged(Source):
    def __init__(self, demand: Demand, supplier: "LiveSupplier") -> None:
        super().__init__(demand)
        self._supplier = supplier

    @property
    def complete_round(self) -> int:
        return self._supplier.readings.complete_round

    def _make(self, first_round: int, rounds: int) -> Block:
        return self._supplier.readings.block(first_round).part(0, rounds)

    def starting_at(self, round_: int) -> Block:
        return self._make(round_, self._block_rounds)

    def batch(self, agent: int, first_round: int) -> m.Observations:
        return self._supplier.readings.batch(agent, first_round)


class LiveSupplier(Supplier):
    is_live = True
    readings: LiveReadings

    def __init__(self, options: Live, family: str, known_names: Sequence[str], symbols: Sequence[str]) -> None:
        super().__init__(options, family, known_names, symbols)
        self.sample = blank_sample(options)
        if (
            isinstance(name := options.file, str)
            and name != STANDARD_INPUT
            and (Path(name).is_dir() or not Path(name).exists())
        ):
            raise InputError(f"observations.file: there is no file or pipe {name} to follow.")

    def source(self, demand: Demand, notes: list[str]) -> Source:
        check_live_table(self.options, bool(demand.model.motion), notes)
        values, covariates = self.options.columns_of_reading
        if (len(values) or 1) + len(covariates) != demand.likelihood.width:
            raise InputError(
                f"observations.value: the family takes {demand.likelihood.width - len(covariates)} column(s)."
            )
        self._demand = demand
        return Logged(demand, self)

    def open(self, folder: Path, tell: Callable[[str], None]) -> LiveReadings:
        options = self.options.model_dump(exclude_none=True, exclude={"file"})
        self.readings = LiveReadings(options, self._demand.model, self._demand.names, folder / LOG, tell)
        return self.readings

    def replay_table(self, table: dict[str, Any]) -> dict[str, Any]:
        """The section that reads the log in place of the live input. It gives the columns by their numbers."""
        values, covariates = self.options.columns_of_reading
        columns = list(range(3, 3 + self._demand.likelihood.width))
        named = (
            len({*map(str.casefold, (*values, *covariates)), "round", "agent", "position"})
            == len(values + covariates) + 3
        )
        found = {"file": LOG, "round": [1], "every": 1, "agent": 2, "repeats": "keep", "missing": [], "header": True}
        found |= {"value": values if named and values else columns[: len(values) or 1], "separator": ",", "comment": ""}
        found |= {"covariates": covariates if named else columns[-len(covariates) :]} if covariates else {}
        return {key: table[key] for key in ("truth", "changes") if key in table} | found


SUPPLIER = LiveSupplier
