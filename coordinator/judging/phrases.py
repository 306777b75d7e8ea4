"""Numbers and counts as a verdict words them."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import Any

from beliefwire.protocol.errors import some

LISTED_PARTS = 8


def number(value: Any, scale: float | None = None) -> str:
    """With enough digits to show a difference of `scale`."""
    if isinstance(value, list):
        if scale and all(isinstance(part, float) for part in value) and scale <= 1e-14 * max(map(abs, value)):
            scale = None  # What is only rounding to the largest part is no reason for more digits in the others.
        return f"[{some((number(part, scale and min(scale, abs(part or scale))) for part in value), LISTED_PARTS)}]"
    if value is None or isinstance(value, str):
        return value or "unknown"
    if not value or (scale and abs(value) < 1e-9 * scale):  # rounding, as in a target of 2e-18
        return "0"
    size = floor(log10(abs(value)))
    digits = size - floor(log10(scale)) + 2 if scale and scale > 1e-14 * abs(value) else max(6, size + 4)
    return f"{value:,.{min(max(digits, 4), 15)}g}"


def in_full(hypothesis: Any) -> str:
    """Its name, or all the digits of its value."""
    if isinstance(hypothesis, list):
        return f"[{', '.join(map(in_full, hypothesis))}]"
    return hypothesis if isinstance(hypothesis, str) else f"{hypothesis:.15g}"


def percent(share: float, decimals: int = 0) -> str:
    """Only all is 100%, and only none is 0%."""
    gap = min(share, 1 - share)
    return f"{share:.{max(decimals, ceil(-log10(100 * gap) - 1e-9) if gap > 1e-12 else 0)}%}"


def count(amount: float, thing: str) -> str:
    return f"{amount:,.0f} {thing}{'s' * (round(amount) != 1)}"


def agents_named(names: Sequence[str]) -> str:
    return f"agent{'s' * (len(names) > 1)} {some(names)}"


def duration(seconds: float) -> str:
    return f"{round(seconds * 1000, 2):.3g} ms" if seconds < 1 else f"{seconds:,.1f} s"
