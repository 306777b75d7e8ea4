"""The metrics of recorded rounds. docs/results.md defines each."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask, weighted_logs
from beliefwire.agent.beliefs import Family, Finite
from beliefwire.coordinator.inputs.values import as_text
from beliefwire.coordinator.plan.building import Plan
from beliefwire.coordinator.plan.optimum import Optimum, influence, optimum, own_best
from beliefwire.coordinator.recording.baselines import Baselines

Columns = dict[str, Any]
MOST_COMMUNITIES = 200


def by_part(name: str, values: Array, parts: tuple[str, ...]) -> Columns:
    """One column for a parameter of one part, or else `name_part` for each."""
    return {name if len(parts) == 1 else f"{name}_{part}": values[..., index] for index, part in enumerate(parts)}


def community_labels(plan: Plan) -> Any:
    """Each agent's community: the attribute `community`, or the one that the truth is mapped from, or None."""
    attributes, truth = plan.network.attributes, plan.scenario.observations.truth
    mapped = truth.get("attribute") if isinstance(truth, dict) and "map" in truth else None
    name = "community" if "community" in attributes else mapped if isinstance(mapped, str) else None
    return np.array([as_text(cell) for cell in attributes[name]]) if name in attributes else None


class Meter:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._belief, self._parts = plan, plan.belief, plan.belief.likelihood.parts
        self._baselines = plan.source and Baselines(plan, plan.source)
        self._shares = influence(plan) if plan.truth else np.empty(0)
        parts = (item for effects in plan.faults for item in effects.parts.items())
        self._misconduct = [(agent, part.window) for agent, part in parts if part.kind in ("stubborn", "lying")]
        self._first_gap = np.nan
        self._optimum: tuple[Any, Optimum] | None = None
        labels = community_labels(plan)
        names = [] if labels is None else np.unique(labels).tolist()
        self._communities = {name: labels == name for name in names} if len(names) <= MOST_COMMUNITIES else {}
        self.centralised: list[Array] = []  # the beliefs, in the rounds last measured

    def measure(self, rounds: Indices, x: Array, estimate: Array, sd: Array) -> Iterator[tuple[Columns, Columns]]:
        """Columns for the network and for its communities, in stretches with the same truth and the same agents."""
        truth, self.centralised = self._plan.truth, []
        present = ~np.isnan(x[..., 0])
        for agent, window in self._misconduct:  # one that goes by the clock is taken to last the whole run
            first = 0 if window.at_s or window.at_round <= 1 else window.at_round
            end = np.inf if window.at_s or window.rounds is None else max(1, first) + window.rounds
            present[(rounds >= first) & (rounds < end), agent] = False
        epochs = np.searchsorted([first for first, _ in truth.epochs[1:]] if truth else [], rounds, side="right")
        changes = np.flatnonzero((present[1:] != present[:-1]).any(axis=1) | (np.diff(epochs) != 0)) + 1
        for first, end in pairwise([0, *changes, len(rounds)]):
            rows = slice(first, end)
            with np.errstate(all="ignore"):
                yield self._measure(rounds[rows], x[rows], estimate[rows], sd[rows], present[first])

    def _measure(self, rounds: Indices, x: Array, estimate: Array, sd: Array, present: Mask) -> tuple[Columns, Columns]:
        plan, belief = self._plan, self._belief
        counted = present & ~np.isnan(estimate[..., 0])
        truth = plan.truth.at(int(rounds[0])) if plan.truth else None
        best = None if truth is None else self._optimum_for(truth, present)
        central = central_sd = np.full((len(rounds), 1, len(self._parts)), np.nan)
        alone = central
        if self._baselines:
            alone_x, central_x = self._baselines.at(rounds)
            alone, (central, central_sd) = belief.estimate(alone_x), belief.read(central_x)
            self.centralised += list(central_x)
        target = central if best is None else best.theta[None]
        judged = counted & ~np.isnan(target[..., 0])
        mean = np.stack([_mean(estimate[..., part], counted) for part in range(len(self._parts))], axis=-1)
        spread = _mean(_squared(estimate - mean[:, None]), counted)
        errors, errors_alone = _squared(estimate - target), _squared(alone - target)
        right = np.full(counted.shape, np.nan)
        if plan.model.hypotheses and (truth is not None or self._baselines):
            right = (estimate == (central if truth is None else own_best(plan, truth))).all(axis=-1) * 1.0
        widths = (sd / central_sd).mean(axis=-1)
        network = {
            "agents": counted.sum(axis=1),
            **by_part("estimate", mean, self._parts),
            **by_part("target", np.broadcast_to(target.mean(axis=1), mean.shape), self._parts),
            **by_part("centralised", central[:, 0], self._parts),
            "error": np.sqrt(_mean(errors, counted)),
            "error_alone": np.sqrt(_mean(errors_alone, counted & ~np.isnan(errors_alone))),
            "error_centralised": np.sqrt(_squared(central - target).mean(axis=1)),
            "disagreement": np.sqrt(spread),
            "spread": spread,
            "coverage": _mean(belief.covers(x, np.nan_to_num(target)), judged),
            "width": _mean(widths, counted & np.isfinite(widths)),
            "share_right": _mean(right, counted),
            "consensus": self._consensus(estimate, counted),
            **self._divergences(estimate, counted, present, truth, best),
        }
        return network, self._by_community(rounds, x, estimate, counted, right, truth)

    def _optimum_for(self, truth: Array, present: Mask) -> Optimum:
        key = id(truth), present.tobytes()
        if self._optimum is None or self._optimum[0] != key:
            network, shares = self._plan.network, self._shares
            if not (network.reversible or present.all()):
                shares = influence(self._plan, present[network.speakers] & present[network.listeners])
            self._optimum = key, optimum(self._plan, truth, shares, present)
        return self._optimum[1]

    def _consensus(self, estimate: Array, counted: Mask) -> Array:
        """|L theta|^2, on the graph of the agents that have an estimate."""
        adjacency, total = self._plan.network.adjacency, np.zeros(len(estimate))
        degrees = adjacency @ counted.T.astype(float)
        for part in np.moveaxis(estimate, -1, 0):
            values = np.where(counted, part - np.nan_to_num(_mean(part, counted))[:, None], 0.0).T
            total += (((degrees * values - adjacency @ values) * counted.T) ** 2).sum(axis=0)
        return np.where(counted.any(axis=1), total, np.nan)

    def _divergences(
        self, estimate: Array, counted: Mask, present: Mask, truth: Array | None, best: Optimum | None
    ) -> Columns:
        family = self._belief.likelihood
        if truth is None or best is None or not isinstance(family, Family):
            return dict.fromkeys(("excess", "optimality"), np.full(len(estimate), np.nan))
        logs = family.basis(estimate)
        best_logs = family.basis(best.theta)
        excess = weighted_logs(best.statistics, best_logs) - weighted_logs(best.statistics, logs)
        expected = family.expected(np.broadcast_to(truth, estimate.shape[1:]))
        gaps = weighted_logs(expected, best_logs) - weighted_logs(expected, logs)
        gap = np.where((counted == present).all(axis=1), np.abs(np.where(counted, gaps, 0.0).sum(axis=1)), np.nan)
        if np.isnan(self._first_gap):
            self._first_gap = next(iter(gap[gap > 0]), np.nan)
        return {"excess": np.maximum(_mean(excess, counted), 0.0), "optimality": gap / self._first_gap}

    def _by_community(
        self, rounds: Indices, x: Array, estimate: Array, counted: Mask, right: Array, truth: Array | None
    ) -> Columns:
        if not self._communities:
            return {}
        values = {**by_part("estimate", estimate, self._parts), "share_right": right}
        values["error"] = right * np.nan if truth is None else _squared(estimate - truth)
        if isinstance(self._belief, Finite) and not self._belief.is_grid and self._belief.size > 1:
            values["log_ratio"] = x[..., 0] - x[..., 1]
        groups = list(self._communities.values())
        table = {
            "round": np.tile(rounds, len(groups)),
            "community": np.repeat(list(self._communities), len(rounds)),
            "agents": np.concatenate([counted[:, group].sum(axis=1) for group in groups]),
            **{
                name: np.concatenate([_mean(v[:, group], counted[:, group]) for group in groups])
                for name, v in values.items()
            },
        }
        return {**table, "error": np.sqrt(table["error"])}


def _squared(differences: Array) -> Array:
    return np.einsum("...i,...i->...", differences, differences)


def _mean(values: Array, counted: Mask) -> Array:
    """Over the counted agents of each round."""
    return np.where(counted, values, 0.0).sum(axis=1) / counted.sum(axis=1)
