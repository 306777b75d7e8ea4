"""Named hypotheses, under which each agent has a parameter of its own."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose
from oracle import AGENTS, ARCS, EDGES, FAMILIES, Case, normalised, recursion, weights
from scipy import stats

import beliefwire
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.plan.model.resolving import model_for_agents
from beliefwire.dashboard.replay import Replay

NAMES = ["sun", "cloud", "rain"]
MEANS = np.array([[0, 0, 1], [0, 1, 0], [2, 2, 2], [5, 4, 5], [1, 1, 3], [0, 0, 0]], dtype=float)
LAPLACE = "def logs(y, theta):\n    return -abs(y - theta)\ndef draw(rng, theta):\n    return rng.laplace(theta)\n"


def weather(truth="sun", **sections):
    model = {"family": "gaussian-mean", "hypotheses": NAMES, "parameters": {"values": MEANS.tolist()}}
    return sensors(rounds=200, **{"model": model, "observations": {"truth": truth}} | sections)


def by_oracle(evidence, prior=0.0):
    return normalised(recursion(weights(EDGES, "lazy-metropolis"), prior, evidence))


@pytest.mark.parametrize("engine", ["array", "simulated"])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_agent_weighs_its_data_by_its_own_parameters(run, write, family, engine):
    case = Case(family)
    choices = np.random.default_rng(1).integers(len(case.hypotheses), size=(AGENTS, 3))
    scenario = case.scenario(write)
    prior = {"probabilities": {"rain": 0.5, "sun": 0.2, "cloud": 0.3}}
    scenario["model"] |= {
        "hypotheses": NAMES,
        "parameters": {"values": np.array(case.hypotheses)[choices]},
        "prior": prior,
    }
    evidence = np.take_along_axis(case.evidence(case.hypotheses), choices[None], axis=-1)
    assert_allclose(final_beliefs(run(scenario, engine)), by_oracle(evidence, np.log([0.2, 0.3, 0.5])), atol=1e-9)


@pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
@pytest.mark.parametrize("family", ["scipy", "user", "replayed"])
def test_other_likelihoods_do_so_too(run, write, family, engine):
    case = Case("gaussian-mean")
    scenario, evidence = case.scenario(write), stats.laplace.logpdf(case.y, MEANS)
    name = {"scipy": "scipy.stats.laplace", "user": write("own.py", LAPLACE) + ":logs"}.get(family)
    scenario["model"] = {"family": name, "hypotheses": NAMES, "parameters": {"values": MEANS}}
    if family == "replayed":
        evidence[3, 0, 1] = -np.inf
        table = pd.DataFrame(evidence.reshape(-1, 3), columns=NAMES).assign(agent=list(range(AGENTS)) * len(evidence))
        scenario["model"] = {"family": "log-likelihoods", "hypotheses": NAMES}
        scenario["observations"] = {"file": write("logs.csv", table.iloc[:, ::-1].to_csv(index=False))}
        expected = by_oracle(np.maximum(evidence, -1e300))
        expected[expected < -1e200] = -np.finfo(float).max
    else:
        expected = by_oracle(evidence)
    assert_allclose(final_beliefs(run(scenario, engine)), expected, atol=1e-9)


def test_agents_at_levels_far_apart_keep_their_digits(run):
    far = weather()
    far["model"]["parameters"] = {"values": MEANS + 1e9 * np.arange(AGENTS)[:, None]}
    assert_allclose(final_beliefs(run(far, "array")), final_beliefs(run(weather(), "array")), atol=1e-3)


def test_an_agent_is_told_only_its_own_parameters():
    plan = make_plan(beliefwire.scenario(weather(truth=77.0)))
    told = model_for_agents(plan.model, 3)
    assert (told.parameters, told.options) == ([[5.0], [4.0], [5.0]], {"origin": 0.0})


def test_three_agents_learn_at_the_rate_that_is_predicted(run):
    rate = 0.2 * np.log(1.5) / 3
    assert round(rate, 6) == 0.027031
    result = run("hidden-truth", "array", rounds=100_000)
    learning = result.predictions["learning"]
    assert learning["rates"] == pytest.approx([0, rate, rate])
    assert learning["cannot_tell_alone"] == ["0", "1", "2"]
    assert [agent["hypothesis"] for agent in learning["agents"].values()] == ["sun"] * 3
    logs = final_beliefs(result)
    standard_error = np.sqrt(0.96) * np.log(1.5) / 3 / 100_000**0.5
    assert_allclose((logs[:, :1] - logs[:, 1:]) / 100_000, rate, atol=3 * standard_error)


@pytest.mark.parametrize("name", ["hidden-truth", "liar"])
def test_a_shipped_scenario_needs_the_network(run, name):
    assert run(name, "array").exit_status == 0
    alone = run(name, "array", rule__name="alone")
    assert (alone.exit_status, alone.summary["metrics"]["share_right"]) == (1, 0)


@pytest.mark.parametrize("family", ["gaussian-mean", "scipy.stats.norm"])
def test_rates_and_limits_follow_whom_each_agent_hears(family):
    graph = {"file": nx.DiGraph([(agent, agent) for agent in range(AGENTS)] + ARCS)}
    found = beliefwire.inspect(weather("cloud", graph=graph), {"model.family": family})["predictions"]
    # Agent 5 hears nobody and can tell nothing apart, so in the long run nobody can.
    assert (found["theta_star"], found["learning"]["cannot_learn"]) == (None, list("012345"))
    divergences = (MEANS - MEANS[:, 1:2]) ** 2 / 2
    for rule, expected in (("alone", divergences), ("exact", np.tile(divergences.sum(axis=0), (AGENTS, 1)))):
        found = beliefwire.inspect(weather("cloud"), {"model.family": family, "rule.name": rule})["predictions"]
        assert_allclose([agent["rates"] for agent in found["learning"]["agents"].values()], expected, atol=1e-8)
        assert found.get("limits") == (
            dict.fromkeys("0245") | {"1": "cloud", "3": "cloud"} if rule == "alone" else None
        )


@pytest.mark.parametrize("family", ["gaussian-mean", "scipy.stats.norm"])
def test_the_adaptive_error_probability_is_that_of_the_steady_state(family):
    found = beliefwire.inspect(weather(rule={"name": "adaptive", "delta": 0.5}), {"model.family": family})
    y = np.random.default_rng(0).normal(MEANS[:, :1], size=(25, 20_000, AGENTS, 1))
    x = recursion(weights([(i, (i + 1) % 6) for i in range(6)], "lazy-metropolis"), 0.0, -((y - MEANS) ** 2) / 2, 0.5)
    predicted = [agent["error_probability"] for agent in found["predictions"]["adaptive"]["agents"].values()]
    assert_allclose(predicted, (x.argmax(axis=-1) != 0).mean(axis=0), atol=0.012)


def test_truths_are_names_in_every_form(run):
    model = {"family": "poisson", "hypotheses": NAMES, "parameters": {"values": np.outer(range(1, 7), [1, 30, 900])}}
    graph = {"kind": "sbm", "sizes": [3, 3], "p": [[1, 0.5], [0.5, 1]]}
    changes = [{"at": 20, "truth": {"values": ["rain"] * 5 + ["Sun"]}, "agents": ["0", "5"]}]
    observations = {"truth": {"attribute": "community", "map": {0: "sun", 1: "cloud"}}, "changes": changes}
    faults = [
        {"kind": "biased", "agents": ["3"], "truth": "rain"},
        {"kind": "stubborn", "agents": ["1"], "value": "cloud"},
    ]
    result = run(sensors(graph=graph, model=model, observations=observations, faults=faults, rule={"name": "alone"}))
    assert of_agents(result, "estimate") == ["rain", "cloud", "sun", "rain", "cloud", "cloud"]


def test_data_may_come_from_none_of_the_hypotheses(run):
    truths = np.array([0.9, 0.1, 7, 5, 2.6, -3])
    result = run(weather({"values": truths}), "array", rounds=20_000)
    losses = ((truths[:, None] - MEANS) ** 2 / 2).mean(axis=0)
    assert result.predictions["theta_star"] == result.summary["best_hypothesis"] == NAMES[losses.argmin()] == "rain"
    assert_allclose(result.predictions["learning"]["rates"], losses - losses.min(), atol=1e-12)
    assert_allclose(-final_beliefs(result)[0] / 20_000, losses - losses.min(), atol=0.01)


def test_results_count_names_and_never_average_them(run, tmp_path):
    scenario = weather({"values": ["rain", "cloud", "sun", "cloud", "sun", "sun"]}, rule={"name": "alone"})
    result, estimates = run(scenario), ["rain", "cloud", None, "cloud", None, None]
    assert of_agents(result, "estimate") == estimates
    assert "They are split: 2 favour cloud, 1 favour rain, and 3 cannot decide." in result.verdict
    metrics = result.summary["metrics"]
    assert [metrics[name] for name in ("estimate", "target", "centralised", "spread", "width")] == [None] * 5
    # Summed over the agents, the divergences from sun, cloud and rain are 1.5, 0.5 and 3.
    assert result.summary["best_hypothesis"] == "cloud"
    assert [metrics["disagreement"], metrics["error"], metrics["share_right"]] == pytest.approx([1 / 3, 2 / 3, 1 / 2])
    assert result.final["estimate"].fillna("").tolist() == [name or "" for name in estimates]
    result.export(tmp_path / "export")
    final = pd.read_csv(tmp_path / "export/final.csv").query("agent == 0")
    assert final.set_index("hypothesis")["log_probabilities"].idxmax() == final["estimate"].iloc[0] == "rain"
    assert nx.read_gexf(tmp_path / "export/graph.gexf").nodes["1"]["estimate"] == "cloud"


def test_replicates_count_numeric_hypotheses_too(run):
    model = {"family": "bernoulli", "hypotheses": [0.2, 0.8]}
    result = run(sensors(1, 1, "path", model=model, observations={"truth": 0.8}, replicates=20), "array")
    share = (result.final["estimate"] == 0.8).mean()
    assert 0.5 < share < 1
    assert f"all replicates, {share:.0%} favour 0.8, {1 - share:.0%} favour 0.2." in result.verdict
    assert "on average" not in result.verdict


def test_a_categorical_reads_its_symbols(run, write):
    data = write("sky.csv", "a,b\nwet,Dry\nwet,\nfog,?\n")
    scenario = {
        "graph": {"kind": "path"},
        "model": {"family": "categorical", "symbols": ["dry", "wet", "fog"]},
        "observations": {"file": data, "layout": "columns", "missing": "?"},
        "rule": {"name": "alone"},
    }
    assert final_beliefs(run(scenario)).tolist() == [[1, 3, 2], [2, 1, 1]]
    for symbols, cell in ((["dry", "wet"], "fog"), ([1, 2, 3], "0")):
        changes = {"model.symbols": symbols, "observations.file": write("odd.csv", f"a,b\n{symbols[0]},{cell}\n")}
        with pytest.raises(beliefwire.InputError, match=f"line 2, column 'b': '{cell}' is not among model.symbols"):
            beliefwire.inspect(scenario, changes)


def test_a_symbol_that_an_agent_holds_impossible_rules_a_hypothesis_out(run):
    tables = {"values": [[[0.5, 0.5], [1, 0], [0.5, 0.5]], [[0.5, 0.5], [0.5, 0.5], [0.1, 0.9]]]}
    result = run("hidden-truth", graph={"kind": "path", "n": 2}, model__parameters=tables)
    assert np.isneginf(np.stack(result.final["log_probabilities"])).tolist() == [[False, True, False]] * 2
    assert result.predictions["learning"]["rate"] == pytest.approx(stats.entropy([0.5, 0.5], [0.1, 0.9]) / 2)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"model.parameters.values.1.2": [0.6, 0.5]}, r"agent '1' under 'rain'\): \[0.6, 0.5\] is not probabilities"),
        ({"model.parameters.values.1.2": [1.0]}, "lists of numbers of one length"),
        ({"model.parameters": [[0.5, 0.5]] * 2}, "2 values for 3 hypotheses"),
        ({"model.parameters": [0.1, 0.2, 0.3]}, r"the parameter is \[p_dry, p_wet\]"),
        ({"model.parameters": {"sun": [1, 0], "rain": [0, 1]}}, "nothing for 'cloud'"),
        ({"model.parameters": None}, "give the parameter under 'sun'"),
        ({"model.hypotheses": None}, "give a name for each"),
        ({"model.hypotheses": ["sun", "rain", "sun"]}, "'sun' is listed twice"),
        ({"model.symbols": ["dry", "dry"]}, "'dry' is listed twice"),
        ({"model.prior": {"probabilities": {"sun": 1, "cloud": 1, "snow": 1}}}, "no hypothesis 'snow'"),
        ({"observations.truth": "sunn"}, "no hypothesis 'sunn'. Did you mean 'sun'"),
        ({"observations.truth": [0.5, 0.6]}, "is not probabilities that add up to 1"),
        ({"observations.truth": {"values": ["sun", [1, 0], "sun"]}}, "names or parameters, not both"),
        ({"model.hypotheses": [1, 2, 3], "observations.truth": 0}, "no hypothesis '0'"),
        ({"faults": [{"kind": "lying", "count": 1, "value": [1, 0]}]}, "give the name of a hypothesis"),
        ({"model": {"family": "log-likelihoods", "hypotheses": NAMES}}, "cannot be drawn"),
        ({"expect.width": {"max": 1}}, "no standard deviation"),
    ],
)
def test_bad_input_is_refused(changes, complaint):
    with pytest.raises(beliefwire.InputError, match=complaint):
        beliefwire.inspect("hidden-truth", changes)


def test_a_scipy_parameter_out_of_range_is_refused():
    model = {"family": "scipy.stats.norm", "unknown": "scale", "hypotheses": NAMES, "parameters": [1, 2, -1]}
    with pytest.raises(beliefwire.InputError, match=r"under 'rain'\): -1.0 is not within the range of norm's"):
        beliefwire.inspect(weather(model=model))


def test_many_agents_of_few_kinds_get_predictions():
    model = {"family": "scipy.stats.norm", "hypotheses": NAMES, "parameters": {"values": np.tile(MEANS, (6000, 1))}}
    found = beliefwire.inspect(weather(graph={"kind": "cycle", "n": 36_000}, model=model))["predictions"]
    assert_allclose(found["learning"]["rates"], ((MEANS - MEANS[:, :1]) ** 2 / 2).mean(axis=0), atol=1e-8)


def test_probabilities_are_not_taken_for_their_logarithms(write):
    model = {"family": "log-likelihoods", "hypotheses": ["cat", "dog"]}
    observations = {"file": write("outputs.csv", "agent,cat,dog\n0,0.9,0.1\n1,0.3,0.7\n")}
    with pytest.raises(beliefwire.InputError, match="Give their natural logarithms"):
        beliefwire.inspect(sensors(2, 1, "path", model=model, observations=observations))


def test_the_report_and_the_replay_show_names(run):
    result = run("hidden-truth", "array")
    assert "<td>sun</tr>" in result.report().read_text()
    replay = Replay(result)
    assert replay.agent("0", None)["facts"]["estimate"] == "sun"
    assert {replay.graph["choices"][value] for value in replay.state(None)["values"]} == {"sun"}
