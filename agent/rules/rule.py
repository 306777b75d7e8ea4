"""The interface that built-in rules and users' own rules share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from beliefwire.agent.arrays import Array, Indices
from beliefwire.agent.chance import Keys, uniforms
from beliefwire.agent.rules.heard import Heard


class Rule(ABC):
    """How agents combine their own evidence with what their neighbours say.

    In each round the agent calls `send`, exchanges the result with its neighbours, and calls `update`. Every array
    has one row per agent: a single row in a process, all of them on the array engine. A belief holds natural
    parameters or unnormalised log-probabilities, and evidence is what Bayes' rule would add to it.

    The keys of the scenario's [rule] table go to the constructor. Attributes that a rule sets are its state, and are
    kept in checkpoints.
    """

    beliefs: ClassVar[str] = "any"  # or "finite": only `hypotheses` and `grid`
    graphs: ClassVar[str] = "any"  # or "undirected", or "strongly connected"
    modes: ClassVar[tuple[str, ...]] = ("lockstep", "free")
    needs_size: ClassVar[bool] = False  # whether it is told `network_size`
    needs_common_prior: ClassVar[bool] = False
    per_neighbour: ClassVar[bool] = False  # `send` returns a row for each neighbour; not for the array engine
    weighs_equally: ClassVar[bool] = False  # every agent's evidence counts the same, whatever the weights
    accumulates: ClassVar[bool] = False  # it averages and never forgets, so weights decide whose evidence counts
    keeps_evidence: ClassVar[bool] = False  # It is linear and never forgets, so old evidence can be revised.
    settles: ClassVar[bool] = False  # beliefs stop changing soon after the last observation
    tallies: ClassVar[bool] = False  # It is linear, so beliefs may get a last column that counts observations.
    conserves: ClassVar[str] = ""  # With "mean" or "shares", agents keep ledgers of what crosses their links.
    needs_origins: ClassVar[bool] = False  # whether it is told `origin` and `origins`
    per_agent: ClassVar[tuple[str, ...]] = ()  # the options that may differ by agent, each of which comes as a column

    # Set by the engine. As slots they stay out of vars(self), which is the rule's own state.
    __slots__ = (
        "agents",
        "degree",
        "incarnation",
        "is_revised",
        "motion",
        "network_size",
        "origin",
        "origins",
        "round",
        "stream_keys",
    )
    agents: Sequence[str]
    degree: Array  # how many neighbours listen in this round, as a column
    incarnation: int  # 0 at first; after a restart, higher than any before it in the run
    is_revised: bool  # whether evidence may revise earlier evidence, without counting as an observation
    motion: Callable[[Array], Array] | None  # It takes beliefs one round on, if the state moves.
    network_size: int | None
    origin: Indices  # Each agent has a number below `origins`, and gets a new one when it restarts empty.
    origins: int
    round: int
    stream_keys: Keys  # for each row: the key of its own random stream, and that of the shared one

    @classmethod
    def for_options(cls, options: Mapping[str, Any]) -> "type[Rule]":
        """The class that does the work, if the options choose among several."""
        return cls

    def start(self, prior: Array) -> None:  # noqa: B027
        """Set up state, before the first round."""

    def predict(self, belief: Array, motion: Callable[[Array], Array]) -> Array:
        """Called before `send` if the state moves. A rule that keeps other beliefs must move those too."""
        return motion(belief)

    def send(self, belief: Array, evidence: Array) -> Array:
        """What to tell the neighbours: any fixed number of columns, with those that stand for a belief first."""
        return belief

    @abstractmethod
    def update(self, belief: Array, evidence: Array, heard: Heard) -> Array:
        """The belief at the end of the round."""

    def random(self, columns: int = 1, shared: bool = False) -> Array:
        """Uniform numbers between 0 and 1, in a row for each agent. With `shared`, all agents get the same ones.

        They depend on the seed, the replicate, the agent, the round, and how many the round has drawn before them.
        """
        return self._draw_uniforms(columns, shared)

    def normal(self, columns: int = 1, shared: bool = False) -> Array:
        """Standard normal numbers from the same two streams."""
        pairs = self._draw_uniforms(2 * columns, shared)
        return np.sqrt(-2 * np.log(pairs[:, ::2])) * np.cos(2 * np.pi * pairs[:, 1::2])

    def _draw_uniforms(self, columns: int, shared: bool) -> Array:
        # The count is state, since an agent may restart between `send` and `update`.
        name = "_shared_drawn" if shared else "_own_drawn"
        round_, drawn = vars(self).get(name, (None, 0))
        first = drawn if round_ == self.round else 0
        vars(self)[name] = [self.round, first + int(columns)]
        return uniforms(self.stream_keys[:, int(shared)], self.round, first, columns)

    def belief_sent(self, belief: Array, evidence: Array, message: Array) -> Array:
        """The belief that this round's message stands for, which `record.psi` stores."""
        return (
            message[:, : belief.shape[1]] if message.shape[1] >= belief.shape[1] and not self.per_neighbour else belief
        )

    def falsify(self, message: Array, row: int, claim: Array) -> None:
        """Change one agent's message in place, so that it stands for the belief `claim`."""
        message[:, : len(claim)] = claim[: message.shape[1]]

    def holdings(self, belief: Array) -> Array:
        """What a conserving rule conserves, in the coordinates of its message."""
        return belief

    def with_holdings(self, holdings: Array) -> tuple[Array, dict[str, Any]]:
        """The belief and the attributes that these holdings make."""
        return holdings, {}

    def diagnostics(self, belief: Array) -> dict[str, Array]:
        """Figures for each agent's entry in the summary, each with a number for every agent."""
        return {}

    def restarted(self) -> None:  # noqa: B027
        """Called once the state has been put back from a checkpoint."""

    def relay(self) -> None:  # noqa: B027
        """Called when a free-running agent has done its rounds, and goes on with no more evidence."""
