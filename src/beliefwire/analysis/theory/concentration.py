"""Theorem 4 of Uribe, Olshevsky and Nedić, a bound on the belief outside a Hellinger ball, and the lemma behind it.

It ignores the prior, assumes one common truth, and is very loose. It is drawn for comparison, never relied on.
"""

from itertools import pairwise
from math import ceil, log
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy.special import betainc, logsumexp

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Family, Finite
from beliefwire.agent.beliefs.counts import Binomial
from beliefwire.agent.weights import own_weights
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.plan.plan import Plan

MOST_MIXED_AGENTS = 3000
SCAN_POINTS = 10_001  # a finer scan can add a point or two to a covering, which hardly moves N
LARGEST_COVERING = 500  # past this, the scan is too coarse to count it
MOST_DISTINCT_AGENTS = 30  # where their constants differ, each adds a pass over the scan


def concentration_bound(plan: Plan, theta: Array) -> dict[str, Any] | None:
    """For a parameter of one part on a bounded range: a grid, or a probability."""
    belief, family, options = plan.belief, plan.belief.likelihood, plan.theory
    on_grid = isinstance(belief, Finite) and belief.is_grid
    varied = max((values.size for values in family.known.values()), default=1)
    bounded = on_grid or (isinstance(family, Binomial) and not isinstance(belief, Finite))
    if not (isinstance(family, Family) and len(theta) == 1 and bounded and varied <= MOST_DISTINCT_AGENTS):
        return None

    def distance(points: Array, centre: float) -> Array:
        affinities = family.affinity(points[:, None, None], np.array([[[centre]]]))
        return np.sqrt(np.maximum(1 - affinities.mean(axis=1), 0.0))

    low, high = (belief.points.min(), belief.points.max()) if isinstance(belief, Finite) else (0.0, 1.0)
    scan = np.linspace(low, high, SCAN_POINTS)
    away = distance(scan, theta[0])
    radii = [1.0]
    while radii[-1] > options["radius"]:
        radii.append(max(radii[-1] / 2, options["radius"]))
    coverings = []
    for outer, inner in pairwise(radii):
        left, count = scan[(away > inner) & (away <= outer)], 0
        while len(left):  # greedily, from the left
            left, count = left[distance(left, left[0]) >= inner / 16], count + 1
            if count > LARGEST_COVERING:
                return None
        coverings.append(count)

    def edge(end: float) -> float:
        def beyond(point: float) -> float:
            return float(distance(np.array([point]), theta[0])[0] - options["radius"])

        return float(end if beyond(end) <= 0 else scipy.optimize.brentq(beyond, theta[0], end))

    ball, exponents = [edge(low), edge(high)], np.array(radii[1:]) ** 2 / 8
    bound = {
        "radius": options["radius"],
        "ball": ball,
        "covering_numbers": coverings,
        "C": float(np.exp(-exponents).sum()),
        "N": _transient(plan, np.array(coverings), exponents, options["sigma"]),
    }
    if isinstance(belief, Finite):
        bound["grid_points_inside"] = np.searchsorted(belief.points[:, 0], [ball[0], np.nextafter(ball[1], np.inf)])
    return bound


def _transient(plan: Plan, coverings: Array, exponents: Array, sigma: float) -> int:
    """The least round from which the theorem claims its bound, with probability 1 - sigma."""
    mixing = mixing_bound(plan.network)

    def excess(rounds: float) -> float:
        return float(log(2) + mixing + logsumexp(-rounds * exponents, b=coverings) - log(sigma))

    if not coverings.any():
        return 0
    return ceil(scipy.optimize.brentq(excess, 0, 2 * excess(0) / exponents.min(), rtol=1e-15, maxiter=500))


def mixing_bound(network: Network) -> float:
    """Lemma 1's bound on the mixing sum: 4 ln n / (1 - d), where 1 - d is the smallest weight over 4 n^2."""
    smallest = min(network.weights.min(initial=1), own_weights(network.listeners, network.weights, network.size).min())
    return 4 * log(network.size) * 4 * network.size**2 / max(smallest, 1e-100)


def mixing_sums(network: Network) -> pd.DataFrame:
    """The sum over t < k and j of |A^t_ij - 1/n|, for the agent i that mixes slowest, if the weights are symmetric.

    The terms are smooth in t, so they are taken at log-spaced rounds and added up by the trapezium rule.
    """
    if network.size not in range(2, MOST_MIXED_AGENTS) or "metropolis" not in network.scheme:
        return pd.DataFrame({"round": [], "sum": []})
    values, vectors = (part[..., :-1] for part in np.linalg.eigh(network.matrix().toarray()))
    slowest = (vectors**2 @ (1 / np.maximum(1 - values, 1e-12))).argmax()
    steps = np.unique(np.geomspace(1, 1e7, 600).astype(int)) - 1
    terms = np.abs((values ** steps[:, None] * vectors[slowest]) @ vectors.T).sum(axis=1)
    sums = scipy.integrate.cumulative_trapezoid(terms, steps, initial=0) + (terms[0] + terms) / 2
    return pd.DataFrame({"round": steps + 1, "sum": sums})


def mass_outside(beliefs: pd.DataFrame, bound: dict[str, Any]) -> pd.DataFrame:
    """For each kept round, the belief outside the ball as measured (mean and worst agent) and as bounded."""
    if "grid_points_inside" in bound:
        outside = np.delete(
            np.exp(np.stack(beliefs["log_probabilities"])), slice(*bound["grid_points_inside"]), axis=1
        ).sum(axis=1)
    else:
        (low, high), alpha, beta = bound["ball"], beliefs["alpha"], beliefs["beta"]
        outside = betainc(alpha, beta, low) + betainc(beta, alpha, 1 - high)
    table = pd.Series(np.asarray(outside)).groupby(beliefs["round"].to_numpy()).agg(["mean", "max"])
    table["bound"] = bound["C"] * np.exp(-table.index * bound["radius"] ** 2 / 8)
    return table.rename_axis("round").reset_index()
