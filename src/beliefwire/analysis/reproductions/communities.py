"""The two-block experiment of Shumovskaia, Kayaalp and Sayed, on a new graph in each of 500 replicates."""

from typing import Any

import numpy as np
import pandas as pd

from beliefwire.analysis.plots import band
from beliefwire.analysis.style import GREY, PALETTE, finish, new_figure, save
from beliefwire.analysis.sweeps import Setting, Sweep, combinations
from beliefwire.analysis.theory import predict
from beliefwire.coordinator.plan import make_plan
from beliefwire.protocol.errors import InputError

PREDICTED_GRAPHS = 100


def settings(changes: dict[str, Any]) -> list[Setting]:
    found = combinations(
        "communities",
        {"rule.delta": [0.01, 0.1, 0.3]},
        {"replicates": 500, "rounds": 1000, "record.every": 10, **changes},
    )
    if "communities" not in predict(make_plan(found[0].scenario)).get("adaptive", {}):
        raise InputError("This experiment needs the adaptive rule, `hypotheses`, a truth and communities.")
    return found


def conclude(sweep: Sweep) -> pd.DataFrame:
    """Measured: the mean over the second half of the rounds. Predicted: the mean over the first graphs."""
    figure, axes = new_figure(
        1, len(sweep.settings), (3.6 * len(sweep.settings) + 0.5, 3.5), sharey=True, squeeze=False
    )
    table, rows, curves = sweep.table("communities"), [], []
    for setting, ax in zip(sweep.settings, axes[0], strict=True):
        scenario, delta = setting.scenario, setting.labels["rule.delta"]
        replicates = range(scenario.replicate, scenario.replicate + min(scenario.replicates, PREDICTED_GRAPHS))
        states = [predict(make_plan(scenario, replicate))["adaptive"] for replicate in replicates]
        for (name, runs), colour in zip(
            table[table["rule.delta"] == delta].groupby("community"), PALETTE, strict=False
        ):
            predicted = float(np.mean([state["communities"][name]["mean_mu"] for state in states]))
            curves.append(
                band(ax, runs, "log_ratio", f"community {name}", colour).assign(delta=delta, predicted=predicted)
            )
            ax.axhline(predicted, color=colour, linestyle="--", linewidth=1)
            measured = runs["log_ratio"][runs["round"] > runs["round"].max() / 2].mean()
            rows.append(
                {
                    "delta": delta,
                    "community": name,
                    "measured": measured,
                    "predicted": predicted,
                    "delta0": states[0]["delta0_block_model"],
                }
            )
        ax.plot([], [], "--", color=GREY, linewidth=1, label="predicted")
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set_title(f"δ = {delta}", fontsize="medium")
        first, second = (scenario.model.hypotheses or [])[:2]
        finish(ax, "round", f"log μ({first}) / μ({second})" * (ax is axes[0, 0]), legend=ax is axes[0, 0])
    save(figure, pd.concat(curves), sweep.folder / "communities")
    return pd.DataFrame(rows)
