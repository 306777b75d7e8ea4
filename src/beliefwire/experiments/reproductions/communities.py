"""The two-block experiment of Shumovskaia, Kayaalp and Sayed, on a new graph in each of 500 replicates."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.analysis.plots.graphs import plot_graph, plot_weights
from beliefwire.analysis.plots.style import GREY, PALETTE, finish, new_figure, save, share_legend
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.theory.predictions import predict
from beliefwire.coordinator.engines.runner import execute
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.directory import Directory
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.loading import load_scenario
from beliefwire.experiments.sweeps import Setting, Sweep, combinations
from beliefwire.protocol.errors import InputError

PREDICTED_GRAPHS = 100
PICTURED = {"graph.sizes": [20, 15], "graph.p": [[0.8, 0.1], [0.1, 0.9]]}


def over_deltas(deltas: list[float], changes: dict[str, Any]) -> list[Setting]:
    found = combinations("communities", {"rule.delta": deltas}, changes)
    if not {"communities", "agents"} <= predict(make_plan(found[0].scenario)).get("adaptive", {}).keys():
        raise InputError("This experiment needs the adaptive rule, `hypotheses`, a truth and communities.")
    return found


def predicted_agents(scenario: Scenario, graphs: int) -> pd.DataFrame:
    """Each agent's steady state, on each of the first replicates' graphs."""
    tables = []
    for replicate in range(scenario.replicate, scenario.replicate + min(scenario.replicates, graphs)):
        plan = make_plan(scenario, replicate)
        agents = pd.DataFrame.from_dict(predict(plan, thresholds=False)["adaptive"]["agents"], orient="index")
        tables.append(agents.assign(community=plan.communities))
    return pd.concat(tables).reindex(columns=["community", "mean_mu", "variance_mu", "error_probability"])


def steady(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["round"] > table["round"].max() / 2]


def ratio_title(scenario: Scenario) -> str:
    return "log μ({}) / μ({})".format(*scenario.model.hypotheses or [])


def settings(changes: dict[str, Any]) -> list[Setting]:
    found = over_deltas([0.01, 0.1, 0.3], {"replicates": 500, "rounds": 1000, "record.every": 25, **changes})
    return [setting._replace(keeps_beliefs=True) for setting in found]


def conclude(sweep: Sweep, folder: Path) -> pd.DataFrame:
    """An agent's mean and standard deviation over the replicates, pooled within its community."""
    _picture_block_model(folder)
    count = len(sweep.settings)
    figure, axes = new_figure(1, count, (3.6 * count + 0.5, 3.6), sharey=True, squeeze=False)
    beliefs, rows, curves = sweep.table("beliefs"), [], []
    logs = np.stack(beliefs.pop("log_probabilities"))
    beliefs["log_ratio"] = logs[:, 0] - logs[:, 1]
    for setting, ax in zip(sweep.settings, axes[0], strict=True):
        delta, agents = setting.labels["rule.delta"], predicted_agents(setting.scenario, PREDICTED_GRAPHS)
        runs = beliefs[beliefs["rule.delta"] == delta]
        for (name, members), colour in zip(agents.groupby("community"), PALETTE, strict=False):
            own = runs[runs["agent"].isin(members.index)]
            curve = own.groupby("round")["log_ratio"].agg(mean="mean", sd="std")
            mean, sd = members["mean_mu"].mean(), np.sqrt(members["variance_mu"].mean() + members["mean_mu"].var())
            ax.plot(curve["mean"], color=colour, label=f"community {name}, ± 1 sd")
            edges = curve["mean"] - curve["sd"], curve["mean"] + curve["sd"]
            ax.fill_between(curve.index, *edges, color=colour, alpha=0.18, linewidth=0)
            ax.hlines([mean - sd, mean, mean + sd], 0, curve.index.max(), colour, [":", "--", ":"], linewidth=1)
            found = {"delta": delta, "community": name, "predicted mean": mean, "predicted sd": sd}
            curves.append(curve.reset_index().assign(**found))
            rows.append(found | dict(steady(own)["log_ratio"].agg({"measured mean": "mean", "measured sd": "std"})))
        ax.plot([], [], "--", color=GREY, linewidth=1, label="predicted")
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set_title(f"δ = {delta}", fontsize="medium")
        finish(ax, "round", ratio_title(setting.scenario) * (ax is axes[0, 0]), legend=False)
    share_legend(figure)
    save(figure, pd.concat(curves), folder / "communities")
    return pd.DataFrame(rows)


def _picture_block_model(folder: Path) -> None:
    figure, (graph, weights) = new_figure(1, 2, (10.0, 4.0))
    with tempfile.TemporaryDirectory() as run:
        execute(make_plan(load_scenario("communities", PICTURED)), "array", Directory(Path(run)), Watcher())
        result = StoredRun(Path(run))
        plot_graph(result, graph)
        save(figure, plot_weights(result, weights), folder / "block-model")
