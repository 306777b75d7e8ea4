"""The centralised posterior at every agent, by summing evidence along a spanning tree that the agents grow themselves.

Why no observation is counted twice:

- A tree belongs to a generation, and the highest generation wins. An agent that hears a higher one takes the sender
  as its parent for that whole generation, so parents form no cycle.
- The sum for a neighbour is the agent's own evidence plus the latest sums from its other tree neighbours. Sums are
  cumulative, so loss, duplicates and reordering do no harm.
- An agent that loses a tree neighbour founds the next generation. A restarted agent founds one that starts with its
  incarnation, which outranks every generation that it can have been in before.
- An agent all of whose other neighbours are dead ends is a dead end itself. The link to it is in every spanning tree,
  so its sum holds in any generation. On a path, this spares the wait for the tree.
"""

from hashlib import blake2b

import numpy as np

from beliefwire.agent.arrays import Array, Mask
from beliefwire.agent.rules.heard import Heard
from beliefwire.agent.rules.rule import Rule

# A message is a sum of evidence, the number of agent-rounds in it, and then these:
GENERATION = slice(-7, -4)  # incarnation, number and founder
YOU_ARE_PARENT, CANNOT_HEAR_YOU, DEAD_END, COMPLETE = -4, -3, -2, -1
HEADER = 7
NOBODY = -1


class Exact(Rule):
    graphs = "undirected"
    needs_common_prior = per_neighbour = weighs_equally = settles = True
    generation: list[float]

    def start(self, prior: Array) -> None:
        neighbours = int(self.degree[0, 0])
        self.prior = prior
        self.own = np.zeros(prior.shape[1] + 1)
        self.shown = self.own  # the evidence behind the belief on display
        self.latest = np.zeros((neighbours, len(self.own) + HEADER))
        self.silent = np.zeros(neighbours, dtype=bool)
        self.observing = True
        self.restarted()

    def restarted(self) -> None:
        self.latest = np.zeros_like(self.latest)
        self._found(self.incarnation, 0)

    def relay(self) -> None:
        self.observing = False

    def send(self, belief: Array, evidence: Array) -> Array:
        fresh = np.append(evidence, self.observing)
        self.own, self.shown = self.own + fresh, self.shown + fresh
        tree, unfinished = self._survey()
        ways_on = self.latest[:, DEAD_END] == 0
        messages = np.zeros_like(self.latest)
        messages[:, :-HEADER] = self.own + _sums_of_others(self._sums(tree))
        messages[:, GENERATION] = self.generation
        messages[:, YOU_ARE_PARENT] = np.arange(len(messages)) == self.parent
        messages[:, CANNOT_HEAR_YOU] = self.silent
        messages[:, DEAD_END] = ways_on.sum() == ways_on
        messages[:, COMPLETE] = unfinished.sum() == unfinished
        return messages

    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        was_in_tree = self._survey()[0]
        self.latest[heard.speakers - 1] = heard.messages[heard.speakers]
        self.silent = heard.silent
        usable = self._usable()
        if (was_in_tree & ~usable).any():
            self._found(self.generation[0], self.generation[1] + 1)
        for neighbour in np.flatnonzero(usable).tolist():
            if (generation := self.latest[neighbour, GENERATION].tolist()) > self.generation:
                self.generation, self.parent = generation, neighbour
        tree, unfinished = self._survey()
        total = self.own + self._sums(tree).sum(axis=0)
        if total[-1] >= self.shown[-1] or not unfinished.any():  # a half-filled tree is no reason to be less sure
            self.shown = total
        return self.prior + self.shown[:-1]

    def _found(self, incarnation: float, number: float) -> None:
        founder = int.from_bytes(blake2b(self.agents[0].encode(), digest_size=6).digest()) + 1
        self.generation = [float(incarnation), float(number), float(founder)]
        self.parent = NOBODY

    def _usable(self) -> Mask:
        return ~self.silent & (self.latest[:, CANNOT_HEAR_YOU] == 0)

    def _survey(self) -> tuple[Mask, Mask]:
        """The neighbours whose sums count, and those from whom more of the network may yet come."""
        usable = self._usable()
        in_step = (self.latest[:, GENERATION] == self.generation).all(axis=1)
        related = (self.latest[:, YOU_ARE_PARENT] == 1) | (np.arange(len(usable)) == self.parent)
        tree = usable & ((in_step & related) | (self.latest[:, DEAD_END] == 1))
        return tree, usable & np.where(tree, self.latest[:, COMPLETE] == 0, ~in_step)

    def _sums(self, tree: Mask) -> Array:
        return np.where(tree[:, None], self.latest[:, :-HEADER], 0.0)


def _sums_of_others(rows: Array) -> Array:
    """For each row, the sum of all the others. Subtracting from the total would turn -inf into NaN."""
    others = np.zeros_like(rows)
    others[1:] += np.cumsum(rows[:-1], axis=0)
    others[:-1] += np.cumsum(rows[:0:-1], axis=0)[::-1]
    return others
