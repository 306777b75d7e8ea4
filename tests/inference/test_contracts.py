"""What every rule, family and engine must do. A new one is covered as soon as it is registered."""

import numpy as np
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Case

import beliefwire
from beliefwire.agent.beliefs import FAMILIES
from beliefwire.agent.rules import RULES
from beliefwire.coordinator.engines import ENGINES
from beliefwire.coordinator.plan.building import make_plan

FINITE = {"family": "gaussian-mean", "hypotheses": [2.0, 3.0, 4.0]}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_gives_the_same_numbers_and_sent_beliefs_on_every_engine(run, rule):
    scenario = sensors(7, 15, "scale-free", model=FINITE, rule={"name": rule}, record={"psi": True})
    able = [name for name, needs in beliefwire.inspect(scenario)["engines"].items() if not needs["refusal"]]
    first, *others = (run(scenario, engine) for engine in able)
    for other in others:
        for column in ("log_probabilities", "psi_log_probabilities"):
            assert_allclose(np.stack(other.beliefs[column]), np.stack(first.beliefs[column]), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_not_changed_by_lost_frames(run, rule):
    scenario = sensors(model=FINITE, rule={"name": rule})
    faults = [
        {"kind": "loss", "rate": 0.3},
        {"kind": "duplicate", "rate": 0.3},
        {"kind": "delay", "mean": "2ms", "jitter": "2ms"},
    ]
    assert_array_equal(final_beliefs(run(scenario, faults=faults)), final_beliefs(run(scenario)))


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_keeps_all_its_state_in_a_checkpoint(run, rule):
    scenario = sensors(model=FINITE, rule={"name": rule})
    crash = {"kind": "crash", "agents": ["1", "2"], "at": "5500us", "duration": "20ms"}
    assert_allclose(final_beliefs(run(scenario, faults=[crash])), final_beliefs(run(scenario)), atol=1e-9)


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_never_turns_an_impossible_hypothesis_into_nan(run, rule):
    model = {"family": "bernoulli", "hypotheses": [0.0, 0.4]}
    assert (
        of_agents(run(sensors(model=model, observations={"truth": 0.4}, rule={"name": rule})), "estimate") == [0.4] * 6
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_is_consistent_with_itself(write, name):
    case = Case(name)
    family = make_plan(beliefwire.scenario(case.scenario(write))).belief.likelihood
    theta = np.tile(np.atleast_1d(case.hypotheses[1]), (6, 1))
    drawn = family.draw(np.random.default_rng(0), np.broadcast_to(theta, (40_000, *theta.shape)))
    statistics = family.statistics(drawn)
    assert family.supports(drawn).all()
    assert_allclose(statistics.mean(axis=0), family.expected(theta), rtol=0.04, atol=0.02)
    assert_allclose(statistics.var(axis=0), np.einsum("...ii->...i", family.covariance(theta)), rtol=0.1, atol=1e-9)
    assert_allclose(family.mode(family.expected(theta)), theta)
    x = statistics[:20].sum(axis=0)
    assert_allclose(family.natural(family.keys(x)), x, atol=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_fails_in_the_one_way(run, write, tmp_path, engine):
    code = write(
        "m.py",
        "def logs(y, theta):\n    return -abs(y - theta)\ndef draw(rng, theta):\n    raise OSError('no sensor')\n",
    )
    model = {"family": f"{code}:logs", "draw": f"{code}:draw", "hypotheses": [1, 2]}
    with pytest.raises(beliefwire.RunError, match=r"cannot be drawn: OSError: no sensor.*line 4"):
        run(sensors(model=model, observations={"truth": 1}), engine)
    result = beliefwire.load(tmp_path / "run-0")
    assert (result.status, result.exit_status, result.events["event"].tolist().count("failed")) == ("failed", 3, 1)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_calls_a_rule_only_for_real_rounds(run, write, engine):
    source = "import beliefwire\nclass Mean(beliefwire.Rule):\n    def send(self, belief, evidence):\n"
    source += "        return belief + (evidence - belief) * (1 / self.round)\n"
    rule = (
        write("r.py", source + "    def update(self, belief, evidence, heard):\n        return heard.own\n") + ":Mean"
    )
    assert_allclose(
        of_agents(run(sensors(), engine, rule__name=rule), "estimate"),
        of_agents(run(sensors(), rule__name="alone"), "estimate"),
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_an_engine_keeps_the_replicates_before_one_that_is_refused(run, tmp_path, engine):
    graph = {"kind": "erdos-renyi", "n": 6, "p": 0.5, "directed": True}
    with pytest.raises(beliefwire.RunError, match="strongly connected"):
        run(sensors(rounds=3, graph=graph, rule={"name": "push-sum"}, replicates=30), engine)
    result = beliefwire.load(tmp_path / "run-0")
    assert result.status == "failed"
    assert set(result.final["replicate"]) == set(range(len(result.summary.get("replicates", [0]))))
