"""A scenario worked out in full for one replicate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array, Indices, Mask
from beliefwire.agent.beliefs import Belief, is_users_family
from beliefwire.agent.chance import Keys, stream_keys
from beliefwire.agent.codecs import CODECS
from beliefwire.agent.rules import RULES, Rule, find_rule
from beliefwire.agent.user_code import Code
from beliefwire.agent.weights import links_on
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.parameter_table import ParameterTable
from beliefwire.coordinator.plan.faults import PlannedFault
from beliefwire.coordinator.plan.schedule import Recording
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Source, Supplier
from beliefwire.coordinator.sources.truth import Path, Truth
from beliefwire.protocol.faults import Outage
from beliefwire.protocol.messages import Model

MOST_TRACED_AGENTS = 200
ENDLESS = 1 << 40  # stands for the rounds of a run whose end is not known yet
LIVE_TICK = "100ms"


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan:
    """Code outside this package reads these fields, and never the scenario that they came from."""

    _scenario: Scenario
    seed: Seed
    replicates: range  # the numbers of all that the run has
    chances: frozenset[object]  # the purposes of the draws that went into it, and so differ by replicate
    picks: Mapping[str, tuple[Indices, int]]  # those of them that chose some agents: among which, and how many
    rounds: int
    quiet_rounds: int  # The last so many of `rounds` have no observations. Only a hunt has any.
    is_open: bool  # whether it may end with its input or on a signal, and so before its `rounds`
    is_endless: bool  # whether only a signal ends it
    network: Network
    uptime: float
    communities: Any  # each agent's label, or None
    block_model: tuple[list[int], Any] | None  # the sizes and the chances, if the graph was drawn from one
    model: Model
    parameter_table: ParameterTable | None  # as it was read, for the other replicates
    belief: Belief
    prior: Array  # a row for each agent, or one for all
    rule_name: str
    rule_options: Mapping[str, Any]  # as the scenario gives them
    rule_columns: Mapping[str, Array]  # those of the rule's `per_agent` options, each with a row for every agent
    codec_name: str  # empty if messages are not coded
    codec_options: Mapping[str, Any]
    free: bool
    ticks_s: Array
    patience_s: float
    over_tcp: bool
    supplier: Supplier
    source: Source | None  # None if the observations are on the hosts
    truth: Truth | None
    path: Path | None  # in the place of `truth`, if that may differ in every round
    faults: Sequence[PlannedFault]
    cuts: Mapping[int, list[int]]  # by arc: the rounds at which its planned outages begin and end in turn
    stakes: Array | None  # each agent's weight in the total that the rule conserves, if it does
    recording: Recording
    trace_limit_bytes: int  # of all traces together, or 0 if none is kept
    theory: Mapping[str, float]
    expectations: Mapping[str, dict[str, float]]  # each metric's `min` and `max`
    notes: Sequence[str]

    @cached_property
    def rule(self) -> type[Rule]:
        return find_rule(self.rule_name).for_options(self.rule_options)

    @property
    def is_live(self) -> bool:
        return self.supplier.is_live

    def options_of(self, agents: list[int] | Indices) -> dict[str, Any]:
        """What the constructor of these agents' rule is given."""
        return {**self.rule_options, **{key: column[agents] for key, column in self.rule_columns.items()}}

    @cached_property
    def stream_keys(self) -> Keys:
        return self.stream_keys_of([self.seed])

    def stream_keys_of(self, seeds: Sequence[Seed]) -> Keys:
        return stream_keys([seed.number("rule") for seed in seeds], self.network.size)

    @property
    def recorded_replicates(self) -> range:
        return self.replicates[: self.recording.replicates]

    @cached_property
    def outages(self) -> list[Outage]:
        return [outage for fault in self.faults for outage in fault.outages]

    @cached_property
    def origins(self) -> int:
        """Each agent is an origin of observations, and becomes a new one whenever it restarts empty."""
        return self.network.size + sum(outage.restart == "empty" for outage in self.outages)

    @property
    def traced(self) -> int:
        """Where no law fixes the agents' influence, beliefs count each agent's observations apart, if that is cheap."""
        is_open = self.rule.accumulates and self.rule.tallies and self.stakes is None and (self.faults or self.free)
        return (
            self.network.size
            if is_open and not (self.belief.motion or self.codec_name) and self.network.size <= MOST_TRACED_AGENTS
            else 0
        )

    @property
    def message_bytes(self) -> int:
        """Roughly, since a user's rule may send any number of columns."""
        copies = self.origins if self.rule.needs_origins else 2 if self.free and self.stakes is not None else 1
        return (
            8
            * (self.belief.size + 1 + self.traced)
            * copies
            * (self.rule_options.get("window", 1) if self.rule.settles else 1)
        )

    @property
    def has_changing_links(self) -> bool:
        return self.uptime < 1 or self.network.contacts is not None

    def arcs_on(self, round_: int) -> Mask:
        """The arcs that the graph has in this round, whatever the faults."""
        on = self.network.arcs_in(round_)
        return on & links_on(self.link_keys, round_, self.uptime) if self.uptime < 1 else on

    @cached_property
    def link_keys(self) -> Keys:
        return link_keys(self.network, self.seed)

    @cached_property
    def code(self) -> dict[str, Code]:
        """The users' files that agents need, by path. Observations are drawn by the coordinator alone."""
        places = filter(None, map(plugins.split_file, (self.rule_name, self.model.family, self.codec_name)))
        return {str(path): plugins.code_of(path) for path, _ in places}

    @property
    def runs_users_code(self) -> bool:
        """Whether the rule, the likelihood or the codec is the user's: from a file, from memory or an entry point."""
        return is_users_family(self.model.family) or self.rule_name not in RULES or self.codec_name not in ("", *CODECS)

    def as_table(self) -> dict[str, Any]:
        """The scenario with its defaults filled in, so that it means the same whatever later defaults are."""
        table = self._scenario.as_table()
        table["graph"]["weights"] = self.network.scheme
        rounds = {"rounds": self.rounds} if self.rounds < ENDLESS else {}
        if self.supplier.is_live and "kind" in (motion := table["model"].get("motion", {})):
            motion.setdefault("step", float(self.ticks_s[0]))
        return table | rounds | {"rule": {"name": self.rule_name, **self.rule_options}}


def link_keys(network: Network, seed: Seed) -> Keys:
    """One random key for each link, shared by the two arcs of an undirected one."""
    links = network.link_of_arcs
    return seed.generator("links").integers(0, 2**63, len(links), dtype=np.uint64)[links]
