"""A verdict claims no more than happened, and the target follows the data and the faults that really were."""

import networkx as nx
import numpy as np
import pytest
from helpers import of_agents, sensors

import beliefwire
from beliefwire.coordinator.judging.phrases import number, percent

GAUSSIAN = {"family": "gaussian-mean"}
LOOSE = {"error": {"max": 1e6}}


@pytest.fixture
def with_data(write):
    """A scenario whose agents 0, 1, ... read these lists of values."""

    def with_data(*readings, **sections):
        rows = "".join(f"{agent},{value}\n" for agent, values in enumerate(readings) for value in values or ["NA"])
        data = {"file": write("d.csv", "site,y\n" + rows), "agent": "site", "value": "y"}
        return {"graph": {"kind": "path"}, "model": GAUSSIAN, "observations": data, **sections}

    return with_data


def doubts(result):
    return [doubt for expectation in result.summary["expectations"] for doubt in expectation.get("doubts", [])]


def test_agents_without_an_estimate_are_counted_and_fail_every_expectation(run, with_data):
    result = run(with_data([5, 5], [], [], [], [], expect=LOOSE))
    assert "Only 2 of 5 honest agents have an estimate" in result.verdict
    assert (doubts(result), result.exit_status) == (["no_estimate"], 1)
    assert run(with_data([5, 5], [], [], [], [], expect=LOOSE), rounds=5).exit_status == 0


@pytest.mark.parametrize("hypotheses", [[0.2, 0.8], [0.8, 0.2]])
def test_a_tie_is_no_answer_whatever_the_order_of_the_hypotheses(run, with_data, hypotheses):
    result = run(with_data([0], [], [], [], model={"family": "bernoulli", "hypotheses": hypotheses}))
    assert of_agents(result, "estimate") == [0.2, None, None, None]
    assert result.summary["metrics"]["share_right"] == 0.25 and "3 cannot decide" in result.verdict


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "crash", "agents": ["0"], "at": "1h"},
        {"kind": "loss", "rate": 0.1, "at": 41},
        {"kind": "biased", "agents": ["0"], "offset": 1, "at": 41},
    ],
)
def test_a_fault_that_never_happened_fails_every_expectation(run, fault):
    result = run(sensors(faults=[fault], expect=LOOSE))
    assert (doubts(result), result.exit_status) == (["fault_missed"], 1)


def test_a_fault_that_has_nothing_to_do_fails_none(run):
    assert (
        run(sensors(faults=[{"kind": "loss", "rate": 0}, {"kind": "churn", "rate": 1e-9}], expect=LOOSE)).exit_status
        == 0
    )


def test_a_grid_that_the_truth_or_the_data_lie_beyond_fails_every_expectation(run, with_data):
    model = GAUSSIAN | {"grid": {"low": -1, "high": 0}}
    drawn = run(sensors(model=model, observations={"truth": 3}, expect=LOOSE))
    assert (drawn.summary["metrics"]["target"], drawn.summary["metrics"]["coverage"]) == (3, 0)
    assert doubts(drawn) == doubts(run(with_data([-4, -5], [-6, -4], model=model, expect=LOOSE))) == ["grid_edge"]
    assert not doubts(run(with_data([-1.2, -0.9], [-1.3, -1], model=model, expect=LOOSE)))


def test_the_end_of_a_parameters_range_is_not_the_edge_of_a_grid(run, with_data):
    model = {"family": "bernoulli", "grid": {"low": 0, "high": 1}}
    assert run(with_data([0] * 50, [0] * 50, model=model, expect=LOOSE)).exit_status == 0


@pytest.mark.parametrize(("points", "is_coarse"), [(5, True), (500, False)])
def test_a_belief_narrower_than_the_cells_is_pointed_out(run, points, is_coarse):
    result = run(sensors(model=GAUSSIAN | {"grid": {"low": -2, "high": 6, "points": points}}))
    assert ("narrower than the grid's cells of 2" in result.verdict) == is_coarse


def test_means_are_over_the_replicates_that_have_an_estimate(run):
    model = {"family": "bernoulli", "hypotheses": [0, 1]}
    result = run(sensors(2, 3, "path", model=model, observations={"truth": 0.15}, replicates=20))
    last = result.metrics.query("round == 3")
    assert 0 < (empty := last["estimate"].isna().sum()) < 20
    assert result.summary["metrics"]["estimate"] == last["estimate"].mean()
    assert f"In {empty} none has one, so means are over the other {20 - empty}." in result.verdict


def test_a_run_that_ends_before_the_heal_says_who_was_cut_off(run):
    partition = {"kind": "partition", "agents": ["0", "1"], "at": 10, "duration": "1h"}
    verdict = run(sensors(faults=[partition])).verdict
    assert "Still cut off from the others at the end: agents 0, 1." in verdict
    assert "Fault 0 (partition) had not ended when the run did." in verdict and "Recovery" not in verdict


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_recovery_counts_to_the_last_round_above_the_bar(run, engine):
    """Disagreement is under the bar when the partition ends, and crosses it only when a new truth comes."""
    observations = {"truth": 0, "changes": [{"at": 60, "truth": 30, "agents": ["0"]}, {"at": 62, "truth": 0}]}
    partition = {"kind": "partition", "agents": ["0"], "at": 50, "duration": 1}
    result = run(sensors(rounds=120, observations=observations, faults=[partition]), engine)
    disagreement = result.metrics.set_index("round")["disagreement"]
    above = disagreement.loc[51:] > 2 * disagreement.loc[40:49].max()
    assert not above[51] and result.summary["metrics"]["recovery_rounds"] == above[above].index[-1] + 2 - 51


def test_a_later_fault_does_not_count_against_an_earlier_ones_recovery(run):
    first, second = ({"kind": "partition", "agents": ["0"], "at": at, "duration": at} for at in (20, 120))
    one, both = (run(sensors(rounds=300, faults=faults)).summary["faults"] for faults in ([first], [first, second]))
    assert both[0]["recovery_rounds"] == one[0]["recovery_rounds"] < 20 and both[1]["recovery_rounds"] > 1


def test_a_liar_is_left_out_from_the_round_in_which_it_really_began(run):
    scenario = sensors(3, 40, model=GAUSSIAN, observations={"truth": {"values": [9, 0, 0]}}, timing={"tick": "10ms"})
    result = run(scenario, faults=[{"kind": "lying", "agents": ["0"], "value": 5, "at": "195ms"}])
    began, targets = result.summary["faults"][0]["began_round"], result.metrics["target"]
    assert 20 <= began <= 21 and targets.tolist() == pytest.approx([3] * began + [0] * (41 - began))


@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_the_centralised_target_has_only_the_readings_that_were_made(run, with_data, engine):
    crash = {"kind": "crash", "agents": ["0"], "at": 2}
    result = run(with_data([7, 100, 100], [0] * 3, [0] * 3, rule={"name": "exact"}, faults=[crash]), engine)
    assert result.summary["metrics"]["target"] == pytest.approx(1) == of_agents(result, "estimate")[2]


def test_the_target_weighs_each_truth_by_its_agents_readings(run, with_data):
    scenario = with_data([0] * 9, [10], rule={"name": "exact"})
    assert run(scenario, observations__truth={"values": [0, 10]}).summary["metrics"]["target"] == pytest.approx(1)


def test_each_piece_of_a_graph_has_its_own_target(run, with_data):
    graph = {"file": nx.Graph([(0, 1), (2, 3), (3, 4)]), "component": "all"}
    result = run(with_data([1], [3], [7], [8], [9], graph=graph, rule={"name": "exact"}))
    assert [(each["target"], each["agents"]) for each in result.summary["targets"]] == [(8, 3), (2, 2)]
    assert result.summary["metrics"]["error"] == pytest.approx(0, abs=1e-12)


def test_the_target_on_changing_weighted_links_is_that_of_their_mean_matrix(run, write):
    edges = write("g.csv", "source,target,weight\na,b,5\nb,a,1\na,a,1\nb,b,1\n")
    graph = {"file": edges, "directed": True, "weights": "file", "uptime": 0.5}
    result = run(sensors(graph=graph, model=GAUSSIAN, observations={"truth": {"values": [10, 0]}}), "array")
    to_a, to_b = 0.5 * 5 / 6, 0.5 * 1 / 2
    assert result.summary["metrics"]["target"] == pytest.approx(10 * to_a / (to_a + to_b))


def test_only_all_is_100_percent_and_only_none_is_0():
    assert list(map(percent, (1, 0.996, 0.9999, 0.5, 0.004, 0))) == ["100%", "99.6%", "99.99%", "50%", "0.4%", "0%"]


def test_a_number_keeps_the_digits_that_matter():
    assert number(1e9 + 0.1) == "1,000,000,000.1" and number([5e4, 4e-10], 3.0) == "[50,000, 4e-10]"
    assert number(np.pi, 0.002) == "3.1416" and number(2e-18, 0.01) == "0"


def test_recovery_is_no_shorter_for_recording_fewer_rounds(run):
    partition = {"kind": "partition", "agents": list("01234"), "at": 200, "duration": 100}
    scenario = sensors(10, 400, observations={"truth": {"values": [0] * 5 + [4] * 5}}, faults=[partition])
    fine, coarse = (
        run(scenario, "array", record__every=every).summary["metrics"]["recovery_rounds"] for every in (1, 20)
    )
    assert 10 < fine <= coarse <= fine + 20


def test_a_fault_that_begins_with_the_run_makes_the_recovery_unknown(run):
    faults = [
        {"kind": "partition", "agents": ["0"], "duration": 35},
        {"kind": "loss", "rate": 0.1, "at": 9, "duration": 2},
    ]
    result = run(sensors(faults=faults, expect={"recovery": {"max": "1h"}}))
    assert result.exit_status == 1 and "nothing to measure its recovery against" in result.verdict


@pytest.mark.parametrize("fault", [{"kind": "biased", "offset": 5}, {"kind": "lying", "value": 1}])
def test_a_fault_of_an_agent_that_was_dead_by_then_is_missed(run, fault):
    faults = [{"kind": "crash", "agents": ["0"], "at": 5}, fault | {"agents": ["0", "1"], "at": 30}]
    assert doubts(run(sensors(faults=faults, expect=LOOSE))) == ["fault_missed"]


@pytest.mark.parametrize("engine", ["simulated", "array"])
@pytest.mark.parametrize(("duration", "expected"), [(9, ["fault_missed"]), (10, [])])
def test_a_bias_that_ends_before_its_agent_joins_is_missed(run, engine, duration, expected):
    bias = {"kind": "biased", "agents": ["0"], "offset": 5, "at": 1, "duration": duration}
    faults = [{"kind": "join", "agents": ["0"], "at": 10}, bias]
    assert doubts(run(sensors(faults=faults, expect=LOOSE), engine)) == expected


def test_a_vector_is_named_by_its_parts(run):
    result = run(sensors(model={"family": "regression"}, observations={"truth": [1.0, 2.0]}))
    assert "Their estimate of [intercept, x] is [" in result.verdict


def test_an_agent_that_no_longer_hears_anyone_is_cut_off(run):
    cut = {"kind": "loss", "rate": 1, "links": [["2", "0"]], "at": 5}
    result = run(sensors(graph={"kind": "cycle", "n": 3, "directed": True}, faults=[cut]))
    assert result.summary["links"]["cut_off_at_end"] == ["0"]


def test_a_second_join_is_refused(run):
    with pytest.raises(beliefwire.InputError, match="agent '0' joins twice"):
        run(sensors(faults=[{"kind": "join", "agents": ["0"], "at": at} for at in (5, 30)]))


@pytest.mark.parametrize("replicates", [1, 3])
@pytest.mark.parametrize("engine", ["simulated", "array"])
def test_a_liars_own_readings_do_not_set_the_target(run, with_data, engine, replicates):
    liar = {"kind": "lying", "agents": ["0"], "value": 5}
    metrics = run(with_data([10] * 40, [0] * 40, faults=[liar], replicates=replicates), engine).summary["metrics"]
    assert (metrics["target"], metrics["error"]) == (0, pytest.approx(5, abs=0.01))


def test_the_grid_is_checked_against_each_pieces_data(run, with_data):
    graph, model = {"file": nx.Graph([(0, 1), (2, 3)]), "component": "all"}, GAUSSIAN | {"grid": {"low": -1, "high": 1}}
    assert doubts(run(with_data([5], [5], [-5], [-5], graph=graph, model=model, expect=LOOSE))) == ["grid_edge"]


def test_another_agents_change_of_truth_leaves_a_dead_agent_in_the_target(run):
    observations = {"truth": {"values": [8, 0, 0]}, "changes": [{"at": 38, "truth": 0, "agents": ["1"]}]}
    crash = {"kind": "crash", "agents": ["0"], "at": 21}
    result = run(sensors(3, model=GAUSSIAN, observations=observations, faults=[crash]))
    assert result.summary["metrics"]["target"] == pytest.approx(8 * 20 / 100)
