"""Figures 2 to 7 and Lemma 1 of Uribe, Olshevsky and Nedić: six estimation problems on five graphs of three sizes.

The paper does not give the agents' parameters, so these are our own choice. Every agent has its own truth.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.analysis.plots.style import GREY, PALETTE, finish, new_figure, save, share_legend
from beliefwire.analysis.theory.concentration import mixing_bound, mixing_sums
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.experiments.sweeps import Setting, Sweep, combinations
from beliefwire.protocol.errors import InputError, suggest

_BETWEEN_HALF_AND_TWO = {"uniform": [0.5, 2.0]}
PROBLEMS: dict[str, tuple[dict[str, Any], Any]] = {
    "gaussian-mean": ({"sd": _BETWEEN_HALF_AND_TWO}, {"uniform": [-1.732, 1.732]}),
    "gaussian-precision": ({"mean": {"uniform": [-1.0, 1.0]}}, _BETWEEN_HALF_AND_TWO),
    "gaussian": ({}, {"uniform": [[-1.732, 0.5], [1.732, 2.0]]}),
    "bernoulli": ({}, {"uniform": [0.1, 0.9]}),
    "poisson": ({}, {"uniform": [1.0, 10.0]}),
    "exponential": ({}, _BETWEEN_HALF_AND_TWO),
}
GRAPHS: dict[str, list[Any]] = {
    "graph.n": [1000, 100, 10],
    "graph.kind": ["complete", "erdos-renyi", "cycle", "path", "star"],
}
ROWS = {
    "optimality": ("distance to optimality", 1),
    "consensus": ("distance to consensus", 2),
    "error": ("RMS error", 0),
}
STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def settings(changes: dict[str, Any]) -> list[Setting]:
    chosen = changes.get("model.family")
    if chosen not in (None, *PROBLEMS):
        raise InputError(f"model.family: the paper has no experiment on {chosen!r}. {suggest(chosen, PROBLEMS)}")
    found = []
    for family, (known, truth) in PROBLEMS.items():
        base = {
            "rounds": 10_000,
            "model": {"family": family, **known},
            "observations": {"truth": truth},
            "record": {"spacing": "log"},
        }
        if chosen in (None, family):
            found += [
                Setting({"model.family": family, **s.labels}, s.scenario) for s in combinations(base, GRAPHS, changes)
            ]
    return found


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    """The slopes on log axes over the last decade of rounds. Geometric decay would have no steady slope."""
    _draw_mixing(sweep, folder)
    curves = sweep.table("metrics").query("round > 0")
    slopes = []
    for family, table in curves.groupby("model.family", sort=False):
        sizes = sorted(table["graph.n"].unique())
        figure, axes = new_figure(
            len(ROWS), len(sizes), (3.3 * len(sizes) + 0.6, 7.6), sharex=True, sharey="row", squeeze=False
        )
        for (metric, (title, power)), row in zip(ROWS.items(), axes, strict=True):
            for size, ax in zip(sizes, row, strict=True):
                by_graph = table[table["graph.n"] == size].groupby("graph.kind", sort=False)
                for (kind, runs), colour, style in zip(by_graph, PALETTE, STYLES, strict=False):
                    curve = runs.groupby("round")[metric].mean().dropna()
                    ax.loglog(curve.index, curve, color=colour, linestyle=style, linewidth=1.3, label=kind)
                    late = curve[(curve.index >= curve.index.max() / 10) & (curve > 0)]
                    if len(late) > 1:
                        slopes.append((family, metric, np.polyfit(np.log(late.index), np.log(late), 1)[0]))
                if power and len(late) > 1:
                    ax.loglog(
                        late.index,
                        5 * late.iloc[0] * (late.index / late.index[0]) ** -float(power),
                        color=GREY,
                        linewidth=2.5,
                        alpha=0.5,
                        label="slopes of 1/k and 1/k²",
                    )
                finish(ax, "round k" * (metric == "error"), title * (size == sizes[0]).item(), legend=False)
                ax.set_title(f"{size:,} agents" * (metric == "optimality"), fontsize="medium")
        figure.suptitle(str(family))
        share_legend(figure)
        save(figure, table[["graph.n", "graph.kind", "replicate", "round", *ROWS]], folder / str(family))
    medians = pd.DataFrame(slopes, columns=["family", "metric", "slope"]).pivot_table(
        "slope", "family", "metric", "median", sort=False
    )
    return medians.add_prefix("median slope of ").reset_index()


def _draw_mixing(sweep: Sweep, folder: Path) -> None:
    graphs = {(s.labels["graph.n"], s.labels["graph.kind"]): s.scenario for s in sweep.settings}
    sizes = sorted({size for size, _ in graphs})
    figure, axes = new_figure(1, len(sizes), (3.3 * len(sizes) + 0.6, 3.8), sharey=True, squeeze=False)
    tables = []
    for size, ax in zip(sizes, axes[0], strict=True):
        for order, (kind, colour) in enumerate(zip((kind for n, kind in graphs if n == size), PALETTE, strict=False)):
            network = make_plan(graphs[size, kind]).network
            sums, bound = mixing_sums(network), mixing_bound(network)
            ax.loglog(sums["round"], sums["sum"], color=colour, linewidth=1.3, label=kind)
            ax.axhline(bound, color=colour, linestyle=(4 * order, (3, 5)), linewidth=1.3)  # some coincide
            tables.append(sums.assign(agents=size, graph=kind, bound=bound))
        ax.plot([], [], "--", color=GREY, linewidth=1, label="Lemma 1's bound")
        ax.set_title(f"{size:,} agents", fontsize="medium")
        finish(ax, "round k", "mixing sum" * (size == sizes[0]), legend=False)
    share_legend(figure)
    save(figure, pd.concat(tables), folder / "lemma-1")
