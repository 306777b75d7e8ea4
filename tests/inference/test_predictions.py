"""Expectations, rates, limits and error probabilities, against closed forms, matrix powers and long runs."""

import networkx as nx
import numpy as np
import pytest
from helpers import final_beliefs, of_agents
from numpy.testing import assert_allclose
from scipy import special

import beliefwire
from beliefwire.analysis.theory.wording import predictions_in_words

LAPLACE = """import numpy as np
def log_likelihood(y, theta):
    return -np.abs(y - theta)
def draw(rng, theta):
    return rng.laplace(theta)
"""
# Agents 0 and 1 hear only each other, as do 2 and 3. Agent 4 hears 1, 2 and 3, and agent 5 hears 4.
TWO_SOURCES = [(0, 1), (1, 0), (2, 3), (3, 2), (1, 4), (2, 4), (3, 4), (4, 5)]


def setting(model, truth, graph=None, rule="geometric", **sections):
    graph = graph or {"kind": "cycle", "n": 3}
    rule = {"name": rule} if isinstance(rule, str) else rule
    return {"graph": graph, "model": model, "observations": {"truth": truth}, "rule": rule, **sections}


def predict(*arguments, **sections):
    return beliefwire.inspect(setting(*arguments, **sections))["predictions"]


def graph_of(edges, directed=True, **keys):
    graph = nx.empty_graph(np.max(edges) + 1, nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from(edges)
    return {"file": graph, "weights": "uniform", **keys}


def uniform_weights(arcs):
    matrix = np.eye(np.max(arcs) + 1)
    for speaker, listener in arcs:
        matrix[listener, speaker] = 1
    return matrix / matrix.sum(axis=1, keepdims=True)


def gaussian(hypotheses, sd=1.0):
    return {"family": "gaussian-mean", "hypotheses": hypotheses, "sd": {"values": sd} if np.ndim(sd) else sd}


def each(found, key):
    return [agent[key] for agent in found["agents"].values()]


def triangular_mean_of_minus_log(mode):
    return 1.5 + mode * np.log(mode) / (1 - mode)


def gamma_divergence(shape, other):
    return (shape - other) * special.digamma(shape) - special.gammaln(shape) + special.gammaln(other)


@pytest.mark.parametrize(
    ("name", "known", "unknown", "truth", "rival", "divergence"),
    [
        ("laplace", {}, "loc", 0.5, 0.7, 0.2 + np.exp(-0.2) - 1),
        ("laplace", {}, "loc", 0, 1e-3, 1e-3 + np.expm1(-1e-3)),
        ("laplace", {"loc": 3}, "scale", 1, 0.05, np.log(0.05) + 19),
        ("norm", {"scale": 2}, "loc", 1, 1.01, 0.01**2 / 8),
        ("cauchy", {}, "loc", 0, 3, np.log1p(9 / 4)),
        ("cauchy", {}, "scale", 1, 1e-3, np.log(1.001**2 / 4e-3)),
        ("expon", {}, "scale", 2, 5, np.log(2.5) + 0.4 - 1),
        ("gamma", {}, "a", 0.4, 3, gamma_divergence(0.4, 3)),
        ("invgauss", {}, "mu", 0.15, 0.2, 0.05**2 / (2 * 0.15 * 0.2**2)),
        ("triang", {}, "c", 0.3, 1, -0.5 + triangular_mean_of_minus_log(0.3)),
        ("poisson", {}, "mu", 400, 410, 400 * np.log(400 / 410) + 10),
        ("binom", {"n": 9}, "p", 0.2, 0.3, 9 * (0.2 * np.log(2 / 3) + 0.8 * np.log(8 / 7))),
        ("geom", {}, "p", 0.01, 0.02, np.log(0.5) + 99 * np.log(0.99 / 0.98)),
    ],
)
def test_the_rate_of_a_scipy_distribution_is_its_divergence(name, known, unknown, truth, rival, divergence):
    model = {"family": f"scipy.stats.{name}", "known": known, "unknown": [unknown], "hypotheses": [truth, rival]}
    found = predict(model, truth)
    assert found["learning"]["rate"] == pytest.approx(divergence, rel=1e-6)
    assert "draws" not in found


def test_a_rival_that_a_rare_reading_rules_out_has_an_infinite_rate():
    found = predict({"family": "scipy.stats.uniform", "hypotheses": [0, 1e-6]}, 0)
    assert found["learning"]["rate"] > 1e300
    assert "infinitely many" in predictions_in_words(found)["learning rate"]


def test_a_tail_that_is_too_long_to_sum_is_sampled_and_says_so():
    found = predict({"family": "scipy.stats.geom", "unknown": ["p"], "hypotheses": [1e-7, 2e-7]}, 1e-7)
    error = found["learning"]["standard_error"]
    assert 0 < error < 2e-3 and found["learning"]["rate"] == pytest.approx(1 - np.log(2), abs=4 * error)


def test_a_divergence_that_quadrature_cannot_reach_is_not_given_as_exact():
    """This truth has no mean, so it diverges from the exponential without bound."""
    found = predict({"family": "scipy.stats.genpareto", "unknown": ["c"], "hypotheses": [1.5, 0]}, 1.5)
    assert found["draws"] and found["learning"]["rate"] > 10 and not found["learning"]["cannot_learn"]


@pytest.fixture
def own_laplace(write):
    path = write("laplace.py", LAPLACE)
    return lambda *hypotheses: {"family": f"{path}:log_likelihood", "draw": f"{path}:draw", "hypotheses": hypotheses}


def test_a_users_likelihood_is_sampled_and_labelled_with_its_standard_error(own_laplace):
    found = predict(own_laplace(0, 0.2), 0)
    rate, error = found["learning"]["rate"], found["learning"]["standard_error"]
    assert rate == pytest.approx(0.2 + np.exp(-0.2) - 1, abs=4 * error)
    assert error == pytest.approx(0.192 / np.sqrt(found["draws"]), rel=0.5) and error < 0.01 * rate
    assert f"± {error:.2g} (sampled)" in predictions_in_words(found)["learning rate"]


def test_a_target_that_the_sample_cannot_settle_is_not_asserted(run, own_laplace):
    assert predict(own_laplace(-1, 1), {"values": [0.02, 0.03, 0.01]})["theta_star"] == 1
    for close in ({"values": [1e-6, 2e-6, 3e-6]}, -1e-6):
        found = predict(own_laplace(-1, 1), close)
        assert found["theta_star"] is None and found["learning"]["distinguishable"] is None
        assert each(found["learning"], "hypothesis") == [None] * 3 and not found["learning"]["cannot_learn"]
        assert "not settled" in predictions_in_words(found)["theta*"]
        metrics = run(setting(own_laplace(-1, 1), close), "array").summary["metrics"]
        assert metrics["target"] is metrics["share_right"] is None


def test_a_close_target_is_settled_by_quadrature():
    model = {"family": "scipy.stats.logistic", "hypotheses": [-2, 2]}
    assert [predict(model, {"values": [1e-5 * side, 0, 0]})["theta_star"] for side in (-1, 0, 1)] == [-2, None, 2]


def test_the_best_hypothesis_has_the_least_divergence_and_need_not_be_the_nearest(run):
    scenario = setting({"family": "scipy.stats.norm", "unknown": ["scale"], "hypotheses": [1, 8]}, 3)
    result = run(scenario, "array")
    assert np.log(8) + 9 / 128 < 9 / 2
    assert result.summary["metrics"]["share_right"] == 1
    assert result.summary["metrics"]["target"] == result.predictions["theta_star"] == 8


def test_a_truth_between_two_hypotheses_makes_neither_right(run):
    assert run(setting(gaussian([0.1, 0.7]), 0.4), "array").summary["metrics"]["share_right"] is None


def test_a_likelihood_without_draws_still_runs_on_a_file_with_truths(run, write, own_laplace):
    scenario = setting({"family": own_laplace()["family"], "hypotheses": [0, 4]}, {"values": [0, 0, 4]}, rule="alone")
    result = run(scenario, "array", observations__file=write("d.csv", "agent,value\n0,0.1\n1,-0.3\n2,3.5\n"))
    assert result.summary["metrics"]["share_right"] == 1 and "learning" not in result.predictions


def test_three_agents_of_whom_none_can_find_the_truth_alone(write):
    code = """import numpy as np
def log_likelihood(y, theta, odd, lean):
    heads = 0.5 + np.where(theta == odd, -lean, lean)
    return np.log(np.where(y == 1, heads, 1 - heads))
def draw(rng, theta, odd, lean):
    return 1.0 * (rng.random(theta.shape) < 0.5 + np.where(theta == odd, -lean, lean))
"""
    path, known = write("coins.py", code), {"odd": {"values": [2, 1, 0]}, "lean": {"values": [0.1, 0.1, 0]}}
    model = {"family": f"{path}:log_likelihood", "draw": f"{path}:draw", "known": known, "hypotheses": [0, 1, 2]}
    found = predict(model, 0)["learning"]
    assert found["rates"] == pytest.approx([0, *[0.2 * np.log(1.5) / 3] * 2], abs=4 * found["standard_error"])
    assert found["cannot_tell_alone"] == ["0", "1", "2"] and found["distinguishable"]


SDS = np.array([1.0, 2.0, 0.8, 1e9])
DIVERGENCES = 0.5 / SDS**2


@pytest.mark.parametrize(
    ("rule", "rates"),
    [
        ("geometric", [np.array([2, 3, 3, 2]) @ DIVERGENCES / 10] * 4),
        ("push-sum", [DIVERGENCES.mean()] * 4),
        ("exact", [DIVERGENCES.sum()] * 4),
        ("minimum", [DIVERGENCES.max()] * 4),
        ("alone", DIVERGENCES),
    ],
)
def test_each_rule_has_its_own_rate_and_a_run_shows_it(run, rule, rates):
    graph = {"kind": "path", "n": 4, "weights": "uniform"}
    result = run(
        setting(gaussian([0, 1], SDS), 0, graph, rule, rounds=3000), "simulated" if rule == "exact" else "array"
    )
    found = result.predictions["learning"]
    assert_allclose(each(found, "rate"), rates, atol=1e-12)
    assert_allclose(-final_beliefs(result)[:, 1] / 3000, rates, rtol=0.1, atol=0.02)
    assert ("rate" in found) == (rule != "alone") and found["cannot_tell_alone"] == ["3"]
    assert predictions_in_words(result.predictions)["learning rate"].startswith("at least") == (rule == "minimum")


@pytest.mark.parametrize("rule", ["linear", "adaptive"])
def test_a_rule_without_a_formula_gets_no_rate_and_no_bound(rule):
    found = predict(gaussian([0, 1]), 0, rule=rule)
    assert not {"rate", "rates", "agents"} & found["learning"].keys()
    assert "learning rate" not in predictions_in_words(found)
    grid = {"family": "bernoulli", "grid": {"low": 0.1, "high": 0.9}}
    assert predict(grid, 0.3)["concentration"] and not predict(grid, 0.3, rule=rule)["concentration"]


def test_each_agent_has_its_own_rate_and_limit_where_the_graph_is_not_strongly_connected(run):
    truths, points = np.array([0.1, -0.3, 2.2, 1.6, 5.0, -4.0]), np.array([0.0, 1.0, 2.0])
    rows, graph = np.linalg.matrix_power(uniform_weights(TWO_SOURCES), 500), graph_of(TWO_SOURCES)
    risks = rows @ (truths[:, None] - points) ** 2 / 2
    result = run(setting(gaussian(points), {"values": truths}, graph, rounds=20_000), "array")
    found = result.predictions
    assert_allclose(each(found["learning"], "rates"), risks - risks.min(axis=1, keepdims=True), atol=1e-9)
    assert_allclose(-final_beliefs(result) / 20_000, each(found["learning"], "rates"), atol=0.04)
    assert each(found["learning"], "hypothesis") == of_agents(result, "estimate") == [0, 0, 2, 2, 1, 1]
    assert "rate" not in found["learning"] and not {"theta_star", "perron_weights"} & found.keys()
    limits = predict({"family": "gaussian-mean"}, {"values": truths}, graph)["limits"]
    assert_allclose(list(limits.values()), rows @ truths, atol=1e-9)


def test_each_piece_of_a_graph_has_its_own_limit_and_rate():
    graph = graph_of([(0, 1), (2, 3)], directed=False, component="all")
    limits = predict({"family": "poisson"}, {"values": [1, 2, 6, 9]}, graph)["limits"]
    assert list(limits.values()) == [1.5, 1.5, 7.5, 7.5]
    found = predict(gaussian([0, 1], [1, 0.5, 1e9, 1e9]), 0, graph)["learning"]
    assert each(found, "rate") == [1.25, 1.25, 0, 0] and found["cannot_learn"] == ["2", "3"]


def test_an_agent_whom_nobody_heeds_in_the_end_still_rules_a_hypothesis_out_downstream():
    model = {"family": "bernoulli", "hypotheses": [0.0, 0.5]}
    found = predict(model, {"values": [0, 0.5, 0]}, graph_of([(0, 1), (1, 2)]))["learning"]
    assert each(found, "hypothesis") == [0, 0.5, 0.5]
    assert each(found, "rate")[0] == pytest.approx(np.log(2)) and min(each(found, "rate")[1:]) > 1e300


def test_changing_links_move_the_limit_and_leave_the_adaptive_rule_without_a_formula(run):
    graph = {"kind": "star", "n": 3, "weights": "uniform", "uptime": 0.5}
    result = run(setting({"family": "gaussian-mean"}, {"values": [9, 0, 0]}, graph, rounds=5000), "array")
    # A leaf gives the hub 1/2 for half of the time. The hub gives a leaf 1/2 or 1/3, each for a quarter of the time.
    assert result.predictions["theta_star"] == pytest.approx(9 * (1 / 4) / (1 / 4 + 2 * 5 / 24))
    assert_allclose(of_agents(result, "estimate"), result.predictions["theta_star"], atol=0.1)
    assert "adaptive" not in predict(gaussian([0, 1]), 0, graph, "adaptive")


def test_agents_count_by_how_much_data_they_have(write):
    scenario = setting({"family": "gaussian-mean"}, {"values": [8, 0]}, {"kind": "path", "n": 2})
    scenario["observations"]["file"] = write("d.csv", "agent,value\n0,8\n1,0\n1,0\n1,0\n")
    assert beliefwire.inspect(scenario)["predictions"]["theta_star"] == 2


def test_the_weights_of_a_long_directed_ring_that_mixes_slowly(write):
    size = 6000
    heard = np.where(np.arange(size) < size // 2, 0.5, 0.1)
    lines = "".join(f"{(i - 1) % size},{i},{w}\n{i},{i},{1 - w}\n" for i, w in enumerate(heard))
    graph = {"file": write("ring.csv", "source,target,weight\n" + lines), "directed": True, "weights": "file"}
    found = predict({"family": "poisson"}, 1, graph)["perron_weights"]
    assert_allclose([found[str(i)] for i in range(size)], 1 / heard / (1 / heard).sum(), rtol=1e-4)


def steady_moments(matrix, drifts, covariances, delta):
    """Of mu, term by term."""
    mean, covariance, power = 0, 0, matrix
    for t in range(int(40 / delta)):
        mean = mean + delta * (1 - delta) ** t * power @ drifts
        covariance = covariance + delta**2 * (1 - delta) ** (2 * t) * np.tensordot(power**2, covariances, 1)
        power = power @ matrix
    return mean, covariance


def test_an_agents_own_side_is_judged_among_all_hypotheses():
    arcs = [(i, (i + step) % 9) for i in range(9) for step in (1, -1)]
    truths, points = np.array([0, 0, 1, 1, 1, 3, 3, 3, 3]), np.array([3, 1, 0])

    def oracle_share(delta):
        means, _ = steady_moments(uniform_weights(arcs), -((truths[:, None] - points) ** 2), np.zeros(9), delta)
        return np.mean(points[means.argmax(axis=1)] == truths)

    found = predict(gaussian(points), {"values": truths}, graph_of(arcs), {"name": "adaptive", "delta": 0.03})[
        "adaptive"
    ]
    assert found["share_on_own_side"] == oracle_share(0.03) < 0.6
    assert found["delta0_matrix"] is None and oracle_share(0.999) < 1


def test_delta0_serves_every_side():
    scenario = gaussian([0, 1, 2]), {"values": [0] * 4 + [1] * 4 + [2] * 4}, {"kind": "cycle", "n": 12}
    delta0 = predict(*scenario, "adaptive")["adaptive"]["delta0_matrix"]
    below, above = (predict(*scenario, {"name": "adaptive", "delta": delta0 * f})["adaptive"] for f in (0.99, 1.01))
    assert below["share_on_own_side"] < above["share_on_own_side"] == 1


@pytest.mark.parametrize("delta", [0.3, 0.01])
def test_the_adaptive_error_probability_between_two_rivals_on_a_line(delta):
    """Every log-ratio moves with one weighted mean of the readings, which errs past either midpoint."""
    arcs, precisions = [(0, 1), (1, 2), (2, 0), (0, 2)], np.array([1.0, 4.0, 0.25])
    model = gaussian([-0.6, 0, 1, 2.5], precisions**-0.5)
    weight, variance = steady_moments(uniform_weights(arcs), precisions, precisions, delta)
    expected = sum(special.ndtr(-midpoint * weight / np.sqrt(variance)) for midpoint in (0.3, 0.5))
    found = predict(model, 0, graph_of(arcs), {"name": "adaptive", "delta": delta})["adaptive"]
    assert_allclose(each(found, "error_probability"), expected, rtol=3e-3)
    assert found["error_probability_is_exact"]


def test_the_adaptive_error_probability_is_what_a_long_run_shows(run):
    model = {"family": "scipy.stats.laplace", "unknown": ["loc", "scale"]}
    model["hypotheses"] = [[0, 1], [0.15, 1], [0, 1.2], [-0.2, 0.9]]
    scenario = setting(model, [0, 1], {"kind": "star", "n": 5}, {"name": "adaptive", "delta": 0.05}, rounds=150_000)
    result = run(scenario, "array", record={"every": 25})
    logs = np.stack(result.beliefs.query("round > 200")["log_probabilities"])
    found = result.predictions["adaptive"]
    assert found["error_probability"] == pytest.approx(np.mean(logs.argmax(axis=1) != 0), abs=0.02)
    assert "normal approximation" in predictions_in_words(result.predictions)["error probability"]


def clique_with_followers(links):
    """Agents 0 to 4 can tell the hypotheses apart. Agents 5 to 8 cannot, and hear one another and so many of those."""
    edges = [*nx.complete_graph(5).edges, *nx.complete_graph(range(5, 9)).edges]
    edges += [(source, agent) for agent in range(5, 9) for source in range(links)]
    model = gaussian([0, 1], [1] * 5 + [1e9] * 4) | {"prior": {"probabilities": [0.7, 0.3]}}
    return setting(model, 1, graph_of(edges, directed=False), {"name": "minimum", "tolerate": 1}, rounds=300)


@pytest.mark.parametrize(("links", "unable", "exposed"), [(1, "5678", ""), (2, "", "5678"), (3, "", "")])
def test_the_agents_that_the_minimum_rule_cannot_serve_are_named(run, links, unable, exposed):
    result = run(clique_with_followers(links), "array")
    assert result.predictions["robustness"] == {"cannot_learn": list(unable), "not_robust": list(exposed)}
    assert [name for name, agent in result.summary["agents"].items() if agent["estimate"] != 1] == list(unable)
    assert ("5, 6, 7, 8" in predictions_in_words(result.predictions).get("cannot learn", "")) == bool(unable)
    assert any("cannot learn" in line and "5, 6, 7, 8" in line for line in result.summary["verdict"]) == bool(unable)


@pytest.mark.parametrize(("links", "misled"), [(2, True), (3, False)])
def test_one_liar_misleads_just_the_agents_that_are_not_robust(run, links, misled):
    result = run(clique_with_followers(links), faults=[{"kind": "lying", "agents": ["1"], "value": 0}])
    assert (0 in of_agents(result, "estimate")[5:]) == misled == bool(result.predictions["robustness"]["not_robust"])


def test_the_predictions_of_an_earlier_release_say_which_rule_their_rate_is_for():
    learning = {"rates": [0, 0.25], "rate": 0.25, "distinguishable": True, "agents_who_cannot_tell_alone": 2}
    adaptive = {"share_on_own_side": 0.5, "delta0_matrix": None, "delta0_block_model": 0.1}
    words = predictions_in_words({"spectral_gap": 0.5, "theta_star": 1.0, "learning": learning, "adaptive": adaptive})
    assert words["learning rate"] == "0.25 nats a round against the nearest rival, under geometric"
    assert words["delta0"] == "none found that serves every agent; 0.1 for the block model"


@pytest.mark.parametrize(("agents", "is_sampled"), [(3, False), (40, True)])
def test_a_distribution_whose_quantiles_are_slow_is_integrated_for_few_agents_and_sampled_for_many(agents, is_sampled):
    kappas = np.linspace(1, 3, agents)
    model = {"family": "scipy.stats.vonmises", "known": {"kappa": {"values": kappas}}, "hypotheses": [0, 0.5]}
    found = predict(model, 0, {"kind": "cycle", "n": agents})
    expected = np.mean(kappas * special.i1(kappas) / special.i0(kappas)) * (1 - np.cos(0.5))
    assert ("draws" in found) == is_sampled
    assert found["learning"]["rate"] == pytest.approx(expected, abs=4 * found["learning"].get("standard_error", 1e-6))


def test_an_expectation_is_not_kept_past_a_change_in_what_the_users_functions_do():
    noise = {"sd": 1.0}

    def log_likelihood(y, theta):
        return -((y - theta) ** 2) / 2 / noise["sd"] ** 2

    def draw(rng, theta):
        return rng.normal(theta, noise["sd"])

    for noise["sd"] in (1.0, 2.0):
        found = predict({"family": log_likelihood, "draw": draw, "hypotheses": [0, 1]}, 0)["learning"]
        assert found["rate"] == pytest.approx(0.5 / noise["sd"] ** 2, abs=4 * found["standard_error"])
