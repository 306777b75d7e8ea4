"""Plots of the network itself."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from beliefwire.analysis.plots.layout import MOST_DRAWN, positions
from beliefwire.analysis.plots.style import GREY, VERMILION, literal
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.coordinator.recording.favoured import hypothesis_to_show

MOST_EDGES = 6000
MOST_LABELLED = 40
MOST_IN_MATRIX = 1500


def estimate_column(result: StoredRun, beliefs: pd.DataFrame) -> tuple[Any, str, bool]:
    """One number for each belief, its title, and whether it is the estimate."""
    hypotheses = result.summary["hypotheses"]
    if (shown := hypothesis_to_show(result.summary)) is not None and len(beliefs):
        title = f"belief in {literal(str(hypotheses[shown]))}"
        return np.exp(np.stack(beliefs["log_probabilities"])[:, shown]), title, False
    column = next(name for name in beliefs if name.startswith("estimate"))
    return beliefs[column].to_numpy(), f"estimate of {literal(result.summary['parameter'][0])}", True


def plot_graph(result: StoredRun, ax: Axes) -> pd.DataFrame | None:
    agents = result.agents
    if not 0 < len(agents) <= MOST_DRAWN:
        return None
    speakers, listeners = result.arcs
    points = positions(len(agents), speakers, listeners, dict(agents.items()))
    final = result.final[result.final["replicate"] == result.final["replicate"].min()]
    values, title, _ = estimate_column(result, final)
    values = pd.Series(values, final["agent"]).reindex(agents["agent"]).to_numpy()
    states = result.summary["agents"]
    gone = np.array([states.get(name, {}).get("state") in ("crashed", "lost") for name in agents["agent"]]) | np.isnan(
        values
    )
    arcs = np.flatnonzero((speakers < listeners) | result.summary["graph"]["directed"])
    arcs = arcs[:: 1 + len(arcs) // MOST_EDGES]
    segments = np.stack([points[speakers[arcs]], points[listeners[arcs]]], axis=1)
    opacity = float(np.clip(8 / np.sqrt(len(arcs) + 1), 0.08, 0.6))
    ax.add_collection(LineCollection(list(segments), colors=GREY, linewidths=0.6, alpha=opacity, zorder=1))
    size = float(np.clip(5000 / len(agents), 8, 170))
    x, y = points.T
    dots = ax.scatter(
        x[~gone], y[~gone], c=values[~gone], s=size, cmap="cividis", edgecolors="white", linewidths=size / 200
    )
    if gone.any():
        ax.scatter(x[gone], y[gone], s=size, color=VERMILION, marker="X", edgecolors="white", label="gone")
        ax.legend(fontsize="small", frameon=False)
    for name, point, value in zip(agents["agent"], points, values, strict=True):
        if len(agents) <= MOST_LABELLED and len(name) <= 2:
            shade = "black" if np.asarray(dots.norm(value)) > 0.55 else "white"
            ax.annotate(literal(name), point, ha="center", va="center_baseline", fontsize=6.5, color=shade)
        elif len(agents) <= MOST_LABELLED:
            ax.annotate(literal(name), point, (0, 8), textcoords="offset points", ha="center", fontsize=6.5)
    ax.figure.colorbar(dots, ax=ax, label=title, shrink=0.8)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    return pd.DataFrame({"agent": agents["agent"], "x": x, "y": y, "value": values})


def plot_weights(result: StoredRun, ax: Axes) -> pd.DataFrame | None:
    agents = result.agents
    if not 0 < len(agents) <= MOST_IN_MATRIX:
        return None
    speakers, listeners = result.arcs
    matrix = np.zeros((len(agents), len(agents)))
    matrix[listeners, speakers] = result.links["weight"]
    strongest = matrix.max() or 1.0
    np.fill_diagonal(matrix, np.maximum(1 - matrix.sum(axis=1), 0))
    order = (
        np.argsort(agents["community"].to_numpy(), kind="stable") if "community" in agents else np.arange(len(agents))
    )
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=strongest)
    ax.figure.colorbar(
        image, ax=ax, label="weight", shrink=0.8, extend="max" if matrix.max() > strongest else "neither"
    )
    ax.set(xlabel="speaker" + " (by community)" * ("community" in agents), ylabel="listener")
    rows, columns = np.nonzero(matrix)
    names = agents["agent"].to_numpy()
    return pd.DataFrame({"listener": names[rows], "speaker": names[columns], "weight": matrix[rows, columns]})
