"""The exact rule and the rival ones."""

import numpy as np
import oracle
import pytest
from helpers import events, final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose
from oracle import ARCS, EDGES, FAMILIES, Case
from scipy.special import softmax

import beliefwire

ENGINES = ["processes", "simulated", "array"]
TREE = {"name": "exact", "method": "tree"}
EXACT = {"name": "exact"}


@pytest.mark.parametrize("finite", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_exact_agents_hold_the_centralised_posterior(run, write, family, finite):
    case = Case(family)
    scenario = case.scenario(write) | {"rounds": 20, "rule": EXACT}
    expected = case.keys(case.x0 + case.statistics.sum(axis=(0, 1))[None])
    if finite:
        scenario["model"]["hypotheses"] = points = case.hypotheses
        expected = oracle.normalised(case.prior_on(points) + case.evidence(points).sum(axis=(0, 1)))[None]
    assert_allclose(final_beliefs(run(scenario)), expected.repeat(6, axis=0), rtol=1e-9, atol=1e-9)


def counts_file(write, rounds, agents):
    counts = np.random.default_rng(1).poisson(4.0, (rounds, agents))
    text = "\n".join(",".join(map(str, row)) for row in [range(agents), *counts])
    return {"file": write("counts.csv", text), "layout": "columns"}, [counts.sum() + 1, counts.size]


@pytest.mark.parametrize("kind", ["cycle", "path"])
def test_exact_settles_a_hundred_agents_within_150_rounds(run, write, kind):
    data, expected = counts_file(write, 1, 100)
    result = run(sensors(100, 151, kind, model={"family": "poisson"}, observations=data, rule=EXACT))
    assert_allclose(final_beliefs(result), [expected] * 100, rtol=1e-9)


@pytest.mark.parametrize("engine", ["processes", "simulated"])
def test_exact_survives_loss_uneven_speeds_a_partition_and_a_restart(run, write, engine):
    data, expected = counts_file(write, 80, 8)
    faults = [
        {"kind": "loss", "rate": 0.3},
        {"kind": "partition", "agents": ["0", "1", "2"], "at": "100ms", "duration": "600ms"},
        {"kind": "crash", "agents": ["5"], "at": 40, "duration": "500ms"},
    ]
    timing = {"mode": "free", "tick": {"uniform": ["3ms", "15ms"]}, "patience": "200ms"}
    result = run(
        sensors(8, 80, model={"family": "poisson"}, observations=data, rule=EXACT, faults=faults, timing=timing), engine
    )
    assert_allclose(final_beliefs(result), [expected] * 8, rtol=1e-9)
    assert events(result.path, "gave-up") and sum(of_agents(result, "restarts")) == 1


def test_exact_loses_no_confidence_while_a_new_tree_fills(run):
    cut = {"kind": "loss", "rate": 1, "links": [["0", "1"]], "both_ways": True, "at": 30, "duration": 3}
    crash = {"kind": "crash", "agents": ["3"], "at": 60, "duration": "1ms"}
    scenario = sensors(12, 90, model={"family": "poisson"}, rule=TREE, faults=[cut, crash])
    held = run(scenario).beliefs.pivot(index="round", columns="agent", values="rate").dropna()
    assert (held.diff().iloc[1:] >= 0).all(axis=None)
    assert (held.loc[40:].min(axis=1) > 12 * (held.loc[40:].index - 20)).all()


@pytest.mark.parametrize("method", ["origin", "tree"])
def test_exact_keeps_what_a_dead_agent_had_told_it(run, write, method):
    data, _ = counts_file(write, 10, 5)
    crash = {"kind": "crash", "agents": ["2"], "at": 15}
    result = run(
        sensors(5, 40, model={"family": "poisson"}, observations=data, rule=EXACT, faults=[crash]), rule__method=method
    )
    assert np.delete(final_beliefs(result)[:, 1], 2).tolist() == [50] * 4


def test_exact_works_on_a_changing_graph(run, write):
    data, expected = counts_file(write, 5, 6)
    result = run(sensors(6, 80, model={"family": "poisson"}, observations=data, rule=EXACT), graph__uptime=0.5)
    assert_allclose(final_beliefs(result), [expected] * 6)


def test_exact_needs_forty_times_fewer_rounds_on_a_split_ring(run):
    def worst_error(result):
        return np.sqrt((result.final["estimate"] ** 2).groupby(result.final["agent"]).mean()).max()

    assert (
        worst_error(run("split-ring", rounds=500))
        < 0.05
        < worst_error(run("split-ring", "array", rounds=20_000, rule__name="geometric"))
    )


def test_exact_intervals_cover_95_percent(tmp_path):
    scenario = sensors(3, 4, "path", observations={"truth": 1.0}, replicates=1000, record={"every": 4})
    table = beliefwire.sweep(scenario, {"rule.name": ["exact"]}, out=tmp_path / "sweep")
    assert 0.93 <= table["coverage"].mean() <= 0.97


def on_hypotheses(write, edges=EDGES, **graph):
    case = Case("binomial")
    scenario = case.scenario(write, edges, **graph)
    scenario["model"]["hypotheses"] = case.hypotheses
    return scenario, np.tile(softmax(case.prior_on(case.hypotheses)), (6, 1)), np.exp(case.evidence(case.hypotheses))


def bayes(beliefs, likelihoods):
    return beliefs * likelihoods / (beliefs * likelihoods).sum(axis=1, keepdims=True)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["update-first", "linear", "minimum", "tolerant", "alone"])
def test_rival_rules_match_their_papers(run, write, name, engine):
    scenario, mu, likelihoods = on_hypotheses(write)
    matrix, private = oracle.weights(EDGES, "lazy-metropolis"), mu
    others = matrix - np.diag(np.diag(matrix))
    for likelihood in likelihoods:
        psi, private = bayes(mu, likelihood), bayes(private, likelihood)
        heard = [np.sort(mu[row > 0], axis=0) for row in others]
        mu = {
            "update-first": np.exp(matrix @ np.log(psi)),
            "linear": np.diag(matrix)[:, None] * psi + others @ mu,
            "minimum": np.minimum(np.minimum(private, mu), [rows[0] for rows in heard]),
            "tolerant": np.array(
                [np.minimum(own, rows[1]) if len(rows) >= 3 else own for own, rows in zip(private, heard, strict=True)]
            ),
            "alone": psi,
        }[name]
        mu /= mu.sum(axis=1, keepdims=True)
    rule = {"update-first": {"name": "geometric", "update_first": True}, "tolerant": {"name": "minimum", "tolerate": 1}}
    assert_allclose(final_beliefs(run(scenario, engine, rule=rule.get(name, {"name": name}))), np.log(mu), atol=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_push_sum_matches_its_paper(run, write, engine):
    case, arcs = Case("poisson"), [*ARCS, (3, 5)]
    shares = (oracle.weights(arcs, "uniform", directed=True) > 0) * 1.0
    shares /= shares.sum(axis=0)
    x, y = np.tile(case.x0, (6, 1)), np.ones((6, 1))
    for s in case.statistics:
        x, y = shares @ x + s, shares @ y
    graph = {"file": write("arcs.txt", "# Directed graph\n" + "".join(f"{a} {b}\n" for a, b in arcs))}
    result = run(case.scenario(write) | {"graph": graph, "rule": {"name": "push-sum"}}, engine)
    assert_allclose(final_beliefs(result), case.keys(x / y), rtol=1e-9)


@pytest.mark.parametrize("scenario", [sensors(kind="small-world"), "changing-links"], ids=["metropolis", "push-sum"])
def test_engines_agree_on_a_changing_graph(run, scenario):
    first, *others = [run(scenario, engine, rounds=40, graph__uptime=0.5) for engine in ENGINES]
    for other in others:
        assert_allclose(final_beliefs(other), final_beliefs(first), rtol=1e-9)
    arcs = len(first.links)
    assert others[0].summary["messages"]["delivered"] == pytest.approx(40 * arcs / 2, rel=0.15)


def test_push_sum_is_fair_where_uniform_weights_are_not(run):
    assert_allclose(of_agents(run("changing-links", "array"), "estimate"), 0, atol=0.05)
    assert min(of_agents(run("changing-links", "array", rule__name="geometric"), "estimate")) > 0.3


@pytest.mark.parametrize("engine", ["processes", "simulated"])
def test_minimum_learns_beside_a_liar_where_geometric_does_not(run, engine):
    assert of_agents(run("liar", engine), "estimate")[1:] == ["dry"] * 11
    assert of_agents(run("liar", engine, rule__name="geometric"), "estimate")[1:] == ["storm"] * 11


def test_a_stubborn_agent_holds_its_belief_and_drags_the_others(run):
    stubborn = {"kind": "stubborn", "agents": ["0"], "value": 9.0, "strength": 1e4}
    estimates = of_agents(run(sensors(faults=[stubborn], rounds=100)), "estimate")
    assert estimates[0] == pytest.approx(9) and min(estimates) > 8
    frozen = run(sensors(faults=[{"kind": "stubborn", "agents": ["0"], "at": 11, "duration": 10}])).beliefs.query(
        "agent == '0'"
    )
    assert (
        frozen.query("10 <= round <= 20")["estimate"].nunique() == 1 < frozen.query("round >= 20")["estimate"].nunique()
    )


@pytest.mark.parametrize("bias", [{"offset": 10.0}, {"truth": 13.0}])
def test_a_biased_sensor_shifts_only_its_own_observations(run, bias):
    scenario = sensors(rounds=400, rule={"name": "alone"}, observations={"truth": 3.0})
    fault = {"kind": "biased", "agents": ["2"], "at": 201, **bias}
    shift = np.subtract(of_agents(run(scenario, faults=[fault]), "estimate"), of_agents(run(scenario), "estimate"))
    assert shift[2] == pytest.approx(5, abs=0.3) and not np.delete(shift, 2).any()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"rule__name": "linear"}, "model.hypotheses"),
        ({"rule": TREE, "graph__directed": True}, "undirected"),
        ({"rule__name": "exact", "model__prior": {"mean": {"uniform": [0, 1]}, "sd": 1}}, "same model.prior"),
        ({"rule__name": "push-sum", "timing__mode": "free"}, "free timing"),
        ({"rule__name": "push-sum", "graph__kind": "path", "graph__directed": True}, "strongly connected"),
        ({"rule": TREE, "engine": "array"}, "--engine simulated"),
        ({"timing__mode": "free", "engine": "array"}, "--engine simulated"),
        ({"faults": [{"kind": "loss", "rate": 0.1}], "engine": "array"}, "only faults in rounds"),
    ],
)
def test_a_wrong_pairing_is_refused_with_the_reason(run, changes, reason):
    with pytest.raises(beliefwire.InputError, match=reason):
        run(sensors(), **changes)
