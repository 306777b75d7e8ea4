"""What a table's text cells mean: numbers with either decimal mark, yes and no, and dates."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from beliefwire.agent.arrays import Array

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
OUTCOMES = {**dict.fromkeys(("true", "yes", "y", "t"), "1"), **dict.fromkeys(("false", "no", "n", "f"), "0")}
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_NUMBER_LIKE = "[+\\-\u2212]?[.,]?[0-9][0-9.,\u00a0\u202f' ]*(e[+-]?[0-9]+)?"
_DOTTED_DATE = r"\d+\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d+"
_DOTTED_MONTHS = (r"(0?[1-9]|1[0-2])\.(19|20)\d\d", r"(19|20)\d\d\.([1-9]|1[0-2])")
_CENTURY = np.timedelta64(36525, "D")


class BadCell(ValueError):
    def __init__(self, position: int, problem: str) -> None:
        super().__init__(problem)
        self.position = position


def are_values(cells: Any) -> Any:
    """Which cells could be observations, rather than names."""
    cells = cells.str.lower()
    return (cells.str.fullmatch(_NUMBER_LIKE) | cells.isin([*MISSING, "true", "false", "yes", "no"])).to_numpy(bool)


def numbers(cells: Any, decimal: str | None, semicolons: bool, outcomes: bool, workbook: bool = False) -> Array:
    """Floats, with NaN for a missing value. A workbook's true numbers have a point, whatever its text cells have."""
    if not pd.api.types.is_string_dtype(cells):
        return cells.to_numpy(float, na_value=np.nan)
    if semicolons and not decimal and _may_be_thousands(cells.iloc[:1000]) and _may_be_thousands(cells):
        position = int(cells.str.contains(".", regex=False).to_numpy(bool).argmax())
        raise BadCell(position, 'could have a decimal point or thousands. Set decimal = "." or ","')
    if decimal != ",":
        with suppress(pa.ArrowInvalid):
            return _cast(cells.mask(cells == ""))
    text = cells.str.normalize("NFKC").str.lower().str.replace("\u2212", "-")
    missing = text.isin(MISSING).to_numpy(bool)
    if outcomes:
        text = text.replace(OUTCOMES)
    mark = decimal or _decimal_mark(text, semicolons)
    if workbook:
        text = text.mask(text.str.fullmatch(_NUMBER), text.str.replace(".", mark))
    group = "[., ']".replace(mark, "")
    grouped = text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?")
    text = text.mask(grouped, text.str.replace(group, "", regex=True))
    valid = text.str.fullmatch(_NUMBER.replace(r"\.", f"[{mark}]")).to_numpy(bool) | missing
    if not valid.all():
        hint = ", and the file mixes decimal marks" if are_values(cells.iloc[[valid.argmin()]])[0] else ""
        raise BadCell(int(valid.argmin()), f"is not a number{hint}")
    return _cast(text.str.replace(",", ".").str.removeprefix("+").mask(missing))


def _may_be_thousands(cells: Any) -> bool:
    """Whether they are like 950 and 1.200."""
    dotted = cells.str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    whole = cells.str.fullmatch(r"-?\d{1,3}")
    return bool(dotted.any() and whole.any() and (dotted | whole | (cells == "")).all())


def _cast(text: Any) -> Array:
    return np.asarray(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False))


def _decimal_mark(text: Any, semicolons: bool) -> str:
    """A mark is the decimal one if some number has it where no separator of thousands could be."""
    proof = {}
    for mark, other in (".,", ",."):
        marked = text.str.fullmatch(rf"[+-]?[\d{other} ']*[{mark}]\d+(e[+-]?\d+)?")
        proof[mark] = int((marked & ~text.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}")).sum())
        proof[mark] += int(text.str.fullmatch(rf"[+-]?\d+([{other}]\d{{3}}){{2,}}").sum())
    if any(proof.values()):
        return max(proof, key=proof.__getitem__)
    doubtful = text.str.fullmatch(r"[+-]?\d+,\d{3}").to_numpy(bool)
    if doubtful.any() and not semicolons:
        raise BadCell(int(doubtful.argmax()), 'could have a decimal comma or thousands. Set decimal = "," or "."')
    return "," if doubtful.any() else "."


def are_dotted_dates(cells: Any) -> bool:
    """Whether they are dates that look like numbers, such as 1.2.2024, 10.2023 or 2023.10."""
    return bool(cells.str.fullmatch(_DOTTED_DATE).any() or any(cells.str.fullmatch(m).all() for m in _DOTTED_MONTHS))


def dates(cells: Any, day_first: bool | None) -> Any:
    """Instants that sort as the dates do. Doubt about day and month matters only if it changes the order."""
    cells = cells.str.replace(r"^([A-Za-z]{3})-(\d\d)$", r"1 \1 \2", regex=True)  # Excel's Jan-24 is a month
    cells = cells.str.replace(r"^(\d\d?)\.(\d{4})$", r"\2-\1", regex=True)
    cells = cells.str.replace(r"^(\d{4})\.(\d\d?)$", r"\1-\2", regex=True)
    cells = cells.str.replace(r"^(\d\d?/\d\d?)$", r"\1/2000", regex=True)
    parts = cells.str.extract(r"^(\d{1,2})([/.-])(\d{1,2})[/.-]\d{2,4}")
    first, second = (pd.to_numeric(parts[column]).to_numpy(float, na_value=0) for column in (0, 2))
    readings = [False]
    if first.any():
        usual = [True] if (parts[1] == ".").any() or (first > 12).any() else [False] if (second > 12).any() else []
        readings = [day_first] if day_first is not None else usual or [True, False]
        if len(readings) == 1 and (wrong := (second if readings[0] else first) > 12).any():
            raise BadCell(int(wrong.argmax()), "has its day and month the other way round")
    parsed = [_parse_dates(cells, reading, first > 0) for reading in readings]
    if not np.array_equal(parsed[0].argsort(kind="stable"), parsed[-1].argsort(kind="stable")):
        position = int((parsed[0] != parsed[-1]).argmax())
        raise BadCell(position, "is ambiguous: it could be day/month or month/day. Set day_first = true or false")
    if first.any() and day_first is None:
        year_first = pd.to_datetime(cells, format="%y-%m-%d", errors="coerce").to_numpy()
        if not np.isnat(year_first).any() and not np.array_equal(year_first.argsort(), parsed[0].argsort()):
            raise BadCell(
                0, "could have its year first or last. Write the year in full, or set day_first if it is last"
            )
    return parsed[0]


def _parse_dates(cells: Any, day_first: bool, numeric: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):
        parsed = pd.to_datetime(cells.mask(numeric), format="mixed", utc=True, errors="coerce")
        if numeric.any():  # apart, since dayfirst would also turn year-month-day around
            others = pd.to_datetime(cells.where(numeric), format="mixed", utc=True, errors="coerce", dayfirst=day_first)
            parsed = others if numeric.all() else parsed.fillna(others)
    if parsed.isna().any():
        raise BadCell(int(parsed.isna().to_numpy().argmax()), "is neither a number nor a date")
    instants = parsed.dt.tz_localize(None).to_numpy()
    return instants if cells.str.contains(r"\d{4}").any() else _in_shortest_span(instants)


def _in_shortest_span(instants: Any) -> Any:
    """Years of two digits get their century from a fixed cut-off, which may fall inside the data."""
    ordered = np.sort(instants)
    gaps = np.diff(ordered, append=ordered[0] + _CENTURY)
    return np.where(instants > ordered[gaps.argmax()], instants - _CENTURY, instants)
