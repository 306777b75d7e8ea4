"""From a [[faults]] entry to what each agent, the coordinator and the observations must do about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple, assert_never

import numpy as np

from beliefwire.agent.arrays import Array, Indices, normalise
from beliefwire.agent.beliefs import Belief, Finite, GaussianBelief
from beliefwire.coordinator.inputs.network import ArcNames, Network
from beliefwire.coordinator.inputs.values import chosen, single, spread
from beliefwire.coordinator.plan.model.resolving import Points
from beliefwire.coordinator.scenario import faults as schema
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Bias
from beliefwire.protocol import faults
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.faults import AgentFault, Outage, Window
from beliefwire.protocol.times import seconds


class PlannedFault(NamedTuple):
    """What one entry comes down to."""

    kind: str
    parts: Mapping[int, AgentFault]  # by agent
    outages: Sequence[Outage]
    biases: Sequence[Bias]
    is_idle: bool = False  # It has nothing to do, as with a rate of 0, and so cannot fail to happen.
    is_random: bool = False  # whether chance decides whom it strikes


@dataclass
class FaultResolver:
    network: Network
    belief: Belief
    points: Points
    seed: Seed
    rounds: int
    ticks_s: Array
    free: bool

    def resolve(self, number: int, fault: schema.AnyKind) -> PlannedFault:
        key, window = f"faults.{number}", _window(fault)
        picked = chosen(fault, key, self.network, self.seed)
        if picked is None and not isinstance(fault, schema.LinkFault | schema.Churn):
            raise InputError(f"{key}: say whom the {fault.kind} affects, with `agents`, `where` or `count`.")
        agents = np.arange(self.network.size) if picked is None else picked
        common: dict[str, Any] = {"number": number, "window": window}
        parts: Mapping[int, AgentFault] = {}
        outages: list[Outage] = []
        biases = []
        match fault:
            case schema.Loss():
                links = self._links(key, fault, agents, ("rate", "burst"), high=1)
                parts = {
                    agent: faults.Loss(
                        own, self._known_cuts(window, [name for name in own if own[name][0] == 1]), **common
                    )
                    for agent, own in links.items()
                }
            case schema.Duplicate():
                links = self._links(key, fault, agents, ("rate",), high=1)
                parts = {agent: faults.Duplicate(own, **common) for agent, own in links.items()}
            case schema.Delay():
                links = self._links(key, fault, agents, ("mean", "jitter"), are_times=True)
                parts = {agent: faults.Delay(own, **common) for agent, own in links.items()}
            case schema.Bandwidth():
                links = self._links(key, fault, agents, ("bytes_per_s",), low=1e-3)
                parts = {agent: faults.Bandwidth(own, **common) for agent, own in links.items()}
            case schema.Partition():
                across = self._links_across(agents).items()
                parts = {agent: faults.Partition(own, self._known_cuts(window, own), **common) for agent, own in across}
            case schema.Stubborn() | schema.Lying():
                kind = faults.Lying if isinstance(fault, schema.Lying) else faults.Stubborn
                claims = zip(agents.tolist(), self._false_beliefs(key, fault, agents), strict=True)
                parts = {agent: kind(claim, **common) for agent, claim in claims}
            case schema.Crash():
                if fault.restart and not window.ends:
                    raise InputError(f"{key}: `restart` needs a `duration`. Without one the agent stays down.")
                outages = [faults.Crash(agent, fault.restart or "checkpoint", **common) for agent in agents.tolist()]
            case schema.Pause():
                outages = [faults.Pause(agent, **common) for agent in agents.tolist()]
            case schema.Churn():
                outages = self._churn(number, fault, window, agents)
            case schema.Join():
                outages = self._joins(number, window, agents)
            case schema.Biased():
                biases = [self._bias(key, fault, window, agents)]
            case _:
                assert_never(fault)
        if window.at_round > self.rounds:  # It would otherwise begin while free-running agents relay.
            return PlannedFault(fault.kind, {}, [], [])
        outages = [outage for outage in outages if outage.window.at_round <= self.rounds]
        is_idle, is_random = not (parts or outages or biases), isinstance(fault, schema.Churn)
        biases = [bias for bias in biases if bias.first_round <= self.rounds]
        return PlannedFault(fault.kind, parts, outages, biases, is_idle, is_random)

    def _known_cuts(self, window: Window, cut: Any) -> frozenset[str]:
        return frozenset(cut if window.is_in_rounds and not self.free else ())

    def _links(
        self,
        key: str,
        fault: schema.LinkFault,
        agents: Indices,
        names: tuple[str, ...],
        low: float = 0,
        high: float = 1e15,
        are_times: bool = False,
    ) -> dict[int, dict[str, list[float]]]:
        """The values of the fault's keys `names`, by speaker and listener. The first must be from `low` to `high`."""
        network = self.network
        arcs = np.arange(len(network.speakers)) if fault.links is None else self._listed_arcs(key, fault)
        arcs = arcs[np.isin(network.speakers[arcs], agents) | np.isin(network.listeners[arcs], agents)]
        if not len(arcs):
            return {}
        owners = ArcNames(network, arcs), {name: values[arcs] for name, values in network.arc_attributes.items()}
        values = [
            single(spread(getattr(fault, name), f"{key}.{name}", *owners, self.seed, are_times), f"{key}.{name}")
            for name in names
        ]
        if not (valid := (values[0] >= low) & (values[0] <= high)).all():
            raise InputError(f"{key}.{names[0]}: {values[0][valid.argmin()]:g} is not from {low:g} to {high:g}.")
        everywhere = fault.links is None and all(len(column) == 1 for column in values)
        table = np.column_stack([np.broadcast_to(column, len(arcs)) for column in values]).tolist()
        links: dict[int, dict[str, list[float]]] = {}
        for speaker, listener, row in zip(
            network.speakers[arcs].tolist(), network.listeners[arcs].tolist(), table, strict=True
        ):
            if row[0] or are_times:
                links.setdefault(speaker, {})[network.names[listener]] = row
                if everywhere:  # On a directed graph, the acknowledgements' way back has the fault as well.
                    links.setdefault(listener, {})[network.names[speaker]] = row
        return links

    def _listed_arcs(self, key: str, fault: schema.LinkFault) -> Indices:
        arcs: dict[int, None] = {}
        for pair in fault.links or []:
            speaker, listener = (self.network.index_of(name, f"{key}.links") for name in pair)
            back, forth = self.network.neighbours[speaker].get(listener, [None, None])
            found = [arc for arc in (forth, back if fault.both_ways else None) if arc is not None]
            if not found:
                raise InputError(f"{key}.links: the graph has no link {pair[0]!r} -> {pair[1]!r}.")
            arcs.update(dict.fromkeys(found))
        return np.array(list(arcs), dtype=np.intp)

    def _links_across(self, agents: Indices) -> dict[int, dict[str, list[float]]]:
        inside, names, links = set(agents.tolist()), self.network.names, {}
        for agent, neighbours in enumerate(self.network.neighbours):
            if across := [other for other in neighbours if (other in inside) != (agent in inside)]:
                links[agent] = {names[other]: list[float]() for other in across}
        return links

    def _churn(self, number: int, fault: schema.Churn, window: Window, agents: Indices) -> list[Outage]:
        first, end = self._in_rounds(f"faults.{number}", window)
        span, rng, downtime_s = max(0, end - first), self.seed.generator("churn", number), seconds(fault.downtime)
        limits.within(fault.rate * span * len(agents), limits.OUTAGES, f"faults.{number}: the number of crashes")
        return [
            faults.Crash(agent, fault.restart, number=number, window=Window(first + offset, seconds=downtime_s))
            for agent in agents.tolist()
            for offset in np.sort(rng.choice(span, rng.binomial(span, fault.rate), replace=False)).tolist()
        ]

    def _joins(self, number: int, window: Window, agents: Indices) -> list[Outage]:
        """A join with a duration is followed by a crash for good."""
        if window.at_round > self.rounds:
            raise InputError(f"faults.{number}.at: the run ends with round {self.rounds:,}, before anyone would join.")
        if window.seconds is not None and window.at_round == 1:
            window = window._replace(at_round=0)
        if window.ends and (window.rounds is None) == bool(window.at_round):
            raise InputError(f"faults.{number}: give a join's `at` and `duration` both in rounds, or both as times.")
        kinds: list[tuple[type[Outage], Window]] = [(faults.Join, Window(*window[:2]))] * (
            window[:2] > (1, 0) or window.at_s > 0
        )
        kinds += [
            (faults.Crash, Window(window.at_round + (window.rounds or 0), window.at_s + (window.seconds or 0)))
        ] * window.ends
        return [kind(agent, number=number, window=own) for agent in agents.tolist() for kind, own in kinds]

    def _bias(self, key: str, fault: schema.Biased, window: Window, agents: Indices) -> Bias:
        if (fault.offset is None) == (fault.truth is None):
            raise InputError(f"{key}: give either `offset` or `truth`.")
        if fault.offset is not None and not self.belief.likelihood.takes_any_number:
            raise InputError(f"{key}.offset would leave the family's support. Give the sensor another `truth` instead.")
        truth = None if fault.truth is None else self.points.read(fault.truth, f"{key}.truth")
        return Bias(agents, *self._in_rounds(key, window), fault.offset, truth)

    def _false_beliefs(self, key: str, fault: schema.Stubborn | schema.Lying, agents: Indices) -> list[bytes]:
        """The same whatever each agent's own sensor: as after `strength` observations of `value` by an average one.

        Over hypotheses, every other one is `strength` nats less likely than `value`.
        """
        if fault.value is None:
            return [b""] * len(agents)
        belief, value = self.belief, self.points.read(fault.value, f"{key}.value", may_be_unlisted=False)
        claims = []
        for claimed in value[agents] if len(value) > 1 else value:
            if isinstance(belief, Finite) and not belief.is_grid:
                claim = -fault.strength * (np.arange(belief.size) != belief.nearest(claimed[None]))
            elif isinstance(belief, GaussianBelief):
                claim = belief.claim(claimed, fault.strength)
            else:
                typical = belief.likelihood.expected(np.broadcast_to(claimed, (self.network.size, len(claimed))))
                claim = belief.lift(fault.strength * typical.mean(axis=0))
            claims.append((normalise(claim) if isinstance(belief, Finite) else claim).tobytes())
        return claims * (len(agents) if len(value) == 1 else 1)

    def _in_rounds(self, key: str, window: Window) -> tuple[int, int]:
        """The first round of a window, and the one after its last."""
        tick_s = float(self.ticks_s.mean())
        if (window.at_s or window.seconds is not None) and not tick_s:
            raise InputError(
                f"{key}: this fault goes by rounds. Give `at` and `duration` in rounds, or set timing.tick."
            )
        first = max(1, window.at_round, ceil(window.at_s / (tick_s or 1)))
        length = window.rounds if window.seconds is None else round(window.seconds / tick_s)
        return first, min(self.rounds + 1, self.rounds + 1 if length is None else first + length)


def check_joins(planned: Sequence[PlannedFault], network: Network) -> None:
    joined: set[int] = set()
    for join in (outage for fault in planned for outage in fault.outages if isinstance(outage, faults.Join)):
        if join.agent in joined:
            name = network.names[join.agent]
            raise InputError(
                f"faults.{join.number}: agent {name!r} joins twice. Give its time away as a crash instead."
            )
        joined.add(join.agent)


def _window(fault: schema.Fault) -> Window:
    at_s = seconds(fault.at) if isinstance(fault.at, str) else 0.0
    window = Window(0, at_s) if at_s else Window(max(1, fault.at) if isinstance(fault.at, int) else 1)
    if isinstance(fault.duration, str):
        return window._replace(seconds=seconds(fault.duration))
    return window._replace(rounds=fault.duration)
