"""Observations that each host reads from a file of its own, which is never sent anywhere."""

from collections.abc import Sequence
from pathlib import Path

from beliefwire.agent.beliefs import build_belief
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.scenario.observations import OnHosts, Recorded
from beliefwire.coordinator.sources.live import blank_sample, check_live_table
from beliefwire.coordinator.sources.source import Demand, Supplier, open_supplier
from beliefwire.protocol import hosts as h
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError


class OnHostsSupplier(Supplier):
    """The coordinator's side, which knows only how wide an observation is."""

    def __init__(self, options: OnHosts, family: str, known_names: Sequence[str], symbols: Sequence[str]) -> None:
        super().__init__(options, family, known_names, symbols)
        self.is_live = bool(options.follow)
        self.sample = blank_sample(options)

    def line_up(self, network: Network) -> Network:
        if network.contacts is not None and self.options.round:
            raise InputError(
                "graph.round and observations.round must line up by time, but with `on_hosts` the coordinator cannot "
                "see the observations' times. Leave observations.round out, and give each agent a row for each round."
            )
        return network

    def source(self, demand: Demand, notes: list[str]) -> None:
        if self.options.follow:
            check_live_table(self.options, bool(demand.model.motion), notes)


SUPPLIER = OnHostsSupplier


class HostObservations:
    """A host's side, which answers its own agents' requests."""

    def __init__(self, path: Path, welcome: h.Welcome) -> None:
        options = Recorded.model_validate({**welcome.observations, "file": str(path)})
        demand = Demand(welcome.agents, [], welcome.rounds, welcome.model, build_belief(welcome.model).likelihood)
        self.notes: list[str] = []
        supplier = open_supplier(
            options, welcome.model.family, welcome.agents, welcome.model.options.get("symbols", ())
        )
        self._source = supplier.source(demand, self.notes)
        self._columns = {name: column for column, name in enumerate(welcome.agents)}

    def __call__(self, need: m.Need) -> m.Observations:
        assert self._source
        return self._source.batch(self._columns[need.agent], need.first_round)
