"""Runs that are interrupted, killed or starved, through the real command line."""

import os
import resource
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from helpers import events, final_beliefs, is_alive, of_agents, sensors, wait_for_rounds, wait_until
from numpy.testing import assert_array_equal

import beliefwire
from beliefwire.protocol.sockets import raise_descriptor_limit

ENDLESS = sensors(rounds=1_000_000, timing={"tick": "2ms"}, record={"every": 10})


def private_folder(pid):
    return Path(next(c.laddr for c in psutil.Process(pid).net_connections("unix") if c.laddr)).parent


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_stopped_coordinator_leaves_readable_results_and_nothing_else(start, write, tmp_path, how, status):
    pause = {"kind": "pause", "agents": ["0"], "at": 100}
    command = start("run", write("s.toml", {**ENDLESS, "faults": [pause]}), "--out", "out")
    pids = wait_for_rounds(tmp_path / "out")
    wait_until(lambda: psutil.Process(pids["0"]).status() == psutil.STATUS_STOPPED)
    family, folder = psutil.Process(command.process.pid).children(recursive=True), private_folder(pids["1"])
    command.process.send_signal(how)
    command.finish(status)
    wait_until(lambda: not any(is_alive(process.pid) for process in family) and not folder.exists(), timeout=10)
    result = beliefwire.load(tmp_path / "out")
    assert result.status == "interrupted" and result.metrics["round"].max() > 0
    assert result.beliefs["agent"].nunique() == 6 and result.report().exists()


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_ctrl_c_stops_the_other_engines_too(start, write, tmp_path, summary_of, engine):
    path = write("s.toml", sensors(50, 100_000_000, record={"every": 100}))
    command = start("run", path, "--out", "out", "--engine", engine)
    wait_for_rounds(tmp_path / "out")
    command.process.send_signal(signal.SIGINT)
    assert "interrupted" in command.finish(130).stdout
    assert summary_of()["status"] == "interrupted" and min(of_agents(summary_of(), "rounds")) > 0


def test_an_unplanned_death_degrades_the_run(start, write, tmp_path, summary_of):
    path = write("s.toml", sensors(rounds=500, timing={"tick": "10ms", "patience": "300ms"}))
    command = start("run", path, "--out", "out", "--no-report")
    os.kill(wait_for_rounds(tmp_path / "out")["3"], signal.SIGKILL)
    assert "nobody planned: agent 3" in command.finish(3).stdout
    assert summary_of()["status"] == "degraded"
    assert of_agents(summary_of(), "state") == ["finished"] * 3 + ["lost"] + ["finished"] * 2
    assert [event["agent"] for event in events(tmp_path / "out", "lost")] == ["3"]


def test_agents_go_when_their_host_is_killed(start, write, tmp_path, summary_of):
    command = start("run", write("s.toml", ENDLESS), "--out", "out")
    pids = wait_for_rounds(tmp_path / "out")
    folder = private_folder(pids["0"])
    command.process.send_signal(signal.SIGSTOP)  # so that the agents have to notice by themselves
    psutil.Process(pids["0"]).parent().kill()
    wait_until(lambda: not any(map(is_alive, pids.values())), timeout=10)
    command.process.send_signal(signal.SIGCONT)
    assert "host process was killed" in command.finish(3).stderr
    assert summary_of()["status"] == "failed" and not folder.exists()
    assert len(beliefwire.load(tmp_path / "out").metrics)


def test_a_machine_that_stalls_for_longer_than_the_patience_blames_nobody(start, write, tmp_path, summary_of, run):
    scenario = sensors(rounds=500, timing={"tick": "10ms", "patience": "500ms"})
    command = start("run", write("s.toml", scenario), "--out", "out", "--no-report")
    group = os.getpgid(wait_for_rounds(tmp_path / "out")["0"])
    os.killpg(group, signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):
        command.process.wait(1.5)
    os.killpg(group, signal.SIGCONT)
    command.finish()
    assert not events(tmp_path / "out", "gave-up")
    assert_array_equal(final_beliefs(summary_of()), final_beliefs(run(scenario)))


def test_overload_is_reported_as_lateness(run, write):
    slow = "import time, beliefwire\nclass Slow(beliefwire.Rule):\n    def update(self, belief, evidence, heard):\n"
    rule = write("slow.py", slow + "        time.sleep(0.02)\n        return heard.mean() + evidence\n") + ":Slow"
    result = run(sensors(3, 20, timing={"mode": "free", "tick": "2ms"}, rule={"name": rule}), "processes")
    assert result.summary["timing"]["overloaded"] and "no fault of the network" in result.verdict
    assert not events(result.path, "gave-up")


def test_two_runs_at_once_match_their_solo_results(start, write, summary_of, run):
    path = write("s.toml", sensors(rounds=300, timing={"transport": "tcp"}))
    for command in [start("run", path, "--out", seed, "--set", f"seed={seed}", "--no-report") for seed in "12"]:
        command.finish()
    for seed in "12":
        assert_array_equal(final_beliefs(summary_of(seed)), final_beliefs(run(path, seed=int(seed))))


def limited(which, soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(which, (soft, hard))}


def test_too_few_descriptors_are_refused_with_the_number_needed(start, write, tmp_path):
    command = start(
        "run", write("s.toml", sensors(545, kind="star")), "--out", "out", **limited(resource.RLIMIT_NOFILE, 256, 256)
    )
    assert "ulimit -n 1699" in command.finish(2).stderr and not (tmp_path / "out").exists()


def test_a_hub_runs_with_just_the_descriptors_that_were_asked_for(start, write, summary_of):
    path = write("s.toml", sensors(100, 3, "star"))
    start("run", path, "--out", "out", "--no-report", **limited(resource.RLIMIT_NOFILE, 128, 364)).finish()
    assert of_agents(summary_of(), "rounds") == [3] * 100


def test_too_little_memory_is_refused(start, write):
    model = {"family": "gaussian-mean", "grid": {"low": 0, "high": 1, "points": 1_000_000}}
    assert "MiB of memory" in start("run", write("s.toml", sensors(50_000, model=model))).finish(2).stderr


@pytest.mark.parametrize("engine", ["processes", "simulated", "array"])
def test_a_full_disk_is_a_clear_error(start, write, tmp_path, engine):
    """A limit on file size makes writes fail as a full disk does, and needs no privileges."""
    path = write("s.toml", sensors(rounds=400))
    command = start("run", path, "--out", "out", "--engine", engine, **limited(resource.RLIMIT_FSIZE, 20_000, 20_000))
    assert "cannot write" in command.finish(3).stderr
    assert beliefwire.load(tmp_path / "out").status == "failed"


def test_a_paused_agent_goes_when_the_coordinator_and_its_fork_server_are_killed_together(start, write, tmp_path):
    pause = {"kind": "pause", "agents": ["0"], "at": 100}
    command = start("run", write("s.toml", {**ENDLESS, "faults": [pause]}), "--out", "out")
    pids = wait_for_rounds(tmp_path / "out")
    wait_until(lambda: psutil.Process(pids["0"]).status() == psutil.STATUS_STOPPED)
    fork_server, folder = psutil.Process(pids["0"]).parent(), private_folder(pids["1"])
    fork_server.suspend()
    command.process.kill()
    fork_server.kill()
    wait_until(lambda: not any(map(is_alive, pids.values())), timeout=10)
    shutil.rmtree(folder)


def test_a_temporary_folder_that_is_too_long_in_bytes_is_passed_over(start, summary_of):
    with tempfile.TemporaryDirectory(prefix="é" * 35, dir="/tmp") as folder:
        start("run", "quickstart", "--out", "out", "--no-report", env={**os.environ, "TMPDIR": folder}).finish()
    assert of_agents(summary_of(), "state") == ["finished"] * 5


def test_a_caller_with_many_open_files_can_run(run):
    raise_descriptor_limit()
    with ExitStack() as files:
        for _ in range(1100):
            files.enter_context(open(os.devnull))
        assert_array_equal(final_beliefs(run(sensors(), "processes")), final_beliefs(run(sensors())))
