"""Plots of a sweep: one metric against a swept key, or against the round."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from beliefwire.analysis.plots.intervals import MOST_POINTS, draw_interval, fit_log_axis, mean_with_interval, of_errors
from beliefwire.analysis.plots.style import HUES, finish, literal
from beliefwire.analysis.stored_sweep import StoredSweep
from beliefwire.protocol.errors import InputError, suggest

DASHES, MARKERS = ("-", "--", ":", "-."), "os^D"
MOST_LINES = len(HUES) * len(DASHES)
MOST_TICKS = 8
ERRORS = "error_probability"


def plot_final(sweep: StoredSweep, ax: Axes, metric: str, key: str | None) -> pd.DataFrame:
    counts = sweep.table[sweep.keys].nunique()
    key = key or max(sweep.keys, key=lambda name: (counts[name] > 1 and _is_numeric(sweep.table[name]), counts[name]))
    if key not in sweep.keys:
        raise InputError(f"{key!r} was not swept. {suggest(key, sweep.keys)}")
    if metric == ERRORS:
        numbers = of_errors(sweep.network_errors).drop_duplicates(sweep.keys, keep="last")
    else:
        numbers = mean_with_interval(sweep.table, sweep.keys, metric)
    values, others = numbers[key].unique(), [name for name in sweep.keys if name != key and counts[name] > 1]
    is_numeric, lines = _is_numeric(numbers[key]), list(_lines(numbers, others))
    for place, (rows, style, marker) in enumerate(lines):
        if is_numeric:
            rows = rows.sort_values(key)
            draw_interval(
                ax, rows[key], rows, **style, marker=marker if len(values) <= MOST_POINTS else "", markersize=4
            )
        else:
            x = pd.Index(values).get_indexer(rows[key]) + 0.5 * ((place + 0.5) / len(lines) - 0.5)
            draw_interval(ax, x, rows, as_bars=True, **style | {"linestyle": ""}, marker=marker, markersize=5)
    if is_numeric:
        _scale_axis(ax, np.sort(values))
    else:
        labels = list(map(literal, values))
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, labels)) * len(labels) > 56 else {}
        ax.set_xticks(range(len(values)), labels, **slant)
        ax.set_xlim(-0.5, len(values) - 0.5)
    return _finished(ax, numbers, metric, literal(key), "final ")


def plot_rounds(sweep: StoredSweep, ax: Axes, metric: str, key: str | None) -> pd.DataFrame:
    if key is not None:
        raise InputError('Only the plot "final" takes a key.')
    if metric == ERRORS:
        numbers = of_errors(sweep.network_errors)
    else:
        numbers = mean_with_interval(sweep.curves.query("round > 0"), [*sweep.keys, "round"], metric)
    for rows, style, _ in _lines(numbers, [name for name in sweep.keys if numbers[name].nunique() > 1]):
        draw_interval(ax, rows["round"], rows, **style)
    return _finished(ax, numbers, metric, "round", "")


PLOTS = {"final": plot_final, "rounds": plot_rounds}


def draw(sweep: StoredSweep, kind: str, ax: Axes, metric: str | None = None, key: str | None = None) -> pd.DataFrame:
    if kind not in PLOTS:
        raise InputError(f"A sweep has no plot {kind!r}. {suggest(kind, PLOTS)}")
    measured = sweep.table.drop(columns=sweep.keys, errors="ignore").select_dtypes("number").dropna(axis=1, how="all")
    metric = metric or next((name for name in (ERRORS, "share_right", "error") if name in measured), "error")
    if metric not in measured or (kind == "rounds" and metric not in [*sweep.curves, ERRORS]):
        raise InputError(f"This sweep has no {metric!r} to show in the plot {kind!r}. {suggest(metric, measured)}")
    return PLOTS[kind](sweep, ax, metric, key)


def _is_numeric(values: pd.Series) -> bool:
    return bool(values.dtype.kind in "iuf" and np.isfinite(values).all())


def _lines(numbers: pd.DataFrame, keys: list[str]) -> Iterator[tuple[pd.DataFrame, dict[str, Any], str]]:
    """The rows, the style and the marker of a line for each combination of the keys' values."""
    groups = list(numbers.groupby(keys, sort=False, dropna=False)) if keys else [((), numbers)]
    if len(groups) > MOST_LINES:
        raise InputError(f"The figure would need {len(groups):,} lines, and has room for {MOST_LINES}.")
    counts = [numbers[key].nunique(dropna=False) for key in keys]
    if len(keys) == 1 and _is_numeric(numbers[keys[0]]) and len(groups) > len(HUES):
        styles = [(colour, 0) for colour in colormaps["viridis"](np.linspace(0, 0.9, len(groups)))]
    elif len(keys) == 2 and counts[0] <= len(HUES) and counts[1] <= len(DASHES) and len(groups) == np.prod(counts):
        styles = list(product(HUES, range(counts[1])))  # One key has the colours, and the other the dashes.
    else:
        styles = [(colour, dash) for dash, colour in product(range(len(DASHES)), HUES)]
    for (values, rows), (colour, dash) in zip(groups, styles, strict=False):
        label = ", ".join(_label(key, value) for key, value in zip(keys, values, strict=True))
        yield rows, {"color": colour, "linestyle": DASHES[dash], "label": label}, MARKERS[dash]


def _label(key: str, value: Any) -> str:
    if isinstance(value, str) and value[:1].isalpha():
        return literal(value)
    return f"{literal(key.rpartition('.')[2])} = {f'{value:.4g}' if isinstance(value, float) else literal(value)}"


def _scale_axis(ax: Axes, values: Any) -> None:
    """It is logarithmic if that spaces the values more evenly."""
    if len(values) > 2 and values[0] > 0:
        steps, ratios = np.diff(values), np.diff(np.log(values))
        ax.set_xscale("log" if np.ptp(ratios) / ratios.mean() < np.ptp(steps) / steps.mean() else "linear")
    if len(values) <= MOST_TICKS:
        ax.set_xticks(values, [f"{value:.3g}" if value % 1 else f"{value:.0f}" for value in values])
        ax.xaxis.set_minor_locator(NullLocator())


def _finished(ax: Axes, numbers: pd.DataFrame, metric: str, x: str, prefix: str) -> pd.DataFrame:
    means = numbers["mean"].dropna()
    if metric == ERRORS or (len(means) and means.min() > 1e-13 and means.max() > 20 * means.min()):
        fit_log_axis(ax, numbers)
    finish(ax, x, prefix + literal(metric).replace("_", " "))
    return numbers
