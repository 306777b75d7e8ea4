"""From a [[faults]] entry to what each agent, the coordinator and the observations must do about it."""

from dataclasses import dataclass, field
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.arrays import Array, Indices, normalise
from beliefwire.agent.beliefs import Belief, Finite
from beliefwire.coordinator.inputs.network import ArcNames, Network
from beliefwire.coordinator.inputs.values import chosen, single, spread
from beliefwire.coordinator.plan.models import check_parameters
from beliefwire.coordinator.scenario import faults as schema
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Bias
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.messages import Fault, Window
from beliefwire.protocol.times import seconds

_LINK_KEYS = {
    "loss": ("rate", "burst"),
    "duplicate": ("rate",),
    "delay": ("mean", "jitter"),
    "bandwidth": ("bytes_per_s",),
}


class Outage(NamedTuple):
    """One agent's absence, which the coordinator brings about."""

    fault: int
    kind: str  # crash, pause or join
    agent: int
    window: Window
    restart: str


@dataclass
class Effects:
    """What one fault comes down to."""

    parts: dict[int, Fault] = field(default_factory=dict)  # by agent
    outages: list[Outage] = field(default_factory=list)
    biases: list[Bias] = field(default_factory=list)


@dataclass
class FaultResolver:
    network: Network
    belief: Belief
    seed: Seed
    rounds: int
    ticks_s: Array

    def resolve(self, number: int, fault: schema.Fault) -> Effects:
        window = _window(fault)
        effects = self._resolve(number, fault, window)
        if window.at_round > self.rounds and isinstance(fault, schema.Join):
            raise InputError(f"faults.{number}.at: the run ends with round {self.rounds:,}, before anyone would join.")
        return effects if window.at_round <= self.rounds else Effects()  # or it would begin while agents relay

    def _resolve(self, number: int, fault: schema.Fault, window: Window) -> Effects:
        key = f"faults.{number}"
        agents = chosen(fault, key, self.network, self.seed)
        if isinstance(fault, schema.LinkFault):
            return self._on_links(number, fault, window, agents)
        if isinstance(fault, schema.Churn):
            return self._churn(number, fault, window, np.arange(self.network.size) if agents is None else agents)
        if agents is None:
            raise InputError(f"{key}: say whom the {fault.kind} affects, with `agents`, `where` or `count`.")
        if isinstance(fault, schema.Partition):
            return self._partition(number, window, agents)
        if isinstance(fault, schema.Biased):
            return Effects(biases=[self._bias(key, fault, window, agents)])
        if isinstance(fault, schema.Stubborn | schema.Lying):
            beliefs = self._false_beliefs(key, fault, agents)
            return Effects(
                {a: Fault(number, fault.kind, window, {}, b) for a, b in zip(agents.tolist(), beliefs, strict=True)}
            )
        return Effects(
            outages=[outage for agent in agents.tolist() for outage in _outages(number, fault, window, agent)]
        )

    def _on_links(self, number: int, fault: schema.LinkFault, window: Window, agents: Indices | None) -> Effects:
        network, key = self.network, f"faults.{number}"
        arcs = np.arange(len(network.speakers)) if fault.links is None else self._listed_arcs(key, fault)
        if agents is not None:
            arcs = arcs[np.isin(network.speakers[arcs], agents) | np.isin(network.listeners[arcs], agents)]
        if not len(arcs):
            return Effects()
        attributes = {name: values[arcs] for name, values in network.arc_attributes.items()}
        values = []
        for name in _LINK_KEYS[fault.kind]:
            rows = spread(
                getattr(fault, name),
                f"{key}.{name}",
                ArcNames(network, arcs),
                attributes,
                self.seed,
                fault.kind == "delay",
            )
            values.append(single(rows, f"{key}.{name}"))
        low, high = (0, 1) if "rate" in _LINK_KEYS[fault.kind] else (1e-3 if fault.kind == "bandwidth" else 0, 1e15)
        if not (valid := (values[0] >= low) & (values[0] <= high)).all():
            raise InputError(
                f"{key}.{_LINK_KEYS[fault.kind][0]}: {values[0][valid.argmin()]:g} is not from {low:g} to {high:g}."
            )
        everywhere = fault.links is None and all(len(column) == 1 for column in values)
        table = np.column_stack([np.broadcast_to(column, len(arcs)) for column in values]).tolist()
        links: dict[int, dict[str, list[float]]] = {}
        for speaker, listener, row in zip(
            network.speakers[arcs].tolist(), network.listeners[arcs].tolist(), table, strict=True
        ):
            if row[0] or fault.kind == "delay":
                links.setdefault(speaker, {})[network.names[listener]] = row
                if everywhere:  # on a directed graph, the acknowledgements' way back as well
                    links.setdefault(listener, {})[network.names[speaker]] = row
        return Effects({agent: Fault(number, fault.kind, window, own) for agent, own in links.items()})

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

    def _partition(self, number: int, window: Window, agents: Indices) -> Effects:
        inside, parts = set(agents.tolist()), {}
        for agent, neighbours in enumerate(self.network.neighbours):
            across = [self.network.names[other] for other in neighbours if (other in inside) != (agent in inside)]
            if across:
                parts[agent] = Fault(number, "partition", window, {name: [] for name in across})
        return Effects(parts)

    def _churn(self, number: int, fault: schema.Churn, window: Window, agents: Indices) -> Effects:
        first, end = self._in_rounds(f"faults.{number}", window)
        span, rng = max(0, end - first), self.seed.generator("churn", number)
        limits.within(fault.rate * span * len(agents), limits.OUTAGES, f"faults.{number}: the number of crashes")
        down = Window(seconds=seconds(fault.downtime))
        return Effects(
            outages=[
                Outage(number, "crash", agent, down._replace(at_round=first + offset), fault.restart)
                for agent in agents.tolist()
                for offset in np.sort(rng.choice(span, rng.binomial(span, fault.rate), replace=False)).tolist()
            ]
        )

    def _bias(self, key: str, fault: schema.Biased, window: Window, agents: Indices) -> Bias:
        if (fault.offset is None) == (fault.truth is None):
            raise InputError(f"{key}: give either `offset` or `truth`.")
        if fault.offset is not None and not self.belief.likelihood.takes_any_number:
            raise InputError(f"{key}.offset would leave the family's support. Give the sensor another `truth` instead.")
        truth = None if fault.truth is None else self._parameter(fault.truth, f"{key}.truth")
        return Bias(agents, *self._in_rounds(key, window), fault.offset, truth)

    def _false_beliefs(self, key: str, fault: schema.Stubborn | schema.Lying, agents: Indices) -> list[bytes]:
        """What each agent would believe after `strength` typical observations of `value`."""
        if fault.value is None:
            return [b""] * len(agents)
        value = self._parameter(fault.value, f"{key}.value")
        statistics = self.belief.likelihood.expected(np.broadcast_to(value, (self.network.size, value.shape[1])))
        beliefs = self.belief.lift(fault.strength * statistics[agents])
        return [row.tobytes() for row in (normalise(beliefs) if isinstance(self.belief, Finite) else beliefs)]

    def _parameter(self, setting: Any, key: str) -> Array:
        values = spread(setting, key, self.network.names, self.network.attributes, self.seed)
        return check_parameters(values, self.belief.likelihood, key)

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


def _window(fault: schema.Fault) -> Window:
    window = Window(at_s=seconds(fault.at)) if isinstance(fault.at, str) else Window(at_round=fault.at)
    if isinstance(fault.duration, str):
        return window._replace(seconds=seconds(fault.duration))
    return window._replace(rounds=fault.duration)


def _outages(number: int, fault: schema.Fault, window: Window, agent: int) -> list[Outage]:
    if not isinstance(fault, schema.Join):
        restart = getattr(fault, "restart", None)
        if restart and fault.duration is None:
            raise InputError(f"faults.{number}: `restart` needs a `duration`. Without one the agent stays down.")
        start = window if window.at_s else window._replace(at_round=max(1, window.at_round))
        return [Outage(number, fault.kind, agent, start, restart or "checkpoint")]
    outages = [Outage(number, "join", agent, Window(*window[:2]), "")] if window.at_s or window.at_round > 1 else []
    if window.rounds is not None and not window.at_s:
        outages.append(Outage(number, "crash", agent, Window(at_round=max(1, window.at_round) + window.rounds), ""))
    elif window.seconds is not None and not window.at_round:
        outages.append(Outage(number, "crash", agent, Window(at_s=window.at_s + window.seconds), ""))
    elif fault.duration is not None:
        raise InputError(f"faults.{number}: give a join's `at` and `duration` both in rounds, or both as times.")
    return outages
