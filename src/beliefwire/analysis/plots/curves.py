"""Plots of one run over time. Each draws on an axis and returns the numbers that it drew, or None if it has none."""

from itertools import cycle
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from beliefwire.analysis.plots.graphs import estimate_column
from beliefwire.analysis.plots.intervals import label_between_powers
from beliefwire.analysis.plots.scene import has_motion
from beliefwire.analysis.plots.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    VERMILION,
    finish,
    hypothesis_labels,
    titled,
)
from beliefwire.analysis.stored_run import StoredRun, first_replicate
from beliefwire.analysis.theory.concentration import mass_outside
from beliefwire.coordinator.judging.reading import has_named_hypotheses

MOST_LINES = 100
MOST_DOTS = 60
Numbers: TypeAlias = pd.DataFrame | None


def band(ax: Axes, table: pd.DataFrame, column: str, label: str, colour: str, style: str = "-") -> pd.DataFrame:
    """The mean over replicates, in a band from their 10th to their 90th percentile."""
    by_round = table.replace([np.inf, -np.inf], np.nan).groupby("round")[column]
    numbers = pd.DataFrame({"mean": by_round.mean(), "low": by_round.quantile(0.1), "high": by_round.quantile(0.9)})
    if numbers["mean"].notna().any():
        ax.plot(numbers.index, numbers["mean"], style, color=colour, label=label, linewidth=1.5)
        if by_round.size().max() > 1:
            ax.fill_between(numbers.index, numbers["low"], numbers["high"], color=colour, alpha=0.18, linewidth=0)
    return numbers.reset_index().assign(series=label)


def opacity_of(lines: int) -> float:
    return float(max(0.25, lines**-0.25))


def dot_if_coarse(result: StoredRun, lines: list[Line2D]) -> None:
    """Where beliefs were kept in only a few of the recorded rounds, dots tell those from the lines that join them."""
    if result.beliefs["round"].nunique() < min(MOST_DOTS, result.metrics["round"].nunique()):
        for line in lines:
            line.set(marker="o", markersize=2 * line.get_linewidth() + 0.8, markeredgewidth=0)


def round_of_beliefs(result: StoredRun) -> str:
    """The axis's title, since a reader would take a plot of many replicates for their mean."""
    return "round" + " (first replicate)" * (result.scenario.get("replicates", 1) > 1)


def mark_events(result: StoredRun, ax: Axes) -> None:
    """The faults that are not there throughout, and the changes of truth."""
    for number, change in enumerate(result.changes):
        ax.axvline(change["at"], color=INK, linewidth=0.9, linestyle=":", label=None if number else "truth changes")
    labelled = set()
    last = result.metrics["round"].max()
    for fault in result.summary.get("faults", []):
        if "began_round" in fault and (fault["began_round"] > 1 or "ended_round" in fault):
            label = None if fault["kind"] in labelled else fault["kind"]
            labelled.add(fault["kind"])
            ax.axvline(fault["began_round"], color=VERMILION, linewidth=0.9, linestyle=":", label=label)
            ax.axvspan(fault["began_round"], fault.get("ended_round", last), color=VERMILION, alpha=0.06, linewidth=0)


def _curves(
    result: StoredRun, ax: Axes, series: list[tuple[str, str, str, str]], title: str, log: bool = True
) -> Numbers:
    metrics = result.metrics[result.metrics["round"] > 0]
    values = metrics[[column for column, *_ in series]].replace(np.inf, np.nan)
    if values.isna().all(axis=None):
        return None
    numbers = pd.concat([band(ax, metrics, *line) for line in series])
    leading = values.iloc[:, 0].dropna()
    # Errors over hypotheses are often exactly 0, and those of an adaptive rule hardly fall.
    if log and len(leading) and (leading > 1e-13).mean() > 0.9 and leading.max() > 4 * leading.min():
        ax.set_yscale("log")
        if not (result.summary.get("faults") or result.changes or has_motion(result.scenario)):
            ax.set_xscale("log")
    mark_events(result, ax)
    finish(ax, "round", title)
    return numbers


def plot_error(result: StoredRun, ax: Axes) -> Numbers:
    series = [
        ("error", "network", BLUE, "-"),
        ("error_alone", "each agent alone", ORANGE, "--"),
        ("error_centralised", "centralised", GREEN, "-."),
    ]
    has_truth = "truth" in result.scenario["observations"]
    measure = "share of agents off" if has_named_hypotheses(result.summary) else "RMS error against"
    return _curves(
        result,
        ax,
        series[: 2 + has_truth],
        f"{measure} the {'target' if has_truth else 'centralised estimate'}",
    )


def plot_consensus(result: StoredRun, ax: Axes) -> Numbers:
    is_named = has_named_hypotheses(result.summary)
    title = "share of agents in a minority" if is_named else "RMS distance from the agents' mean"
    return _curves(result, ax, [("disagreement", "disagreement", BLUE, "-")], title)


def plot_optimality(result: StoredRun, ax: Axes) -> Numbers:
    series = [
        ("excess", r"mean $F(\theta_i) - F^*$", BLUE, "-"),
        ("optimality", "distance to optimality", ORANGE, "--"),
        ("consensus", r"distance to consensus $|L\theta|^2$", GREEN, "-."),
    ]
    return _curves(result, ax, series, "distance") if result.metrics["excess"].notna().any() else None


def plot_coverage(result: StoredRun, ax: Axes) -> Numbers:
    series = [("coverage", "95% set holds the target", BLUE, "-"), ("share_right", "right hypothesis", ORANGE, "--")]
    numbers = _curves(result, ax, series, "share of agents", log=False)
    ax.set_ylim(-0.02, 1.02)
    return numbers


def plot_share_right(result: StoredRun, ax: Axes) -> Numbers:
    numbers = _curves(result, ax, [("share_right", "network", BLUE, "-")], "share of agents that are right", log=False)
    ax.set_ylim(-0.02, 1.02)
    return numbers


def plot_track_error(result: StoredRun, ax: Axes) -> Numbers:
    series = [
        ("track_error", "network", BLUE, "-"),
        ("track_error_alone", "each agent alone", ORANGE, "--"),
        ("track_error_centralised", "centralised", GREEN, "-."),
    ]
    measure = "share of agents wrong" if has_named_hypotheses(result.summary) else "RMS tracking error"
    numbers = _curves(result, ax, series, f"{measure} so far", log=False)
    if numbers is not None:
        _fit_ratios(ax, numbers["mean"])
    return numbers


def plot_calibration(result: StoredRun, ax: Axes) -> Numbers:
    """Above 1 the agents are overconfident, and below it too cautious."""
    ax.axhline(1, color=INK, linestyle="--", linewidth=1, label="honest (overconfident above)")
    measure = "mistakes / expected mistakes" if result.summary["hypotheses"] else "squared error / own variance"
    numbers = _curves(result, ax, [("calibration", "network", BLUE, "-")], f"{measure}, so far", log=False)
    if numbers is not None:
        ax.set_ylim(top=max(2, ax.get_ylim()[1]))
        _fit_ratios(ax, pd.Series([*numbers["mean"], 1.0]))
    return numbers


def _fit_ratios(ax: Axes, values: pd.Series) -> None:
    """The axis starts at 0, unless the values differ so much that only a logarithmic one shows them all."""
    if values.max() > 15 * values.min() > 0:
        top = ax.get_ylim()[1]
        ax.set(yscale="log", ylim=(values.min() / 1.5, 1.3 * top))
        if values.max() < 300 * values.min():
            label_between_powers(ax)
    else:
        ax.set_ylim(bottom=0)


def plot_beliefs(result: StoredRun, ax: Axes) -> Numbers:
    """Each agent's estimate or, between two hypotheses, its belief in the second."""
    beliefs = first_replicate(result.beliefs)
    agents = result.agents.iloc[:: -(-len(result.agents) // MOST_LINES)]
    beliefs = beliefs[beliefs["agent"].isin(agents["agent"])]
    values, title, is_estimate = estimate_column(result, beliefs)
    lines = (
        beliefs.assign(value=values)
        .pivot(index="round", columns="agent", values="value")
        .reindex(columns=agents["agent"])
    )
    groups = (
        agents["community"]
        if "community" in agents and agents["community"].nunique() <= len(PALETTE)
        else ["agents"] * len(agents)
    )
    if lines.isna().all(axis=None):
        return None
    for (name, members), colour in zip(agents["agent"].groupby(np.asarray(groups)), PALETTE, strict=False):
        drawn = ax.plot(lines.index, lines[members], color=colour, linewidth=0.9, alpha=opacity_of(len(agents)))
        dot_if_coarse(result, drawn)
        drawn[0].set_label(titled("community", name))
    metrics = first_replicate(result.metrics)
    for prefix, style, colour in (("centralised", "-", INK), ("target", "--", GREY)) if is_estimate else ():
        column = next(name for name in metrics if name.startswith(prefix))
        if metrics[column].notna().any() and (prefix != "target" or "truth" in result.scenario["observations"]):
            ax.plot(metrics["round"], metrics[column], style, color=colour, linewidth=1.3, label=prefix)
    mark_events(result, ax)
    finish(ax, round_of_beliefs(result), title)
    return lines.reset_index().melt("round")


def plot_communities(result: StoredRun, ax: Axes) -> Numbers:
    table = result.communities
    if table.empty:
        return None
    column = "log_ratio" if "log_ratio" in table else next(name for name in table if name.startswith("estimate"))
    largest = table.groupby("community")["agents"].max().nlargest(len(PALETTE)).index.sort_values()
    predicted = result.predictions.get("adaptive", {}).get("communities", {})
    parts = []
    for name, colour in zip(largest, cycle(PALETTE)):
        numbers = band(ax, table[table["community"] == name], column, titled("community", name), colour)
        if name in predicted:
            numbers["predicted"] = predicted[name]["mean_mu"]
            ax.axhline(predicted[name]["mean_mu"], color=colour, linestyle="--", linewidth=1)
        parts.append(numbers)
    if predicted:
        ax.plot([], [], "--", color=GREY, linewidth=1, label="predicted")
    mark_events(result, ax)
    first, second = hypothesis_labels(result.summary)[:2] if column == "log_ratio" else ("", "")
    finish(ax, "round", f"mean log-ratio of {first} to {second}" if column == "log_ratio" else "mean estimate")
    return pd.concat(parts)


def plot_ball(result: StoredRun, ax: Axes) -> Numbers:
    if not (bound := result.predictions.get("concentration")):
        return None
    numbers = mass_outside(result.beliefs, bound)
    draw_ball(ax, numbers, bound)
    return numbers


def draw_ball(ax: Axes, numbers: pd.DataFrame, bound: dict[str, Any]) -> None:
    ax.plot(
        numbers["round"], numbers["bound"], "--", color=ORANGE, label=f"Theorem 4 (claimed from round {bound['N']:.2g})"
    )
    ax.plot(numbers["round"], numbers["max"], color=GREY, linewidth=1, label="measured, worst agent")
    ax.plot(numbers["round"], numbers["mean"], color=BLUE, label="measured, mean")
    ax.set(yscale="log", ylim=(max(1e-16, numbers["mean"].min() / 3), 30))
    finish(ax, "round", "belief outside [{:.3g}, {:.3g}]".format(*bound["ball"]))
