"""Predictions against independently computed values, and against runs."""

import networkx as nx
import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import of_agents, sensors
from numpy.testing import assert_allclose

import beliefwire
from beliefwire.analysis.theory.concentration import mixing_bound, mixing_sums
from beliefwire.coordinator.plan.building import make_plan


def predict(scenario, **changes):
    return beliefwire.inspect(scenario, {key.replace("__", "."): v for key, v in changes.items()})["predictions"]


@pytest.mark.parametrize(("kind", "transient"), [("cycle", 1.8e7), ("star", 5.9e7)])
def test_theorem_4(kind, transient):
    bound = predict("concentration", graph__kind=kind)["concentration"]
    assert bound["ball"] == pytest.approx([0.1800, 0.4360], abs=5e-5)
    assert bound["covering_numbers"] == [7, 28, 34, 8]
    assert bound["C"] == pytest.approx(3.958, abs=5e-4)
    assert bound["N"] == pytest.approx(transient, abs=5e5)


def test_the_mixing_sum_is_the_sum_of_matrix_powers_and_below_lemma_1s_bound():
    network = make_plan(beliefwire.scenario(sensors(10, kind="path"))).network
    matrix = oracle.weights([(i, i + 1) for i in range(9)], "lazy-metropolis", False, 10)
    direct = sum(np.abs(np.linalg.matrix_power(matrix, t) - 0.1).sum(axis=1) for t in range(2000)).max()
    assert mixing_sums(network)["sum"].iloc[-1] == pytest.approx(direct, rel=0.01)
    assert direct < mixing_bound(network) == pytest.approx(4 * np.log(10) * 4 * 100 * 6)


def test_delta0_of_the_block_model():
    assert predict("communities")["adaptive"]["delta0_block_model"] == pytest.approx(0.05541, abs=5e-6)


@pytest.mark.parametrize(("delta", "means"), [(0.01, [-0.057, -0.086]), (0.1, [0.043, -0.185]), (0.3, [0.154, -0.296])])
def test_the_steady_state_on_the_average_block_graph(write, delta, means):
    rows = np.kron([[0.8, 0.1], [0.1, 0.8]], np.ones((15, 15))) / 13.5
    graph = {"file": write("a.csv", pd.DataFrame(rows).to_csv(header=False, index=False))}
    truth = {"values": [0.1] * 15 + [0.5] * 15}
    agents = predict("communities", graph=graph, observations__truth=truth, rule__delta=delta)["adaptive"]["agents"]
    assert [agents[name]["mean_mu"] for name in ("0", "29")] == pytest.approx(means, abs=6e-4)


@pytest.mark.parametrize(("delta", "right"), [(0.01, 17), (0.1, 32), (0.3, 33)])
def test_the_karate_members_expected_on_their_own_side(delta, right):
    assert predict("karate", rule__delta=delta)["adaptive"]["share_on_own_side"] == right / 34


def test_every_agent_takes_its_side_just_above_the_matrixs_delta0():
    graph = {"kind": "sbm", "sizes": [15, 15], "p": [[0.9, 0.05], [0.05, 0.9]]}
    delta0 = predict("communities", graph=graph)["adaptive"]["delta0_matrix"]
    below, above = (predict("communities", graph=graph, rule__delta=delta0 * f)["adaptive"] for f in (0.99, 1.01))
    assert below["share_on_own_side"] < above["share_on_own_side"] == 1


def test_the_steady_state_before_and_after_fusion_is_what_a_long_run_shows(run):
    result = run("karate", "array", rounds=30_000, record={"every": 10, "psi": True})
    beliefs, predicted = result.beliefs.query("round > 100"), pd.DataFrame(result.predictions["adaptive"]["agents"]).T
    for stage, column in (("mu", "log_probabilities"), ("psi", "psi_log_probabilities")):
        ratios = pd.Series(np.stack(beliefs[column]) @ [1, -1]).groupby(beliefs["agent"].to_numpy())
        assert_allclose(ratios.mean()[predicted.index], predicted[f"mean_{stage}"], atol=0.12)
        assert_allclose(ratios.var()[predicted.index], predicted[f"variance_{stage}"], rtol=0.12)


def test_theta_star_the_perron_weights_and_the_gap_on_a_directed_graph(run):
    arcs = [*oracle.ARCS, (4, 5)]
    matrix, rates = oracle.weights(arcs, "uniform", directed=True), np.arange(1.0, 7.0)
    graph = nx.empty_graph(6, nx.DiGraph)
    graph.add_edges_from(arcs)
    scenario = beliefwire.scenario(
        graph=graph, model={"family": "exponential"}, observations={"truth": {"values": rates}}, rounds=20_000
    )
    found, shares = predict(scenario), np.linalg.matrix_power(matrix, 500)[0]
    theta = 1 / (shares @ (1 / rates))
    assert_allclose(list(found["perron_weights"].values()), shares, atol=1e-8)
    assert found["theta_star"] == pytest.approx(theta)
    assert found["f_star"] == pytest.approx(6 * shares @ (np.log(rates / theta) + theta / rates - 1))
    assert found["spectral_gap"] == pytest.approx(1 - np.sort(np.abs(np.linalg.eigvals(matrix)))[-2])
    assert_allclose(of_agents(run(scenario, "array"), "estimate"), theta, rtol=0.02)


def test_the_learning_rate_is_the_slope_of_a_wrong_hypothesis(run):
    model = {"family": "bernoulli", "hypotheses": [0.1, 0.5]}
    result = run(sensors(rounds=5000, model=model, observations={"truth": 0.1}), "array")
    assert result.predictions["learning"]["rate"] == pytest.approx(0.36806, abs=5e-6)
    assert np.stack(result.final["log_probabilities"])[:, 1] / 5000 == pytest.approx(-0.36806, abs=0.015)


def test_hypotheses_that_the_network_cannot_tell_apart():
    scenario = sensors(2, model={"family": "gaussian-mean", "hypotheses": [-1, 1]})
    assert not predict(scenario, observations__truth={"values": [-3, 3]})["learning"]["distinguishable"]
    assert predict(scenario, observations__truth={"values": [-3, 4]})["learning"]["distinguishable"]


def test_louvain_communities_set_truths_and_get_their_own_results(run):
    truth = {"attribute": "community", "map": {"0": 0.1, "1": 0.5}}
    graph = {"file": nx.barbell_graph(6, 0), "communities": "louvain"}
    communities = run("karate", "array", graph=graph, observations__truth=truth).summary["communities"]
    assert [(c["agents"], c["estimate"]) for c in communities.values()] == [(6, pytest.approx(0.1)), (6, 0.5)]
