"""Text cells as instants."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.coordinator.inputs.tables.cells import BadCell

_DOTTED_DATE = r"\d+\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d+"
_DOTTED_MONTHS = (r"(0?[1-9]|1[0-2])\.(19|20)\d\d", r"(19|20)\d\d\.([1-9]|1[0-2])")
_END_OF_DAY = r"(^|[ T])24([:.]00(?:[:.]00(?:\.0+)?)?(?:$|[^:.\d]))"
_CENTURY = np.timedelta64(36525, "D")
_DAY = np.timedelta64(1, "D")


class Ambiguous(BadCell):
    """A date that has two readings."""


def are_dotted(cells: Any) -> bool:
    """Whether they are dates that look like numbers, such as 1.2.2024, 10.2023 or 2023.10."""
    return bool(cells.str.fullmatch(_DOTTED_DATE).any() or any(cells.str.fullmatch(m).all() for m in _DOTTED_MONTHS))


def instants(cells: Any, date_format: str | None, day_first: bool | None, order_only: bool = False) -> Any:
    """In UTC, if they have a zone. With `order_only`, doubt about a date matters only if it changes the order."""
    late = (cells.str.replace(_END_OF_DAY, "", regex=True) != cells).to_numpy(bool)  # 24:00 is the next day's 00:00.
    if late.any():
        cells = cells.mask(late, cells[late].str.replace(_END_OF_DAY, lambda hour: f"{hour[1]}00{hour[2]}", regex=True))
    if date_format is not None:
        parsed = _checked(_convert(cells, date_format), f"does not fit date_format = {date_format!r}")
        return (_in_shortest_span(parsed) if "%y" in date_format else parsed) + late * _DAY
    if cells.str.match(r"\d{4}-\d\d-\d\d").all() and not (parsed := _convert(cells, "ISO8601")).isna().any():
        return _checked(parsed, "") + late * _DAY
    return _as_people_write(cells, day_first, order_only) + late * _DAY


def _as_people_write(cells: Any, day_first: bool | None, order_only: bool) -> Any:
    def differ(one: Any, other: Any) -> bool:
        return not np.array_equal(*(times.argsort(kind="stable") if order_only else times for times in (one, other)))

    cells = cells.str.replace(r"^([A-Za-z]{3})-(\d\d)$", r"1 \1 \2", regex=True)  # Excel's Jan-24 is a month
    cells = cells.str.replace(r"^(\d\d?)\.(\d{4})$", r"\2-\1", regex=True)
    cells = cells.str.replace(r"^(\d{4})\.(\d\d?)$", r"\1-\2", regex=True)
    if not order_only and (yearless := cells.str.fullmatch(r"\d\d?/\d\d?").to_numpy(bool)).any():
        raise Ambiguous(int(yearless.argmax()), "has no year. Set `date_format`")
    cells = cells.str.replace(r"^(\d\d?/\d\d?)$", r"\1/2000", regex=True)
    parts = cells.str.extract(r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}")
    first, second = (pd.to_numeric(parts[column]).to_numpy(float, na_value=0) for column in (0, 2))
    readings = [False]
    if first.any():
        usual = [True] if (parts[1] == ".").any() or (first > 12).any() else [False] if (second > 12).any() else []
        readings = [day_first] if day_first is not None else usual or [True, False]
        if len(readings) == 1 and (wrong := (second if readings[0] else first) > 12).any():
            raise BadCell(int(wrong.argmax()), "has its day and month the other way round. Set `date_format`")
    parsed = [_parse(cells, reading, first > 0) for reading in readings]
    if differ(parsed[0], parsed[-1]):
        position = int((parsed[0] != parsed[-1]).argmax())
        raise Ambiguous(position, "is ambiguous: it could be day/month or month/day. Set day_first = true or false")
    if first.any() and day_first is None:
        year_first = pd.to_datetime(cells, format="%y-%m-%d", errors="coerce").to_numpy()
        if not np.isnat(year_first).any() and differ(year_first, parsed[0]):
            raise Ambiguous(0, "could have its year first or last. Set `date_format`, or day_first if it is last")
    return parsed[0]


def _parse(cells: Any, day_first: bool, numeric: Any) -> Any:
    parsed = _convert(cells.mask(numeric), "mixed")
    if numeric.any():  # apart, since dayfirst would also turn year-month-day around
        others = _convert(cells.where(numeric), "mixed", day_first)
        parsed = others if numeric.all() else parsed.fillna(others)
    times = _checked(parsed, "is neither a number nor a date. If it is a date, set `date_format`")
    return times if cells.str.contains(r"\d{4}").any() else _in_shortest_span(times)


def _convert(cells: Any, form: str, day_first: bool = False) -> Any:
    with warnings.catch_warnings(action="ignore"):
        try:
            return pd.to_datetime(cells, format=form, utc=True, errors="coerce", dayfirst=day_first)
        except (ValueError, re.error) as error:
            raise BadCell(0, f"cannot be read with date_format = {form!r}: {error}") from None


def _checked(parsed: Any, problem: str) -> Any:
    if parsed.isna().any():
        raise BadCell(int(parsed.isna().to_numpy().argmax()), problem)
    return parsed.dt.tz_localize(None).to_numpy().astype("datetime64[us]")


def _in_shortest_span(times: Any) -> Any:
    """Years of two digits get their century from a fixed cut-off, which may fall inside the data."""
    ordered = np.sort(times)
    gaps = np.diff(ordered, append=ordered[0] + _CENTURY)
    return np.where(times > ordered[gaps.argmax()], times - _CENTURY, times)
