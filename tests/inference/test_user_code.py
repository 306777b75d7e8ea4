import os

import numpy as np
import oracle
import pytest
from helpers import final_beliefs, is_alive, of_agents, sensors
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import beliefwire

ENGINES = ["processes", "simulated", "array"]
MINE = """\
import numpy as np
from beliefwire import Rule

class Mine(Rule):
    def update(self, belief, evidence, heard):
        fused = heard.mean() + evidence
        if self.round == 5 and "3" in self.agents:
            {fault}
        return fused
"""
STATEFUL = """\
import numpy as np
from beliefwire import Rule

class Delayed(Rule):
    '''Uses each observation a round late, and tells its neighbours a column more than its belief.'''
    needs_size = True

    def __init__(self, scale: float = 1.0):
        self.scale = scale

    def start(self, prior):
        self.waiting = np.zeros_like(prior)

    def send(self, belief, evidence):
        return np.hstack([belief, np.full((len(belief), 1), self.network_size)])

    def update(self, belief, evidence, heard):
        mean = heard.mean()
        late, self.waiting = self.waiting, evidence
        return mean[:, :-1] + late * self.scale * mean[:, -1:]
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_rule_from_a_file_keeps_state_and_chooses_what_to_send(run, write, engine):
    case = oracle.Case("poisson")
    late = np.concatenate([0 * case.statistics[:1], case.statistics[:-1]]) * 3
    expected = oracle.recursion(oracle.weights(oracle.EDGES, "lazy-metropolis"), case.x0, late)
    rule = {"name": write("mine.py", STATEFUL) + ":Delayed", "scale": 0.5}
    crash = [{"kind": "crash", "agents": ["2"], "at": 6, "duration": "5ms"}] * (engine != "array")
    assert_allclose(final_beliefs(run(case.scenario(write), engine, rule=rule, faults=crash)), case.keys(expected))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("raise KeyError('oops')", r"KeyError: 'oops' \(.*mine.py, line 8: raise"),
        ("fused[list(self.agents).index('3')] = np.nan", r"NaN.*mine.py, line 9"),
        ("fused = fused[0]", r"not an array with a row for each agent.*line 9"),
    ],
    ids=["raises", "nan", "shape"],
)
def test_a_failing_rule_ends_the_run_naming_agent_round_and_line(run, write, tmp_path, engine, fault, complaint):
    rule = write("mine.py", MINE.format(fault=fault)) + ":Mine"
    who = "agent '3'" if engine != "array" or "nan" in fault else "the agents"
    with pytest.raises(beliefwire.RunError, match=f"{who} failed in round 5: .*{complaint}"):
        run(sensors(rounds=10**7, timing={"patience": "1h"}), engine, rule__name=rule)
    result = beliefwire.load(tmp_path / "run-0")
    assert result.status == "failed" and not any(pid and is_alive(pid) for pid in of_agents(result, "pid"))


def test_a_failing_rule_exits_3(start, write):
    write("mine.py", MINE.format(fault="1 / 0"))
    assert "ZeroDivisionError" in start("run", write("s.toml", sensors(rule={"name": "mine.py:Mine"}))).finish(3).stderr


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("def (", "SyntaxError"),
        ("import no_such_thing", "line 1"),
        ("class Mien: pass", "Did you mean 'Mien'"),
        ("Mine = 3", "not a subclass"),
    ],
)
def test_a_file_without_the_rule_is_refused(run, write, source, complaint):
    with pytest.raises(beliefwire.InputError, match=complaint):
        run(sensors(), rule__name=write("mine.py", source) + ":Mine")


def test_a_rule_in_main_or_a_notebook_runs_here_and_is_refused_for_processes(run):
    class Local(beliefwire.Rule):
        def update(self, belief, evidence, heard):
            return heard.mean() + evidence

    scenario = beliefwire.scenario(sensors(), rule=Local)
    assert_array_equal(final_beliefs(run(scenario)), final_beliefs(run(sensors())))
    with pytest.raises(beliefwire.InputError, match=r"that_file\.py:Local"):
        run(scenario, "processes")


def test_a_rule_from_an_entry_point(start, write, tmp_path, summary_of, run):
    write("packaged.py", MINE.format(fault="pass"))
    (tmp_path / "packaged-1.dist-info").mkdir()
    write("packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\n")
    write("packaged-1.dist-info/entry_points.txt", "[beliefwire.rules]\ntheirs = packaged:Mine\n")
    path = write("s.toml", sensors(rule={"name": "theirs"}))
    start("run", path, "--out", "out", "--no-report", env={**os.environ, "PYTHONPATH": str(tmp_path)}).finish()
    assert_array_equal(final_beliefs(summary_of()), final_beliefs(run(sensors())))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_scipy_distribution_on_a_two_dimensional_grid(run, write, engine):
    case, dof = oracle.Case("gaussian-mean"), [3, 4, 5, 6, 7, 8]
    grid = [{"low": 0, "high": 2, "points": 4}, {"low": 0.5, "high": 2, "points": 3}]
    model = {"family": "scipy.stats.t", "unknown": ["loc", "scale"], "known": {"df": {"values": dof}}, "grid": grid}
    logs = [stats.t.logpdf(case.y[..., 0], dof, a, b) for a in np.linspace(0, 2, 4) for b in (0.5, 1.25, 2)]
    expected = oracle.recursion(oracle.weights(oracle.EDGES, "lazy-metropolis"), 0.0, np.stack(logs, axis=-1))
    assert_allclose(
        final_beliefs(run(case.scenario(write) | {"model": model}, engine)), oracle.normalised(expected), atol=1e-9
    )


def test_a_discrete_scipy_distribution_draws_and_learns(run):
    model = {"family": "scipy.stats.geom", "unknown": "p", "hypotheses": [0.1, 0.2, 0.5]}
    assert of_agents(run(sensors(model=model, observations={"truth": 0.2})), "estimate") == [0.2] * 6


def test_range_sensors_find_the_source_together_and_not_alone(run):
    result = run("source-localisation", "processes")
    assert_allclose(of_agents(result, "estimate"), [[0.7, 0.3]] * 16, atol=0.03)
    assert result.summary["metrics"]["error_alone"] > 0.1


def test_a_likelihood_that_returns_nan_is_blamed(run, write):
    code = write("model.py", "def logs(y, theta):\n    return y * theta * float('nan')\n")
    data = {"file": write("d.csv", "agent,value\n0,1\n")}
    with pytest.raises((beliefwire.RunError, beliefwire.InputError), match=r"NaN.*model.py, line 2"):
        run(sensors(model={"family": f"{code}:logs", "hypotheses": [1, 2]}, observations=data))
