"""The exact rule against the geometric one: speed on a ring whose halves disagree, and honest intervals."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.analysis.plots.curves import band
from beliefwire.analysis.plots.style import BLUE, GREY, ORANGE, finish, new_figure, save, share_legend
from beliefwire.coordinator.scenario.loading import load_scenario
from beliefwire.experiments.sweeps import Setting, Sweep

GOOD_ERROR = 0.05
COLOURS = {"exact": BLUE, "geometric": ORANGE}
_COMMON = {"observations.changes": [], "graph.n": 10, "rounds": 30, "replicates": 1000}
_RUNS: list[tuple[str, str, dict[str, Any]]] = [
    ("split", "exact", {"rounds": 600, "replicates": 10, "record.every": 10}),
    ("common", "exact", _COMMON),
    ("split", "geometric", {"rounds": 60_000, "replicates": 10, "record.spacing": "log"}),
    ("common", "geometric", _COMMON),
]


def settings(changes: dict[str, Any]) -> list[Setting]:
    return [
        Setting(
            {"truths": truths, "rule": rule},
            load_scenario("split-ring", {"rule.name": rule, **own, **changes}),
            truths == "split",
        )
        for truths, rule, own in _RUNS
    ]


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    figure, (speed, coverage, width) = new_figure(1, 3, (11.5, 3.5))
    beliefs, common = (
        sweep.table("beliefs").query("round > 0"),
        sweep.table("metrics").query("truths == 'common' and round > 0"),
    )
    targets = sweep.table("final").query("truths == 'split'")["target"].mean()
    rows, curves = [], []
    for rule, colour in COLOURS.items():
        own = beliefs[beliefs["rule"] == rule]
        squares = ((own["estimate"] - targets) ** 2).groupby([own["round"], own["agent"]]).mean()
        worst = np.sqrt(squares.groupby("round").max()).rename("error").reset_index()
        curves.append(band(speed, worst, "error", rule, colour).assign(panel="worst agent's RMS error"))
        runs = common[common["rule"] == rule]
        means = runs.groupby("round", as_index=False)[["coverage", "width"]].mean()
        curves += [
            band(ax, means, name, rule, colour).assign(panel=name)
            for ax, name in ((coverage, "coverage"), (width, "width"))
        ]
        too_high = worst["round"][worst["error"] >= GOOD_ERROR].max()
        rounds = worst["round"][~(worst["round"] <= too_high)].min()
        rows.append({"rule": rule, f"rounds to error {GOOD_ERROR}": rounds, **means.iloc[-1].drop("round")})
    speed.axhline(GOOD_ERROR, color=GREY, linestyle=":")
    coverage.axhline(0.95, color=GREY, linestyle=":")
    width.axhline(1, color=GREY, linestyle=":")
    speed.set(xscale="log", yscale="log", title="Halves with means +1 and -1")
    coverage.set(ylim=(0.85, 1.005), title="One truth: coverage")
    width.set(ylim=(0, None), title="One truth: width")
    finish(speed, "round", "worst agent's RMS error", legend=False)
    finish(coverage, "round", "95% intervals that hold the truth", legend=False)
    finish(width, "round", "sd over the centralised posterior's", legend=False)
    share_legend(figure)
    save(figure, pd.concat(curves), folder / "exact")
    return pd.DataFrame(rows)
