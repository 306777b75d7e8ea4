"""Which vectors are beliefs, and which beliefs are undecided."""

import numpy as np
import pytest

from beliefwire.agent.beliefs import build_belief
from beliefwire.protocol.messages import Model


def belief_of(family, known=None, hypotheses=None, **options):
    return build_belief(Model(family, known or {}, options, hypotheses, None))


@pytest.mark.parametrize(
    ("belief", "proper", "improper"),
    [
        (belief_of("bernoulli"), [[0, 0], [-0.5, 3]], [[-1, 3], [2, -4]]),
        (belief_of("multinomial", categories=3), [[0, 0, 0], [4, -0.9, 0]], [[4, -1, 0]]),
        (belief_of("poisson"), [[0, 0], [-0.5, 2]], [[-1, 2], [3, -0.1]]),
        (belief_of("gaussian-mean", {"sd": 1}), [[0, 0], [-7, 2]], [[1, -0.1]]),
        (
            belief_of("gaussian"),
            [[0, 0, 0, 0], [1.5, 3, 3 * 0.1, 3 * 0.1**2], [1, 2, 4, 10]],
            [[-0.5, 2, 4, 10], [1, -2, 0, 10], [1, 2, 4, 7.9], [1, 0, 0, -1]],
        ),
        (belief_of("bernoulli", hypotheses=[[0], [0.5]]), [[-np.inf, -3], [5, 2]], []),
    ],
)
def test_a_flat_belief_is_proper_and_one_of_negative_evidence_is_not(belief, proper, improper):
    found = belief.is_proper(np.array(proper + improper, dtype=float))
    assert found.tolist() == [True] * len(proper) + [False] * len(improper)


def test_a_tie_is_between_the_two_likeliest_and_allows_for_rounding():
    belief = belief_of("bernoulli", hypotheses=[[0.2], [0.5], [0.8]])
    tied = [[0, 0, 0], [0.1 + 0.2, -9, 0.3], [-1e6, -1e6 + 1e-9, -np.inf], [-np.inf] * 3]
    decided = [[0, -1, -1], [0, -1e-9, -1e18], [-np.inf, -np.inf, -5], [-1e6, -1e6 + 1e-3, -2e6]]
    assert belief.is_tied(np.array(tied + decided)).tolist() == [True] * 4 + [False] * 4
