"""An agent knows only its neighbours, and beliefs travel only between them."""

import os

import msgpack
import numpy as np
import psutil
import pytest
from helpers import final_beliefs, sensors, wait_for_rounds

import beliefwire
from beliefwire.coordinator.engines.processes import Processes, ThisMachine
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.plan.cohorts import Cohort
from beliefwire.coordinator.recording.directory import Store
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.protocol import messages as m
from beliefwire.protocol.codec import encode

TRUTH, SIZE = 3.14159, 13


class Tapped(ThisMachine):
    """Keeps everything that the coordinator says to real agents."""

    def __init__(self, recorder):
        super().__init__(recorder)
        self.commands = []

    def send(self, command):
        self.commands.append(command)
        super().send(command)


async def commands_of(**changes):
    scenario = beliefwire.scenario(sensors(SIZE, 30, observations={"truth": TRUTH}), changes)
    recorder = Recorder(Cohort.alone(make_plan(scenario)), Store())
    hosts = Tapped(recorder)
    engine = Processes(recorder, Watcher(), hosts)
    await engine.coordinate()
    assert engine.outcome().status == "finished"
    return hosts.commands, recorder.plan


def leaves(item):
    if isinstance(item, dict):
        item = [*item, *item.values()]
    return [leaf for part in item for leaf in leaves(part)] if isinstance(item, list) else [item]


async def test_no_agent_is_given_the_graph_the_truth_or_another_model():
    commands, plan = await commands_of()
    for index in range(SIZE):
        own = [command for command in commands if command.agent == str(index)]
        told = [leaf for command in own for leaf in leaves(msgpack.unpackb(encode(command)))]
        names = {leaf for leaf in told if isinstance(leaf, str) and leaf.isdigit()}
        assert names == {str((index + step) % SIZE) for step in (-1, 0, 1)}
        assert TRUTH not in told and SIZE not in told
        assert set(told) & set(plan.model.known["sd"].tolist()) == {plan.model.known["sd"][index]}
        (observations,) = [command.values for command in own if isinstance(command, m.Observations)]
        assert observations == plan.source.starting_at(1).values[:, index].tobytes()


async def test_the_coordinator_relays_no_belief_and_paces_no_round():
    """Whatever the agents come to believe, it says exactly the same, and nothing once per round."""

    def after_spawning(commands):
        return sorted(encode(c) for c in commands if not isinstance(c, m.Launch | m.Connect))

    one, _ = await commands_of()
    other, _ = await commands_of(**{"rule.name": "adaptive", "model.prior": {"mean": -50.0, "sd": 0.1}})
    assert after_spawning(one) == after_spawning(other)
    assert [type(c) for c in one if c.agent == "0"] == [
        m.Launch,
        m.Observations,
        m.Connect,
        m.Start,
        m.Finish,
        m.Finish,
    ]


async def test_observations_come_in_bounded_batches():
    commands, _ = await commands_of(rounds=1300)
    sizes = [len(c.values) // 8 for c in commands if isinstance(c, m.Observations) and c.agent == "0"]
    assert sizes == [512, 512, 276]


def test_each_agent_is_a_process_with_sockets_in_a_private_folder(start, write, tmp_path):
    command = start(
        "run", write("s.toml", sensors(rounds=100_000, timing={"tick": "5ms"}, record={"every": 10})), "--out", "out"
    )
    pids = wait_for_rounds(tmp_path / "out")
    assert len(set(pids.values())) == 6 and command.process.pid not in pids.values()
    agent = psutil.Process(pids["2"])
    assert not agent.net_connections("inet")
    (inbox,) = {connection.laddr for connection in agent.net_connections("unix") if connection.laddr}
    assert os.stat(os.path.dirname(inbox)).st_mode & 0o777 == 0o700


@pytest.mark.parametrize("engine", ["simulated", "processes"])
def test_evidence_travels_one_link_in_each_round(run, write, engine):
    data = {"file": write("d.csv", "agent,value\n0,7\n")}
    result = run(sensors(6, 4, "path", model={"family": "poisson"}, observations=data), engine)
    assert np.flatnonzero(final_beliefs(result)[:, 1]).tolist() == [0, 1, 2, 3]
