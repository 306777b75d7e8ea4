"""Means over replicates with their 95% confidence intervals, in the columns `mean`, `low` and `high`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import stdtrit


def mean_with_interval(table: pd.DataFrame, keys: list[str], metric: str) -> pd.DataFrame:
    """From a row for each replicate, by Student's t. One replicate gives no interval."""
    found = table.groupby(keys, sort=False, dropna=False)[metric].agg(["mean", "sem", "count"])
    half = found["sem"] * stdtrit(found["count"] - 1, 0.975)
    return found[["mean"]].assign(low=found["mean"] - half, high=found["mean"] + half).reset_index()


def draw_interval(ax: Axes, x: Any, rows: pd.DataFrame, as_bars: bool = False, **style: Any) -> None:
    ax.plot(x, rows["mean"], linewidth=1.4, **style)
    if as_bars or len(rows) == 1:
        ax.vlines(x, rows["low"], rows["high"], color=style["color"], linewidth=1.2)
    else:
        ax.fill_between(x, rows["low"], rows["high"], color=style["color"], alpha=0.2, linewidth=0)


def fit_log_axis(ax: Axes, numbers: pd.DataFrame) -> None:
    """A mean of 0 has no place on it, so there the line breaks off, and the band alone shows the upper bound."""
    shown = numbers[["mean", "high"]].to_numpy(dtype=float)
    shown = shown[np.isfinite(shown) & (shown > 0)]
    if len(shown):
        for line in ax.lines:
            if line.get_transform() is ax.transData:
                line.set_ydata(np.where(np.asarray(line.get_ydata()) > 0, line.get_ydata(), np.nan))
        ax.set(yscale="log", ylim=(shown.min() / 2, shown.max() * 1.3))
