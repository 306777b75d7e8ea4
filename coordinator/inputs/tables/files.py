"""Files and DataFrames to tables, for observations, edge lists and node tables alike.

CleverCSV finds the separator and pandas splits the text. DuckDB's reader and Python's csv.Sniffer are not used, since
both silently misread rows of uneven length and decimal commas.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd

from beliefwire.coordinator.inputs.tables.headers import TOP_ROWS, drop_totals, find_header
from beliefwire.coordinator.inputs.tables.table import TEXT, WORKBOOKS, Table
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario.fields import Reads
from beliefwire.coordinator.scenario.text import read_bytes, read_text, suffix
from beliefwire.protocol.errors import InputError, suggest

_COMMENT = re.compile(r'^[ \t]*(?:[#%](?:[ #%-].*)?|sep=.|\{".*\})$', re.MULTILINE)  # a JSON line counts as one


def read_table(source: Any, options: Reads, wanted: Sequence[str] = ()) -> Table:
    """A file or a DataFrame. `wanted` columns pick the sheet of a workbook."""
    if not isinstance(source, str):
        table = _from_frame("the DataFrame", source, options)
    elif suffix(Path(source)) in (".parquet", ".pq"):
        with _unreadable(source):
            table = _from_frame(source, pd.read_parquet(io.BytesIO(read_bytes(Path(source)))), options)
    elif suffix(Path(source)) in WORKBOOKS:
        table = _from_workbook(Path(source), options, wanted)
        drop_totals(table)
    else:
        table = from_text(source, read_text(Path(source)), options)
    if not len(table):
        raise InputError(f"{table.origin} is empty.")
    return table


def from_text(origin: str, text: str, options: Reads) -> Table:
    comments = "\n".join(_COMMENT.findall(text, 0, 1 << 16))
    text, skipped = _COMMENT.subn("", text) if comments or "\n#" in text else (text, 0)
    lines = text[: 1 << 20].split("\n")[:TOP_ROWS]
    top = [line for line in lines if line.strip(",;\t| ")]
    if not top:
        raise InputError(f"{origin} is empty.")
    separator = _separator(top[len(top) // 3 :])  # titles would mislead it
    marks = r"[ \t]+" if separator == " " else re.escape(separator)
    width = 1 + max(len(re.findall(marks, line)) for line in top)
    with _unreadable(origin):
        try:
            frame = _split(text, separator, width + 1)
        except pd.errors.ParserError:  # a later row is longer
            frame = _split(text, separator, 1 + max(len(re.findall(marks, line)) for line in text.split("\n")))
    table = Table(origin, _tidy(frame), options, separator)
    table.comments, table.top_lines = comments, lines
    if skipped:
        table.notes.append(f"skipped {skipped:,} comment line(s) of {Path(origin).name}")
    drop_totals(table)
    return table


def _separator(lines: list[str]) -> str:
    lines = [line.strip(" ")[:2000] for line in lines]
    sample = re.sub(r" *([,;\t|]) *", r"\1", "\n".join(lines))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t| "))
    separator = (dialect and dialect.delimiter) or "\x1f"
    if separator == " ":  # the spaces may be inside the cells
        return next((mark for mark in ";\t|" if all(mark in line for line in lines)), " ")
    if separator == "," and all(re.fullmatch(r"-?\d+(,\d+)?( +-?\d+(,\d+)?)+", line) for line in lines):
        return " "  # the commas are decimal marks
    return separator


def _split(text: str, separator: str, width: int) -> Any:
    padding = "_" + separator * (width - 1) if separator != " " else "_ " * width  # it fixes the width, as line 0
    return pd.read_csv(
        io.BytesIO(f"{padding}\n{text}".encode()),
        sep=r"\s+" if separator == " " else separator,
        header=None,
        dtype=TEXT,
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
            table.frame[column] = table.frame[column].astype(TEXT).fillna("").str.strip()
    table.names = names
    return table


def _from_workbook(path: Path, options: Reads, wanted: Sequence[str]) -> Table:
    data = io.BytesIO(read_bytes(path))
    with _unreadable(path):
        sheets = pd.read_excel(data, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine")
    tables = {
        name: Table(str(path), _tidy(sheet.astype(TEXT).set_axis(sheet.index + 1)), options)
        for name, sheet in sheets.items()
        if not sheet.empty
    }
    if not tables:
        raise InputError(f"{path} is empty.")
    if options.sheet is not None:
        if options.sheet not in tables:
            raise InputError(f"{path} has no sheet {options.sheet!r}. {suggest(options.sheet, tables)}")
        return tables[options.sheet]
    fitting = [name for name, table in tables.items() if find_header(table, wanted) is not None]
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
