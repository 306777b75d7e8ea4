"""The point that best fits the agents' truths, once their expected statistics have been weighed together."""

from collections.abc import Callable

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief, Family, Finite


def is_own_fit(belief: Belief, truths: Array) -> bool:
    """Whether all agents have one truth that the belief can stand for, so that no expectation is needed."""
    is_unlisted = isinstance(belief, Finite) and not belief.is_grid and belief.index_of(truths[:1])[0] < 0
    return bool((truths == truths[0]).all()) and not is_unlisted


def best_fit(belief: Belief, truths: Array, weigh: Callable[[Array], Array]) -> Array:
    """theta*, for each row that `weigh` makes of the agents' expected statistics. `weigh` must be linear.

    It is NaN for a tie, where a sample cannot settle it, and where the likelihood has no `draw` to ask.
    """
    family = belief.likelihood
    if is_own_fit(belief, truths):
        theta = truths[:1]
    elif not family.can_draw:
        theta = truths[:1] * np.nan
    elif isinstance(belief, Finite) and not (belief.is_grid and isinstance(family, Family)):
        theta = belief.best_fit(family.expectation(truths).map(weigh).map(belief.lift))
    else:
        assert isinstance(family, Family)
        theta = family.mode(weigh(family.expected(truths)))
    return theta.clip(belief.points.min(axis=0), belief.points.max(axis=0)) if isinstance(belief, Finite) else theta
