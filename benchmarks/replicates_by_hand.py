"""The numpy scripts that a user would write for the cases of replicates.py. Each keeps only the error probability."""

from math import log

import networkx as nx
import numpy as np

AGENTS, ROUNDS, MEANS = 10, 200, [0.0, 0.1, 0.2]
TABLES = [[[0.5, 0.5], [0.5 + 0.01 * k, 0.5 - 0.01 * k], [0.4, 0.6]] for k in range(AGENTS)]
RING = nx.to_numpy_array(nx.cycle_graph(AGENTS))


def lazy_metropolis(links):
    degrees = links.sum(axis=-1)
    weights = links * 0.5 / (1 + np.maximum(degrees[..., None], degrees[..., None, :]))
    weights[..., range(AGENTS), range(AGENTS)] = 1 - weights.sum(axis=-1)
    return weights


def connected_graph():
    while not nx.is_connected(graph := nx.fast_gnp_random_graph(AGENTS, 2 * log(AGENTS + 1) / AGENTS)):
        pass
    return nx.to_numpy_array(graph)


def evidence_for(case, replicates, rng):
    """A function that draws one round's evidence, times the rule's gain."""
    shape = AGENTS, replicates, 1
    if case == "tables":
        logs, agents = 0.1 * np.log(TABLES).swapaxes(1, 2), np.arange(AGENTS)[:, None]
        return lambda: logs[agents, rng.integers(2, size=shape[:2])]
    if case == "scipy":
        from scipy.stats import laplace

        return lambda: 0.1 * laplace.logpdf(rng.laplace(size=shape), MEANS)
    if case == "random-sensors":
        sds = rng.uniform(0.5, 2, shape)
        return lambda: -0.05 * (rng.standard_normal(shape) - MEANS / sds) ** 2
    return lambda: -0.05 * (rng.standard_normal(shape) - MEANS) ** 2


def fusion_for(case, replicates, rng):
    """A function from what agents say to their weighted means. Both have the axes (agents, replicates, hypotheses)."""
    if case == "random-graph":
        each = lazy_metropolis(np.array([connected_graph() for _ in range(replicates)]))
        return lambda said: (each @ said.swapaxes(0, 1)).swapaxes(0, 1)

    def over_changing_links(said):
        on = rng.random((AGENTS, replicates, 1)) < 0.8  # of the link from each agent to the next
        degrees = on + np.roll(on, 1, axis=0).astype(float)
        flows = on * 0.5 / (1 + np.maximum(degrees, np.roll(degrees, -1, axis=0))) * (np.roll(said, -1, axis=0) - said)
        return said + flows - np.roll(flows, 1, axis=0)

    weights = lazy_metropolis(RING)
    if case == "changing-links":
        return over_changing_links
    return lambda said: (weights @ said.reshape(AGENTS, -1)).reshape(said.shape)


def by_hand(case, replicates):
    rng, beliefs, errors = np.random.default_rng(0), np.zeros((AGENTS, replicates, len(MEANS))), []
    evidence, fuse = evidence_for(case, replicates, rng), fusion_for(case, replicates, rng)
    liars = {"liar": 3, "random-liar": (rng.integers(AGENTS, size=replicates), np.arange(replicates))}.get(case)
    for _ in range(ROUNDS):
        said = 0.9 * beliefs + evidence()
        if liars is not None:
            said[liars] = [-10.0, -10.0, 0.0]
        beliefs = fuse(said)
        errors.append((beliefs.argmax(axis=2) != 0).mean(axis=1))
    return errors
