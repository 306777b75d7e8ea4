"""Bytes, and the codecs that save them."""

import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose
from scipy import special, stats

import beliefwire
from beliefwire import InputError, RunError
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.scenario.loading import for_other_processes
from beliefwire.deployment.study import Study

HYPOTHESES = np.linspace(-1, 1, 100)
READINGS = np.random.default_rng(0).normal(0.2, 1, (60, 6))
RECORDED = {
    "graph": {"kind": "cycle"},
    "model": {"family": "gaussian-mean", "hypotheses": HYPOTHESES},
    "observations": {"file": READINGS, "layout": "columns"},
}
CODED = [{"bits": 1}, {"bits": 2}, {"bits": 11}, {"threshold": 3}, {"bits": 3, "threshold": 2}]
IN_ROUNDS = [
    {"kind": "crash", "agents": ["1"], "at": 5, "duration": 4},
    {"kind": "partition", "agents": ["3", "4"], "at": 20, "duration": 7},
    {"kind": "join", "agents": ["5"], "at": 3},
    {"kind": "crash", "agents": ["0"], "at": 30, "duration": 2, "restart": "empty"},
    {"kind": "lying", "agents": ["2"], "at": 40, "duration": 5, "value": 1.0},
]
SURPRISES = [
    {"kind": "loss", "rate": 0.3},
    {"kind": "duplicate", "rate": 0.2},
    {"kind": "crash", "agents": ["1"], "at": 5, "duration": "100ms"},
    {"kind": "crash", "agents": ["3"], "at": 20, "duration": "1s"},
    {"kind": "partition", "agents": ["5"], "at": "150ms", "duration": "900ms"},
]


class Halves(beliefwire.Codec):
    def encode(self, rows):
        return rows.clip(-6e4, 6e4).astype(np.float16)

    def decode(self, coded, columns):
        return coded


@pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
def test_the_bytes_of_each_link_agent_and_run_are_counted(run, engine):
    result = run(sensors(4, 300, "star"), engine, expect={"bytes": {"min": 43_200, "max": 43_200}})
    messages, frame = result.summary["messages"], 8 * 3  # Two parameters and a tally.
    assert result.exit_status == 0
    assert list(result.traffic["bytes"]) == [link["bytes"] for link in messages["links"]] == [300 * frame] * 6
    assert of_agents(result, "bytes") == [900 * frame, *[300 * frame] * 3]
    assert 20 < (messages["wire_bytes"] - messages["bytes"]) / messages["wire_messages"] < 40


def test_resends_count_on_the_wire_and_not_as_payload(run):
    clean, lossy = (run(sensors(), faults=faults).summary["messages"] for faults in ([], SURPRISES[:1]))
    assert lossy["bytes"] == clean["bytes"]
    assert lossy["wire_bytes"] > 1.3 * clean["wire_bytes"]


@pytest.mark.parametrize("messages", [*CODED, {"share": "likeliest"}, {"codec": Halves}], ids=str)
@pytest.mark.parametrize(
    "changes", [{"faults": IN_ROUNDS}, {"graph__uptime": 0.7, "rule__name": "adaptive"}], ids=["faults", "changing"]
)
def test_engines_send_the_same_bytes_and_reach_the_same_beliefs(run, messages, changes):
    first, second = (run(RECORDED | {"messages": messages}, engine, **changes) for engine in ("array", "simulated"))
    assert_allclose(final_beliefs(first), final_beliefs(second), atol=1e-9)
    assert of_agents(first, "bytes") == of_agents(second, "bytes")


@pytest.mark.parametrize(
    ("messages", "engine"), [*((each, "simulated") for each in CODED), ({"bits": 2}, "processes")], ids=str
)
def test_the_total_evidence_is_kept_through_loss_duplicates_and_restarts(run, messages, engine):
    result = run(
        RECORDED | {"messages": messages, "faults": SURPRISES}, engine, timing={"tick": "20ms", "patience": "300ms"}
    )
    total = stats.norm.logpdf(READINGS.reshape(-1, 1), HYPOTHESES).sum(axis=0)
    assert result.summary["links"]["give_ups"]
    assert_allclose(special.log_softmax(final_beliefs(result).sum(axis=0)), special.log_softmax(total), atol=1e-9)


@pytest.mark.parametrize("messages", [{"bits": 2}, {"threshold": 2}], ids=str)
def test_counts_are_conserved_and_stay_proper(run, messages):
    scenario = sensors(
        4, 60, model={"family": "multinomial", "trials": 1}, observations={"truth": {"values": np.eye(4)}}
    )
    result = run(scenario | {"messages": messages, "faults": SURPRISES[:3]})
    assert_allclose(final_beliefs(result).sum(axis=0) - 4, 60)
    assert np.stack(result.beliefs["alpha"]).min() > 0


def test_two_bits_send_a_fifteenth_and_err_as_seldom(run):
    scenario = sensors(10, 100, "small-world", replicates=150, record={"every": 100})
    scenario |= {
        "model": {"family": "gaussian-mean", "hypotheses": 5 * HYPOTHESES},
        "observations": {"truth": 5 * HYPOTHESES[50]},
    }
    plain, coded = (run(scenario, "array", messages=messages).summary for messages in ({}, {"bits": 2}))
    assert plain["messages"]["bytes"] > 15 * coded["messages"]["bytes"]
    assert 0.05 < plain["error_interval"][0] < coded["metrics"]["error_probability"] < plain["error_interval"][1]


@pytest.mark.parametrize("sd", [0.01, 1, 30])
@pytest.mark.parametrize(
    ("bits", "kind", "weights"),
    [(1, "complete", "lazy-metropolis"), (1, "star", "lazy-metropolis"), (2, "complete", "uniform")],
)
def test_rounding_errors_never_grow(run, bits, kind, weights, sd):
    scenario = sensors(
        12, 600, model={"family": "gaussian-mean", "sd": sd, "hypotheses": 4 * HYPOTHESES}, observations={"truth": 0}
    )
    scenario |= {"graph": {"kind": kind, "n": 12, "weights": weights}, "record": {"every": 600}}
    plain, coded = (final_beliefs(run(scenario, "array", messages=messages)) for messages in ({}, {"bits": bits}))
    assert np.abs(coded - plain).max() < 2 + 1.5 * np.abs(plain).max() / 600  # That is about one round's evidence.


def test_a_slow_link_carries_coded_beliefs_eight_times_as_fast(run):
    scenario = sensors(4, 20, model={"family": "gaussian-mean", "grid": {"low": 0, "high": 6, "points": 100}})
    scenario["faults"] = [{"kind": "bandwidth", "bytes_per_s": 9600}]
    plain, coded = (run(scenario, messages=messages).summary["timing"]["simulated_s"] for messages in ({}, {"bits": 4}))
    assert plain == pytest.approx(20 * 835 / 9600, rel=0.1)
    assert plain > 7.5 * coded


def test_a_long_silence_is_cheap_and_is_not_taken_for_death(run):
    result = run(RECORDED | {"messages": {"threshold": 1e6}}, timing={"tick": "50ms", "patience": "200ms"})
    assert result.summary["messages"]["bytes"] == 0
    assert "links" not in result.summary
    assert_allclose(final_beliefs(result), final_beliefs(run(RECORDED, rule__name="alone")), atol=1e-9)


def test_an_impossible_hypothesis_gets_through(run):
    scenario = sensors(4, 30, model={"family": "bernoulli", "hypotheses": [0.0, 0.4, 0.6]}, messages={"bits": 2})
    scenario["observations"] = {"truth": {"values": [0.5, 0, 0, 0]}}
    first, second = (final_beliefs(run(scenario, engine)) for engine in ("array", "simulated"))
    assert (first[:, 0] < -1e300).all() and np.isfinite(first[:, 1:]).all()
    assert_allclose(first, second, atol=1e-9)


@pytest.mark.parametrize(
    ("shared", "rate", "misleads"), [("a", 0.163, False), ("b", 0.141, True), ("c", -0.674, False)]
)
def test_partial_sharing_has_its_known_rates(run, shared, rate, misleads):
    model = {
        "family": "categorical",
        "hypotheses": list("abc"),
        "parameters": [[0.5, 0.3, 0.2], [0.45, 0.35, 0.2], [0.1, 0.2, 0.7]],
    }
    scenario = sensors(8, 5000, model=model, observations={"truth": "a"}, messages={"share": shared})
    foreseen = beliefwire.inspect(scenario)["predictions"]["sharing"]
    assert (round(foreseen["rate"], 3), foreseen["misleads"]) == (rate, misleads)
    logs, place = final_beliefs(run(scenario, "array")), "abc".index(shared)
    assert_allclose((logs[:, [place]] - np.delete(logs, place, axis=1)) / 5000, rate, atol=0.015)


def test_a_users_codec_runs_in_processes_and_is_kept_with_the_run(run, write):
    source = "import beliefwire\nclass Short(beliefwire.Codec):\n    def __init__(self, kind): self.kind = kind\n"
    source += "    def encode(self, rows): return rows.astype(self.kind)\n"
    source += "    def decode(self, coded, columns): return coded\n"
    result = run(
        RECORDED | {"messages": {"codec": write("short.py", source) + ":Short", "kind": "f2"}},
        "processes",
        record__trace=True,
    )
    write("short.py", source.replace("return coded", "return coded[:, 1:]"))
    assert result.summary["messages"]["bytes"] == 59 * 12 * (1 + 200 + 8)
    assert beliefwire.debug(result.path, stored=True).matches
    assert_allclose(final_beliefs(run(result.path)), final_beliefs(result), atol=1e-9)
    with pytest.raises(RunError, match=r"decode must return .*short.py, line 5"):
        run(RECORDED | {"messages": {"codec": str(result.path.parent / "short.py:Short"), "kind": "f2"}})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rule.name": "exact"}, "must arrive exactly"),
        ({"rule.name": "push-sum"}, "gives shares away"),
        ({"timing.mode": "free"}, "never resends"),
        ({"model.hypotheses": None}, "differ in scale"),
        ({"messages.bits": 1, "graph.weights": "uniform"}, "half of the weight"),
        ({"messages.bits": 0}, "greater than or equal to 1"),
        ({"messages.bit": 1}, "Did you mean 'bits'"),
        ({"messages.share": 1}, "neither `bits`"),
        ({"messages": {"share": 7}}, "one of model.hypotheses"),
        ({"messages.codec": Halves}, "takes no arguments.* other keys of .*: bits"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        beliefwire.inspect(RECORDED | {"messages": {"bits": 2}}, changes)


def test_counted_bytes_are_what_the_kernel_counts(write, tmp_path):
    """Nothing else uses the loopback of a new network namespace."""
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("this needs a network namespace of its own")
    scenario = write("s.toml", sensors(4, 3000, timing={"transport": "tcp"}))
    command = f"{sys.executable} -m beliefwire run {scenario} --out out --no-report"
    script = f"ip link set lo up && {command} && ip -j -s link show lo"
    output = subprocess.run(
        ["unshare", "--net", "sh", "-c", script], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    kernel, counted = (
        json.loads(output.splitlines()[-1])[0]["stats64"]["tx"],
        beliefwire.load(tmp_path / "out").summary["messages"],
    )
    assert kernel["bytes"] == pytest.approx(
        counted["wire_bytes"] + 35 * counted["wire_messages"] + 52 * kernel["packets"], rel=0.01
    )


@pytest.mark.parametrize("rule", ["gossip", "linear", "arithmetic", "minimum", "adaptive"])
def test_other_rules_come_close_to_their_uncoded_beliefs_on_either_engine(run, rule):
    plain = np.exp(final_beliefs(run(RECORDED, "array", rule__name=rule)))
    for engine in ("array", "simulated"):
        assert_allclose(
            np.exp(final_beliefs(run(RECORDED, engine, rule__name=rule, messages__bits=10))),
            plain,
            atol=2e-3,
        )


def test_large_frames_are_resent_only_to_a_neighbour_that_lacks_them(run):
    scenario = sensors(8, 30, model={"family": "gaussian-mean", "grid": {"low": 0, "high": 6, "points": 1000}})
    scenario["faults"] = [
        {"kind": "loss", "rate": 0.2},
        {"kind": "pause", "agents": ["0"], "at": "5ms", "duration": "1s"},
    ]
    messages = run(scenario, timing={"tick": "1ms", "patience": "5s"}).summary["messages"]
    assert messages["wire_bytes"] < 1.7 * messages["bytes"]  # Each frame takes 1.25 tries.


@pytest.mark.parametrize(("messages", "image"), [({"threshold": 1}, "small"), ({"codec": Halves}, "full")])
def test_a_users_codec_needs_the_full_image(messages, image):
    plan = make_plan(for_other_processes(beliefwire.scenario(sensors(messages=messages))))
    assert Study(plan, "study", 2, "full", "small").host_image == image


def test_a_hunt_without_expectations_needs_code_of_the_users(monkeypatch):
    class Began(Exception):
        pass

    def begin(*_):
        raise Began

    monkeypatch.setattr("beliefwire.experiments.hunting.hunt._Worker", begin)
    with pytest.raises(Began):
        beliefwire.hunt(sensors(messages={"codec": Halves}))
