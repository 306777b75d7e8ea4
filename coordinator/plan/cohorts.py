"""Replicates that one plan serves, so that none of them costs a plan of its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Family
from beliefwire.agent.observations import Block
from beliefwire.coordinator.inputs.network import Network, side_by_side
from beliefwire.coordinator.plan.building import network_of_replicate, plan_replicate
from beliefwire.coordinator.plan.fit import is_own_fit
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Source
from beliefwire.protocol.faults import Misconduct, kinds_of


@dataclass(frozen=True, eq=False)
class Cohort:
    """Its replicates differ only in their observations, their links and their rule's random numbers.

    An array for a cohort has the first replicate's agents, then the second's, and so on.
    """

    plan: Plan
    replicates: Sequence[int]
    networks: Sequence[Network]  # one for each replicate

    @classmethod
    def alone(cls, plan: Plan) -> "Cohort":
        return cls(plan, range(plan.seed.replicate, plan.seed.replicate + 1), [plan.network])

    def __len__(self) -> int:
        return len(self.replicates)

    @cached_property
    def seeds(self) -> list[Seed]:
        return [Seed(self.plan.seed.seed, replicate) for replicate in self.replicates]

    @cached_property
    def source(self) -> Source | None:
        source = self.plan.source
        return source if source is None or self.seeds == [self.plan.seed] else source.for_replicates(self.seeds)

    @cached_property
    def adjacency(self) -> Any:
        """Of one replicate if all have the same graph, or else of them all."""
        return (self.plan.network if self.networks[-1] is self.plan.network else side_by_side(self.networks)).adjacency

    @cached_property
    def path(self) -> Array | None:
        """The truth, if it moves, with the axes (rounds, replicates, parts)."""
        return self.plan.path.of(self.seeds) if self.plan.path else None

    def by_replicate(self, values: Array) -> Array:
        """Observations as a likelihood takes them, with one replicate's agents in each row."""
        return values.reshape(-1, self.plan.network.size, values.shape[-1])

    def evidence(self, block: Block) -> Array:
        """What Bayes' rule adds in each round of the block."""
        evidence = self.plan.belief.evidence(self.by_replicate(block.values))
        return self.plan.belief.by_round(block, evidence.reshape(*block.values.shape[:2], -1))


def cohorts_of(plan: Plan, replicates: range) -> Iterator[Cohort]:
    if not plan.chances:
        yield Cohort(plan, replicates, [plan.network] * len(replicates))
        return
    if plan.chances == plan.picks.keys():  # There are only so many ways to pick a few liars, say, so most recur.
        alike = defaultdict(list)
        for seed in (Seed(plan.seed.seed, replicate) for replicate in replicates):
            alike[b"".join(seed.pick(key, *pick).tobytes() for key, pick in plan.picks.items())].append(seed.replicate)
        for numbers in alike.values():
            yield Cohort(plan_replicate(plan, numbers[0]), numbers, [plan.network] * len(numbers))
        return
    first = replicates.start
    while first < replicates.stop:
        own = plan_replicate(plan, first)
        networks = [own.network]
        for replicate in range(first + 1, replicates.stop) if _ignores_links(own) else ():
            if not _is_alike(own, network := network_of_replicate(plan, replicate)):
                break
            networks.append(network)
        yield Cohort(own, range(first, first := first + len(networks)), networks)


def _ignores_links(plan: Plan) -> bool:
    """Whether nothing else in the plan would change with the links of a connected graph, nor would the target."""
    network, belief = plan.network, plan.belief
    if plan.chances != {"graph"} or network.components.any() or plan.supplier.rounds or "window" in plan.rule_options:
        return False
    if any(fault.kind not in ("biased", *kinds_of(Misconduct)) for fault in plan.faults):
        return False
    if plan.rule.weighs_equally or "metropolis" in network.scheme or not plan.truth:
        return True
    sensors_differ = isinstance(belief.likelihood, Family) and any(map(np.ndim, plan.model.known.values()))
    stakes_matter = plan.stakes is not None and plan.faults and not any(fault.parts for fault in plan.faults)
    return not (sensors_differ or stakes_matter) and all(is_own_fit(belief, truth) for _, truth in plan.truth.epochs)


def _is_alike(plan: Plan, network: Network) -> bool:
    return (
        network.names == plan.network.names
        and not network.components.any()
        and all(np.array_equal(values, network.attributes[key]) for key, values in plan.network.attributes.items())
        and (plan.rule.graphs != "strongly connected" or not network.directed or network.strongly_connected)
    )
