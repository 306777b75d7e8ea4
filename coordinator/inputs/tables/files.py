"""Files and DataFrames to tables, for observations, edge lists and node tables alike.

CleverCSV finds the separator and pandas splits the text. DuckDB's reader and Python's csv.Sniffer are not used, since
both silently misread rows of uneven length and decimal commas.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd

from beliefwire.coordinator.inputs.formats import refuse_foreign
from beliefwire.coordinator.inputs.lines import without_comments
from beliefwire.coordinator.inputs.tables.headers import TOP_ROWS, drop_totals, find_header
from beliefwire.coordinator.inputs.tables.table import TEXT, Table
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.scenario.fields import Reads, refuse_idle
from beliefwire.coordinator.scenario.text import File, open_file
from beliefwire.protocol.errors import InputError, suggest

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
_TEXT_KEYS = ("encoding", "comment", "separator")


def read_table(source: Any, options: Reads, wanted: Sequence[int | str] = ()) -> Table:
    """A path, an opened file or a DataFrame. `wanted` columns pick the sheet of a workbook."""
    file = open_file(Path(source), options.member) if isinstance(source, str) else source
    if not isinstance(file, File):
        if not hasattr(file, "columns"):
            raise InputError("A networkx graph is no table. Give a file, a DataFrame or a numpy array.")
        refuse_idle(options, (*_TEXT_KEYS, "member"), "a DataFrame")
        table = _from_frame("the DataFrame", file, options)
    elif file.suffix in PARQUET:
        refuse_idle(options, _TEXT_KEYS, f"the Parquet file {file.origin}")
        with _unreadable(file.origin, "Parquet"):
            table = _from_frame(file.origin, pd.read_parquet(io.BytesIO(file.data)), options)
    elif file.suffix in JSON_LINES:
        refuse_idle(options, ("comment", "separator"), f"the JSON lines of {file.origin}")
        table = _from_json_lines(file, options)
    elif file.suffix in WORKBOOKS:
        refuse_idle(options, _TEXT_KEYS, f"the workbook {file.origin}")
        table = _from_workbook(file, options, wanted)
        drop_totals(table)
    else:
        refuse_foreign(file)
        table = _from_text(file.origin, file.text(options.encoding), options)
    if not len(table):
        raise InputError(f"{table.origin} is empty.")
    return table


def _from_text(origin: str, text: str, options: Reads) -> Table:
    refuse_idle(options, ["sheet"], f"{origin}, which is no workbook")
    text, comments, skipped = without_comments(text, options)
    if ";,," in text[: 1 << 16]:  # A file with semicolons that was saved again with commas has empty rows of both.
        text = re.sub(r"(?m)^[;,]+$", "", text)
    lines = enumerate(text[: 1 << 20].split("\n"), 1)
    top_lines = dict(islice(((number, line) for number, line in lines if line.strip(",;\t| ")), TOP_ROWS))
    if not (top := list(top_lines.values())):
        raise InputError(f"{origin} is empty{', but for comments' * bool(skipped)}.")
    separator = options.separator or _separator(top[len(top) // 3 :])  # titles would mislead it
    marks = r"[ \t]+" if separator == " " else re.escape(separator)
    width = 1 + max(len(re.findall(marks, line)) for line in top)
    with _unreadable(origin, "a table"):
        try:
            frame = _split(text, separator, width + 1)
        except pd.errors.ParserError:  # a later row is longer
            frame = _split(text, separator, 1 + max(len(re.findall(marks, line)) for line in text.split("\n")))
    table = Table(origin, _tidy(frame), options, separator)
    table.comments, table.top_lines = "\n".join(comments), top_lines
    table.may_have_comments = options.comment is None and ("#" in text or "%" in text)
    for comment in reversed(comments[-TOP_ROWS:]):
        titles = re.split(
            r"[ \t,]+" if separator == " " else marks, comment.strip().lstrip(options.comment or "#%").strip()
        )
        table.commented_rows.append([title.strip(' "') for title in titles])
    if skipped:
        table.notes.append(f"skipped {skipped:,} comment line(s) of {table.file_name}")
    drop_totals(table)
    return table


def _separator(lines: list[str]) -> str:
    lines = [line.strip(" ")[:2000] for line in lines]
    sample = re.sub(r" *([,;\t|]) *", r"\1", "\n".join(lines))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t| "))
    separator = (dialect and dialect.delimiter) or "\x1f"
    if separator == " ":  # The spaces may be inside the cells.
        # A comma between two digits may be a decimal mark, so it does not count.
        commas = all(re.search(r"[^\d\s],|,[^\d\s]", re.sub(r'"[^"]*"', "_", line)) for line in lines)
        return next((mark for mark in ";\t|" if all(mark in line for line in lines)), "," if commas else " ")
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
    if frame.empty or (frame.iloc[:, 0] != "").all():
        return frame
    return frame[(frame != "").any(axis=1).to_numpy(bool)]


def _from_frame(origin: str, frame: Any, options: Reads) -> Table:
    """The index becomes the first column, unless it merely numbers the rows."""
    refuse_idle(options, ("skip", "sheet"), origin)
    if frame.columns.nlevels > 1:
        raise InputError(f"{origin} has {frame.columns.nlevels} levels of column names. Keep one of them.")
    index, names = frame.index, [as_text(name).strip() for name in frame.columns]
    is_count = pd.api.types.is_integer_dtype(index) and (
        index.equals(pd.RangeIndex(len(index))) or not all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
    )
    levels = index.nlevels if any(index.names) or not is_count else 0
    frame = frame.reset_index(drop=not levels, allow_duplicates=True)
    table = Table(origin, frame.set_axis(range(1, len(frame) + 1)), options)
    for column in table.frame:
        if pd.api.types.is_timedelta64_dtype(table.frame[column]):
            table.frame[column] = table.frame[column].dt.total_seconds()
        elif not pd.api.types.is_numeric_dtype(table.frame[column]):
            table.frame[column] = table.frame[column].astype(TEXT).fillna("").str.strip()
    table.has_margins, table.first_number = False, 1 - levels
    if options.header is not False:
        table.names = [as_text(name).strip() for name in index.names[:levels]] + names
    return table


def _from_json_lines(file: File, options: Reads) -> Table:
    """pandas' own reader would turn some columns into dates by their names, and long ids into floats."""
    records = {}
    for number, line in enumerate(file.text(options.encoding).split("\n"), 1):
        if line.strip():
            try:
                records[number] = {**json.loads(line)}
            except (TypeError, ValueError, RecursionError):
                raise InputError(f"{file.origin}, line {number} is not one JSON object.") from None
    table = _from_frame(file.origin, pd.DataFrame(list(records.values()), dtype=object), options)
    table.frame.index = list(records)
    return table


def _from_workbook(file: File, options: Reads, wanted: Sequence[int | str]) -> Table:
    with _unreadable(file.origin, "a workbook"):
        data = io.BytesIO(file.data)
        sheets = pd.read_excel(data, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine")
    tables, skip = {}, options.skip or 0
    for name, sheet in sheets.items():
        sheet = sheet.astype(TEXT).set_axis(sheet.index + 1)
        sheet = sheet.iloc[skip:] if isinstance(skip, int) else sheet.drop(skip, errors="ignore")
        if not sheet.empty:
            tables[name] = Table(file.origin, _tidy(sheet), options)
            tables[name].is_workbook = True
    if not tables:
        raise InputError(f"{file.origin} is empty.")
    if options.sheet is not None:
        if options.sheet not in tables:
            raise InputError(f"{file.origin} has no sheet {options.sheet!r}. {suggest(options.sheet, tables)}")
        return tables[options.sheet]
    fitting = [name for name, table in tables.items() if find_header(table, wanted) is not None]
    name = next(iter(fitting or [name for name, table in tables.items() if min(table.frame.shape) > 1] or tables))
    if len(tables) > 1:
        tables[name].notes.append(f"read the sheet {name!r} of {tables[name].file_name}; `sheet` picks another")
    return tables[name]


@contextmanager
def _unreadable(origin: str, form: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each parser has its own errors
        raise InputError(f"{origin} cannot be read as {form}: {str(error).strip()}") from None
