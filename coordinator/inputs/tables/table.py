"""A table's cells as names, numbers and rounds.

Cells stay text until a caller asks for numbers, so names keep their spelling, and every row keeps its line number for
error messages.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.tables import cells
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario.fields import Reads
from beliefwire.coordinator.scenario.text import suffix
from beliefwire.protocol.errors import InputError, suggest

TEXT = pd.StringDtype("pyarrow")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


class Table:
    """Rows of cells, with columns known by position until `margins.take_header` names them."""

    def __init__(self, origin: str, frame: Any, options: Reads, separator: str = "") -> None:
        self.origin, self.options, self.separator = origin, options, separator
        self.frame = frame.set_axis(range(frame.shape[1]), axis=1)
        self.names: list[str] | None = None
        self.comments = ""
        self.top_lines: list[str] = []
        self.notes: list[str] = []

    @property
    def width(self) -> int:
        return int(self.frame.shape[1])

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, row: int) -> str:
        return f"{self.origin}, {'line' if self.separator else 'row'} {self.frame.index[row]}"

    def row(self, row: int) -> list[str]:
        return [as_text(cell) for cell in self.frame.iloc[row]]

    def holds_values(self, row: int) -> Any:
        """Which of the row's cells could be observations, present or missing."""
        return cells.are_values(pd.Series(self.row(row), dtype=TEXT))

    def holds_numbers(self, row: int) -> Any:
        """As `holds_values`, but not where a cell is empty."""
        return self.holds_values(row) & [bool(cell) for cell in self.row(row)]

    def note_lookalikes(self, names: Sequence[str]) -> None:
        """They stay apart, since generated ids often differ only in case."""
        if len(set(map(str.lower, names))) < len(names):
            first = {name.lower(): name for name in reversed(names)}
            other = next(name for name in names if first[name.lower()] != name)
            self.notes.append(
                f"names that differ only in case are separate agents: {first[other.lower()]!r}, {other!r}"
            )

    def find(self, name: str) -> int | None:
        found = [column for column, known in enumerate(self.names or []) if fold(known) == fold(name)]
        if len(found) > 1 and (self.names or []).count(name) != 1:
            raise InputError(f"{self.origin} has more than one column named {name!r}.")
        return Matcher(self.names or []).find(name) if len(found) > 1 else next(iter(found), None)

    def column(self, name: str, key: str) -> int:
        if (column := self.find(name)) is None:
            hint = suggest(name, filter(None, self.names)) if self.names else "It has no header row."
            raise InputError(f"{key}: {self.origin} has no column {name!r}. {hint}")
        return column

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def text(self, column: int) -> Any:
        series = self.frame[column]
        return series if series.dtype == TEXT else series.map(as_text, na_action="ignore").astype(TEXT).fillna("")

    def labels(self, column: int) -> tuple[Indices, list[str]]:
        """Each row's number among the distinct names, and those names in order of first appearance."""
        codes, distinct = self.frame[column].factorize(use_na_sentinel=False)
        names = ["" if pd.isna(name) else as_text(name) for name in distinct.tolist()]
        if "" in names:
            raise InputError(
                f"{self.place(int((codes == names.index('')).argmax()))}: column {self.title(column)} is empty."
            )
        if not "".join(names).isascii():  # spellings that look the same are one name
            alike = [unicodedata.normalize("NFC", name).replace("\xa0", " ") for name in names]
            merged, distinct = pd.factorize(np.array(alike, object))
            return merged[codes], list(distinct)
        return codes, names

    def distinct_labels(self, column: int) -> list[str]:
        codes, names = self.labels(column)
        if len(names) < len(self):
            again = int((codes != np.arange(len(codes))).argmax())
            raise InputError(f"{self.place(again)}: {names[codes[again]]!r} has a row already.")
        return names

    def numbers(self, columns: Sequence[int], outcomes: bool = False) -> Array:
        """The columns side by side, with NaN for missing values."""
        parts = [self.frame[column] for column in columns]
        if all(map(pd.api.types.is_numeric_dtype, parts)):
            return np.column_stack([part.to_numpy(float, na_value=np.nan) for part in parts])
        stacked = pd.concat([self.text(column) for column in columns], ignore_index=True)
        with self._locating(columns, np.arange(len(self))):
            values = self._parse(stacked, outcomes)
        return values.reshape(len(columns), -1).T

    def _parse(self, text: Any, outcomes: bool = False) -> Array:
        workbook = suffix(Path(self.origin)) in WORKBOOKS
        return cells.numbers(text, self.options.decimal, self.separator == ";", outcomes, workbook)

    def attribute(self, column: int) -> Any:
        """Numbers if the whole column is, else text."""
        try:
            return self._parse(self.text(column))
        except cells.BadCell:
            return self.text(column).to_numpy(object)

    def order(self, column: int, day_first: bool | None) -> Indices:
        """Each row's rank among the column's distinct numbers or dates."""
        codes, distinct = self.labels(column)
        text = pd.Series(distinct, dtype=TEXT)
        with self._locating([column], np.unique(codes, return_index=True)[1]):
            if cells.are_values(text).mean() > 0.5 and not cells.are_dotted_dates(text):
                keys = self._parse(text)
                if np.isnan(keys).any():
                    raise cells.BadCell(int(np.isnan(keys).argmax()), "names no round")
            else:
                keys = cells.dates(text, day_first)
        return np.unique(keys, return_inverse=True)[1][codes]

    @contextmanager
    def _locating(self, columns: Sequence[int], rows: Indices) -> Iterator[None]:
        try:
            yield
        except cells.BadCell as bad:
            column, row = columns[bad.position // len(rows)], int(rows[bad.position % len(rows)])
            value = self.row(row)[column]
            raise InputError(f"{self.place(row)}, column {self.title(column)}: {value!r:.60} {bad}.") from None
