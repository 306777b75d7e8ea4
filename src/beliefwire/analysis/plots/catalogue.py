"""Every plot of a run, and which of them suit its model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from beliefwire.analysis.plots import curves, errors, graphs, hypotheses
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.protocol.errors import InputError, suggest


def _count(result: StoredRun) -> int:
    return len(result.summary["hypotheses"] or ())


def _chooses(result: StoredRun) -> bool:
    return _count(result) > 1


def _counts_errors(result: StoredRun) -> bool:
    return result.scenario.get("replicates", 1) > 1 and not result.network_errors.empty


def _estimates(result: StoredRun) -> bool:
    """A distance between hypotheses says little, even where they are numbers."""
    return not _count(result)


def _always(result: StoredRun) -> bool:
    return True


class Plot(NamedTuple):
    draw: Callable[..., curves.Numbers]
    title: str
    suits: Callable[[StoredRun], bool] = _always  # whether the report shows it
    needs: Callable[[StoredRun], bool] = _always
    takes_agent: bool = False


def _beliefs(result: StoredRun, ax: Axes) -> curves.Numbers:
    return (hypotheses.plot_choices if _count(result) > 2 else curves.plot_beliefs)(result, ax)


PLOTS = {
    "hypotheses": Plot(
        hypotheses.plot_hypotheses, "Belief in each hypothesis", lambda r: _count(r) > 2, _chooses, True
    ),
    "beliefs": Plot(_beliefs, "Beliefs over time"),
    "graph": Plot(graphs.plot_graph, "The graph, coloured by final belief"),
    "log-ratios": Plot(hypotheses.plot_log_ratios, "Log-ratios of beliefs", _chooses, _chooses, True),
    "error-probability": Plot(errors.plot_error_probability, "Error probability", _counts_errors, _chooses, True),
    "share-right": Plot(
        curves.plot_share_right, "Agents that are right", lambda r: _chooses(r) and not _counts_errors(r)
    ),
    "error": Plot(curves.plot_error, "Error, beside the baselines", _estimates),
    "consensus": Plot(curves.plot_consensus, "Disagreement", _estimates),
    "communities": Plot(curves.plot_communities, "Communities"),
    "coverage": Plot(curves.plot_coverage, "Coverage", _estimates),
    "optimality": Plot(curves.plot_optimality, "Distances to optimality and consensus", _estimates),
    "ball": Plot(curves.plot_ball, "Concentration, beside the published bound"),
    "weights": Plot(graphs.plot_weights, "The weight matrix"),
}


def draw(result: StoredRun, kind: str, ax: Axes, agent: Any = None) -> pd.DataFrame:
    if kind not in PLOTS:
        raise InputError(f"There is no plot {kind!r}. {suggest(kind, PLOTS)}")
    plot = PLOTS[kind]
    if agent is not None and not plot.takes_agent:
        takers = ", ".join(name for name, other in PLOTS.items() if other.takes_agent)
        raise InputError(f"The plot {kind!r} is of the whole network. These take an agent: {takers}.")
    can_draw = plot.needs(result) and not (result.metrics.empty or result.beliefs.empty)
    numbers = plot.draw(result, ax, *[agent] * plot.takes_agent) if can_draw else None
    if numbers is None:
        raise InputError(f"This run has nothing to show in the plot {kind!r}.")
    return numbers
