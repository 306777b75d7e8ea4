"""The metrics of recorded rounds. docs/results.md defines each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask, weighted_logs
from beliefwire.agent.beliefs import Family
from beliefwire.coordinator.plan.fit import own_best
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.baselines import Baselines
from beliefwire.coordinator.recording.history import History
from beliefwire.coordinator.recording.target import Optimum, Target

Columns = dict[str, Any]
MOST_COMMUNITIES = 200


def by_part(name: str, values: Array, parts: tuple[str, ...]) -> Columns:
    """One column for a parameter of one part, or else `name_part` for each."""
    return {name if len(parts) == 1 else f"{name}_{part}": values[..., index] for index, part in enumerate(parts)}


@dataclass
class Stretch:
    """Recorded rounds with the same truth and the same agents. Arrays have the axes (rounds, agents, ...)."""

    plan: Plan
    rounds: Indices
    x: Array
    estimate: Array
    sd: Array
    present: Mask  # the agents that are there, and honest
    truth: Array | None
    best: Optimum | None
    alone: Array  # each agent's estimate if it heard nobody, or NaN if the observations are on the hosts
    central: Array  # the estimate of one observer of all the data in the agent's piece of the graph
    central_sd: Array
    overall: Array  # that of one observer of everything

    @cached_property
    def counted(self) -> Mask:
        return self.present & ~np.isnan(self.estimate[..., 0])

    @cached_property
    def target(self) -> Array:
        return self.central if self.best is None else self.best.theta

    @cached_property
    def mean(self) -> Array:
        return np.stack([self.average(part) for part in np.moveaxis(self.estimate, -1, 0)], axis=-1)

    @cached_property
    def spread(self) -> Array:
        return self.average(_squared(self.estimate - self.mean[:, None]))

    @cached_property
    def right(self) -> Array:
        if not self.plan.model.hypotheses or (self.truth is None and not self.plan.source):
            return np.full(self.counted.shape, np.nan)
        best = self.central if self.truth is None else own_best(self.plan, self.truth)
        return np.where(np.isnan(best[..., 0]), np.nan, (self.estimate == best).all(axis=-1))

    @cached_property
    def votes(self) -> Indices:
        """How many of the counted agents favour each hypothesis, in each round."""
        rounds, size = len(self.rounds), self.plan.belief.size
        choices = self.x.argmax(axis=-1) + size * np.arange(rounds)[:, None]
        return np.bincount(choices[self.counted], minlength=rounds * size).reshape(rounds, size)

    def share_off_target(self, estimate: Array) -> Array:
        """To have no estimate is to be off it, too."""
        is_off = np.where(np.isnan(self.target), np.nan, estimate != self.target)[..., 0]
        return self.average_present(is_off)

    def of_present(self, values: Array) -> Array:
        """Of values that have an entry for each agent, or one for all."""
        return values[:, self.present] if values.shape[1] > 1 and self.present.any() else values

    def average(self, values: Array, among: Mask | bool = True) -> Array:
        """Over the counted agents of each round."""
        counted = self.counted & among
        return np.where(counted, values, 0.0).sum(axis=1) / counted.sum(axis=1)

    def average_present(self, values: Array, among: Mask | bool = True) -> Array:
        """Over the agents that are there, whether or not they have an estimate."""
        present = self.present & among
        return np.where(present, values, 0.0).sum(axis=1) / present.sum()

    def average_known(self, values: Array) -> Array:
        return self.average(values, np.isfinite(values))


def _consensus(s: Stretch) -> Array:
    """|L theta|^2, on the graph of the agents that have an estimate."""
    adjacency, counted, total = s.plan.network.adjacency, s.counted, np.zeros(len(s.rounds))
    degrees = adjacency @ counted.T.astype(float)
    for part in np.moveaxis(s.estimate - np.nan_to_num(s.mean)[:, None], -1, 0):
        values = np.where(counted, part, 0.0).T
        total += (((degrees * values - adjacency @ values) * counted.T) ** 2).sum(axis=0)
    return np.where(counted.any(axis=1), total, np.nan)


def _risk_over_best(s: Stretch, statistics: Array) -> Array:
    """How much worse each agent's estimate fits these expected statistics than theta* does."""
    family = s.plan.belief.likelihood
    assert s.best and isinstance(family, Family)
    return weighted_logs(statistics, family.basis(s.best.theta)) - weighted_logs(statistics, family.basis(s.estimate))


def _excess(s: Stretch) -> Array:
    assert s.best and s.best.statistics is not None
    return np.maximum(s.average(_risk_over_best(s, s.best.statistics)), 0)


def _optimality_gap(s: Stretch) -> Array:
    assert s.truth is not None
    gaps = _risk_over_best(s, s.plan.belief.likelihood.expected(np.broadcast_to(s.truth, s.estimate.shape[1:])))
    return np.where((s.counted == s.present).all(axis=1), np.abs(np.where(s.counted, gaps, 0.0).sum(axis=1)), np.nan)


def _has_divergence(plan: Plan) -> bool:
    return plan.truth is not None and isinstance(plan.belief.likelihood, Family)


class Metric(NamedTuple):
    name: str
    compute: Callable[[Stretch], Any]  # a value for each round, or one for each round and part of the parameter
    needs: Callable[[Plan], bool] = lambda plan: True  # Where it does not hold, the column is NaN.
    is_relative: bool = False  # whether it is divided by its first value above 0


METRICS = (
    Metric("agents", lambda s: s.counted.sum(axis=1)),
    Metric("without_estimate", lambda s: s.present.sum() - s.counted.sum(axis=1)),
    Metric("estimate", lambda s: s.mean),
    Metric("target", lambda s: np.broadcast_to(s.of_present(s.target).mean(axis=1), s.mean.shape)),
    Metric("centralised", lambda s: s.overall[:, 0]),
    Metric("error", lambda s: np.sqrt(s.average(_squared(s.estimate - s.target)))),
    Metric("error_alone", lambda s: np.sqrt(s.average_known(_squared(s.alone - s.target)))),
    Metric("error_centralised", lambda s: np.sqrt(s.of_present(_squared(s.central - s.target)).mean(axis=1))),
    Metric("disagreement", lambda s: np.sqrt(s.spread)),
    Metric("spread", lambda s: s.spread),
    Metric(
        "coverage", lambda s: s.average(s.plan.belief.covers(s.x, np.nan_to_num(s.target)), ~np.isnan(s.target[..., 0]))
    ),
    Metric("width", lambda s: s.average_known((s.sd / s.central_sd).mean(axis=-1))),
    Metric("share_right", lambda s: s.average_present(s.right)),
    Metric("consensus", _consensus),
    Metric("excess", _excess, _has_divergence),
    Metric("optimality", _optimality_gap, _has_divergence, is_relative=True),
)


def _has_data(plan: Plan) -> bool:
    return plan.source is not None


# Names can be neither averaged nor subtracted, so with them these take the place of the metrics of the same name.
_FOR_NAMES = {
    metric.name: metric
    for metric in (
        Metric("error", lambda s: s.share_off_target(s.estimate)),
        Metric("error_alone", lambda s: s.share_off_target(s.alone), _has_data),
        Metric("error_centralised", lambda s: s.share_off_target(s.central), _has_data),
        Metric("disagreement", lambda s: 1 - s.votes.max(axis=1) / s.votes.sum(axis=1)),
        *(
            Metric(name, lambda s: np.full(len(s.rounds), np.nan))
            for name in ("estimate", "target", "centralised", "spread", "width", "consensus")
        ),
    )
}


def metrics_for(plan: Plan) -> list[Metric]:
    return [_FOR_NAMES.get(metric.name, metric) if plan.belief.names else metric for metric in METRICS]


class Metrics:
    def __init__(self, plan: Plan, history: History) -> None:
        self.plan, self._parts, self._history = plan, plan.belief.likelihood.parts, history
        self._baselines: Baselines | None = None
        self.target = Target(plan)
        self._scales: dict[str, float] = {}  # of the relative metrics
        names = [] if plan.communities is None else np.unique(plan.communities).tolist()
        self._communities = {name: plan.communities == name for name in names} if len(names) <= MOST_COMMUNITIES else {}
        self.centralised: list[Array] = []  # the beliefs, in the rounds last measured
        self.latest: Stretch | None = None

    def measure(self, rounds: Indices, x: Array, estimate: Array, sd: Array) -> Iterator[tuple[Columns, Columns]]:
        """Columns for the network and for its communities, a stretch at a time."""
        truth, self.centralised, cuts = self.plan.truth, [], self._history.cuts(only_lasting=True)
        is_honest = np.ones(x.shape[:2], dtype=bool)
        for agent, _, misbehaves in self._history.misconduct(rounds):
            is_honest[misbehaves, agent] = False
        states = np.hstack([is_honest, ~np.isnan(x[..., 0])])
        marks = [first for first, _ in truth.epochs[1:]] if truth else []
        epochs = np.searchsorted(
            sorted({*marks, *(round_ for cut in cuts for round_ in cut[1:])}), rounds, side="right"
        )
        changes = np.flatnonzero((states[1:] != states[:-1]).any(axis=1) | (np.diff(epochs) != 0)) + 1
        for first, end in pairwise([0, *changes, len(rounds)]):
            rows, cut = slice(first, end), [arc for arc, *span in cuts if span[0] <= rounds[first] < span[1]]
            with np.errstate(all="ignore"):
                self.latest = self._stretch(rounds[rows], x[rows], estimate[rows], sd[rows], is_honest[first], cut)
                yield self._of_network(self.latest), self._of_communities(self.latest)

    def _stretch(
        self, rounds: Indices, x: Array, estimate: Array, sd: Array, is_honest: Mask, cut: list[int]
    ) -> Stretch:
        plan, belief, history = self.plan, self.plan.belief, self._history
        truth, present = plan.truth.at(int(rounds[0])) if plan.truth else None, is_honest & ~np.isnan(x[0, :, 0])
        alone = central = central_sd = np.full((len(rounds), 1, len(self._parts)), np.nan)
        counts = best = None
        if plan.source:
            if self._baselines is None or self._baselines.returns != history.returns:
                self._baselines = Baselines(plan, history)
            found = self._baselines.at(plan, rounds)
            alone, (central, central_sd) = belief.estimate(found.alone), belief.read(found.central)
            self.centralised += list(found.central[:, :1])
            counts = None if plan.source.is_drawn else found.counts
        if plan.truth and truth is not None:
            counts = self._rounds_observed(plan.truth.since(int(rounds[0])), rounds) if counts is None else counts
            # A rule that counts its observations never forgets them, even if they are those of a dead agent.
            best = self.target.find(truth, counts * (is_honest if plan.rule.tallies else present), present, cut)
        own = 1 + plan.network.components if central.shape[1] > 1 else [0]
        overall, central, central_sd = central[:, :1], central[:, own], central_sd[:, own]
        return Stretch(plan, rounds, x, estimate, sd, present, truth, best, alone, central, central_sd, overall)

    def _rounds_observed(self, since: int, rounds: Indices) -> Array:
        rounds = np.minimum(rounds, self.plan.rounds - self.plan.quiet_rounds)
        first, end = np.maximum(self._history.first_rounds, since), self._history.end_rounds
        is_even = first.max() == since and end.min() > rounds[-1]
        return np.ones((1, 1)) if is_even else np.maximum(np.minimum(rounds[:, None] + 1, end) - first, 0.0)

    def _of_network(self, stretch: Stretch) -> Columns:
        table: Columns = {}
        for name, compute, needs, is_relative in metrics_for(self.plan):
            values = compute(stretch) if needs(self.plan) else np.full(len(stretch.rounds), np.nan)
            if is_relative and (name in self._scales or (values > 0).any()):
                values = values / self._scales.setdefault(name, values[(values > 0).argmax()])
            table |= {name: values} if values.ndim == 1 else by_part(name, values, self._parts)
        return table

    def _of_communities(self, s: Stretch) -> Columns:
        if not self._communities:
            return {}
        values = by_part("estimate", s.estimate, self._parts)
        values["error"] = s.right * np.nan if s.truth is None else _squared(s.estimate - s.truth)
        if s.plan.belief.names:
            values = dict.fromkeys(values, s.right * np.nan)
        if s.plan.model.hypotheses and s.plan.belief.size > 1:
            values["log_ratio"] = s.x[..., 0] - s.x[..., 1]
        groups = list(self._communities.values())
        table = {
            "round": np.tile(s.rounds, len(groups)),
            "community": np.repeat(list(self._communities), len(s.rounds)),
            "agents": np.concatenate([s.counted[:, group].sum(axis=1) for group in groups]),
            **{name: np.concatenate([s.average(v, group) for group in groups]) for name, v in values.items()},
            "share_right": np.concatenate([s.average_present(s.right, group) for group in groups]),
        }
        return {**table, "error": np.sqrt(table["error"])}


def _squared(differences: Array) -> Array:
    return np.einsum("...i,...i->...", differences, differences)
