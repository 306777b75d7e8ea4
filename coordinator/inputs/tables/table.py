"""A table's cells as names and numbers.

Cells stay text until a caller asks for numbers, so names keep their spelling, and every row keeps its line number for
error messages.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.tables import cells
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario.fields import Reads
from beliefwire.protocol.errors import InputError, some, suggest

TEXT = pd.StringDtype("pyarrow")
_SAVED_AS_FLOAT = re.compile(r"\d\.\d{6,}e\+\d\d")  # numpy.savetxt writes even whole numbers so.


def fold_title(title: str) -> str:
    """A header may be written as a comment, so the mark is no part of its first title."""
    return fold(title).lstrip("# ") or fold(title)


class Table:
    """Rows of cells, with columns known by position until `headers.take_header` names them."""

    def __init__(self, origin: str, frame: Any, options: Reads, separator: str = "") -> None:
        self.origin, self.options, self.separator = origin, options, separator
        self.frame = frame.set_axis(range(frame.shape[1]), axis=1)
        self.names: list[str] | None = None
        self.has_margins = True  # A DataFrame has no titles to skip and no header to find.
        self.is_workbook = False
        self.first_number = 1  # the number by which users know column 0
        self.codes: Mapping[str, float] = {}  # what certain cells stand for, by their text in lower case
        self.comments = ""
        self.may_have_comments = False  # among its rows
        self.commented_rows: list[list[str]] = []  # the cells of the comments above the rows, the nearest first
        self.top_lines: dict[int, str] = {}
        self.notes: list[str] = []

    @property
    def width(self) -> int:
        return int(self.frame.shape[1])

    @property
    def file_name(self) -> str:
        return Path(self.origin).name

    def __len__(self) -> int:
        return len(self.frame)

    def place(self, row: int) -> str:
        return f"{self.origin}, {'line' if self.separator else 'row'} {self.frame.index[row]}"

    def row(self, row: int) -> list[str]:
        return ["" if cell is pd.NA else as_text(cell) for cell in self.frame.iloc[row]]

    def holds_values(self, row: int) -> Any:
        """Which of the row's cells could be observations, present or missing."""
        text = pd.Series(self.row(row), dtype=TEXT)
        return cells.are_values(text) | text.str.lower().isin(list(self.codes)).to_numpy(bool)

    def holds_numbers(self, row: int) -> Any:
        """As `holds_values`, but not where a cell is empty."""
        return self.holds_values(row) & [bool(cell) for cell in self.row(row)]

    def keep_rows(self, rows: Mask) -> None:
        self.frame = self.frame[rows]

    def drop_columns(self, columns: Collection[int]) -> None:
        kept = [column for column in range(self.width) if column not in columns]
        self.frame = self.frame[kept].set_axis(range(len(kept)), axis=1)
        self.names = self.names and [self.names[column] for column in kept]

    def note_lookalikes(self, names: Sequence[str]) -> None:
        """They stay apart, since generated ids often differ only in case."""
        if len(set(map(str.lower, names))) < len(names):
            first = {name.lower(): name for name in reversed(names)}
            other = next(name for name in names if first[name.lower()] != name)
            self.notes.append(
                f"names that differ only in case are separate agents: {first[other.lower()]!r}, {other!r}"
            )

    def find(self, name: str) -> int | None:
        wanted = fold_title(name)
        found = [column for column, known in enumerate(self.names or []) if fold_title(known) == wanted]
        if len(found) > 1 and (self.names or []).count(name) != 1:
            raise InputError(f"{self.origin} has more than one column named {name!r}.")
        return Matcher(self.names or []).find(name) if len(found) > 1 else next(iter(found), None)

    def column(self, wanted: int | str, key: str) -> int:
        """By its name, or by its number from 1."""
        named = self.find(str(wanted))
        if isinstance(wanted, int) and wanted > 0 and 0 <= (numbered := wanted - self.first_number) < self.width:
            if named not in (None, numbered):
                raise InputError(
                    f"{key}: in {self.origin}, {wanted} is the name of one column and the number of another, "
                    f"{self.title(numbered)}. Give the name of the one that you mean, in quotes."
                )
            return numbered
        if named is not None:
            return named
        if wanted == "index" and self.first_number == 0:  # of a DataFrame
            return 0
        if isinstance(wanted, int):
            hint = f"Its columns are numbered {max(1, self.first_number)} to {self.first_number + self.width - 1}."
        elif self.names:
            hint = suggest(wanted, filter(None, self.names))
            hint += " If those are not its header, set `skip`, `comment` or `separator`." * bool(self.separator)
        else:
            hint = "It has no header row, so give columns by their numbers, from 1."
        raise InputError(f"{key}: {self.origin} has no column {wanted!r}. {hint}")

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names and self.names[column] else str(column + self.first_number)

    def text(self, column: int) -> Any:
        series = self.frame[column]
        return series if series.dtype == TEXT else series.map(as_text, na_action="ignore").astype(TEXT).fillna("")

    def labels(self, column: int, remedy: str = "") -> tuple[Indices, list[str]]:
        """Each row's number among the distinct names, and those names in order of first appearance."""
        codes, distinct = self.frame[column].factorize(use_na_sentinel=False)
        names = distinct.tolist()
        if distinct.dtype != TEXT:
            names = ["" if pd.isna(name) else as_text(name) for name in names]
        if "" in names:
            place = self.place(int((codes == names.index("")).argmax()))
            raise InputError(f"{place}: column {self.title(column)} is empty. {remedy}".strip())
        if all(map(_SAVED_AS_FLOAT.fullmatch, names)):
            alike = [as_text(float(name)) for name in names]
        elif not "".join(names).isascii():  # spellings that look the same are one name
            alike = [unicodedata.normalize("NFC", name).replace("\xa0", " ") for name in names]
        else:
            return codes, names
        merged, distinct = pd.factorize(np.array(alike, object))
        return merged[codes], list(distinct)

    def distinct_labels(self, column: int, key: str) -> list[str]:
        """`key` is the one that picks another column of names."""
        codes, names = self.labels(column)
        if len(names) < len(self):
            again = int((codes != np.arange(len(codes))).argmax())
            raise InputError(
                f"{self.place(again)}: {names[codes[again]]!r} has a row already. "
                f"If the names are not in column {self.title(column)}, set {key}."
            )
        return names

    def numbers(self, columns: Sequence[int], outcomes: bool = False, remedy: str = "") -> Array:
        """The columns side by side, with NaN for missing values. `remedy` says what to do about a word among them."""
        parts = [self.frame[column] for column in columns]
        if all(map(pd.api.types.is_numeric_dtype, parts)):
            return self._decoded(np.column_stack([part.to_numpy(float, na_value=np.nan) for part in parts]))
        stacked = pd.concat([self.text(column) for column in columns], ignore_index=True)
        with self._locating(columns, remedy):
            if not self.codes:
                return self.parse(stacked, outcomes).reshape(len(columns), -1).T
            lowered = stacked.str.lower()
            coded = lowered.isin(list(self.codes)).to_numpy(bool)
            values = self._decoded(self.parse(stacked.mask(coded, ""), outcomes))
        values[coded] = lowered[coded].map(self.codes).to_numpy(float, na_value=np.nan)
        return values.reshape(len(columns), -1).T

    def symbols(self, columns: Sequence[int], symbols: Sequence[str]) -> Array:
        """As `numbers`, but of each cell's place among the symbols."""
        codes, distinct = pd.concat([self.text(column) for column in columns], ignore_index=True).factorize()
        known, meanings = Matcher(symbols), np.full(len(distinct), np.nan)
        with self._locating(columns, ""):
            for code, cell in enumerate(distinct):
                spelling = as_text(float(cell)) if _SAVED_AS_FLOAT.fullmatch(cell) else cell
                if (found := known.find(spelling)) is not None:
                    meanings[code] = found
                elif not {cell.lower(), spelling.removesuffix(".0")} & {*cells.MISSING, *self.codes}:
                    problem = f"is not among model.symbols ({some(symbols)}) or observations.missing"
                    raise cells.BadCell(int((codes == code).argmax()), problem)
        return meanings[codes].reshape(len(columns), -1).T

    def _decoded(self, values: Array) -> Array:
        """A code that is a number counts however it is spelled, and also after a trip through 32 bits."""
        decoded = values.copy() if self.codes else values
        for text, meaning in self.codes.items():
            with suppress(ValueError), np.errstate(over="ignore"):
                decoded[(values == float(text)) | (values == float(np.float32(text)))] = meaning
        return decoded

    def parse(self, text: Any, outcomes: bool = False) -> Array:
        return cells.numbers(text, self.options.decimal, self.separator == ";", outcomes, self.is_workbook)

    def attribute(self, column: int) -> Any:
        """Numbers if the whole column is, else text."""
        try:
            return self.parse(self.text(column))
        except cells.BadCell:
            return self.text(column).to_numpy(object)

    @contextmanager
    def _locating(self, columns: Sequence[int], remedy: str) -> Iterator[None]:
        """Say where a bad cell is, among these columns laid end to end."""
        try:
            yield
        except cells.BadCell as bad:
            column, row = columns[bad.position // len(self)], bad.position % len(self)
            problem = f"{self.place(row)}, column {self.title(column)}: {self.row(row)[column]!r:.60} {bad}."
            raise InputError(f"{problem} {remedy * isinstance(bad, cells.NotNumber)}".strip()) from None
