"""Traces of real runs, and their replay."""

import json
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import zmq
from helpers import events, final_beliefs, is_alive, of_agents, sensors, wait_for_rounds, wait_until
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import beliefwire
from beliefwire import InputError, RunError, scenarios
from beliefwire.agent.process.trace import HEADER, Received, Updated, read_trace, whole_blocks
from beliefwire.analysis.traces import trace_files
from beliefwire.protocol.messages import Frame

RULE = """import beliefwire
class Mine(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        extra = 0
        return heard.mean() + evidence + extra
"""
RAISES = RULE.replace("+ extra", "+ extra // (self.round != 17 or self.agents[0] != '2')")
EDITED = RULE.replace("extra = 0", "extra = 1e-9 * (self.round >= 23 and self.agents[0] == '4')")
FAULTS = [
    {"kind": "loss", "rate": 0.2},
    {"kind": "pause", "agents": ["1"], "at": 10, "duration": "250ms"},
    {"kind": "crash", "agents": ["4"], "at": 20, "duration": "250ms"},
]
FREE = {"mode": "free", "tick": "5ms", "patience": "100ms"}


def traced(n=6, rounds=40, **sections):
    return sensors(n, rounds, **{"record": {"trace": True}} | sections)


def assert_same_run(replay, run):
    assert_array_equal(final_beliefs(replay), final_beliefs(run))
    assert_frame_equal(replay.beliefs, run.beliefs, check_exact=True)
    assert_frame_equal(replay.metrics, run.metrics, check_exact=True)
    assert_frame_equal(replay.events, run.events, check_like=True)
    assert replay.summary["agents"] == run.summary["agents"] and replay.verdict == run.verdict


def test_a_free_run_over_two_hosts_with_loss_a_pause_and_a_kill_replays_bit_for_bit(cluster, start, tmp_path):
    coordinator = cluster.coordinator(traced(6, 150, timing=FREE, faults=FAULTS), 2)
    for command in (cluster.host("--index", 0), cluster.host("--index", 1), coordinator):
        command.finish()
    run = beliefwire.load(tmp_path / "out")
    assert run.summary["messages"]["dropped_by"]["loss"] and {"pause", "crash", "gave-up"} <= set(run.events["event"])

    said = start("debug", "out", "--out", "replay").finish().stdout
    assert "6 agents and 1 restart" in said and "matches the run bit for bit" in said
    assert f"{len(run.beliefs) + 6:,} recorded beliefs" in said
    assert_same_run(beliefwire.load(tmp_path / "replay"), run)


@pytest.mark.parametrize(
    "sections",
    [
        {"faults": FAULTS, "timing": {"tick": "5ms", "patience": "100ms"}, "record": {"trace": True, "psi": True}},
        {"faults": [{**FAULTS[2], "restart": "empty"}], "rule": {"name": "exact"}, "timing": FREE},
        {"faults": [{"kind": "crash", "agents": ["4"], "at": 20}], "model": {"family": "poisson"}},
        {"model": {"family": "gaussian-mean", "sd": 1, "hypotheses": [1, 2, 3]}, "rule": {"name": "minimum"}},
        {
            "model": {"family": "gaussian-mean", "sd": 1, "hypotheses": ["dry", "wet"], "parameters": [0, 1]},
            "observations": {"truth": "wet"},
            "faults": [{"kind": "join", "agents": ["2"], "at": 15}, {"kind": "stubborn", "agents": ["0"], "at": 9}],
        },
        {"model": {"family": "gaussian"}, "observations": {"truth": [1e9, 2]}},
    ],
)
def test_a_simulated_run_is_written_again_from_its_traces(run, tmp_path, sections):
    result = run(traced(**sections))
    assert_same_run(beliefwire.debug(result.path, out=tmp_path / "replay").result, result)


@pytest.mark.parametrize("engine", ["processes", "simulated"])
def test_a_rule_that_raised_replays_up_to_that_line_and_stops_in_the_debugger(start, write, tmp_path, engine):
    scenario = write("s.toml", traced(rule={"name": write("mine.py", RAISES) + ":Mine"}))
    failed = start("run", scenario, "--engine", engine, "--out", "my run").finish(3)
    found = beliefwire.debug(tmp_path / "my run", out=tmp_path / "replay")
    assert found.matches and [(round_, agent) for round_, agent, _ in found.failures] == [(17, "2")]
    assert "ZeroDivisionError" in found.verdict and "mine.py, line 5" in found.verdict
    assert found.result.status == "failed"

    command = shlex.split(re.search(r"debugger: beliefwire (.*)", failed.stderr)[1])
    debugger = start(*command, stdin=subprocess.PIPE, text=True)
    debugger.process.communicate("p 'before', self.round, self.agents\ncontinue\np 'after', self.round\ncontinue\n")
    before, after = debugger.finish().stdout.split("('before', 17, ['2'])")
    assert "mine.py(4)update()" in before and "mine.py(5)update()" in after and "('after', 17)" in after

    write("mine.py", RULE)
    assert "round 17, at agent '2': it raised ZeroDivisionError" in beliefwire.debug(tmp_path / "my run").verdict


def test_an_agent_that_could_not_start_fails_again(run, write, tmp_path):
    source = RULE + "    def start(self, prior):\n        assert self.agents[0] != '3'\n"
    with pytest.raises(RunError, match=r"beliefwire debug .* --agent 3 --round 1"):
        run(traced(rule={"name": write("mine.py", source) + ":Mine"}))
    found = beliefwire.debug(tmp_path / "run-0")
    assert found.matches and "agent '3' failed before its first round: AssertionError" in found.verdict


def test_a_failure_without_a_trace_says_how_to_get_one(run, write, tmp_path):
    with pytest.raises(RunError, match=r"again with --set record\.trace=true"):
        run(sensors(rule={"name": write("mine.py", RAISES) + ":Mine"}))
    assert not (tmp_path / "run-0/traces").exists()
    with pytest.raises(InputError, match="has no traces"):
        beliefwire.debug(tmp_path / "run-0")


def test_an_edit_shows_in_its_first_round_even_between_recorded_ones(run, write, tmp_path):
    original = Path(write("mine.py", RULE))
    path = run(traced(rule={"name": f"{original}:Mine"}), record__every=20).path
    copy = path / "inputs/rule/mine.py"
    assert beliefwire.debug(path).matches

    original.write_text(EDITED)
    found = beliefwire.debug(path, out=tmp_path / "replay")
    assert [difference[:2] for difference in found.differences] == [(23, "4")] and found.exit_status == 1
    assert f"{original}, which has been edited" in found.verdict and not (tmp_path / "replay").exists()
    assert beliefwire.debug(path, stored=True, out=tmp_path / "replay").matches

    copy.write_text(EDITED.replace("23", "31"))
    assert beliefwire.debug(path).differences[0].round == 31
    copy.write_text(RULE)
    original.unlink()
    assert beliefwire.debug(shutil.move(path, tmp_path / "moved")).matches


def test_an_edited_likelihood_is_found_too(run, tmp_path):
    for name in ("source-localisation.toml", "range_sensor.py"):
        shutil.copy(scenarios.FOLDER / name, tmp_path)
    result = run(tmp_path / "source-localisation.toml", rounds=10, record__trace=True)
    assert_same_run(beliefwire.debug(result.path, out=tmp_path / "replay").result, result)
    code = tmp_path / "range_sensor.py"
    code.write_text(code.read_text().replace("return ", "return 2 * ", 1))
    found = beliefwire.debug(result.path)
    assert found.differences[0].round == 1 and f"The likelihood is {code}, which has been edited" in found.verdict


def test_a_class_in_memory_is_replayed_and_can_be_replaced(run):
    class Mine(beliefwire.Rule):
        def update(self, belief, evidence, heard):
            return heard.mean() + evidence

    class Other(Mine):
        def send(self, belief, evidence):
            return belief + (self.round == 7)

    path = run(beliefwire.scenario(traced(), rule=Mine)).path
    assert beliefwire.debug(path).matches
    assert beliefwire.debug(path, rule=Other).differences[0].round == 7


def test_a_rule_that_depends_on_more_than_its_inputs_does_not_match(run, write):
    source = RULE.replace("extra = 0", "import random; extra = random.random()")
    found = beliefwire.debug(run(traced(rule={"name": write("mine.py", source) + ":Mine"})).path)
    assert found.differences[0].round == 1 and "depends on more than its inputs" in found.verdict


def test_traces_of_another_run_do_not_match_the_recording(run):
    first, second = run(traced()), run(traced(), seed=6)
    shutil.copytree(second.path / "traces", first.path / "traces", dirs_exist_ok=True)
    assert "not the recorded one" in beliefwire.debug(first.path).differences[0].what


def up_to_block(number):
    return lambda data: data[: [end for _, end in whole_blocks(data, HEADER.size)][number]]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: data[:-3], "is cut short"),
        (up_to_block(20), "is missing or cut short"),
        (up_to_block(-2), "before its last report"),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], "damaged"),
        (lambda data: data[:5000] + bytes(500) + data[5500:], "is damaged at byte"),
        (lambda data: b"", "is no trace"),
        (lambda data: data[: HEADER.size], "before its first record"),
        (lambda data: data[:4] + b"\2" + data[5:], "needs a newer beliefwire"),
        (lambda data: data[:8] + b"9" + data[9:], "was made by beliefwire 9"),
        (None, "is missing or cut short"),
    ],
)
def test_a_spoiled_trace_is_named_and_never_passes(run, tmp_path, spoil, said):
    path = run(traced()).path
    (file,) = trace_files(path, "3")
    file.write_bytes(spoil(file.read_bytes())) if spoil else file.unlink()
    found = beliefwire.debug(path, out=tmp_path / "replay")
    assert said in found.verdict and "bit for bit" not in found.verdict
    assert (found.exit_status, found.result) == (2, None)


def test_what_cannot_be_traced_or_replayed_is_refused(run):
    with pytest.raises(InputError, match=r"array engine .* record\.trace"):
        run(traced(), "array")
    with pytest.raises(InputError, match="replicates = 1"):
        run(traced(), replicates=2)
    path = run(traced()).path
    for options, said in [
        ({"agent": "9"}, "no agent '9'"),
        ({"round": 3}, "goes with --agent"),
        ({"agent": "1", "round": 41}, "no round 41; they end at 40"),
        ({"out": path}, "never overwritten"),
    ]:
        with pytest.raises(InputError, match=said):
            beliefwire.debug(path, **options)


def test_the_size_is_told_beforehand_and_bounded(run):
    def size(result):
        return sum(file.stat().st_size for file in trace_files(result.path))

    whole, bounded = run(traced(6, 1000)), run(traced(6, 1000), record__trace_limit_mib=0.25)
    assert beliefwire.inspect(traced(6, 1000))["traces"]["estimate_bytes"] == pytest.approx(size(whole), rel=0.2)
    assert size(bounded) == pytest.approx(2**18, rel=0.005) and "traces will stop" in bounded.summary["notes"][0]
    assert_array_equal(final_beliefs(bounded), final_beliefs(whole))
    found = beliefwire.debug(bounded.path)
    assert found.rounds > 600 and not found.differences and "reached its share" in found.verdict


def test_a_trace_has_all_that_was_sent_before_a_kill_that_nobody_planned(start, write, tmp_path):
    command = start("run", write("s.toml", traced(4, 10**6, timing={"patience": "1min"})), "--out", "out")
    victim = psutil.Process(wait_for_rounds(tmp_path / "out")["1"])
    victim.kill()
    wait_until(lambda: events(tmp_path / "out", "lost"))
    command.process.send_signal(signal.SIGINT)
    command.finish(130)
    heard = [r.message for r in read_trace(*trace_files(tmp_path / "out", "0")) if isinstance(r, Received)]
    last_sent = max(frame.round for frame in heard if isinstance(frame, Frame) and frame.sender == "1")
    last_update = max(r.round for r in read_trace(*trace_files(tmp_path / "out", "1")) if isinstance(r, Updated))
    assert last_update >= last_sent - 1 > 0
    assert beliefwire.debug(tmp_path / "out", "1").matches


def test_an_update_that_killed_its_process_is_reached_only_in_the_debugger(start, write):
    source = RULE.replace("extra = 0", "import os; extra = (self.round, self.agents) == (17, ['2']) and os._exit(9)")
    scenario = traced(4, rule={"name": write("mine.py", source) + ":Mine"}, timing={"patience": "200ms"})
    start("run", write("s.toml", scenario), "--out", "out", "--no-report").finish(3)
    assert "bit for bit: 136 updates" in start("debug", "out").finish().stdout
    debugger = start("debug", "out", "--agent", 2, "--round", 17, stdin=subprocess.PIPE, text=True)
    debugger.process.communicate("p self.round\nquit\n")
    assert "(Pdb) 17" in debugger.finish().stdout


def test_all_that_was_recorded_of_a_killed_host_replays(cluster, summary_of, tmp_path):
    scenario = traced(4, 700, timing={"tick": "10ms", "patience": "300ms"})
    coordinator, _, doomed = cluster.coordinator(scenario, 2), cluster.host("--index", 0), cluster.host("--index", 1)
    pids = wait_for_rounds(tmp_path / "out")
    doomed.process.kill()
    wait_until(lambda: not is_alive(pids["3"]))
    cluster.host("--index", 1)
    coordinator.finish(3)
    found = beliefwire.debug(tmp_path / "out")
    assert of_agents(summary_of(), "restarts") == [0, 0, 1, 1] and found.matches and found.processes == 6


def test_no_secret_key_is_in_a_trace(run, monkeypatch):
    pairs, draw = [], zmq.curve_keypair
    monkeypatch.setattr(zmq, "curve_keypair", lambda: pairs.append(draw()) or pairs[-1])
    path = run(traced(3, timing={"transport": "tcp"}), "processes").path
    stored = b"".join(file.read_bytes() for file in trace_files(path))
    assert len(pairs) == 3 and all(public in stored and secret not in stored for public, secret in pairs)


def test_traces_stay_on_hosts_that_keep_their_observations(cluster, write, tmp_path):
    readings = {"0": 3.14159012345, "1": 2.71828054321}
    scenario = traced(2, 3, kind="path", observations={"on_hosts": True, "agent": "site", "value": "y"})
    coordinator, hosts = cluster.coordinator(scenario, 2), []
    for name, value in readings.items():
        file = write(f"{name}.csv", "site,y\n" + f"{name},{value}\n" * 3)
        hosts.append(cluster.host("--agent", name, "--observations", file, "--state", f"state-{name}"))
    coordinator.finish()
    assert not trace_files(tmp_path / "out") and json.loads((tmp_path / "out/summary.json").read_text())["agents"]
    with pytest.raises(InputError, match="stayed on its hosts"):
        beliefwire.debug(tmp_path / "out")
    for host, value in zip(hosts, readings.values(), strict=True):
        folder = tmp_path / re.search(r"they stay here, in (.*)", host.finish().stderr)[1]
        (file,) = trace_files(folder)
        assert np.float64(value).tobytes() in file.read_bytes()
        assert (found := beliefwire.debug(folder)).matches and found.rounds == 3
        shutil.copytree(folder, tmp_path / "out/traces", dirs_exist_ok=True)
    assert beliefwire.debug(tmp_path / "out").matches
