import os
import time
from contextlib import suppress

import networkx as nx
import psutil
import pytest
from helpers import events, final_beliefs, is_alive, of_agents, sensors
from numpy.testing import assert_allclose, assert_array_equal

BOTH = pytest.mark.parametrize("engine", ["simulated", "processes"])
BAD_LINKS = [
    {"kind": "loss", "rate": 0.3},
    {"kind": "duplicate", "rate": 0.2},
    {"kind": "delay", "mean": "2ms", "jitter": "2ms"},
]
OUTAGES = {
    "pause and partition": [
        {"kind": "pause", "agents": ["1"], "at": 10, "duration": "1s"},
        {"kind": "partition", "agents": ["3", "4"], "at": 25, "duration": "1s"},
    ],
    "crashes": [
        {"kind": "crash", "agents": ["1", "2"], "at": 10, "duration": "50ms"},
        {"kind": "crash", "agents": ["4"], "at": "1ms", "duration": "50ms"},
    ],
    "bad links": BAD_LINKS,
    "bandwidth and bursts": [{"kind": "bandwidth", "bytes_per_s": 20_000}, {"kind": "loss", "rate": 0.2, "burst": 3}],
}


@BOTH
@pytest.mark.parametrize("faults", OUTAGES)
@pytest.mark.parametrize("directed", [False, True])
def test_lockstep_gives_the_clean_numbers_bit_for_bit(run, engine, faults, directed):
    scenario = sensors(graph={"kind": "erdos-renyi", "n": 6, "p": 0.5, "directed": directed})
    clean, faulty = run(scenario), run(scenario, engine, faults=OUTAGES[faults])
    assert_array_equal(final_beliefs(faulty), final_beliefs(clean))
    assert all(fault["happened"] for fault in faulty.summary["faults"])
    assert of_agents(faulty, "observations") == [40] * 6 and not events(faulty.path, "gave-up")


def test_lockstep_is_bit_identical_whatever_the_hash_seed(start, write, summary_of):
    path = write("s.toml", sensors(kind="small-world", faults=BAD_LINKS))
    runs = [
        start("run", path, "--out", seed, "--no-report", env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"
    ]
    for command in runs:
        command.finish()
    assert_array_equal(final_beliefs(summary_of("1")), final_beliefs(summary_of("2")))


def test_simulated_repeats_a_faulty_run_exactly(run):
    faults = [*BAD_LINKS, {"kind": "churn", "rate": 0.02}]
    scenario = sensors(timing={"mode": "free", "tick": {"uniform": ["2ms", "9ms"]}}, faults=faults)
    first, second, other = run(scenario), run(scenario), run(scenario, seed=6)
    assert first.beliefs.equals(second.beliefs) and first.events.equals(second.events)
    assert first.summary["messages"] == second.summary["messages"] != other.summary["messages"]
    assert sum(of_agents(first, "restarts")) == len(events(first.path, "crash")) > 0


def test_rules_and_faults_leave_the_observations_alone(run):
    plain = run(sensors()).summary["centralised"]
    assert run(sensors(faults=BAD_LINKS, rule={"name": "adaptive"})).summary["centralised"] == plain


def test_survivors_finish_when_ten_of_fifty_are_killed(run):
    crash = {"kind": "crash", "count": 10, "at": 20}
    result = run(sensors(50, 80, "small-world", timing={"patience": "500ms"}, faults=[crash]), "processes")
    killed = {event["agent"] for event in events(result.path, "crash")}
    assert len(killed) == 10 and result.status == "finished"
    for name, agent in result.summary["agents"].items():
        assert (agent["state"], agent["rounds"]) == (("crashed", 19) if name in killed else ("finished", 80))
        assert not is_alive(agent["pid"])
    assert {event["neighbour"] for event in events(result.path, "gave-up")} <= killed, "patience cascaded"


def test_simultaneous_deaths_cost_one_patience_and_do_not_cascade(run):
    crash = {"kind": "crash", "count": 10, "at": "20ms"}
    result = run(sensors(50, 80, timing={"patience": "2s"}, faults=[crash]))
    assert 2 < result.summary["timing"]["simulated_s"] < 3


@BOTH
def test_an_agent_killed_twenty_times_is_heard_each_time(run, engine):
    crashes = [{"kind": "crash", "agents": ["2"], "at": round_, "duration": "10ms"} for round_ in range(3, 63, 3)]
    result = run(sensors(rounds=70, faults=crashes), engine)
    assert_array_equal(final_beliefs(result), final_beliefs(run(sensors(rounds=70))))
    assert of_agents(result, "restarts") == [0, 0, 20, 0, 0, 0]
    for neighbour in "13":
        assert [e["incarnation"] for e in events(result.path, "heard-again") if e["agent"] == neighbour] == list(
            range(1, 21)
        )
    assert engine == "simulated" or len({event["pid"] for event in events(result.path, "restart")}) == 20


def counting(rounds=60, **sections):
    """Under `alone`, a Poisson belief's rate is the number of observations in it."""
    return sensors(4, rounds, model={"family": "poisson"}, rule={"name": "alone"}, **sections)


@BOTH
@pytest.mark.parametrize("mode", ["lockstep", "free"])
def test_restarts_count_each_observation_once_or_as_lost(run, engine, mode):
    faults = [
        {"kind": "crash", "agents": ["0"], "at": "45ms", "duration": "300ms"},
        {"kind": "crash", "agents": ["1"], "at": 21, "duration": "20ms", "restart": "empty"},
        {"kind": "join", "agents": ["2"], "at": 31},
    ]
    timing = {"mode": mode, "tick": "4ms", "patience": "100ms"}
    result, clean = run(counting(faults=faults, timing=timing), engine), run(counting())
    assert final_beliefs(result)[:, 1].tolist() == of_agents(result, "observations") == [60, 40, 30, 60]
    assert_array_equal(final_beliefs(result)[0], final_beliefs(clean)[0])
    assert result.summary["observations_lost"] == 20 and of_agents(result, "restarts") == [1, 1, 0, 0]


@BOTH
def test_past_patience_the_others_go_on_and_take_the_agent_back(run, engine):
    crash = {"kind": "crash", "agents": ["2"], "at": 20, "duration": "500ms"}
    result = run(sensors(rounds=300, timing={"patience": "200ms", "tick": "4ms"}, faults=[crash]), engine)
    assert {(e["agent"], e["neighbour"]) for e in events(result.path, "gave-up")} == {("1", "2"), ("3", "2")}
    assert {event["agent"] for event in events(result.path, "heard-again")} == {"1", "3"}
    assert result.summary["faults"][0]["ended_round"] > 20 and of_agents(result, "observations") == [300] * 6
    assert engine == "processes" or (
        result.summary["metrics"]["disagreement"] < 0.1 and result.summary["metrics"]["recovery"] >= 0
    )


def test_a_silent_neighbours_weight_goes_to_the_agent_itself(run, write):
    data = {"file": write("d.csv", "0,1,2\n8,0,0\n0,0,0\n"), "layout": "columns"}
    crash = {"kind": "crash", "agents": ["2"], "at": 1}
    result = run(sensors(3, 2, "path", model={"family": "poisson"}, observations=data, faults=[crash]))
    assert_allclose(final_beliefs(result)[:2, 0] - 1, [8 * 5 / 6, 8 / 6])


@BOTH
def test_measured_loss_is_the_injected_loss_and_every_message_is_accounted_for(run, engine):
    scenario = sensors(10, 500, timing={"mode": "free", "tick": "2ms"}, faults=[{"kind": "loss", "rate": 0.3}])
    messages = run(scenario, engine).summary["messages"]
    assert messages["sent"] >= 10_000 and messages["loss"]["injected"] == pytest.approx(0.3)
    assert messages["loss"]["measured"] == pytest.approx(0.3, abs=0.015)
    assert messages["sent"] - messages["delivered"] - messages["dropped_by"]["loss"] <= (
        0 if engine == "simulated" else 20
    )


def test_measured_delay_is_the_injected_delay(run):
    delay = run(sensors(faults=[{"kind": "delay", "mean": "30ms", "jitter": "10ms"}])).summary["messages"]["delay_s"]
    assert delay["injected"] == pytest.approx(0.03, rel=0.05)
    assert delay["measured"] == pytest.approx(delay["injected"] + 0.001, rel=0.02)


@BOTH
@pytest.mark.parametrize("mode", ["lockstep", "free"])
def test_certain_loss_leaves_agents_alone_from_the_start(run, engine, mode):
    timing = {"mode": mode, "tick": "1ms", "patience": "50ms"}
    result = run(sensors(timing=timing, faults=[{"kind": "loss", "rate": 1}]), engine)
    assert result.summary["messages"]["delivered"] == 0
    assert_allclose(final_beliefs(result), final_beliefs(run(sensors(rule={"name": "alone"}))), rtol=1e-12)


def test_no_loss_is_no_fault(run):
    clean, result = run(sensors()), run(sensors(faults=[{"kind": "loss", "rate": 0}]))
    assert result.summary["messages"] == clean.summary["messages"] and result.beliefs.equals(clean.beliefs)


@BOTH
@pytest.mark.parametrize("mode", ["lockstep", "free"])
def test_cutting_one_arc_leaves_the_other_and_moves_the_target(run, engine, mode):
    cut, graph = {"kind": "loss", "rate": 1, "links": [["0", "1"]]}, {"file": nx.DiGraph([(0, 1), (1, 0)])}
    timing = {"mode": mode, "tick": "1ms", "patience": "100ms"}
    scenario = sensors(rounds=400, graph=graph, observations={"truth": {"values": [0.0, 10.0]}}, timing=timing)
    result, alone = run(scenario, engine, faults=[cut]), run(scenario, rule={"name": "alone"})
    assert_allclose(final_beliefs(result)[1], final_beliefs(alone)[1], rtol=1e-12)
    assert of_agents(result, "estimate")[0] > 8.5 and result.summary["metrics"]["target"] == pytest.approx(10)
    assert of_agents(result, "influence")[1] > 0.98


def test_links_take_their_loss_from_an_edge_attribute(run, write):
    graph = {"file": write("radio.csv", "src,dst,pdr\na,b,1\nb,a,1\nb,c,0\nc,b,1\n"), "directed": True}
    loss = {"kind": "loss", "rate": {"attribute": "pdr", "complement": True}}
    result = run(sensors(graph=graph, timing={"mode": "free"}, faults=[loss]))
    a, b, c = of_agents(result, "delivered")
    assert a >= 40 and b >= 80 and c == 0


def test_free_running_agents_with_uneven_clocks_and_loss_reach_the_target(run):
    timing = {"mode": "free", "tick": {"uniform": ["2ms", "20ms"]}}
    result = run(
        sensors(
            8,
            400,
            timing=timing,
            observations={"truth": 3.0},
            faults=[{"kind": "loss", "rate": {"uniform": [0.0, 0.6]}}],
        )
    )
    assert_allclose(of_agents(result, "estimate"), 3.0, atol=0.15)
    assert max(of_agents(result, "sent")) > 2 * 2 * 400, "fast agents should keep relaying"
    assert of_agents(result, "rounds") == [400] * 8


def test_adaptive_agents_keep_their_sides_while_they_wait_for_a_late_one(run):
    pause = {"kind": "pause", "agents": ["5"], "at": 20, "duration": "2s"}
    assert run("karate", timing__mode="free", faults=[pause]).summary["metrics"]["share_right"] > 0.88


LOPSIDED = {"model": {"family": "gaussian-mean"}, "observations": {"truth": {"values": [0, 0, 0, 0, 10]}}}
CHORDED_RING = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (0, 2), (0, 3)]


@pytest.mark.parametrize(
    ("graph", "changes"),
    [
        ({"kind": "cycle", "n": 5}, {"timing": {"mode": "free", "tick": {"values": ["10ms"] * 4 + ["50ms"]}}}),
        ({"file": nx.DiGraph(CHORDED_RING)}, {"timing": {"mode": "free", "tick": {"uniform": ["5ms", "20ms"]}}}),
        ({"file": nx.DiGraph(CHORDED_RING)}, {"faults": [{"kind": "crash", "agents": ["1"], "at": 5}]}),
        ({"file": nx.DiGraph(CHORDED_RING), "uptime": 0.3}, {}),
        ({"kind": "star", "n": 5, "weights": "uniform", "uptime": 0.3}, {}),
    ],
    ids=["uneven ticks", "uneven ticks, directed", "a crash, directed", "changing, directed", "changing star"],
)
def test_agents_end_on_the_target_that_is_reported(run, graph, changes):
    metrics = run(sensors(rounds=3000, graph=graph, **LOPSIDED, **changes)).summary["metrics"]
    assert metrics["estimate"] == pytest.approx(metrics["target"], abs=0.09)


def test_a_half_that_fell_behind_in_a_partition_keeps_its_influence(run):
    ticks = {"attribute": "community", "map": {"0": "5ms", "1": "7ms"}}
    assert run("partition-heal", timing__tick=ticks).summary["metrics"]["error"] < 0.06


def test_push_sum_gives_nothing_to_an_agent_that_is_yet_to_join(run):
    join = {"kind": "join", "agents": ["0"], "at": 300}
    result = run(sensors(4, 330, model={"family": "gaussian-mean"}, rule={"name": "push-sum"}, faults=[join]))
    assert_allclose(final_beliefs(result)[:, 1] ** -2, (3 * 330 + 31) / 4, rtol=0.01)


def test_a_fault_past_the_last_round_does_not_begin_while_agents_relay(run):
    scenario = sensors(timing={"mode": "free"}, rule={"name": "exact"})
    late = run(scenario, faults=[{"kind": "stubborn", "agents": ["0"], "value": 99, "at": 45}])
    assert_allclose(final_beliefs(late), final_beliefs(run(scenario)))


def test_metrics_leave_an_agent_out_only_while_it_misbehaves(run):
    metrics = run(sensors(faults=[{"kind": "stubborn", "agents": ["0"], "at": 10, "duration": 5}])).metrics
    assert metrics.query("round > 0 and agents < 6")["round"].tolist() == [10, 11, 12, 13, 14]


def test_recovery_is_the_longest_of_the_replicates_that_had_a_fault(run):
    summary = run(sensors(replicates=8, faults=[{"kind": "churn", "rate": 0.004}])).summary
    each = [replicate["metrics"]["recovery"] for replicate in summary["replicates"]]
    assert None in each
    assert summary["metrics"]["recovery"] == max(time_s for time_s in each if time_s is not None)


def test_an_agent_whose_neighbours_all_died_does_plain_bayes(run):
    crash = {"kind": "crash", "agents": ["0"], "at": 1}
    result, alone = run(sensors(kind="star", faults=[crash])), run(sensors(kind="star", rule={"name": "alone"}))
    assert_allclose(final_beliefs(result)[1:], final_beliefs(alone)[1:], rtol=1e-12)


def test_a_fault_that_never_came_is_pointed_out(run):
    assert "never took effect" in run(sensors(faults=[{"kind": "crash", "agents": ["0"], "at": 999}])).verdict


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["lockstep", "free"])
def test_queues_stay_small_around_a_long_pause(start, write, mode):
    """Each frame has 400 kB, and the others do hundreds of rounds during the pause."""
    model = {"family": "gaussian-mean", "grid": {"low": -5, "high": 9, "points": 50_000}}
    pause = {"kind": "pause", "agents": ["1"], "at": 5, "duration": "3s"}
    timing = {"mode": mode, "tick": "2ms", "patience": "200ms"}
    scenario = sensors(3, 600, "star", model=model, timing=timing, faults=[pause], record={"every": 600})
    command, private_mib = start("run", write("s.toml", scenario), "--out", "out", "--no-report"), 0
    while command.process.poll() is None:
        with suppress(psutil.Error):
            for child in psutil.Process(command.process.pid).children(recursive=True):
                private_mib = max(private_mib, child.memory_full_info().uss >> 20)
        time.sleep(0.1)
    command.finish()
    assert 5 < private_mib < 90


@pytest.mark.parametrize("engine", ["processes"])
def test_observations_wider_than_an_inbox_takes_at_once_do_not_hang(run, engine):
    scenario = sensors(2, 260, "path", model={"family": "multinomial"}, observations={"truth": [1 / 8400] * 8400})
    result = run(scenario, engine, record={"every": 260})
    assert_allclose((final_beliefs(result) - 1).sum(axis=1), 260)


@pytest.mark.parametrize("kind", ["crash", "pause"])
def test_an_outage_that_begins_at_a_time_lasts_its_rounds_from_then(run, kind):
    outage = {"kind": kind, "agents": ["0"], "at": "390ms", "duration": 30}
    (fault,) = run(sensors(4, 200, timing={"tick": "10ms", "patience": "100ms"}, faults=[outage])).summary["faults"]
    assert fault["ended_round"] - fault["began_round"] >= 30
