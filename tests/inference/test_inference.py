"""Every family, rule and engine against the oracle."""

import numpy as np
import oracle
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose
from oracle import ARCS, EDGES, FAMILIES, Case
from scipy import stats
from scipy.special import softmax

import beliefwire
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.simulated import Simulation
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.outcome import outcome_of

ENGINES = ["processes", "simulated", "array"]
RULES = {"geometric": None, "adaptive": 0.2}


def rule(name):
    return {"name": name} | ({"delta": RULES[name]} if RULES[name] else {})


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("family", FAMILIES)
def test_conjugate_beliefs_match_the_matrix_recursion(run, write, family, name, engine):
    case = Case(family)
    expected = oracle.recursion(oracle.weights(EDGES, "lazy-metropolis"), case.x0, case.statistics, RULES[name])
    result = run(case.scenario(write), engine, rule=rule(name))
    assert_allclose(final_beliefs(result), case.keys(expected), rtol=1e-9)
    assert of_agents(result, "observations") == [12] * 6


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("space", ["hypotheses", "grid"])
@pytest.mark.parametrize("family", FAMILIES)
def test_finite_beliefs_match_the_matrix_recursion(run, write, family, space, name):
    case = Case(family)
    points = case.hypotheses if space == "hypotheses" else case.grid_points()
    expected = oracle.recursion(
        oracle.weights(EDGES, "metropolis"), case.prior_on(points), case.evidence(points), RULES[name]
    )
    scenario = case.scenario(write, weights="metropolis")
    scenario["model"][space] = getattr(case, space)
    estimates = (
        np.array(points)[expected.argmax(axis=1)] if space == "hypotheses" else softmax(expected, axis=1) @ points
    )
    for engine in ENGINES[(space == "grid") != (name == "adaptive") :]:
        result = run(scenario, engine, rule=rule(name))
        assert_allclose(final_beliefs(result), oracle.normalised(expected), atol=1e-9)
        assert_allclose(of_agents(result, "estimate"), estimates, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_conjugate_updates_match_equation_4_by_brute_force(run, write, family):
    case = Case(family, rounds=5)
    points = case.grid_points()
    expected = case.by_brute_force(oracle.weights(EDGES, "lazy-metropolis"), points)
    densities = [
        [case.log_density(keys, point) for point in points] for keys in final_beliefs(run(case.scenario(write)))
    ]
    assert_allclose(softmax(densities, axis=1), expected, atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("edges", "name"), [(ARCS, "geometric"), (ARCS, "adaptive"), (EDGES, "geometric")])
def test_uniform_weights_on_directed_and_undirected_graphs(run, write, edges, name, engine):
    case = Case("gaussian-mean", rounds=60)  # longer than the window of the agent that hears nobody
    expected = oracle.recursion(oracle.weights(edges, "uniform", edges is ARCS), case.x0, case.statistics, RULES[name])
    result = run(case.scenario(write, edges, weights="uniform"), engine, rule=rule(name))
    assert_allclose(final_beliefs(result), case.keys(expected), rtol=1e-9)


TRUTHS = {
    "categorical": [0.2, 0.3, 0.5],
    "bernoulli": 0.3,
    "binomial": 0.3,
    "multinomial": [0.2, 0.3, 0.5],
    "gaussian": [4.0, 0.25],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_engines_agree_on_drawn_observations_and_learn_the_truth(run, family):
    truth = TRUTHS.get(family, 2.5)
    model = {"family": family, **{key: {"values": values.tolist()} for key, values in Case(family).known.items()}}
    scenario = sensors(rounds=700, kind="scale-free", model=model, observations={"truth": truth})
    first, *others = [run(scenario, engine) for engine in ENGINES]
    for other in others:
        assert_allclose(final_beliefs(other), final_beliefs(first), rtol=1e-9)
    assert_allclose(of_agents(first, "estimate"), [truth] * 6, rtol=0.08)


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_a_gaussian_keeps_its_variance_far_from_zero(run, write, engine):
    readings = 1e9 + np.random.default_rng(0).normal(size=(400, 2))
    data = {"file": write("far.csv", "\n".join(f"{a!r},{b!r}" for a, b in readings.tolist())), "layout": "columns"}
    result = run({"graph": {"kind": "path"}, "model": {"family": "gaussian"}, "observations": data}, engine)
    assert result.summary["centralised"]["belief"]["rate"] == pytest.approx(800 * readings.var() / 2, rel=1e-6)
    assert_allclose([precision for _, precision in of_agents(result, "estimate")], 1 / readings.var(), rtol=0.02)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_impossible_hypothesis_never_turns_into_nan(run, engine):
    model = {"family": "bernoulli", "hypotheses": [0.0, 0.4, 1.0]}
    result = run(sensors(kind="complete", model=model, observations={"truth": 0.4}), engine)
    assert_allclose(np.exp(final_beliefs(result)), [[0, 1, 0]] * 6)
    assert result.metrics["error"].iloc[-1] == 0


def test_one_agent_does_plain_bayes(run, write):
    data = {"file": write("one.csv", "agent,value\nsolo,3\nsolo,NA\nsolo,5\n")}
    result = run({"graph": {"kind": "cycle"}, "model": {"family": "poisson"}, "observations": data}, "processes")
    assert result.summary["agents"]["solo"]["belief"] == {"shape": 9, "rate": 2}
    assert of_agents(result, "rounds") == [3] and of_agents(result, "observations") == [2]


def test_a_belief_that_is_not_yet_proper_has_no_estimate(run):
    beliefs = run(sensors(rounds=3, model={"family": "gaussian"}, observations={"truth": [3.0, 1.0]})).beliefs
    assert beliefs.groupby("round")["estimate_mean"].count().tolist() == [0, 0, 6, 6]


def test_metrics_match_their_definitions(run, write):
    case = Case("gaussian-mean")
    centres, sd = np.linspace(0, 2, 6), case.known["sd"]
    scenario = case.scenario(write, weights="uniform")
    result = run(scenario, observations__truth={"values": centres.tolist()})
    matrix = oracle.weights(EDGES, "uniform")
    perron = np.linalg.matrix_power(matrix, 5000)[0]
    best = (perron * centres / sd**2).sum() / (perron / sd**2).sum()
    mean, width = case.keys(oracle.recursion(matrix, case.x0, case.statistics)).T
    central_mean, central_width = case.keys(case.x0 + case.statistics.sum(axis=(0, 1))[None])[0]
    alone = case.keys(case.x0 + case.statistics.sum(axis=0))[:, 0]
    links = (matrix > 0) & ~np.eye(6, dtype=bool)

    def risk(theta):
        return (6 * perron * (centres - theta) ** 2 / (2 * sd**2)).sum()

    def gap(thetas):
        return abs((((centres - thetas) ** 2 - (centres - best) ** 2) / (2 * sd**2)).sum())

    expected = {
        "target": best,
        "centralised": central_mean,
        "error": np.sqrt(np.mean((mean - best) ** 2)),
        "error_alone": np.sqrt(np.mean((alone - best) ** 2)),
        "error_centralised": abs(central_mean - best),
        "spread": mean.var(),
        "disagreement": mean.std(),
        "consensus": (((np.diag(links.sum(axis=1)) - links) @ mean) ** 2).sum(),
        "excess": np.mean([risk(theta) for theta in mean]) - risk(best),
        "optimality": gap(mean) / gap(0.5),
        "coverage": np.mean(np.abs(mean - best) <= stats.norm.ppf(0.975) * width),
        "width": np.mean(width) / central_width,
    }
    assert {key: result.summary["metrics"][key] for key in expected} == pytest.approx(expected, rel=1e-9)
    assert result.predictions["f_star"] == pytest.approx(risk(best))
    assert_allclose(list(result.predictions["perron_weights"].values()), perron)
    assert result.predictions["spectral_gap"] == pytest.approx(1 - sorted(abs(np.linalg.eigvals(matrix)))[-2])


def test_the_adaptive_rule_follows_a_truth_that_changes(run):
    metrics = run("changing-truth").metrics.set_index("round")
    assert metrics.loc[[149, 150], "target"].tolist() == [0, 2]
    assert abs(metrics.loc[149, "estimate"]) < 0.2 and abs(metrics.loc[300, "estimate"] - 2) < 0.2


def test_psi_is_the_belief_before_fusion(run, write):
    case, matrix = Case("poisson"), oracle.weights(EDGES, "lazy-metropolis")
    psi = 0.8 * oracle.recursion(matrix, case.x0, case.statistics[:-1], 0.2) + 0.2 * case.statistics[-1]
    for engine in ENGINES:
        final = run(case.scenario(write), engine, rule=rule("adaptive"), record__psi=True).final
        assert_allclose(final[["psi_shape", "psi_rate"]], case.keys(psi))


def test_psi_is_a_whole_belief_under_the_rules_whose_messages_are_not(run):
    def rates(name):
        beliefs = run(
            sensors(3, 4, "complete", model={"family": "poisson"}, rule={"name": name}), record__psi=True
        ).final
        return beliefs["psi_rate"].tolist()

    assert rates("exact") == [3 * 3 + 1] * 3 and rates("push-sum") == pytest.approx([3] * 3)


@pytest.mark.parametrize(("kind", "n", "rounds"), [("cycle", 15, 20), ("path", 6, 21), ("grid", 12, 1)])
def test_rounds_taken_in_pairs_give_the_same_numbers(run, kind, n, rounds):
    scenario = sensors(n, rounds, kind)
    simulation = Simulation(make_plan(beliefwire.scenario(scenario)), Setup(shared_cores=1))
    simulation.launch()
    assert all(agent.spec.partners for agent in simulation.awake.values())
    simulation.advance(10_000)
    outcome, clean = outcome_of(simulation.coordinator, 0.0, 0.0), run(scenario, "array")
    assert sum(outcome.agents["sent"]) == sum(outcome.agents["delivered"]) == rounds * len(clean.links)
    assert simulation.now_s < 0.002 * (rounds + 2), "nobody had to wait for a timer"
    assert_allclose(outcome.beliefs[:, 1] ** -0.5, final_beliefs(clean)[:, 1], rtol=1e-12)
