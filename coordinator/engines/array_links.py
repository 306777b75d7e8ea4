"""The links of all the replicates that run at once, round by round."""

from functools import cached_property

import numpy as np

from beliefwire.agent.arrays import Array, Mask, columns
from beliefwire.agent.chance import Keys
from beliefwire.agent.rules import Heard
from beliefwire.agent.weights import links_on
from beliefwire.coordinator.inputs.network import side_by_side
from beliefwire.coordinator.plan.cohorts import Cohort
from beliefwire.coordinator.plan.plan import link_keys

DENSE_SHARE = 0.15
DENSE_AGENTS = 64  # Up to so many, one dense matrix serves all replicates faster than a sparse one for each does.


class HeardAlike(Heard):
    """In replicates that all have the same `dense` weights. It is fastest if each column of messages is contiguous."""

    dense: Array

    def mean(self) -> Array:
        def weighed(messages: Array, weights: Array) -> Array:
            return messages.T.reshape(messages.shape[1], -1, len(weights)) @ weights.T

        with np.errstate(invalid="ignore"):
            if len(self.messages) == len(own := self.own):
                mean = weighed(own, self.dense)
            else:
                kept = np.diag(self.dense.diagonal())
                mean = weighed(own, kept) + weighed(self.messages[len(own) :], self.dense - kept)
        return super().mean() if np.isnan(mean.min()) else mean.reshape(len(mean), -1).T  # 0 * -inf is NaN.


class Links:
    def __init__(self, cohorts: list[Cohort]) -> None:
        self._cohorts, self._plan = cohorts, cohorts[0].plan
        networks = [network for cohort in cohorts for network in cohort.networks]
        self.network, self.replicates = side_by_side(networks), len(networks)
        is_shared = len(cohorts) == 1 < len(networks) and networks[-1] is networks[0] and self._plan.uptime == 1
        self.are_alike = is_shared and networks[0].size <= DENSE_AGENTS

    def on_in(self, round_: int) -> Mask:
        """The arcs that the graphs have in this round, whatever the faults."""
        plan = self._plan
        on = np.tile(plan.network.arcs_in(round_), self.replicates) if plan.network.contacts else None
        on = np.ones(len(self.network.speakers), dtype=bool) if on is None else on
        return on & links_on(self._keys, round_, plan.uptime) if plan.uptime < 1 else on

    def heard(self, on: Mask | slice, cut: Mask) -> tuple[Heard, Array]:
        """With the agents' degrees. Weights are shared out among the arcs that are `on`, and a cut one's is kept."""
        network = self.network
        arcs, weights = on, network.weights_of(on)
        if isinstance(on, np.ndarray):
            arcs, weights = on & ~cut, weights[~cut[on]]
        matrix, speakers = network.matrix(arcs, weights), network.speakers[arcs]
        dense_share = 1 if self._plan.belief.may_rule_out or self.replicates > 1 else DENSE_SHARE  # 0 * -inf is NaN.
        if matrix.nnz >= dense_share * network.size**2:
            matrix = matrix.toarray()
        heard = (HeardAlike if self.are_alike else Heard)(matrix, network.listeners[arcs], speakers, weights)
        if isinstance(heard, HeardAlike):
            heard.dense = matrix[: self._plan.network.size, : self._plan.network.size].toarray()
        return heard, columns(np.bincount(speakers, minlength=network.size))

    @cached_property
    def _keys(self) -> Keys:
        pairs = (pair for cohort in self._cohorts for pair in zip(cohort.networks, cohort.seeds, strict=True))
        return np.concatenate([link_keys(*pair) for pair in pairs])
