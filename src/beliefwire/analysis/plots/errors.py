"""The error probability over a run's replicates, on a log axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from beliefwire.analysis.plots.curves import MOST_LINES, Numbers, mark_events
from beliefwire.analysis.plots.intervals import draw_interval, fit_log_axis, of_errors
from beliefwire.analysis.plots.style import BLUE, FAINT, INK, finish, literal
from beliefwire.analysis.plots.tracks import known_agent
from beliefwire.analysis.stored_run import StoredRun


def plot_error_probability(result: StoredRun, ax: Axes, agent: Any = None) -> Numbers:
    """That of the honest agents on average, over a faint line for each, or else that of one agent."""
    errors, steady = result.errors, result.predictions.get("adaptive", {})
    if errors.empty:
        return None
    if agent is None:
        table, label = result.network_errors, "network"
    else:
        agent = known_agent(result, agent)
        table, label = errors[errors["agent"] == agent], f"agent {literal(agent)}"
        steady = steady.get("agents", {}).get(agent, {})
    if (numbers := of_errors(table)).empty:
        return None
    draw_interval(ax, numbers["round"], numbers, color=BLUE, label=f"{label} (95% interval)")
    if agent is None and errors["agent"].nunique() <= MOST_LINES:
        each = of_errors(errors).pivot(index="round", columns="agent", values="mean")
        ax.plot(each.index, each, color=FAINT, linewidth=0.6, zorder=0.9)[0].set_label("each agent")
    if predicted := steady.get("error_probability"):
        numbers["predicted"] = np.where(numbers["round"] >= result.last_change, predicted, np.nan)
        label = "predicted steady state" + " without faults" * bool(result.summary.get("faults"))
        label += " of the first replicate" * _is_drawn(result.scenario)
        ax.plot(numbers["round"], numbers["predicted"], "--", color=INK, linewidth=1, label=label)
    fit_log_axis(ax, numbers)
    mark_events(result, ax)
    finish(ax, "round", "error probability")
    return numbers


def _is_drawn(setting: Any) -> bool:
    """Whether replicates differ in more than their observations, so that each has a prediction of its own."""
    if isinstance(setting, dict):
        return bool(setting.get("redraw") or setting.keys() & {"uniform", "count"}) or _is_drawn([*setting.values()])
    return isinstance(setting, list) and any(map(_is_drawn, setting))
