"""With one truth for all, the chance of favouring the wrong hypothesis vanishes as delta goes to 0."""

from pathlib import Path
from typing import Any

import pandas as pd

from beliefwire.analysis.plots.style import BLUE, finish, new_figure, save
from beliefwire.experiments.reproductions.communities import over_deltas, predicted_agents, steady
from beliefwire.experiments.sweeps import Setting, Sweep

GRAPHS = 20
# The slides' hypotheses are so far apart that a network with one truth would almost never err.
_CLOSE_CALL = {"model.hypotheses": [0.4, 0.5], "observations.truth": 0.4}


def settings(changes: dict[str, Any]) -> list[Setting]:
    size = {"replicates": GRAPHS, "rounds": 10_000, "record.every": 10}
    return over_deltas([0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7], {**size, **changes, **_CLOSE_CALL})


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    """The prediction takes each agent's log-ratio to be normal, with the steady state's mean and variance."""
    right = steady(sweep.table("metrics")).groupby("rule.delta")["share_right"].mean()
    rows = []
    for setting in sweep.settings:
        delta, agents = setting.labels["rule.delta"], predicted_agents(setting.scenario, GRAPHS)
        predicted = agents["error_probability"].mean()
        rows.append({"delta": delta, "error probability": 1 - right[delta], "predicted": predicted})
    table = pd.DataFrame(rows)
    figure, ax = new_figure()
    ax.semilogy(table["delta"], table["predicted"], "--", color=BLUE, linewidth=1, label="predicted")
    ax.plot(table["delta"], table["error probability"], "o", color=BLUE, markersize=4, label="measured")
    ax.set_xlim(left=0)
    finish(ax, "δ", "chance of favouring the wrong hypothesis")
    save(figure, table, folder / "common-truth")
    return table
