"""The links of all the replicates that run at once, round by round.

A replicate's sums are taken in the same order as when it runs alone, so that its beliefs are the same to the bit.
"""

from functools import cached_property
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, Mask, columns
from beliefwire.agent.chance import Keys
from beliefwire.agent.rules import Heard
from beliefwire.agent.weights import links_on
from beliefwire.coordinator.inputs.network import side_by_side
from beliefwire.coordinator.plan.cohorts import Cohort
from beliefwire.coordinator.plan.plan import link_keys

DENSE_SHARE = 0.15


class HeardAlike(Heard):
    """In replicates that all have the same sparse weights. It is fastest if each column of messages is contiguous."""

    size: int  # of one replicate
    weights_by_parts: dict[int, Any]  # one replicate's, for messages alone and for those that follow the agents' own

    def mean(self) -> Array:
        size, parts, width = self.size, len(self.messages) // self._agents, self.messages.shape[1]
        if parts not in self.weights_by_parts:
            speakers = np.add.outer(self._agents * np.arange(parts), np.arange(size)).ravel()
            self.weights_by_parts[parts] = self._matrix[:size][:, speakers].sorted_indices()
        by_agent = self.messages.T.reshape(width, parts, -1, size).transpose(1, 3, 0, 2).reshape(parts * size, -1)
        means = (self.weights_by_parts[parts] @ by_agent).T.reshape(width, -1).T
        return means if self.untold is None else means + self.untold


class PartlyDense:
    """The weights of all replicates, with a dense matrix for each of those that `are_dense`."""

    def __init__(self, matrix: Any, are_dense: Mask) -> None:
        self._matrix, self._are_dense, self.shape = matrix, are_dense, matrix.shape
        size, entries = self.shape[0] // len(are_dense), matrix.tocoo()
        kept = are_dense[entries.row // size]
        rows, speakers = entries.row[kept], entries.col[kept]
        self._blocks = np.zeros((are_dense.sum(), size, size))
        self._blocks[(are_dense.cumsum() - 1)[rows // size], rows % size, speakers % size] = entries.data[kept]

    def dot(self, messages: Array) -> Array:
        each = np.ascontiguousarray(messages).reshape(len(self._are_dense), -1, messages.shape[1])
        if len(self._blocks) == len(each):
            return (self._blocks @ each).reshape(messages.shape)
        means = self._matrix.dot(messages)
        means.reshape(each.shape)[self._are_dense] = self._blocks @ each[self._are_dense]
        return means


class Links:
    def __init__(self, cohorts: list[Cohort]) -> None:
        self._cohorts, self._plan = cohorts, cohorts[0].plan
        networks = [network for cohort in cohorts for network in cohort.networks]
        self.network, self.replicates = side_by_side(networks), len(networks)
        is_shared = len(cohorts) == 1 < len(networks) and networks[-1] is networks[0] and self._plan.uptime == 1
        share = 1 if self._plan.belief.may_rule_out else DENSE_SHARE  # 0 * -inf is NaN.
        self._dense_entries = share * (size := networks[0].size) ** 2
        self.are_alike = is_shared and len(networks[0].speakers) + size < self._dense_entries

    def on_in(self, round_: int) -> Mask:
        """The arcs that the graphs have in this round, whatever the faults."""
        plan = self._plan
        on = np.tile(plan.network.arcs_in(round_), self.replicates) if plan.network.contacts else None
        on = np.ones(len(self.network.speakers), dtype=bool) if on is None else on
        return on & links_on(self._keys, round_, plan.uptime) if plan.uptime < 1 else on

    def heard(self, on: Mask | slice, cut: Mask) -> tuple[Heard, Array, Indices | slice]:
        """With the agents' degrees, and the arcs in use.

        Weights are shared out among the arcs that are `on`, and a cut one's is kept.
        """
        network = self.network
        arcs = on if isinstance(on, slice) else np.flatnonzero(on)  # Indexing by a random mask is slow.
        weights = network.weights_of(arcs)
        if not isinstance(arcs, slice) and cut.any():
            arcs, weights = arcs[working := ~cut[arcs]], weights[working]
        matrix, speakers = network.matrix(arcs, weights), network.speakers[arcs]
        are_dense = np.diff(matrix.indptr[:: self._plan.network.size]) >= self._dense_entries
        if are_dense.any():
            matrix = matrix.toarray() if self.replicates == 1 else PartlyDense(matrix, are_dense)
        heard = (HeardAlike if self.are_alike else Heard)(matrix, network.listeners[arcs], speakers, weights)
        if isinstance(heard, HeardAlike):
            heard.size, heard.weights_by_parts = self._plan.network.size, {}
        return heard, columns(np.bincount(speakers, minlength=network.size)), arcs

    @cached_property
    def _keys(self) -> Keys:
        pairs = (pair for cohort in self._cohorts for pair in zip(cohort.networks, cohort.seeds, strict=True))
        return np.concatenate([link_keys(*pair) for pair in pairs])
