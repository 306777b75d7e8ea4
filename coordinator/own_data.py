"""Observations that a host reads from a file of its own, which is never sent anywhere."""

from pathlib import Path

from beliefwire.coordinator.inputs.readings import read_readings
from beliefwire.coordinator.replay import replay
from beliefwire.coordinator.scenario.schema import Observations
from beliefwire.protocol import messages as m


class OwnData:
    def __init__(self, path: Path, welcome: m.Welcome) -> None:
        options = Observations.model_validate({**welcome.observations, "file": str(path)})
        readings = read_readings(options, welcome.agents, welcome.model.family)
        self.notes: list[str] = []
        self._source = replay(readings, welcome.agents, [], welcome.model, welcome.rounds, options, self.notes)
        self._columns = {name: column for column, name in enumerate(welcome.agents)}

    def __call__(self, need: m.Need) -> m.Observations:
        values = self._source.batch(self._columns[need.agent], need.first_round)
        return m.Observations(need.agent, need.first_round, values)
