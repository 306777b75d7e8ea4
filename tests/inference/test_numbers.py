"""Large offsets, edges of a range, underflow and sizes, against exact fractions and closed forms."""

import resource
from fractions import Fraction
from statistics import mean, pvariance

import msgpack
import numpy as np
import pytest
from helpers import final_beliefs, of_agents
from numpy.testing import assert_allclose
from scipy import stats

import beliefwire
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.plan.model.resolving import model_for_agents


def ring(n, model, truth, rounds=100, **sections):
    return {
        "rounds": rounds,
        "graph": {"kind": "cycle", "n": n},
        "model": model,
        "observations": {"truth": truth},
    } | sections


def recorded(write, readings, model, rule, **sections):
    """`readings` has a column for each agent."""
    text = "agent,value\n" + "".join(f"{a},{y!r}\n" for a, own in enumerate(readings.T.tolist()) for y in own)
    observations = {"file": write("readings.csv", text)}
    return {"graph": {"kind": "cycle"}, "model": model, "rule": {"name": rule}, "observations": observations} | sections


def exactly(readings):
    return [Fraction(y) for y in readings.ravel().tolist()]


@pytest.mark.parametrize(
    ("family", "truth"), [("gaussian-mean", lambda mean: mean), ("gaussian", lambda mean: [mean, 4])]
)
def test_moving_the_truth_by_a_billion_changes_no_metric(run, family, truth):
    near, far = (run(ring(4, {"family": family}, truth(mean)), "array").summary["metrics"] for mean in (0.0, 3e9))
    for key in ("error", "excess", "error_alone", "width", "coverage"):
        assert far[key] == pytest.approx(near[key], rel=1e-3)


def test_a_long_run_far_from_zero_is_as_accurate_as_one_near_it(run):
    model = {"family": "gaussian-mean", "sd": 0.002}
    near, far = (run(ring(3, model, mean, 60_000), "array").summary["metrics"]["error"] for mean in (0.3, 7e8 + 0.3))
    assert far == pytest.approx(near, abs=3e-7)


@pytest.mark.parametrize("engine", ["simulated", "array"])
@pytest.mark.parametrize("levels", [(0, 2e5), (-4e8, 17, 9e8)])
def test_each_level_of_readings_keeps_its_own_variance(run, write, levels, engine):
    readings = np.array(levels) + np.random.default_rng(1).normal(0, 1e-3, (40, len(levels)))
    result = run(recorded(write, readings, {"family": "gaussian"}, "alone"), engine)
    expected = [[mean(own), 40, 20.5, 20 * pvariance(own)] for own in map(exactly, readings.T)]
    assert_allclose(final_beliefs(result), np.array(expected, dtype=float), rtol=1e-8)
    pooled = result.summary["centralised"]["belief"]
    assert pooled["rate"] == pytest.approx(float(readings.size * pvariance(exactly(readings)) / 2), rel=1e-12)


def test_a_level_that_comes_late_in_a_long_file_is_measured_as_well(run, write):
    readings = np.array([0, 6e8]) + np.random.default_rng(2).normal(0, 1e-2, (12_000, 2))
    rates = final_beliefs(run(recorded(write, readings, {"family": "gaussian"}, "alone"), "array"))[:, 3]
    assert_allclose(rates, [float(6000 * pvariance(exactly(own))) for own in readings.T], rtol=1e-7)


@pytest.mark.parametrize("family", ["gaussian-mean", "gaussian"])
def test_levels_that_are_mixed_give_the_pooled_mean(run, write, family):
    readings = np.array([5, 8e9, 5]) + np.random.default_rng(3).normal(0, 1, (30, 3))
    scenario = recorded(write, readings, {"family": family}, "geometric", rounds=300)
    assert_allclose(final_beliefs(run(scenario, "array"))[:, 0], float(mean(exactly(readings))), rtol=1e-12)


def test_too_many_levels_leave_an_agent_without_an_estimate_rather_than_a_wrong_one(run, write):
    readings = 500.0 * np.arange(100) + np.random.default_rng(4).normal(0, 1e-3, (200, 100))
    rates = final_beliefs(run(recorded(write, readings, {"family": "gaussian"}, "alone"), "array"))[:, 3]
    assert 0 < (rates > 0).sum() < 100
    assert_allclose(rates[rates > 0], 100 * readings.var(axis=0)[rates > 0], rtol=0.01)


def test_the_adaptive_rule_follows_a_truth_that_jumps_far_away(run):
    scenario = ring(3, {"family": "gaussian"}, [0, 1], 3000, rule={"name": "adaptive", "delta": 0.05})
    near, far = (
        final_beliefs(run(scenario, "array", observations__changes=[{"at": 50, "truth": [level, 1]}]))
        for level in (9, 5e9)
    )
    assert_allclose(far[:, 3], near[:, 3], rtol=1e-4)


@pytest.mark.parametrize("family", ["gaussian-mean", "gaussian"])
def test_close_hypotheses_are_told_apart_beside_far_ones(run, write, family):
    means = [2.0, 2.1, 4e9, 4e9 + 0.125, 6e9, 8e9, 9e9]
    readings = np.array([2.1, 4e9]) + np.random.default_rng(5).normal(0, 1, (60, 2))
    hypotheses = means if family == "gaussian-mean" else [[value, 1] for value in means]
    result = run(recorded(write, readings, {"family": family, "hypotheses": hypotheses}, "alone"), "array")
    for agent, (first, second) in enumerate([(0, 1), (2, 3)]):
        one, other = Fraction(means[first]), Fraction(means[second])
        ratio = float(sum((y - other) ** 2 - (y - one) ** 2 for y in exactly(readings[:, agent])) / 2)
        logs, share = final_beliefs(result)[agent], 1 / (1 + np.exp(ratio))
        assert logs[first] - logs[second] == pytest.approx(ratio, abs=1e-7)
        sd = result.final["sd" if family == "gaussian-mean" else "sd_mean"].iloc[agent]
        assert sd == pytest.approx(float(other - one) * np.sqrt(share * (1 - share)), rel=1e-6)


def test_an_origin_is_not_the_truth_and_is_the_same_for_truths_near_it():
    def told(truth):
        plan = make_plan(beliefwire.scenario(ring(3, {"family": "gaussian-mean"}, truth)))
        return msgpack.unpackb(msgpack.packb(model_for_agents(plan.model, 0).options))

    assert told(1e9) == told(1e9 + 40) and 10 < abs(told(1e9)["origin"] - 1e9) < 200
    assert told(250.0) == told({"uniform": [0, 500_000]}) == {}


@pytest.mark.parametrize(
    ("model", "truth", "coverage"),
    [
        ({"family": "bernoulli"}, 0, 1),
        ({"family": "bernoulli"}, 1, 1),
        ({"family": "bernoulli"}, 1e-9, 1),
        ({"family": "binomial", "trials": 7}, 1, 1),
        ({"family": "multinomial"}, [0, 1, 0], 1),
        ({"family": "poisson"}, 0, 1),
        ({"family": "bernoulli", "prior": {"alpha": 5}}, 0, 0),  # This belief has no density at 0.
    ],
)
def test_an_interval_holds_an_edge_of_the_range_at_which_the_belief_peaks(run, model, truth, coverage):
    assert run(ring(3, model, truth), "array").summary["metrics"]["coverage"] == coverage


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_the_adaptive_estimate_stays_where_the_data_left_it(run, write, engine):
    scenario = recorded(write, np.full((5, 3), 2.7), {"family": "gaussian-mean"}, "adaptive", rounds=1500)
    assert_allclose(of_agents(run(scenario, engine, rule__delta=0.5), "estimate"), 2.7, rtol=1e-12)


def test_evidence_that_has_thinned_out_to_underflow_gives_no_estimate(run, write):
    scenario = recorded(write, np.full((1, 1), 2.7), {"family": "gaussian-mean"}, "geometric", rounds=430)
    estimates = np.array(of_agents(run(scenario, "array", graph={"kind": "path", "n": 430}), "estimate"), dtype=float)
    assert np.isfinite(estimates[:350]).all()
    assert_allclose(estimates[np.isfinite(estimates)], 2.7, rtol=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        {"model": {"family": "poisson", "prior": {"shape": {"uniform": [1, 2]}}}},
        {"model": {"family": "scipy.stats.norm"}, "observations": {"truth": {"uniform": [1, 2]}}},
        {"model": {"family": "poisson"}, "faults": [{"kind": "lying", "count": 15_000, "value": 2}]},
    ],
)
def test_beliefs_that_cannot_be_held_are_refused_before_any_is_made(start, write, changes):
    scenario = ring(20_000, {}, 1) | changes
    scenario["model"]["grid"] = {"low": 1, "high": 2, "points": 30_000}
    limit = 3 << 30
    command = start(
        "run", write("s.toml", scenario), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    )
    assert "20,000 agents with beliefs of 30,000 numbers" in command.finish(2).stderr


@pytest.mark.parametrize(
    ("name", "known", "unknown", "hypotheses"),
    [
        ("binom", {"n": 12}, "p", [0.3, 0.6]),
        ("binom", {"p": 0.4}, "n", [9, 15]),
        ("betabinom", {"n": 12, "b": 2}, "a", [1.5, 6]),
        ("hypergeom", {"M": 40, "N": 9}, "n", [10, 25]),
        ("nhypergeom", {"M": 20, "r": 3}, "n", [5, 12]),
        ("randint", {"low": 0}, "high", [4, 9]),
    ],
)
def test_scipy_distributions_with_whole_parameters_draw(run, name, known, unknown, hypotheses):
    model = {"family": f"scipy.stats.{name}", "known": known, "unknown": [unknown], "hypotheses": hypotheses}
    scenario, truth = ring(4, model, hypotheses[1], 500), getattr(stats, name)(**known, **{unknown: hypotheses[1]})
    readings = make_plan(beliefwire.scenario(scenario)).source.starting_at(1).values
    assert readings.mean() == pytest.approx(truth.mean(), abs=4 * truth.std() / np.sqrt(readings.size))
    assert of_agents(run(scenario, "array"), "estimate") == [hypotheses[1]] * 4
