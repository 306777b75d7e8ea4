"""From a table's columns of times to rounds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Indices
from beliefwire.coordinator.inputs.tables import cells, dates
from beliefwire.coordinator.inputs.tables.table import TEXT, Table
from beliefwire.coordinator.inputs.timeline import Timeline
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.fields import Timed, step_of
from beliefwire.protocol.errors import InputError

NUMBERS, DATES, ZONED_DATES, CLOCKS = "plain numbers", "dates without a zone", "dates with a zone", "times of day"
_CLOCK = r"([01]?\d|2[0-4])(:[0-5]\d(:[0-5]\d(\.\d+)?)?|\.[0-5]\d\.[0-5]\d)"
_ZONE = r".*\d:\d\d[\d:.]* ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)"


class Rounds(NamedTuple):
    of_rows: Indices  # from 0
    moments: Indices  # each row's rank among the distinct times, which `every` does not merge
    timeline: Timeline


class _Times(NamedTuple):
    """Row k has the time `values[codes[k]]`, so that each spelling is parsed once."""

    codes: Indices
    values: Any
    kind: str | None


def read_rounds(table: Table, options: Timed, section: str) -> Rounds:
    columns = [table.column(name, f"{section}.round") for name in options.round or []]
    codes, values, kind = _read_times(table, columns, options)
    distinct, ranks = np.unique(values, return_inverse=True)
    moments = ranks[codes]
    if options.every is None:
        return Rounds(moments, moments, Timeline(kind, None, distinct))
    step, problem = step_of(options.every), f"{section}.every: {table.origin} has"
    if kind is None:
        raise InputError(f'{problem} its times in several columns. Join them with a `date_format` such as "%Y %m %d".')
    if kind == NUMBERS and isinstance(options.every, str):
        raise InputError(
            f"{problem} plain numbers for times, whose unit is unknown. If they are seconds, set every = {step:.15g}. "
            "If they are dates, set `date_format`."
        )
    if kind != NUMBERS and not isinstance(options.every, str):
        raise InputError(f'{problem} {kind}, so give a unit, as in every = "{step:g}s".')
    if kind == NUMBERS:
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.floor(distinct / step + 2 * np.spacing(np.abs(distinct / step)))  # 0.3 / 0.1 falls short of 3.
    else:
        steps = distinct.astype(np.int64) // min(round(step * 1e6), 2**62)
    limits.within(np.nan_to_num(steps[-1] - steps[0] + 1, nan=np.inf), limits.ROUNDS, f"{problem} too many rounds")
    return Rounds((steps - steps[0]).astype(np.intp)[moments], moments, Timeline(kind, step, steps))


def _read_times(table: Table, columns: Sequence[int], options: Timed) -> _Times:
    if len(columns) == 1 or options.date_format is not None:
        return _one_time(table, columns, options)
    day = _one_time(table, columns[:1], options)
    if len(columns) == 2 and day.kind != NUMBERS and table.text(columns[1]).str.fullmatch(_CLOCK).all():
        codes, clocks = table.text(columns[1]).factorize()
        spelled = [clock if ":" in clock else clock.replace(".", ":") for clock in clocks]
        since_midnight = pd.to_timedelta([clock + ":00" * (clock.count(":") == 1) for clock in spelled]).to_numpy()
        times = day.values[day.codes] + since_midnight.astype("timedelta64[us]")[codes]
        return _Times(np.arange(len(table)), times, day.kind)
    ranks = np.zeros(len(table), dtype=np.intp)
    for part in (day, *(_one_time(table, [column], options) for column in columns[1:])):
        finer = np.unique(part.values, return_inverse=True)[1][part.codes]
        ranks = np.unique(ranks * (finer.max() + 1) + finer, return_inverse=True)[1]
    return _Times(ranks, np.arange(ranks.max() + 1), None)


def _one_time(table: Table, columns: Sequence[int], options: Timed) -> _Times:
    """The time in one column, or in several that `date_format` describes together."""
    joined = table.frame[columns[0]] if len(columns) == 1 else table.text(columns[0])
    for column in columns[1:]:
        joined = joined + " " + table.text(column)
    codes, distinct = joined.factorize(use_na_sentinel=False)
    text = pd.Series(distinct if distinct.dtype == TEXT else table.text(columns[0]).iloc[_firsts(codes)].array)
    try:
        return _Times(codes, *_parse(table, text, options))
    except cells.BadCell as bad:
        titles, place = " and ".join(map(table.title, columns)), table.place(int(_firsts(codes)[bad.position]))
        raise InputError(f"{place}, column {titles}: {text.iloc[bad.position]!r:.60} {bad}.") from None


def _firsts(codes: Indices) -> Indices:
    return pd.Series(codes).drop_duplicates().index.to_numpy()


def _parse(table: Table, text: Any, options: Timed) -> tuple[Any, str | None]:
    if (empty := (text == "").to_numpy(bool)).any():
        raise cells.BadCell(int(empty.argmax()), "is empty, and names no round")
    if options.date_format is None and cells.are_values(text).mean() > 0.5 and not dates.are_dotted(text):
        numbers = table.parse(text)
        if not (finite := np.isfinite(numbers)).all():
            raise cells.BadCell(int(finite.argmin()), "names no round")
        return numbers, NUMBERS
    kind = (
        ZONED_DATES if text.str.fullmatch(_ZONE).any() else CLOCKS if text.str.fullmatch(r"[\d:]+:.*").all() else DATES
    )
    try:
        return dates.instants(text, options.date_format, options.day_first), kind
    except dates.Ambiguous:
        if options.every is not None:
            raise
        return dates.instants(text, None, options.day_first, order_only=True), None
