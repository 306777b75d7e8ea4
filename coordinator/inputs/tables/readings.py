"""Recorded observations, from a table in any of the three layouts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.cell_words import YES_NO_FAMILIES
from beliefwire.coordinator.inputs.names import Matcher
from beliefwire.coordinator.inputs.tables import layouts
from beliefwire.coordinator.inputs.tables.missing import suspected_codes
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.inputs.timeline import Timeline
from beliefwire.coordinator.scenario.observations import Recorded
from beliefwire.protocol.errors import InputError


@dataclass
class Readings:
    """One entry for each observation that is present."""

    table: Table
    names: list[str] | None  # None if the file's streams are known only by their order
    streams: int
    length: int  # in rounds
    missing: int
    agents: Indices
    rounds: Indices  # from 0
    values: Array
    rows: Indices  # of the table, for error messages
    timeline: Timeline | None
    has_repeats: bool  # whether a stream may have several entries in a round


def read_readings(options: Recorded, known: Sequence[str], family: str, symbols: Sequence[str] = ()) -> Readings:
    """`known` are the graph's names, if it has any yet."""
    if symbols and options.map:
        raise InputError("observations.map has no meaning beside model.symbols, which say what each word stands for.")
    spelling = layouts.Spelling(family in YES_NO_FAMILIES, symbols)
    layout = {"long": layouts.long, "columns": layouts.columns, "rows": layouts.rows}[options.layout]
    table, names, agents, values, rows, rounds, timeline, has_repeats = layout(options, Matcher(known), spelling)
    absent, count = np.isnan(values), values.shape[1] - len(options.covariates or ())
    if (partly := absent[:, :count].any(axis=1) != absent[:, :count].all(axis=1)).any():
        if family != "gaussian-vector":
            raise InputError(f"{table.place(int(rows[partly.argmax()]))}: some parts of the observation are missing.")
        values[absent & partly[:, None]], absent[partly] = np.inf, False  # NaN would mean that there is no reading.
    if options.covariates and (lacking := absent[:, count:].any(axis=1) & ~absent[:, 0]).any():
        first, absent[lacking] = table.place(int(rows[lacking.argmax()])), True
        table.notes.append(f"skipped {lacking.sum():,} reading(s) that lack a covariate, the first in {first}")
    streams, length, missing = int(agents.max()) + 1, int(rounds.max()) + 1, int(absent[:, 0].sum())
    if missing == len(values):
        raise InputError(f"{table.origin} holds no observations.")
    if options.names is not None:
        if names is not None:
            raise InputError(f"observations.names: {table.origin} names its agents itself, the first {names[0]!r}.")
        if not len(set(options.names)) == len(options.names) == streams:
            raise InputError(f"observations.names: {table.origin} needs {streams:,} different names.")
    present = ~absent[:, 0] if missing else slice(None)
    entries = agents[present], rounds[present], values[present], rows[present]
    readings = Readings(table, names or options.names, streams, length, missing, *entries, timeline, has_repeats)
    has_units = options.covariates or family == "gaussian-vector"  # Its columns cannot be compared with one another.
    for columns in np.hsplit(readings.values, values.shape[1] if has_units else 1):
        _question_codes(readings, columns, settled=options.missing is not None)
    return readings


def _question_codes(readings: Readings, columns: Array, settled: bool) -> None:
    """A suspected code that repeats is refused until `missing` settles it. Any other is reported."""
    width, values = columns.shape[1], columns.ravel()
    suspects = suspected_codes(values, readings.agents if width == 1 else readings.agents.repeat(width))
    codes, firsts, counts = np.unique(values[suspects], return_index=True, return_counts=True)
    if not len(codes):
        return
    listed = ", ".join(f"{code:.12g}" for code in codes)
    place = readings.table.place(int(readings.rows[suspects[firsts[counts.argmax()]] // width]))
    if counts.max() > 1 and not settled:
        raise InputError(
            f"{place}: {codes[counts.argmax()]:.12g} comes {counts.max():,} times, far outside the other values. "
            f"If it is a code for no reading, set observations.missing = [{listed}]. If it is data, set missing = []."
        )
    readings.table.notes.append(f"{listed} counted as data, far outside the other values ({place}); see `missing`")
