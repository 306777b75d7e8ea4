"""Ranks the agents, so that lockstep can send two rounds' frames as one message.

An agent's partners are its neighbours of another rank. It holds a frame of an even round back from its higher partners
until the next frame is ready, and one of an odd round from its lower partners. So even rounds end from the lowest rank
up, and odd ones from the highest down, and nobody waits in a circle. The numbers are the same, and any timer or
irregularity sends what is held.
"""

from typing import Any

import numpy as np

CROWDED_AGENTS = 16  # With this many to a core, the time of a run is that of its work, and not of its waits.
AGENTS_AT_ONCE = 2  # for each core, that a rank must have on average to keep the cores busy


def rank_agents(adjacency: Any, cores: int, has_faults: bool) -> list[int] | None:
    """A greedy colouring of the graph, if pairing pays.

    Each rank past two, and each link within a rank, adds a wait to a round. So for those the machine has to be
    crowded, and free of faults that may make waits long.
    """
    from scipy.sparse.csgraph import breadth_first_order

    size, starts = adjacency.shape[0], adjacency.indptr
    is_crowded = size >= CROWDED_AGENTS * cores and not has_faults
    most, ranks = size // (AGENTS_AT_ONCE * cores) if is_crowded else 2, np.full(size, -1)
    reached = breadth_first_order(
        adjacency, 0, return_predecessors=False
    )  # This order finds a bipartite graph's sides.
    for agent in [*reached, *np.setdiff1d(np.arange(size), reached)]:
        taken = ranks[adjacency.indices[starts[agent] : starts[agent + 1]]]
        ranks[agent] = np.bincount(taken + 1, minlength=most + 1)[1:].argmin()
    first, second = adjacency.nonzero()
    keeps_cores_busy = size - np.bincount(ranks).max() >= AGENTS_AT_ONCE * cores
    pays = keeps_cores_busy and (is_crowded or (ranks[first] != ranks[second]).mean() >= 0.9)
    return ranks.tolist() if pays else None
