"""A sweep's ranges, code that has no file, and its figures."""

import functools
import itertools
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import sensors
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import beliefwire
from beliefwire.experiments.sweep_values import parse_values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2..5", [2, 3, 4, 5]),
        ("1..-1,10", [1, 0, -1, 10]),
        ("0.1..0.5:5", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("-0.3..0.3:7", [-0.3, -0.2, -0.1, 0.0, 0.1, 0.2, 0.3]),
        ("1..2:3", [1.0, 1.5, 2.0]),
        ("1e-3..1:4:log", [0.001, 0.01, 0.1, 1.0]),
        ("4..64:5:log", [4, 8, 16, 32, 64]),
        ('../a.csv,"1..2"', ["../a.csv", "1..2"]),
    ],
)
def test_a_range_has_both_its_ends(text, values):
    assert repr(parse_values(text)) == repr(values)


@pytest.mark.parametrize(
    "text", ["0.1..0.5", "1..", "1...5:3", "0..1:5:log", "1..2:1", "1..9:3:lin", "1..1e9", "1..1e999"]
)
def test_a_bad_range_is_refused(text):
    with pytest.raises(beliefwire.InputError, match=r"range|number of values"):
        parse_values(text)


def test_any_iterable_is_swept_and_an_endless_one_refused(tmp_path):
    values = {"graph.n": range(3, 5), "model.sd": (sd / 2 for sd in np.arange(1, 3))}
    table = beliefwire.sweep(sensors(rounds=2), values, out=tmp_path / "sweep")
    assert table[["agents", "model.sd"]].to_numpy().tolist() == [[3, 0.5], [3, 1], [4, 0.5], [4, 1]]
    with pytest.raises(beliefwire.InputError, match="number of settings"):
        beliefwire.sweep(sensors(), {"seed": itertools.count()})


SCRIPT = """\
import sys, beliefwire, helper
helper.MORE = int(sys.argv[1])
WEIGHT = 3
class Mine(beliefwire.Rule):
    def start(self, prior):
        super().start(prior)
    def update(self, belief, evidence, heard):
        return evidence * [WEIGHT + helper.more(), 1]
scenario = {"graph": {"kind": "path"}, "model": {"family": "gaussian-mean"}, "observations": {"file": "d.csv"}}
print(*beliefwire.sweep(scenario, {"rule.name": [Mine, "alone"]}, out="out", workers=1)["estimate"])
"""


def test_a_scripts_rule_is_swept_as_it_is_now_and_resumed_only_if_it_is_the_same(write, tmp_path):
    def sweep(more, script=SCRIPT):
        command = [sys.executable, write("study.py", script), str(more)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    write("d.csv", "agent,value\n0,2\n1,2\n")
    write("helper.py", "MORE = 0\ndef more():\n    return MORE\n")
    assert sweep(4).stdout == "14.0 2.0\n"
    assert sweep(4, "# A comment moves every line.\n" + SCRIPT).stdout == "14.0 2.0\n"
    assert "holds another sweep" in sweep(5).stderr
    assert "holds another sweep" in sweep(4, SCRIPT.replace("WEIGHT +", "WEIGHT -")).stderr


def test_likelihoods_made_in_a_function_are_swept_and_told_apart(tmp_path):
    def logs(y, theta, shift=0):
        return -((y + shift - theta) ** 2)

    def sweep(*families, **options):
        readings = pd.DataFrame({"agent": ["a", "b"], "value": [2, 2]})
        model = {"family": "poisson", "hypotheses": [2, 3, 4]}
        scenario = beliefwire.scenario(graph={"kind": "path"}, model=model, observations=readings)
        return beliefwire.sweep(scenario, {"model.family": families}, out=tmp_path / "sweep", **options)

    lock = threading.Lock()
    with pytest.raises(beliefwire.InputError, match="cannot be sent"):
        sweep(lambda y, theta: logs(y, theta, lock.locked()))
    with pytest.raises(beliefwire.InputError, match="same name"):
        sweep(lambda y, theta: logs(y, theta), lambda y, theta: logs(y, theta, 1))
    with pytest.raises(beliefwire.InputError, match="other processes cannot import it"):
        sweep(logs, engine="processes")
    table = sweep(logs, functools.partial(logs, shift=2))
    assert dict(table[["model.family", "estimate"]].to_numpy()) == {"logs": 2, "logs(shift=2)": 4}


def test_a_sweep_draws_the_mean_and_its_interval_against_the_numeric_key(start, tmp_path):
    values = "rule.name=geometric,alone", "rounds=10..1000:3:log"
    start("sweep", "quickstart", *values, "--set", "replicates=4", "--out", "out").finish()
    sweep = beliefwire.load_sweep(tmp_path / "out")
    ax = sweep.plot("final", Figure().subplots())
    assert (ax.get_xlabel(), ax.get_xscale()) == ("rounds", "log")
    errors = pd.read_csv(tmp_path / "out/sweep.csv")["error"].to_numpy().reshape(2, 3, 4)
    assert_allclose([line.get_ydata() for line in ax.lines], errors.mean(axis=2))
    stored = pd.read_csv(tmp_path / "out/figures/final.csv")
    assert_allclose(stored["high"], stats.ttest_1samp(errors, 0, axis=2).confidence_interval().high.ravel())
    assert (tmp_path / "out/figures/rounds.pdf").is_file()


@pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("stored/*/sweep")), ids=lambda f: f.parent.name
)
@pytest.mark.parametrize("kind", ["final", "rounds"])
def test_a_sweep_of_an_earlier_release_is_drawn(folder, kind):
    sweep = beliefwire.load_sweep(folder)
    ax = sweep.plot(kind, Figure().subplots(), metric="disagreement")
    assert ax.lines[-1].get_ydata()[-1] == pytest.approx(
        sweep.table.groupby(sweep.keys)["disagreement"].mean().iloc[-1]
    )
