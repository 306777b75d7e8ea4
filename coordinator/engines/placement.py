"""Which agents go on which host."""

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import depth_first_order, reverse_cuthill_mckee

from beliefwire.agent.arrays import Indices
from beliefwire.coordinator.inputs.network import Network

LOUVAIN_ARCS = 200_000


def place(network: Network, agents: Indices, hosts: int) -> list[list[str]]:
    """Equal shares of the agents. Of a few orders that keep neighbours together, it takes the one that cuts least."""
    if not len(agents):
        return [[] for _ in range(hosts)]
    links = (network.adjacency + network.adjacency.T)[agents][:, agents]
    walk = depth_first_order(links, 0, directed=False, return_predecessors=False)
    orders = [
        np.arange(len(agents)),
        reverse_cuthill_mckee(links, symmetric_mode=True),
        np.concatenate([walk, np.setdiff1d(np.arange(len(agents)), walk)]),
    ]
    if 0 < links.nnz <= LOUVAIN_ARCS:
        groups = nx.community.louvain_communities(nx.from_scipy_sparse_array(links), seed=0)
        orders.append(np.concatenate([sorted(group) for group in groups]))
    rows, columns = links.nonzero()

    def cut(order: Indices) -> int:
        host_of = np.empty(len(agents), dtype=int)
        host_of[order] = np.repeat(np.arange(hosts), [len(share) for share in np.array_split(order, hosts)])
        return int((host_of[rows] != host_of[columns]).sum())

    return [[network.names[agent] for agent in agents[share]] for share in np.array_split(min(orders, key=cut), hosts)]
