"""Each community's mean log-ratio as delta crosses delta0, above which both take their own side."""

from pathlib import Path
from typing import Any

import pandas as pd

from beliefwire.analysis.plots.style import GREY, INK, PALETTE, finish, new_figure, save
from beliefwire.analysis.theory.predictions import predict
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.experiments.reproductions.communities import over_deltas, predicted_agents, ratio_title, steady
from beliefwire.experiments.sweeps import Setting, Sweep

DELTAS = [0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2, 0.3, 0.5]
GRAPHS = 50


def settings(changes: dict[str, Any]) -> list[Setting]:
    return over_deltas(DELTAS, {"replicates": GRAPHS, "rounds": 1000, "record.every": 10, **changes})


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    measured = steady(sweep.table("communities")).groupby(["rule.delta", "community"])["log_ratio"].mean()
    predicted = {
        setting.labels["rule.delta"]: predicted_agents(setting.scenario, GRAPHS).groupby("community")["mean_mu"].mean()
        for setting in sweep.settings
    }
    table = pd.DataFrame({"measured": measured, "predicted": pd.concat(predicted)})
    table = table.rename_axis(["delta", "community"]).reset_index()
    figure, ax = new_figure()
    for (name, rows), colour in zip(table.groupby("community"), PALETTE, strict=False):
        ax.semilogx(rows["delta"], rows["predicted"], "--", color=colour, linewidth=1)
        ax.plot(rows["delta"], rows["measured"], "o", color=colour, markersize=4, label=f"community {name}")
    ax.plot([], [], "--", color=GREY, linewidth=1, label="predicted")
    ax.axhline(0, color=GREY, linewidth=0.8)
    scenario = sweep.settings[0].scenario
    if delta0 := predict(make_plan(scenario))["adaptive"]["delta0_block_model"]:
        ax.axvline(delta0, color=INK, linestyle=":", label=f"δ₀ = {delta0:.4f}")
    finish(ax, "δ", f"mean {ratio_title(scenario)}")
    save(figure, table, folder / "threshold")
    sides = table.groupby("delta")["measured"].agg(["min", "max"])
    split = sides.index[(sides["min"] < 0) & (sides["max"] > 0)]
    return pd.DataFrame([{"delta0 of the block model": delta0, "least delta tried that splits them": split.min()}])
