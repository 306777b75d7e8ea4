"""Hunts from start to end, with their workers. One worker makes a hunt repeat exactly."""

import os
import re
import signal
import tomllib
from pathlib import Path

import networkx as nx
import planted
import psutil
import pytest
from helpers import is_alive, wait_until
from planted import ring

import beliefwire

HUNTS = Path(__file__).parents[1] / "hunts"


def in_rounds(kind, at):
    return {"kind": kind, "agents": ["0"], "at": at, "duration": 1}


def test_a_find_is_a_scenario_that_repeats_from_any_folder_until_the_rule_is_fixed(start, write, tmp_path):
    rule = Path(write("planted.py", Path(planted.__file__).read_text()))
    write("mine.toml", ring() | {"rule": {"name": "planted.py:DividesByHeard"}})
    write("mine-found.toml", "the user's")
    said = start("hunt", "mine.toml", "--workers", 1).finish(1).stdout
    assert "breaks under 1 fault:\n  pause: agent 0, in round 1, for 1 round\n" in said
    assert "agent '0' failed in round 1: BadResult: update returned NaN" in said
    assert "beliefwire run mine-found-2.toml --engine simulated" in said
    assert (tmp_path / "mine-found.toml").read_text() == "the user's"
    assert sorted(p.name for p in tmp_path.iterdir() if p.suffix not in (".txt", ".py")) == [
        "mine-found-2.toml",
        "mine-found.toml",
        "mine.toml",
    ]
    found = tmp_path / "mine-found-2.toml"
    assert tomllib.loads(found.read_text())["rule"]["name"] == "planted.py:DividesByHeard"
    with pytest.raises(beliefwire.RunError, match="agent '0' failed in round 1"):
        beliefwire.run(found, engine="simulated", out=tmp_path / "before")
    rule.write_text(rule.read_text() + "\nDividesByHeard = Sound\n")
    assert beliefwire.run(found, engine="simulated", out=tmp_path / "after").exit_status == 0


def test_a_wrong_number_is_shrunk_to_the_earliest_crash_that_shows_it(run, tmp_path):
    scenario = beliefwire.scenario(ring(), graph=nx.cycle_graph(4), rule=planted.CountsTwice)
    findings = beliefwire.hunt(scenario, out=tmp_path / "found.toml", workers=1)
    # A crash in round k adds k - 1 observations to 120. The bound allows 120 * (2 / 1.95)**2 - 120 = 6.2 of them.
    assert findings.faults == [in_rounds("crash", 8)]
    assert findings.is_shrunk and not findings.held
    assert "Expectation failed: width is 1.944" in findings.verdict
    result = run(findings.path)
    assert result.exit_status == 1
    assert result.summary["metrics"]["width"] == pytest.approx(2 * (120 / 127) ** 0.5, abs=2e-4)


def test_a_bug_that_needs_two_faults(run):
    findings = beliefwire.hunt(ring("LosesItsCache"), workers=1)
    assert sorted(findings.faults, key=lambda fault: fault["at"]) == [in_rounds("crash", 1), in_rounds("pause", 5)]
    assert "KeyError: 'fused'" in findings.verdict
    assert [run(ring("LosesItsCache", faults=[fault])).exit_status for fault in findings.faults] == [0, 0]


def test_a_rule_that_never_returns():
    findings = beliefwire.hunt(ring("WaitsForNeighbours"), workers=1)
    assert findings.faults == [in_rounds("pause", 1)]
    assert re.search(r"`update` never returned for agent '0' in round 1 \(.*planted.py, line \d+\)", findings.verdict)


def test_a_rule_that_kills_its_process():
    findings = beliefwire.hunt(ring("Dies"), workers=1)
    assert "crash" in [fault["kind"] for fault in findings.faults]
    assert "killed its process, with exit status 7" in findings.verdict
    assert "Shrinking did not finish" in findings.verdict


@pytest.mark.parametrize("rule", ["exact", "geometric"])
def test_nothing_is_found_against_a_correct_rule(start, tmp_path, rule):
    said = start("hunt", HUNTS / f"{rule}.toml", "--budget", "3s", "--workers", 2).finish(0).stdout
    assert re.match(r"Nothing broke\. \d+ schedules? of up to \d faults? held: \d+ with", said)
    assert "They met the bounds on disagreement, width" in said
    assert list(tmp_path.glob("*.toml")) == []


def test_narrow_bounds_are_searched_to_their_end_and_no_expectations_are_owned_up_to():
    bounds = {"kinds": ["pause"], "faults": 1, "agents": ["2"], "clock": False, "heal_by": 0.1}
    findings = beliefwire.hunt(ring("CountsTwice", hunt=bounds, expect={}), budget="1h", workers=1)
    assert findings.held
    assert "3 schedules of up to 1 fault held: 3 with pause." in findings.verdict  # rounds 1, 2, or both
    assert "only errors and hangs were looked for" in findings.verdict


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({"expect": {"width": {"max": 1}}}, [], "fails without faults, so there is nothing to hunt for. Expectation"),
        ({"expect": {}, "rule": {"name": "exact"}}, [], "nothing to check"),
        ({}, ["--out", "mine.toml"], "mine.toml exists"),
        ({}, ["--budget", "soon"], "budget: 'soon' is not a time"),
        ({"hunt": {"agents": ["9"]}}, [], "hunt.agents"),
    ],
)
def test_bad_input_is_refused(start, write, changes, arguments, message):
    assert message in start("hunt", write("mine.toml", ring() | changes), *arguments).finish(2).stderr


def test_ctrl_c_keeps_the_best_find_and_leaves_no_process(start, write, tmp_path):
    write("planted.py", Path(planted.__file__).read_text())
    scenario = write("mine.toml", ring() | {"rule": {"name": "planted.py:SlowAfterFailing"}})
    hunt = start("hunt", scenario, "--workers", 1, start_new_session=True)
    wait_until((tmp_path / "shrinking").exists)
    children = [child.pid for child in psutil.Process(hunt.process.pid).children(recursive=True)]
    os.killpg(hunt.process.pid, signal.SIGINT)  # as a terminal does
    assert "The hunt was interrupted.\nThe scenario breaks" in hunt.finish(130).stdout
    assert "Shrinking did not finish" in hunt.stdout
    assert "crash" in [fault["kind"] for fault in tomllib.loads((tmp_path / "mine-found.toml").read_text())["faults"]]
    assert children
    wait_until(lambda: not any(map(is_alive, children)), timeout=10)
