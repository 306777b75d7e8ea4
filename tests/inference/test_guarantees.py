"""Each cell of the table in docs/faults.md.

Agent i observes only category i of a multinomial, so a belief counts whose evidence it holds.
"""

import networkx as nx
import numpy as np
import oracle
import pytest
from helpers import events, final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose, assert_array_equal

N, ROUNDS = 5, 120
BOTH = pytest.mark.parametrize("engine", ["simulated", "processes"])
MODES = pytest.mark.parametrize("mode", ["lockstep", "free"])
CONSERVING = pytest.mark.parametrize(
    ("rule", "mode"), [("geometric", "lockstep"), ("geometric", "free"), ("push-sum", "lockstep")]
)
BAD_LINKS = [
    {"kind": "loss", "rate": 0.4},
    {"kind": "duplicate", "rate": 0.2},
    {"kind": "delay", "mean": "3ms", "jitter": "3ms"},
    {"kind": "bandwidth", "bytes_per_s": 200_000},
]


def ledger(*faults, rule="geometric", mode="lockstep", patience="100ms", **sections):
    return {
        "rounds": ROUNDS,
        "graph": {"kind": "cycle", "n": N},
        "model": {"family": "multinomial"},
        "observations": {"truth": {"values": np.eye(N).tolist()}},
        "rule": {"name": rule},
        "timing": {"mode": mode, "tick": "5ms", "patience": patience},
        "faults": list(faults),
        **sections,
    }


def held(result):
    """By each living agent, of each agent's evidence."""
    living = [agent for agent in result.summary["agents"].values() if agent["state"] == "finished"]
    return np.array([agent.get("mass", 1) * (np.array(agent["belief"]["alpha"]) - 1) for agent in living])


def outages(at, duration):
    return [
        {"kind": "pause", "agents": ["0"], "at": at, "duration": duration},
        {"kind": "partition", "agents": ["1", "2"], "at": at, "duration": duration},
        {"kind": "crash", "agents": ["3"], "at": at, "duration": duration},
    ]


@BOTH
@pytest.mark.parametrize("faults", [BAD_LINKS, outages("50ms", "200ms")], ids=["bad links", "short outages"])
def test_in_lockstep_a_fault_within_the_patience_changes_no_bit(run, engine, faults):
    scenario = ledger(patience="20s", rounds=30)
    assert_array_equal(held(run(scenario, engine, faults=faults)), held(run(scenario)))


@BOTH
@CONSERVING
@pytest.mark.parametrize(
    "faults",
    [
        [*BAD_LINKS, {"kind": "loss", "rate": 0.3, "burst": 30}],
        outages("50ms", "30ms"),
        outages("50ms", "300ms"),
        outages(10, 40),
        [{"kind": "loss", "rate": 1, "links": [["0", "1"]], "at": "50ms"}],
    ],
    ids=["bad links", "short outages", "long outages", "outages in rounds", "one way for good"],
)
def test_no_fault_makes_or_destroys_evidence(run, engine, rule, mode, faults):
    result = run(ledger(*faults, rule=rule, mode=mode), engine)
    assert_allclose(held(result).sum(axis=0), ROUNDS, rtol=1e-9)
    assert of_agents(result, "observations") == [ROUNDS] * N
    assert "The network holds the evidence of all 600 observations." in result.verdict


@BOTH
@MODES
def test_after_a_long_outage_the_agent_is_taken_back_and_all_agree(run, engine, mode):
    crash = {"kind": "crash", "agents": ["3"], "at": "50ms", "duration": "400ms"}
    result = run(ledger(crash, mode=mode, rounds=500), engine)
    assert {event["neighbour"] for event in events(result.path, "gave-up")} >= {"3"}
    assert_allclose(held(result), 500 / N, rtol=0.25)
    assert "Neighbours gave up on agent" in result.verdict and "cut off" not in result.verdict


@pytest.mark.parametrize("rule", ["geometric", "push-sum", "exact", "adaptive"])
@pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
def test_outages_in_rounds_are_those_rounds_without_those_links(run, engine, rule):
    faults = [
        {"kind": "crash", "agents": ["0"], "at": 5, "duration": 10},
        {"kind": "partition", "agents": ["1", "2"], "at": 12, "duration": 6},
        {"kind": "pause", "agents": ["4"], "at": 17, "duration": 2},
    ]
    result = run(ledger(*faults, rule=rule, rounds=20, timing={}), engine)
    cut = np.zeros((20, N, N), dtype=bool)
    for rounds, agents in ((slice(4, 14), [0]), (slice(11, 17), [1, 2]), (slice(16, 18), [4])):
        cut[rounds] |= np.isin(range(N), agents)[:, None] != np.isin(range(N), agents)
    hears, present = np.tile(nx.to_numpy_array(nx.cycle_graph(N)) > 0, (20, 1, 1)), np.ones((20, N), dtype=bool)
    expected = oracle.with_outages(
        rule, hears, "lazy-metropolis", np.tile(np.eye(N), (20, 1, 1)), cut, present, ~present
    )
    assert_allclose(np.array([b["alpha"] for b in of_agents(result, "belief")]) - 1, expected, atol=1e-12)
    assert not events(result.path, "gave-up")


@BOTH
@pytest.mark.parametrize("method", ["origin", "tree"])
@pytest.mark.parametrize(
    "faults",
    [BAD_LINKS, outages("50ms", "300ms"), [{"kind": "loss", "rate": 1, "links": [["0", "1"]], "at": "50ms"}]],
    ids=["bad links", "long outages", "one way for good"],
)
def test_free_running_exact_ends_on_the_pooled_posterior(run, engine, method, faults):
    result = run(ledger(*faults, rule="exact", mode="free"), engine, rule__method=method)
    assert_array_equal(held(result), np.full((N, N), ROUNDS))


def test_lockstep_exact_runs_on_until_the_last_reading_has_gone_round_a_cut(run, write):
    data = {"file": write("d.csv", "0,1,2,3,4\n9,1,2,3,5\n"), "layout": "columns"}
    cut = {"kind": "loss", "rate": 1, "links": [["0", "1"]]}
    scenario = {"graph": {"kind": "cycle"}, "model": {"family": "gaussian-mean"}, "observations": data}
    result = run(scenario, rule={"name": "exact"}, faults=[cut])
    assert (of_agents(result, "estimate"), result.summary["rounds"]) == (pytest.approx([4] * 5), 4)
    assert "had not heard all of the 5 observations" in run(scenario, rule={"name": "exact"}, rounds=1).verdict


def test_free_running_adaptive_keeps_its_steady_state_mean_under_loss(run):
    scenario = ledger(rule="adaptive", patience="5s", rounds=300)
    assert_allclose(held(run(scenario, timing__mode="free", faults=BAD_LINKS)), held(run(scenario)), atol=1e-6)


@BOTH
@CONSERVING
def test_the_summary_counts_what_an_empty_restart_erased(run, engine, rule, mode):
    crash = {"kind": "crash", "agents": ["3"], "at": 61, "duration": "20ms", "restart": "empty"}
    result = run(ledger(crash, rule=rule, mode=mode), engine)
    account = result.summary["evidence"]
    assert account["erased"] == pytest.approx(N * ROUNDS - held(result).sum()) == pytest.approx(60, rel=0.3)
    assert (account["gone"], account["unsettled"], result.summary["observations_lost"]) == (0, 0, 60)


@BOTH
@CONSERVING
@pytest.mark.parametrize("at", [61, "300ms"])
def test_the_summary_counts_what_a_dead_agent_took_with_it(run, engine, rule, mode, at):
    result = run(ledger({"kind": "crash", "agents": ["3"], "at": at}, rule=rule, mode=mode), engine)
    account, made = result.summary["evidence"], of_agents(result, "observations")
    assert account["gone"] == pytest.approx(sum(made) - held(result).sum()) and account["gone"] > made[3] / 2
    assert account["unsettled"] == 0 and np.delete(made, 3).tolist() == [ROUNDS] * 4
    assert result.summary["metrics"]["target_p3"] == pytest.approx(made[3] / sum(made))


@MODES
def test_exact_keeps_all_that_a_dead_agent_had_sent(run, mode):
    result = run(ledger({"kind": "crash", "agents": ["3"], "at": 61}, rule="exact", mode=mode))
    assert held(result)[:, 3].tolist() == [60] * 4


@BOTH
@CONSERVING
def test_a_late_agent_adds_only_the_observations_from_its_round_on(run, engine, rule, mode):
    result = run(ledger({"kind": "join", "agents": ["3"], "at": 41}, rule=rule, mode=mode), engine)
    assert_allclose(held(result).sum(axis=0), [120, 120, 120, 80, 120], rtol=1e-9)
    assert_allclose(result.summary["centralised"]["belief"]["alpha"], np.add([120, 120, 120, 80, 120], 1))


@pytest.mark.parametrize(
    ("engine", "mode"), [("array", "lockstep"), ("simulated", "lockstep"), ("simulated", "free"), ("processes", "free")]
)
def test_on_a_directed_graph_the_summary_has_the_influence_that_agents_really_had(run, engine, mode):
    pause = {"kind": "pause", "agents": ["0"], "at": 10, "duration": 80}
    result = run(ledger(pause, mode=mode, graph={"kind": "cycle", "n": N, "directed": True}), engine)
    assert_allclose(of_agents(result, "influence"), held(result).sum(axis=0) / held(result).sum(), atol=1e-12)
    shift = result.summary["largest_shift"]
    assert shift["planned"] == pytest.approx(1 / N) and f"shifted most for agent {shift['agent']}" in result.verdict


def test_a_stale_belief_on_a_directed_graph_pulls_for_only_a_few_ticks(run):
    pause, ring = (
        {"kind": "pause", "agents": ["0"], "at": 60, "duration": "1s"},
        {"kind": "cycle", "n": N, "directed": True},
    )
    beliefs = run(ledger(pause, mode="free", patience="5s", graph=ring)).beliefs
    own = np.stack(beliefs.query("agent == '1' and round >= 66 and round < 119")["alpha"])[:, 1]
    assert_allclose(np.diff(own), 1)


@MODES
@pytest.mark.parametrize("kind", ["lying", "stubborn"])
def test_a_liar_misleads_whatever_its_own_sensor_unless_the_rule_tolerates_it(run, mode, kind):
    model = {"family": "gaussian-mean", "hypotheses": [0, 1], "sd": {"values": [1e6] + [1] * 5}}
    scenario = sensors(6, 60, "complete", model=model, observations={"truth": 0}, timing={"mode": mode})
    scenario["faults"] = [{"kind": kind, "agents": ["0"], "value": 1}]
    assert run(scenario).summary["metrics"]["share_right"] == 0
    tolerant = run(scenario, rule={"name": "minimum", "tolerate": 1})
    assert "All honest agents favour the hypothesis 0." in tolerant.verdict
    assert tolerant.summary["left_out"] == {kind: ["0"]}


def test_a_stubborn_agent_makes_exact_count_nothing_twice(run):
    result = run(ledger({"kind": "stubborn", "agents": ["0"], "at": 60}, rule="exact"))
    assert held(result).max() == ROUNDS and held(result)[:, 0].max() == 59


@pytest.mark.parametrize("kind", ["partition", "crash"])
def test_settling_the_links_leaves_agents_that_had_agreed_in_agreement(run, write, kind):
    data = {"file": write("d.csv", "0,1,2,3\n" + "0,3,6,9\n" * 30), "layout": "columns"}
    scenario = sensors(4, 600, model={"family": "gaussian-mean"}, observations=data, timing={"mode": "free"})
    result = run(scenario, faults=[{"kind": kind, "agents": ["2"], "at": 8, "duration": 15}])
    assert_allclose(of_agents(result, "estimate"), 4.5, atol=1e-6)


@pytest.mark.parametrize(
    "faults",
    [
        [{"kind": "crash", "agents": [name], "at": at, "duration": at + 1} for name, at in (("0", 4), ("1", 7))],
        [
            {"kind": "stubborn", "agents": ["1"], "at": 8},
            {"kind": "crash", "agents": ["1"], "at": 14, "duration": 4, "restart": "empty"},
        ],
        [{"kind": "join", "agents": ["0"], "at": 15}, {"kind": "partition", "agents": ["1"], "at": 5, "duration": 15}],
    ],
    ids=["overlapping crashes", "a stubborn agent restarts", "a join"],
)
def test_engines_agree_on_what_faults_in_rounds_did(run, faults):
    results = [
        run(sensors(3, 25, "complete", rule={"name": "push-sum"}, faults=faults), e) for e in ("array", "simulated")
    ]
    assert_allclose(*(final_beliefs(result) for result in results))
    assert_allclose(*(result.metrics[["target", "centralised"]] for result in results))
    assert_array_equal(*([fault.get("ended_round", 0) for fault in result.summary["faults"]] for result in results))
