"""The one table reader, for observations, edge lists and node tables.

CleverCSV finds the separator and pandas splits the text. DuckDB's reader and Python's csv.Sniffer were tried too, and
both silently misread rows of uneven length and decimal commas. Cells stay text until a caller asks for numbers, so
names keep their spelling, and every row keeps its line number for error messages.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pandas as pd

from beliefwire.agent.arrays import Array, Indices
from beliefwire.coordinator.inputs import cells
from beliefwire.coordinator.inputs.names import Matcher, fold
from beliefwire.coordinator.inputs.text import read_bytes, read_text, suffix
from beliefwire.coordinator.scenario.schema import Reads
from beliefwire.coordinator.scenario.values import as_text
from beliefwire.protocol.errors import InputError, suggest

TOP_ROWS = 60  # where titles and the header are looked for
_TEXT = pd.StringDtype("pyarrow")
_COMMENT = re.compile(r'^[ \t]*(?:[#%](?:[ #%-].*)?|sep=.|\{".*\})$', re.MULTILINE)  # a JSON line counts as one
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_SUMMARY = re.compile(r"(grand )?totals?:?|(sum|mean|average):?")
_DOTTED_DATE = r"\d+\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d+"
_MONTH_AND_YEAR = r"(0?[1-9]|1[0-2])\.(19|20)\d\d"


class Table:
    """Rows of cells, with columns known by position until `take_header` names them."""

    def __init__(self, origin: str, frame: Any, options: Reads, separator: str = "") -> None:
        self.origin, self._options, self._separator = origin, options, separator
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
        return f"{self.origin}, {'line' if self._separator else 'row'} {self.frame.index[row]}"

    def row(self, row: int) -> list[str]:
        return [as_text(cell) for cell in self.frame.iloc[row]]

    def holds_values(self, row: int) -> Any:
        return cells.are_values(pd.Series(self.row(row), dtype=_TEXT))

    def find_header(self, wanted: Sequence[str]) -> int | None:
        """The first row that has all of these names."""
        needed = set(map(fold, wanted))
        rows = range(min(len(self), TOP_ROWS) if needed else 0)
        return next((row for row in rows if needed <= set(map(fold, self.row(row)))), None)

    def take_header(
        self, looks_like_one: Callable[[], bool], wanted: Sequence[str] = (), least: int = 0, ragged: bool = False
    ) -> None:
        """Drop any titles, and name the columns if there is a header.

        A row of `least` cells is never a title. Only `ragged` rows may be longer than the header.
        """
        if self.names is not None:
            return
        found = None if self._options.header is False else self.find_header(wanted)
        self._drop_top(self._count_titles(least) if found is None else found)
        header = self._options.header
        if found is not None or (looks_like_one() if header is None else header):
            line = "".join(self.top_lines[self.frame.index[0] - 1 :][:1])
            self.names, self.frame = self.row(0), self.frame.iloc[1:]
            if line and not (ragged or self.names[-1] or line.rstrip(" ").endswith(self._separator)):
                raise InputError(
                    f"{self.place(int((self.text(self.width - 1) != '').argmax()))} has more cells than the header. "
                    f"Name every column, and put quotes around any number or name with {self._separator!r} in it."
                )
            self._drop_units()
        if not len(self):
            raise InputError(f"{self.origin} has a header but no rows.")

    def _drop_units(self) -> None:
        """A row of units has no name in its first cell, no digits but exponents, and words above numbers."""
        if len(self) > 1 and re.fullmatch(r"-?|\[.*\]|\(.*\)", (row := self.row(0))[0]):
            words, numbers = ~self.holds_values(0), self.holds_values(1) & [bool(cell) for cell in self.row(1)]
            if (words & numbers)[1:].any() and not any(re.search(r"(?<![\w^])(?<!\w-)\d", cell) for cell in row):
                self.notes.append(f"skipped the units in {self.place(0)}")
                self.frame = self.frame.iloc[1:]

    def drop_totals(self) -> None:
        """Drop last rows that have only numbers beside a word such as Total, which no other row has."""
        while len(self) > 2:
            row = self.row(-1)
            column = next(column for column, cell in enumerate(row) if cell)
            if not (_SUMMARY.fullmatch(fold(row[column])) and self.holds_values(-1)[column + 1 :].all()):
                return
            if (self.text(column) == row[column]).sum() > 1:
                return
            self.notes.append(f"skipped {row[column]!r} in {self.place(-1)}")
            self.frame = self.frame.iloc[:-1]

    def drop_total_columns(self, keep: Callable[[str], bool] = lambda _: False) -> None:
        """For a table whose columns are all agents or all rounds."""
        while self.names and self.width > 2 and _SUMMARY.fullmatch(fold(self.names[-1])) and not keep(self.names[-1]):
            self.notes.append(f"skipped the column {self.names.pop()!r} of {Path(self.origin).name}")
            self.frame = self.frame.iloc[:, :-1]

    def note_lookalikes(self, names: Sequence[str]) -> None:
        """They stay apart, since generated ids often differ only in case."""
        if len(set(map(str.lower, names))) < len(names):
            first = {name.lower(): name for name in reversed(names)}
            other = next(name for name in names if first[name.lower()] != name)
            self.notes.append(
                f"names that differ only in case are separate agents: {first[other.lower()]!r}, {other!r}"
            )

    def _count_titles(self, least: int) -> int:
        filled = (self.frame.iloc[:TOP_ROWS] != "").sum(axis=1).to_numpy()
        usual = np.median(filled)
        for row in range(len(filled) - 1):
            first, *rest = self.row(row)
            words_only = first and not (self.holds_values(row) & [bool(cell) for cell in (first, *rest)]).any()
            sparse = filled[row] < (least or usual) or (filled[row] == 1 < filled.max())
            sentence = self._separator == " " and filled[row] > filled[row + 1 :].max() and row + 2 < len(filled)
            if not ((words_only and sparse) or (sentence and not self.holds_values(row)[0])):
                return row
        return len(filled) - 1

    def _drop_top(self, rows: int) -> None:
        if rows:
            self.notes.append(f"skipped {rows} title row(s) at the top of {Path(self.origin).name}")
        frame = self.frame.iloc[rows:]
        used = [column for column in frame if (frame[column] != "").any()]
        frame = frame.loc[:, used[0] : used[-1]]
        self.frame = frame.set_axis(range(frame.shape[1]), axis=1)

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
        return series if series.dtype == _TEXT else series.map(as_text, na_action="ignore").astype(_TEXT).fillna("")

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
        workbook = suffix(Path(self.origin)) in _WORKBOOKS
        return cells.numbers(text, self._options.decimal, self._separator == ";", outcomes, workbook)

    def attribute(self, column: int) -> Any:
        """Numbers if the whole column is, else text."""
        try:
            return self._parse(self.text(column))
        except cells.BadCell:
            return self.text(column).to_numpy(object)

    def order(self, column: int, day_first: bool | None) -> Indices:
        """Each row's rank among the column's distinct numbers or dates."""
        codes, distinct = self.labels(column)
        text = pd.Series(distinct, dtype=_TEXT)
        with self._locating([column], np.unique(codes, return_index=True)[1]):
            dotted = text.str.fullmatch(_DOTTED_DATE).any() or text.str.fullmatch(_MONTH_AND_YEAR).all()
            if cells.are_values(text).mean() > 0.5 and not dotted:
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


def read_table(source: Any, options: Reads, wanted: Sequence[str] = ()) -> Table:
    """A file or a DataFrame. `wanted` columns pick the sheet of a workbook."""
    if not isinstance(source, str):
        table = _from_frame("the DataFrame", source, options)
    elif suffix(Path(source)) in (".parquet", ".pq"):
        with _unreadable(source):
            table = _from_frame(source, pd.read_parquet(io.BytesIO(read_bytes(Path(source)))), options)
    elif suffix(Path(source)) in _WORKBOOKS:
        table = _from_workbook(Path(source), options, wanted)
        table.drop_totals()
    else:
        table = from_text(source, read_text(Path(source)), options)
    if not len(table):
        raise InputError(f"{table.origin} is empty.")
    return table


def from_text(origin: str, text: str, options: Reads) -> Table:
    comments = "\n".join(_COMMENT.findall(text, 0, 1 << 16))
    if comments or "\n#" in text:
        text = _COMMENT.sub("", text)
    lines = text[: 1 << 20].split("\n")[:TOP_ROWS]
    top = [line for line in lines if line.strip(",;\t| ")]
    if not top:
        raise InputError(f"{origin} is empty.")
    body = "\n".join(line.strip(" ")[:2000] for line in top[len(top) // 3 :])  # titles would mislead it
    dialect = clevercsv.Sniffer().sniff(re.sub(r" *([,;\t|]) *", r"\1", body), delimiters=list(",;\t| "))
    separator = (dialect and dialect.delimiter) or "\x1f"
    if separator == " " and (shared := [mark for mark in ";\t|" if all(mark in line for line in body.split("\n"))]):
        separator = shared[0]  # the spaces are inside the cells
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+)?( +-?\d+(,\d+)?)+", line) for line in body.split("\n")):
        separator = " "  # the commas are decimal marks
    marks = r"[ \t]+" if separator == " " else re.escape(separator)
    width = 1 + max(len(re.findall(marks, line)) for line in top)
    with _unreadable(origin):
        try:
            frame = _split(text, separator, width + 1)
        except pd.errors.ParserError:  # a later row is longer
            frame = _split(text, separator, 1 + max(len(re.findall(marks, line)) for line in text.split("\n")))
    table = Table(origin, _tidy(frame), options, separator)
    table.comments, table.top_lines = comments, lines
    table.drop_totals()
    return table


def _split(text: str, separator: str, width: int) -> Any:
    padding = "_" + separator * (width - 1) if separator != " " else "_ " * width  # it fixes the width, as line 0
    return pd.read_csv(
        io.BytesIO(f"{padding}\n{text}".encode()),
        sep=r"\s+" if separator == " " else separator,
        header=None,
        dtype=_TEXT,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=separator != "\t",
        quoting=csv.QUOTE_MINIMAL,
    ).iloc[1:]


def _tidy(frame: Any) -> Any:
    """Without stray spaces and empty rows."""
    frame = pd.DataFrame({column: frame[column].fillna("").str.strip() for column in frame})
    return frame[(frame != "").any(axis=1).to_numpy(bool)]


def _from_frame(origin: str, frame: Any, options: Reads) -> Table:
    if any(frame.index.names):
        frame = frame.reset_index()
    names = [as_text(name).strip() for name in frame.columns]
    table = Table(origin, frame.set_axis(range(1, len(frame) + 1)), options)
    for column in table.frame:
        if not pd.api.types.is_numeric_dtype(table.frame[column]):
            table.frame[column] = table.frame[column].astype(_TEXT).fillna("").str.strip()
    table.names = names
    return table


def _from_workbook(path: Path, options: Reads, wanted: Sequence[str]) -> Table:
    data = io.BytesIO(read_bytes(path))
    with _unreadable(path):
        sheets = pd.read_excel(data, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine")
    tables = {
        name: Table(str(path), _tidy(sheet.astype(_TEXT).set_axis(sheet.index + 1)), options)
        for name, sheet in sheets.items()
        if not sheet.empty
    }
    if not tables:
        raise InputError(f"{path} is empty.")
    if options.sheet is not None:
        if options.sheet not in tables:
            raise InputError(f"{path} has no sheet {options.sheet!r}. {suggest(options.sheet, tables)}")
        return tables[options.sheet]
    fitting = [name for name, table in tables.items() if table.find_header(wanted) is not None]
    name = next(iter(fitting or [name for name, table in tables.items() if min(table.frame.shape) > 1] or tables))
    if len(tables) > 1:
        tables[name].notes.append(f"read the sheet {name!r} of {path.name}; `sheet` picks another")
    return tables[name]


@contextmanager
def _unreadable(origin: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each parser has its own errors
        raise InputError(f"{origin} cannot be read: {str(error).strip()}") from None
