"""The values of one swept key, as the command line gives them."""

import re
from typing import Any

import numpy as np

from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.loading import parse_value
from beliefwire.protocol.errors import InputError

MOST_SETTINGS = 100_000
_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})(?::(\d{{1,18}})(:log)?)?")


def parse_values(text: str) -> list[Any]:
    """TOML values, bare words and ranges, between commas."""
    if isinstance(whole := parse_value(f"[{text}]"), list):
        return whole
    values, pieces = list[Any](), text.split(",")
    while pieces:  # Beside bare words, a quoted string, a list or a table runs on to the comma that completes it.
        word = pieces.pop(0)
        while word.lstrip().startswith(('"', "'", "[", "{")) and not isinstance(parse_value(f"[{word}]"), list):
            if not pieces:
                raise InputError(f"{word!r} is not a whole TOML value. Check its quotes and brackets.")
            word += f",{pieces.pop(0)}"
        values += _range(word.strip()) if re.match(rf"\s*{_NUMBER}\.\.", word) else [parse_value(word)]
    return values


def _range(word: str) -> list[float] | list[int]:
    """Both ends are included. The values are integers if all are whole."""
    found = _RANGE.fullmatch(word)
    first, last = (float(found[1]), float(found[2])) if found else (np.nan, np.nan)
    if not (found and "..." not in word and np.isfinite(last - first) and (found[3] or first % 1 == last % 1 == 0)):
        raise InputError(
            f"{word!r} is not a range. Write 1..9 for whole numbers, 0.1..0.5:5 for five evenly spaced values, "
            "or 0.001..1:4:log for four that are evenly spaced on a log axis."
        )
    count = int(found[3] or abs(last - first) + 1)
    limits.within(count, MOST_SETTINGS, f"The number of values in {word}")
    if not found[3]:
        start, end = (int(text) if text.lstrip("+-").isdigit() else int(float(text)) for text in found.group(1, 2))
        return list(range(start, end + 1) if start <= end else range(start, end - 1, -1))
    if count < 2 or first == last or (found[4] and min(first, last) <= 0):
        raise InputError(f"{word}: a range needs two different ends and two or more values, and `log` ends above 0.")
    # Rounding gives 0.3 in place of 0.30000000000000004, which nobody would find in the table.
    if found[4]:
        values = [float(f"{value:.12g}") for value in np.geomspace(first, last, count)]
    else:
        digits = 12 - int(np.log10(abs(last - first)))
        values = [round(value, digits) + 0.0 for value in np.linspace(first, last, count).tolist()]
    return list(map(int, values)) if all(value % 1 == 0 and abs(value) < 2**53 for value in values) else values
