"""Times as users write them."""

import re
from typing import Any

SECONDS_IN = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
_TIME = re.compile(rf"\s*(\d*\.?\d+(?:e[+-]?\d+)?)\s*({'|'.join(SECONDS_IN)})\s*", re.IGNORECASE)


def seconds(time: Any) -> float:
    """The seconds in a time such as "500ms"."""
    match = _TIME.fullmatch(time) if isinstance(time, str) else None
    if not match or float(match[1]) > 1e12:
        raise ValueError(f'{time!r} is not a time. Write a number and a unit, as in "500ms" or "2s"')
    return float(match[1]) * SECONDS_IN[match[2].lower()]
