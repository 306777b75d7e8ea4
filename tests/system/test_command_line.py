"""The commands, as a user runs them."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from helpers import final_beliefs, sensors
from numpy.testing import assert_array_equal

import beliefwire
from beliefwire.scenarios import shipped


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_scenario_meets_its_expectations(run, name):
    result = run(name)
    assert result.summary["expectations"]
    assert result.exit_status == 0, result.verdict


def test_karate_splits_into_its_factions_and_leaves_a_whole_run_directory(start, tmp_path):
    command = start("run", "karate").finish()
    (folder,) = (tmp_path / "runs").iterdir()
    result = beliefwire.load(folder)
    assert "They are split" in command.stdout
    assert not command.stderr
    sides = result.final.merge(result.agents, on="agent").groupby("club")["estimate"].median()
    assert sides.to_dict() == {"Mr. Hi": 0.1, "Officer": 0.5}
    assert (folder / "report.html").is_file()
    assert len(list((folder / "logs").iterdir())) == len({a["pid"] for a in result.summary["agents"].values()}) == 34


def test_a_stored_scenario_repeats_its_run(run):
    first = run(sensors(kind="erdos-renyi"))
    assert_array_equal(final_beliefs(run(first.path / "scenario.toml")), final_beliefs(first))


def test_the_verdict_tells_close_hypotheses_apart(run):
    close = [1_000_000, 1_000_001]
    scenario = sensors(3, model={"family": "gaussian-mean", "hypotheses": close}, rule={"name": "alone"})
    verdict = run(scenario, observations__truth={"values": [*close, close[0]]}).verdict
    assert "2 favour 1000000, 1 favour 1000001" in verdict


def test_a_failed_expectation_exits_1(start):
    command = start("run", "quickstart", "--engine", "array", "--no-report", "--set", "expect.error.max=1e-9")
    assert "Expectation failed: error" in command.finish(1).stdout


def test_a_scenario_is_listed_copied_out_with_its_code_and_never_overwritten(start, run, tmp_path):
    assert set(shipped()) <= set(start("scenarios").finish().stdout.split())
    start("scenarios", "source-localisation").finish()
    (tmp_path / "range_sensor.py").write_text(text := (tmp_path / "range_sensor.py").read_text() + "# edited")
    (used,) = run(tmp_path / "source-localisation.toml", rounds=2).path.rglob("range_sensor.py")
    assert used.read_text() == text
    assert "never overwritten" in start("scenarios", "source-localisation").finish(2).stderr


def test_inspect_shows_what_was_read(start, write):
    graph = {"file": "g.csv", "directed": True}
    write("g.csv", "source,target\na,b\na,b\nb,c\nc,c\n")
    write("d.csv", "agent,value\na,1\nb,\nb,3\nzed,4\n")
    path = write("s.toml", sensors(graph=graph, observations={"file": "d.csv", "unmatched": "ignore"}))
    commands = start("inspect", path), start("inspect", path, "--json")
    text, found = commands[0].finish().stdout, json.loads(commands[1].finish().stdout)
    assert (found["agents"], found["links"], found["directed"], found["hear_nobody"]) == (3, 2, True, ["a"])
    for fact in ("'b' hears 'a'", "1 repeated edge", "1 self-loop", "not in the graph: zed", "1 missing", "MiB"):
        assert fact in text


def test_a_scenario_as_windows_saves_it_means_the_same(run, write):
    text = shipped()["quickstart"].read_text().replace("[graph]", "[Graph]").replace('"cycle"', '"Cycle"')
    saved = write("s.toml", ("\ufeff# Température\n" + text.replace("rounds", "ROUNDS")).replace("\n", "\r\n"))
    assert_array_equal(final_beliefs(run(saved)), final_beliefs(run("quickstart")))


def test_bad_input_exits_2_and_touches_nothing(start, write, tmp_path):
    (tmp_path / "used").mkdir()
    write("used/notes.txt", "mine")
    cases = {
        "graph: unknown key 'knd'. Did you mean 'kind'": ["run", "quickstart", "--set", "graph.knd=path"],
        "line 2": ["run", write("broken.toml", "seed = 1\nrounds = = 3\n")],
        "Did you mean 'karate'": ["run", "karat"],
        "never overwritten": ["run", "quickstart", "--out", "used"],
        "Use --engine simulated": ["run", "uneven-speeds", "--engine", "array"],
        "A key is given twice": ["sweep", "quickstart", "graph.n=3,4", "--set", "graph.n=7"],
        "not a run directory": ["report", "used"],
    }
    for cause, command in [(cause, start(*arguments)) for cause, arguments in cases.items()]:
        assert cause in command.finish(2).stderr
    assert not (tmp_path / "runs").exists()
    assert [path.read_text() for path in (tmp_path / "used").iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.family": "gausian-mean"}, "Did you mean 'gaussian-mean'"),
        ({"model.sd": 0}, "model.sd: 0 is not above 0"),
        ({"model.sd": {"values": [1, 2]}}, "model.sd: there are 2 values, and 5 are needed"),
        ({"model.prior.sd": -1}, "model.prior: sd must be above 0"),
        ({"model.prior.alpha": 1}, "model.prior: unknown key 'alpha'"),
        ({"model": {"family": "bernoulli"}}, "observations.truth: 21.5 is not a probability"),
        ({"observations": {"file": "nowhere.csv"}}, "nowhere.csv: No such file"),
        ({"graph": {"kind": "erdos-renyi", "n": 9, "p": 0}}, "graph.component: the graph is in 9 pieces"),
        ({"graph": {"kind": "complete", "n": 100_000}}, "links.*over the limit"),
        ({"graph.n": 10**9}, "graph.n"),
        ({"graph.p": 0.5}, "`p` has no meaning for a graph of kind 'cycle'"),
        ({"graph": {"file": "g.csv", "p": 0.5}}, "`p` has no meaning for a graph from a file"),
        ({"observations.layout": "rows"}, "`layout` has no meaning for observations that are drawn"),
        ({"model.trials": 3}, "model.trials has no meaning for the family 'gaussian-mean'"),
        ({"model.sdd": 3}, "unknown key 'sdd'. Did you mean 'sd'"),
        ({"rounds": 10**8, "record.every": 1}, "record.every.*over the limit"),
        ({"model.grid": [{"low": 0, "high": 1, "points": 10_000}] * 2}, "model.grid.*over the limit"),
        ({"rule": {"name": "adaptive", "delta": 2}}, "delta must be between 0 and 1"),
        ({"rule.delta": 0.1}, "unknown key 'delta' for the rule 'geometric'"),
        ({"timing.patience": 5}, "timing.patience: 5 is not a time"),
        ({"faults": [{"kind": "los", "rate": 0.1}]}, "Did you mean 'loss'"),
        ({"faults": [{"kind": "loss", "rate": 30}]}, "faults.0.rate: 30 is not from 0 to 1"),
        ({"faults": [{"kind": "crash", "agents": ["7"]}]}, "faults.0.agents: there is no agent '7'"),
        ({"format": 99}, "needs a newer beliefwire"),
        ({"model.sd": tomllib.loads(f"a = {'[' * 40}{']' * 40}")["a"]}, "nested more than"),
    ],
)
def test_a_bad_scenario_is_refused_naming_the_key(run, changes, cause, tmp_path):
    with pytest.raises(beliefwire.InputError, match=cause):
        run("quickstart", "processes", **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "absent"), [("cli.app", "numpy"), ("agent.process.fork_server", "scipy|pandas|pydantic")]
)
def test_help_and_agents_import_no_heavy_library(module, absent):
    code = f"import sys, beliefwire.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not re.search(rf"\b({absent})\b", loaded)
