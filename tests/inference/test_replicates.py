"""Replicates that run at once, and the error probabilities that they add up to."""

import gc
import os
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from helpers import sensors
from pandas.testing import assert_frame_equal
from scipy import stats

import beliefwire
from beliefwire import api
from beliefwire.coordinator.engines.batches import Batches, run_batch
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.cohorts import Cohort
from beliefwire.coordinator.recording.directory import Directory
from beliefwire.coordinator.recording.errors import interval

AGENTS = 5
RING = {
    "seed": 3,
    "rounds": 12,
    "graph": {"kind": "cycle", "n": AGENTS},
    "model": {"family": "gaussian-mean", "hypotheses": [0.0, 0.3, 0.6]},
    "observations": {"truth": 0.0},
}
RANDOM = {"graph": {"kind": "erdos-renyi", "n": AGENTS, "p": 0.6}}
CONJUGATE = {"model": {"family": "gaussian-mean"}}
LIAR = {"kind": "lying", "agents": ["1"], "value": 0.6, "at": 3, "duration": 4}
STUBBORN = {"kind": "stubborn", "agents": ["2", "4"], "at": 4}
OUTAGES = [
    {"kind": "crash", "agents": ["0"], "at": 3, "duration": 2, "restart": "empty"},
    {"kind": "crash", "agents": ["2"], "at": 9},
    {"kind": "join", "agents": ["3"], "at": 4},
    {"kind": "partition", "agents": ["4"], "at": 5, "duration": 2},
]
TABLES = {"values": [[[0.5, 0.5], [0.5 + 0.1 * k, 0.5 - 0.1 * k]] for k in range(AGENTS)]}
CASES = {
    "plain": {},
    "tables": {
        "model": {"family": "categorical", "hypotheses": ["a", "b"], "parameters": TABLES},
        "observations": {"truth": "a", "changes": [{"at": 6, "truth": "b", "agents": ["1"]}]},
    },
    "scipy": {"model": {"family": "scipy.stats.laplace", "hypotheses": [0.0, 0.3]}, "rule": {"name": "adaptive"}},
    "grid": {"model": {"family": "gaussian-mean", "grid": {"low": 0.5, "high": 2, "points": 9}}},
    "misconduct": {"faults": [LIAR, STUBBORN]},
    "misconduct-exact": {"faults": [LIAR, STUBBORN], "rule": {"name": "exact"}},
    "misconduct-minimum": {"faults": [LIAR, STUBBORN], "rule": {"name": "minimum"}},
    "random-liar": {"faults": [{"kind": "lying", "count": 1, "value": 0.6}]},
    "outages": {**CONJUGATE, "faults": OUTAGES},
    "outages-exact": {**CONJUGATE, "faults": OUTAGES, "rule": {"name": "exact"}},
    "outages-push-sum": {**CONJUGATE, "faults": OUTAGES, "rule": {"name": "push-sum"}},
    "biases": {"faults": [{"kind": "biased", "agents": [n], k: 1.0} for n, k in (("1", "offset"), ("2", "truth"))]},
    "changing-links": {"graph": {**RANDOM["graph"], "uptime": 0.6}},
    "sparse-or-dense": {**CONJUGATE, "graph": {"kind": "erdos-renyi", "n": 30, "p": 0.121}},
    "sparse": {**CONJUGATE, "graph": {"kind": "cycle", "n": 30}, "faults": [LIAR]},
    "gossip": {"rule": {"name": "gossip"}},
    "random-options": {"rule": {"name": "adaptive", "delta": {"uniform": [0.1, 0.5]}}},
    "random-graph": {**RANDOM, "faults": [LIAR]},
    "random-graph-outages": {**RANDOM, **CONJUGATE, "faults": OUTAGES},
    "random-influence": sensors(AGENTS, 12, graph={**RANDOM["graph"], "directed": True}),
    "random-size": {"graph": {"kind": "erdos-renyi", "n": AGENTS, "p": 0.4, "component": "largest"}},
    "random-pieces": {"graph": {"kind": "erdos-renyi", "n": AGENTS, "p": 0.4, "component": "all"}},
    "communities": {
        "graph": {"kind": "sbm", "sizes": [3, 3], "p": [[0.9, 0.3], [0.3, 0.9]]},
        "observations": {"truth": {"attribute": "community", "map": {"0": 0.0, "1": 0.6}}},
    },
    "data": {
        **RANDOM,
        "observations": {"file": pd.DataFrame({"agent": list("0120340"), "value": np.linspace(-1, 2, 7)})},
    },
}


def same(first, second):
    frames = (
        frame.drop(columns=["time_s", "wire_bytes"], errors="ignore").reset_index(drop=True)
        for frame in (first, second)
    )
    assert_frame_equal(*frames, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("case", CASES)
def test_replicates_at_once_have_the_numbers_that_each_has_alone(run, case, monkeypatch):
    """The first is always run alone. The next three are recorded in full, and the last three are not."""
    scenario = RING | CASES[case] | {"replicates": 7, "record": {"replicates": 4}}
    alone, run_alone = [], Batches.run_alone
    monkeypatch.setattr(Batches, "run_alone", lambda self, number: (alone.append(number), run_alone(self, number)))
    together, singly = run(scenario, "array"), run(scenario, "simulated", record__replicates=7)
    assert alone == [0, *range(7)]
    clocked = ["recovery", "recovery_rounds"]
    same(together.replicates.drop(columns=clocked), singly.replicates.drop(columns=clocked))
    same(together.metrics, singly.metrics.query("replicate < 4"))
    same(together.beliefs.query("replicate < 4"), singly.beliefs.query("replicate < 4"))
    same(*(result.final.query("round == 12") for result in (together, singly)))
    for table in ("errors", "network_errors"):
        same(getattr(together, table), getattr(singly, table))
    for key in ("doubts", "favoured"):
        assert together.summary.get(key) == pytest.approx(singly.summary.get(key))
    for name, metrics in singly.summary.get("communities", {}).items():
        assert together.summary["communities"][name] == pytest.approx(metrics)
    last = run(scenario, "array", replicate=6, replicates=1)
    same(together.replicates.tail(1), last.replicates)
    key = "mean" if "mean" in last.final else "log_probabilities"
    ours, own = (np.stack(result.final.query("replicate == 6 and round == 12")[key]) for result in (together, last))
    assert ours == pytest.approx(own, rel=0, abs=0, nan_ok=True)


def test_error_probabilities_count_ties_as_wrong_and_leave_out_liars_and_the_dead(run):
    model = {"family": "bernoulli", "hypotheses": [0.25, 0.75]}
    faults = [LIAR | {"value": 0.25}, {"kind": "crash", "agents": ["3"], "at": 9}]
    result = run(RING, "array", model=model, observations__truth=0.75, rule__name="alone", faults=faults, replicates=60)
    beliefs = result.beliefs.query("not (agent == '1' and 3 <= round < 7)")
    lead = np.diff(np.stack(beliefs["log_probabilities"]))[:, 0]
    assert (np.abs(lead[beliefs["round"] == 2]) < 1e-9).any()
    wrong = beliefs.assign(wrong=lead < 1e-9).groupby(["round", "agent"])["wrong"]
    errors = result.errors.set_index(["round", "agent"])
    assert errors["error_probability"].to_dict() == pytest.approx(wrong.mean().to_dict())
    exact = [stats.binomtest(int(count), 60).proportion_ci() for count in wrong.sum()]
    assert errors[["low", "high"]].to_numpy() == pytest.approx(np.array(exact), abs=1e-8)
    network = wrong.mean().groupby("round").mean()
    assert result.network_errors["error_probability"].tolist() == pytest.approx(network.tolist())
    assert result.summary["metrics"]["error_probability"] == pytest.approx(network[12])


def test_the_error_probability_is_that_of_the_gaussian_log_ratio(run):
    scenario = RING | {"model": {"family": "gaussian-mean", "hypotheses": [0.0, 0.2]}, "replicates": 4000}
    result = run(scenario, "array", expect__error_probability={"max": 0.1})
    matrix = oracle.weights([(k, (k + 1) % AGENTS) for k in range(AGENTS)], "lazy-metropolis", n=AGENTS)
    powers = np.array([np.linalg.matrix_power(matrix, k)[0] for k in range(12)])
    chance = stats.norm.sf(0.1 * powers.sum() / np.sqrt((powers**2).sum()))
    assert result.errors.query("round == 12")["error_probability"].to_numpy() == pytest.approx(chance, abs=0.025)
    low, high = result.summary["error_interval"]
    assert low < chance < high < low + 0.03
    assert result.exit_status == 1
    assert f"(95% interval {low:.3g} to {high:.3g})" in result.verdict
    assert len(result.replicates) == result.final["replicate"].nunique() == 4000
    assert result.metrics["replicate"].nunique() == result.summary["replicate_counts"]["recorded"] <= 1000


@pytest.mark.parametrize("chance", [0.002, 0.02, 0.3])
@pytest.mark.parametrize("together", [0.0, 0.5, 1.0])
def test_the_networks_interval_holds_however_agents_err_together(chance, together):
    rng, shape = np.random.default_rng(0), (4000, 100)
    shares = np.where(rng.random(shape) < together, rng.random(shape) < chance, rng.binomial(20, chance, shape) / 20)
    low, high = interval(100, shares.sum(axis=1), (shares**2).sum(axis=1))
    assert max((chance < low).mean(), (high < chance).mean()) < 0.03


def test_without_errors_the_interval_does_not_count_agents_as_replicates(run):
    summary = run(RING, "array", model__hypotheses=[0.0, 9.0], replicates=50).summary
    assert summary["error_interval"] == pytest.approx([0, 1 - 0.025 ** (1 / 50)])


def test_doubts_are_counted_over_replicates_that_are_not_recorded(run):
    model, data = {"family": "bernoulli", "hypotheses": [0.25, 0.75]}, {"truth": 0.75}
    scenario = RING | {"model": model, "observations": data, "rule": {"name": "alone"}, "replicates": 200}
    tied = run(scenario, "array").final.groupby("replicate")["estimate"].count().lt(AGENTS).sum()
    result = run(scenario, "array", record__replicates=1, expect__error={"max": 9})
    assert 0 < tied == result.summary["doubts"]["no_estimate"]
    assert result.exit_status == 1


def test_without_redraw_every_replicate_has_the_first_graph(run):
    links = [run(RING | RANDOM, "array", replicate=k, graph__redraw=k < 2).links for k in range(3)]
    assert links[2].equals(links[0])
    assert not links[1].equals(links[0])
    together = run(RING | RANDOM, "array", replicates=6, graph__redraw=False)
    same(together.replicates.tail(1), run(RING | RANDOM, "array", replicate=5, graph__redraw=False).replicates)


class Leader(beliefwire.Rule):
    """It finds only the first of the rows that have the leader's name."""

    def update(self, belief, evidence, heard):
        weights = np.ones((len(belief), 1))
        weights[[row for row, name in enumerate(self.agents) if name == "2"][:1]] = 5
        return heard.mean() + weights * evidence


class Plain(beliefwire.Rule):
    most_rows = 0

    def update(self, belief, evidence, heard):
        Plain.most_rows = max(Plain.most_rows, len(belief))
        return heard.mean() + evidence


@pytest.mark.parametrize("rule", [Leader, Plain])
def test_a_users_rule_gets_many_replicates_only_if_it_keeps_them_apart(run, rule):
    scenario = beliefwire.scenario(RING | CONJUGATE, rule=rule, replicates=8)
    same(run(scenario, "array").replicates, run(scenario, "simulated").replicates)
    assert rule is Leader or Plain.most_rows > AGENTS


class Fragile(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        if (evidence[:, 0] > 3.7).any():
            raise ValueError("too far out")
        return heard.mean() + evidence


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failure_keeps_exactly_the_replicates_before_it(run, tmp_path, workers):
    scenario = beliefwire.scenario(RING | CONJUGATE, replicates=900)
    totals = run(scenario, "array", rule__name="alone").beliefs.fillna(0).eval("total = mean * round")
    failing = totals["replicate"][totals.groupby(["replicate", "agent"])["total"].diff() > 3.7].min()
    with pytest.raises(beliefwire.RunError, match="too far out"):
        beliefwire.run(beliefwire.scenario(scenario, rule=Fragile), "array", tmp_path / "out", workers=workers)
    result = beliefwire.load(tmp_path / "out")
    assert failing > 3
    assert result.replicates["status"].tolist() == ["finished"] * failing + ["failed"]


@pytest.mark.parametrize("case", ["plain", "misconduct", "outages", "random-liar"])
def test_a_batch_frees_its_observations_without_the_garbage_collector(case):
    plan = api.prepare(beliefwire.scenario(RING | CASES[case], replicates=20), "array", None)
    gc.collect()
    before = {id(each) for each in gc.get_objects() if type(each) is Cohort}
    gc.disable()
    try:
        harvest = run_batch(plan, "array", False, range(1, 20))
        kept = [each for each in gc.get_objects() if type(each) is Cohort and id(each) not in before]
    finally:
        gc.enable()
    assert (harvest.totals.finished, kept) == (19, [])


class Witness(beliefwire.Rule):
    def __init__(self, folder):
        Path(folder, str(os.getpid())).touch()

    def update(self, belief, evidence, heard):
        return heard.mean() + evidence


@pytest.mark.parametrize("engine", ["array", "simulated"])
def test_workers_change_no_number(tmp_path, engine):
    (tmp_path / "pids").mkdir()
    scenario = beliefwire.scenario(RING, rule={"name": Witness, "folder": str(tmp_path / "pids")}, replicates=12)
    one, two = (beliefwire.run(scenario, engine, tmp_path / str(count), workers=count) for count in (1, 2))
    assert len(list((tmp_path / "pids").iterdir())) > 1
    for table in ("replicates", "errors", "metrics", "beliefs"):
        assert_frame_equal(getattr(one, table), getattr(two, table), check_exact=True)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupt_keeps_the_replicates_that_are_done(tmp_path, workers):
    class Impatient(Watcher):
        def progress(self, replicate, share):
            self.interrupted |= replicate > 1500

    plan = api.prepare(beliefwire.scenario(RING, replicates=1_000_000), "array", None)
    result, _ = api.carry_out(plan, "array", Directory(tmp_path / "out"), Impatient(), workers=workers)
    done = result.summary["replicate_counts"]["finished"]
    assert (result.status, len(result.replicates), set(result.errors["replicates"])) == ("interrupted", done, {done})
    assert 1500 < done < 1_000_000
    assert result.summary["metrics"]["error"] == pytest.approx(result.replicates["error"].mean())
    assert f"{done:,} of 1,000,000 replicates" in result.verdict


@pytest.mark.slow
def test_the_curve_of_hu_and_others_is_reproduced(run, public_data):
    """The authors' curve is of a million runs. Ties decide its first round."""
    changes = [{"at": 1001, "truth": "h1"}, {"at": 2001, "truth": "h2"}]
    scenario = {
        "rounds": 3000,
        "replicates": 20_000,
        "graph": {"file": str(public_data / "hu_weights.csv")},
        "model": {"family": "scipy.stats.laplace", "parameters": {"file": str(public_data / "hu_means.csv")}},
        "observations": {"truth": "h0", "changes": changes},
        "rule": {"name": "adaptive", "delta": 0.01},
    }
    ours = run(scenario, "array").network_errors.set_index("round").loc[2:]
    theirs = pd.read_csv(public_data / "hu_error.csv", index_col="round")["error_probability"][ours.index]
    deviations = (ours["error_probability"] - theirs) / ((ours["high"] - ours["low"]) / 3.92)
    assert len(ours) == 500
    assert deviations.abs().max() < 4.5
    assert (deviations**2).mean() < 2
