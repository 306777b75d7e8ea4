"""bare_numpy.py AGENTS ROUNDS: all agents in one array, with a sparse product for each round."""

import sys
import time

import networkx as nx
import numpy as np
from scipy import sparse
from workload import MEANS, NEIGHBOUR_WEIGHT, log_likelihoods, tell


def main(agents: int, rounds: int) -> None:
    mixing = sparse.csr_array(sparse.eye_array(agents) - NEIGHBOUR_WEIGHT * nx.laplacian_matrix(nx.cycle_graph(agents)))
    logs, random = np.zeros((agents, len(MEANS))), np.random.default_rng(1)
    began_s = time.monotonic()
    for _ in range(rounds):
        logs = mixing @ logs + log_likelihoods(random.normal(size=agents))
        logs -= np.logaddexp.reduce(logs, axis=1)[:, None]
    tell(0.0, time.monotonic() - began_s)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
