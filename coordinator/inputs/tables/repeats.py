"""Several rows for one agent and round, which may be repeated readings or readings of different things."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Indices, Mask
from beliefwire.coordinator.inputs.tables.cells import are_values
from beliefwire.coordinator.inputs.tables.rounds import Rounds
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.protocol.errors import InputError, some

MOST_QUANTITIES = 30


def settle_repeats(
    table: Table, streams: Indices, rounds: Rounds, present: Mask, used: Collection[int], repeats: str | None
) -> bool:
    """Whether some agent has several rows in a round. `used` are the columns of names, times and values."""
    rows = np.flatnonzero(present)
    keys = (rounds.of_rows * (streams.max() + 1) + streams)[rows]
    ordered = np.sort(keys)
    if not (count := int((ordered[1:] == ordered[:-1]).sum())):
        return False
    if repeats == "refuse":
        raise InputError(f'{_pair(table, *_later_and_first(rows, keys))}, and observations.repeats is "refuse".')
    others = [c for c in range(table.width) if c not in used and (not table.names or table.names[c])]
    if repeats is None and others:
        same_time = (rounds.moments * (streams.max() + 1) + streams)[rows]
        _ask_if_told_apart(table, others, _later_and_first(rows, same_time), _later_and_first(rows, keys))
    table.notes.append(f"{count:,} row(s) have the agent and round of an earlier one, and all of them count")
    return True


def _later_and_first(rows: Indices, keys: Indices) -> tuple[Indices, Indices]:
    """The rows that repeat a key, and for each the first row that has it."""
    firsts = pd.Series(rows).groupby(keys, sort=False).transform("first").to_numpy()
    return rows[firsts != rows], firsts[firsts != rows]


def _ask_if_told_apart(
    table: Table, columns: list[int], same_time: tuple[Indices, Indices], same_round: tuple[Indices, Indices]
) -> None:
    """Any column tells rows of one time apart. Rows of different times differ anyway, so there it takes a few words."""
    found = []
    for column in columns:
        codes, distinct = table.text(column).factorize()
        is_few_words = (
            len(distinct) <= min(MOST_QUANTITIES, len(table) / 2)
            and not are_values(pd.Series(distinct)).any()
            and (codes[same_round[0]] != codes[same_round[1]]).mean() >= 0.25
        )
        later, first = same_round if is_few_words else same_time
        if (apart := codes[later] != codes[first]).any():
            found.append((not is_few_words, len(distinct), column, _pair(table, later[apart], first[apart]), distinct))
    if found:
        *_, column, pair, distinct = min(found, key=lambda entry: entry[:3])
        title = table.title(column).replace("'", '"')
        raise InputError(
            f"{pair}, and the column {table.title(column)} tells them apart ({some(distinct[:1000], 4)}). "
            f'Keep one kind with observations.where = {{ {title} = "{distinct[0]}" }}, '
            'or count them all with observations.repeats = "keep".'
        )


def _pair(table: Table, later: Indices, first: Indices) -> str:
    return f"{table.place(int(later[0]))} has the same agent and round as line {table.frame.index[first[0]]}"
