"""Random streams, options per agent and `reduce`'s own rows, and the built-in rules that rest on them."""

import numpy as np
import pytest
from helpers import final_beliefs, of_agents, sensors
from numpy.testing import assert_allclose, assert_array_equal
from oracle import AGENTS, ARCS, EDGES, Case, normalised, weights
from scipy import stats
from scipy.special import softmax

import beliefwire

ENGINES = pytest.mark.parametrize("engine", ["array", "simulated", "processes"])
DELTAS, GAINS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5]), np.array([1.0, 0.2, 2.0, 0.5, 0.7, 1.5])
RULES = """import numpy as np
import beliefwire
class Draws(beliefwire.Rule):
    def start(self, prior):
        self.first = self.random()
    def send(self, belief, evidence):
        self.sent = self.random()
        return belief
    def update(self, belief, evidence, heard):
        return np.hstack([0 * self.sent, self.sent, self.random(), self.normal(), self.random(shared=True), self.first])
class Bounded(beliefwire.Rule):
    per_agent = ("reach",)
    def __init__(self, reach=1.0):
        self.reach = reach[:, :1]
    def update(self, belief, evidence, heard):
        def pull(values, weights, own, reach):
            return (weights * (values - own).clip(-reach, reach)).sum(axis=1)
        return belief + heard.reduce(pull, 0.0, own=(heard.own, self.reach)) + evidence
class Older(beliefwire.Rule):
    def __init__(self, table):
        self.random = table["values"][1]
    def update(self, belief, evidence, heard):
        return belief + self.random * evidence
"""


def logs(result):
    """[replicate, round, agent, hypothesis], without the prior."""
    table = result.beliefs.query("round > 0").sort_values(["replicate", "round"], kind="stable")
    return np.stack(table["log_probabilities"]).reshape(table["replicate"].nunique(), table["round"].max(), AGENTS, -1)


@pytest.fixture
def draws(run, write):
    """[replicate, round, agent, draw]: own in `send`, own and normal in `update`, shared, and own in `start`."""
    model = {"family": "gaussian-mean", "hypotheses": list(range(6))}
    scenario = sensors(rounds=12, model=model, rule={"name": write("r.py", RULES) + ":Draws"}, record={"every": 1})

    def drawn(engine="array", **changes):
        found = logs(run(scenario, engine, **changes))
        return found[..., 1:] - found[..., :1]

    return drawn


def recorded(write, edges=EDGES, **graph):
    case = Case("poisson")
    scenario = case.scenario(write, edges, **graph)
    scenario["model"] = {"family": "poisson", "hypotheses": case.hypotheses}
    return scenario | {"seed": 5, "record": {"every": 1}}, case.evidence(case.hypotheses)


def test_streams_have_their_laws_and_are_independent(draws):
    drawn = draws(rounds=600, replicates=2)
    own, shared = drawn[..., :3].copy(), drawn[:, :, :1, 3:4]
    own[..., 2] = stats.norm.cdf(own[..., 2])
    assert_allclose(drawn[..., 3:4], np.broadcast_to(shared, (2, 600, AGENTS, 1)), atol=1e-12)
    series = np.hstack([np.moveaxis(part, 1, 0).reshape(600, -1) for part in (own, shared)])
    assert stats.kstest(series.ravel(), "uniform").pvalue > 0.001
    correlations = np.corrcoef(np.hstack([series[1:], series[:-1]]).T)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 4.5 / 600**0.5


@ENGINES
def test_streams_are_the_same_on_every_engine_whatever_the_faults(draws, engine):
    faults = [{"kind": "crash", "agents": ["1"], "at": 4, "duration": 3, "restart": "empty"}]
    if engine != "array":
        faults += [
            {"kind": "crash", "agents": ["4"], "at": "2500us", "duration": "20ms"},
            {"kind": "loss", "rate": 0.2},
        ]
    faulty, clean = draws(engine, faults=faults), draws()
    assert np.isfinite(faulty).mean() > 0.9
    assert_allclose(np.where(np.isnan(faulty), clean, faulty), clean, atol=1e-12)


def test_streams_follow_the_seed_and_the_replicate_alone(draws):
    several = draws(replicates=3)
    assert_array_equal(draws(replicate=2, observations__truth=0.0)[0], several[2])
    assert not np.isclose(draws(seed=6)[0], several[0]).any()


@ENGINES
def test_reduce_gets_each_agents_own_row_and_option(run, write, engine):
    scenario, evidence = recorded(write)
    rule = {"name": write("r.py", RULES) + ":Bounded", "reach": {"values": GAINS}}
    a, x, reach = weights(EDGES, "lazy-metropolis"), np.zeros((AGENTS, 3)), GAINS[:, None, None]
    for s in evidence:  # The product leaves out log(y!), which is the same for every hypothesis.
        s = s - s[:, 1:2] - 1
        x = x + (a[..., None] * (x[None] - x[:, None]).clip(-reach, reach)).sum(axis=1) + s
    assert_allclose(final_beliefs(run(scenario, engine, rule=rule)), normalised(x), atol=1e-9)


def test_a_rule_that_declares_nothing_gets_its_table_and_keeps_its_names(run, write):
    older = {"name": write("r.py", RULES) + ":Older", "table": {"values": [0, 1]}}
    assert_allclose(final_beliefs(run(sensors(), rule=older)), final_beliefs(run(sensors(), rule__name="alone")))


@ENGINES
@pytest.mark.parametrize("edges", [EDGES, ARCS])
@pytest.mark.parametrize("rule", ["gossip", "arithmetic", "adaptive"])
def test_a_rule_is_its_recursion_through_a_partition_and_a_stubborn_agent(run, write, draws, engine, edges, rule):
    scenario, evidence = recorded(write, edges, weights="uniform")
    options = {"gossip": {"keep": 0.25}, "adaptive": {"delta": {"values": DELTAS}, "gain": {"values": GAINS}}}
    faults = [
        {"kind": "partition", "agents": ["1", "3"], "at": 4, "duration": 3},
        {"kind": "stubborn", "agents": ["5"]},
    ]
    chances, x, apart = draws()[0, :, :, 0], np.zeros((AGENTS, 3)), np.isin(range(AGENTS), [1, 3])
    evidence[:, 5] = 0
    for round_, (s, chance) in enumerate(zip(evidence, chances, strict=True), 1):
        a = weights(edges, "uniform", edges is ARCS) * (1 - np.eye(AGENTS))
        a *= (apart == apart[:, None]) | (round_ not in (4, 5, 6))
        picks = [
            np.searchsorted(row.cumsum(), u) if u < row.sum() else i
            for i, (row, u) in enumerate(zip(a, chance, strict=True))
        ]
        a += np.diag(1 - a.sum(axis=1))
        x = {
            "gossip": 0.25 * (x + s) + 0.75 * (x + s)[picks],
            "arithmetic": np.log(a @ softmax(x + s, axis=1)),
            "adaptive": a @ ((1 - DELTAS[:, None]) * x + GAINS[:, None] * s),
        }[rule]
        x[5] = 0
    result = run(scenario, engine, rule={"name": rule, **options.get(rule, {})}, faults=faults)
    assert_allclose(final_beliefs(result), normalised(x), atol=1e-9)


def test_gossip_claims_no_conservation_and_reports_the_influence_that_agents_had(run):
    faults = [{"kind": "crash", "agents": ["1"], "at": 4, "duration": 3}]
    assert run(sensors(faults=faults)).summary["evidence"]["observed"] == 240
    # Each agent sees only its own category, so the beliefs tell whose evidence they hold.
    own = {"model": {"family": "multinomial", "trials": 1}, "observations": {"truth": {"values": np.eye(6)}}}
    result = run(sensors(faults=faults, **own), rule__name="gossip")
    held = (final_beliefs(result) - 1).sum(axis=0)
    assert np.abs(held - 40).max() > 1 and not result.summary.get("evidence")
    assert_allclose(of_agents(result, "influence"), held / 240)


def two_sided(write, edges=ARCS[:6] + [(4, 5), (5, 0)], **sections):  # noqa: RUF005
    links = write("links.csv", "source,target\n" + "".join(f"{a},{b}\n" for a, b in edges))
    model = {"family": "gaussian-mean", "hypotheses": [0.0, 1.0], "sd": {"values": (1 / GAINS).tolist()}}
    scenario = {"graph": {"file": links, "directed": True}, "model": model, "observations": {"truth": 0.0}}
    return scenario | sections, weights(edges, "uniform", directed=True)


def test_gossip_learns_at_the_predicted_rate_and_arithmetic_more_slowly(run, write):
    scenario, a = two_sided(write, rounds=6000)
    rate = np.linalg.matrix_power(a, 999)[0] @ GAINS**2 / 2
    gossip, arithmetic = (run(scenario, "array", rule__name=name) for name in ("gossip", "arithmetic"))
    assert gossip.predictions["learning"]["rate"] == pytest.approx(rate)
    assert_allclose(-final_beliefs(gossip)[:, 1] / 6000, rate, rtol=0.05)
    assert (-final_beliefs(arithmetic)[:, 1] / 6000 < 0.7 * rate).all()
    assert "slowest" not in arithmetic.predictions["learning"]


def test_gossip_has_no_rate_in_free_time_or_between_two_leaders(write):
    free = two_sided(write, rule={"name": "gossip"}, timing={"mode": "free"})[0]
    assert "slowest" not in beliefwire.inspect(free)["predictions"]["learning"]
    led = two_sided(write, [(0, 1), (1, 2), (2, 3), (3, 4), (5, 4)], rule={"name": "gossip"})[0]
    assert "slowest" not in beliefwire.inspect(led)["predictions"]["learning"]


@pytest.mark.parametrize("gain", [None, 0.7, {"values": GAINS[::-1]}])
def test_the_steady_state_follows_each_agents_delta_and_gain(write, gain):
    rule = {"name": "adaptive", "delta": {"values": DELTAS}} | ({"gain": gain} if gain else {})
    scenario, a = two_sided(write, rule=rule)
    gains = DELTAS if gain is None else GAINS[::-1] if isinstance(gain, dict) else gain
    terms = np.array([np.linalg.matrix_power(a * (1 - DELTAS), t) @ a * gains for t in range(400)])
    mean, variance = terms.sum(axis=0) @ GAINS**2 / 2, (terms**2).sum(axis=0) @ GAINS**2
    state = beliefwire.inspect(scenario)["predictions"]["adaptive"]
    for key, values in {"mean_mu": mean, "error_probability": stats.norm.cdf(-mean / variance**0.5)}.items():
        assert_allclose([agent[key] for agent in state["agents"].values()], values, rtol=1e-5)
    assert "delta0_matrix" not in state


def test_a_drawn_option_is_stored_as_it_was_given(run):
    result = run(sensors(rule={"name": "adaptive", "delta": {"uniform": [0.1, 0.5]}}, replicates=2), "array")
    again = run(result.path / "scenario.toml", replicate=1, replicates=1)
    assert_allclose(again.final["mean"], result.final.query("replicate == 1")["mean"])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"name": "adaptive", "delta": {"values": [0.1, 0.2]}}, "rule.delta: there are 2 values, and 6 are needed"),
        ({"name": "adaptive", "delta": {"values": [0.1] * 5 + [1]}}, "delta must be between 0 and 1"),
        ({"name": "adaptive", "gain": 0}, "gain must be above 0"),
        ({"name": "gossip", "keep": 1}, "keep must be 0 or more, and below 1"),
        ({"name": "arithmetic"}, "needs model.hypotheses"),
    ],
)
def test_bad_options_are_refused(rule, message):
    with pytest.raises(beliefwire.InputError, match=message):
        beliefwire.inspect(sensors(rule=rule))
