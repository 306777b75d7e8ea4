"""Limits on directed graphs that are too large to factorise."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import beliefwire
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.plan.influence import Limit

SIZE = 5200


def limit_of(arcs, write):
    """The limit of values that are the agents' numbers, and the weight matrix."""
    path = write("arcs.csv", pd.DataFrame(arcs, columns=["source", "target"]).to_csv(index=False))
    network = make_plan(beliefwire.scenario("ring", {"graph": {"file": path, "directed": True}})).network
    values = np.array(network.names, dtype=float)[:, None]
    limits = np.broadcast_to(Limit(network, 1.0, False).of(values), values.shape)
    return limits[:, 0], values[:, 0], network.matrix()


def crowd(first, end, random):
    """A ring, so that everybody hears somebody, and five random arcs for each agent."""
    members = np.arange(first, end)
    return np.vstack([np.c_[members, np.roll(members, 1)], random.integers(first, end, (5 * len(members), 2))])


@pytest.fixture
def no_factors(monkeypatch):
    def small_only(factorise, system, *right):
        assert system.shape[0] < 100, "at a real network's size, the factors would take hours"
        return factorise(system, *right)

    for name in ("splu", "spsolve"):
        monkeypatch.setattr(scipy.sparse.linalg, name, partial(small_only, getattr(scipy.sparse.linalg, name)))


def test_a_crowd_that_hears_two_stubborn_sources_through_one_arc_each(write, no_factors):
    arcs = np.vstack([crowd(2, SIZE, np.random.default_rng(0)), [[0, 2], [1, 3]]])
    limits, values, weights = limit_of(arcs, write)
    rest, dense = values > 1, weights.toarray()
    expected = np.linalg.solve(np.eye(SIZE - 2) - dense[rest][:, rest], dense[rest][:, ~rest] @ values[~rest])
    assert_allclose(limits[rest], expected, atol=1e-9)


def test_two_crowds_that_barely_hear_each_other(write, no_factors):
    random, half = np.random.default_rng(1), SIZE // 2
    arcs = np.vstack([crowd(0, half, random), crowd(half, SIZE, random), [[0, half], [half + 1, 1]]])
    limits, values, weights = limit_of(arcs, write)
    balance = np.eye(SIZE) - weights.toarray().T + 1
    assert_allclose(limits, np.linalg.solve(balance, np.ones(SIZE)) @ values, rtol=1e-7)


def test_a_long_chain_between_two_sources_ends_on_a_straight_line(write):
    inner = np.arange(1, SIZE - 1)
    limits, values, _ = limit_of(np.vstack([np.c_[inner - 1, inner], np.c_[inner + 1, inner]]), write)
    assert_allclose(limits, values, atol=1e-4)
