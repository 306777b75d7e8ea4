"""Vectors that stay still, against statsmodels, scipy and grids."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import of_agents
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import beliefwire
from beliefwire import InputError

ENGINES = ("array", "simulated", "processes")
LOSS_AND_CRASH = [{"kind": "loss", "rate": 0.2}, {"kind": "crash", "agents": ["1"], "at": 3, "duration": "200ms"}]


def shared_out(agents, **columns):
    table = pd.DataFrame(columns)
    return table.assign(agent=(np.arange(len(table)) % agents).astype(str))


def fitting(table, family, rule="exact", **model):
    covariates = [name for name in table if name not in ("agent", "y")]
    return {
        "graph": {"kind": "cycle"},
        "model": {"family": family, **model},
        "observations": {"file": table, "value": "y", "covariates": covariates},
        "rule": {"name": rule},
    }


def keys(result, name):
    return np.array([belief[name] for belief in of_agents(result, "belief")], dtype=float)


def all_equal(found, expected, **tolerance):
    assert_allclose(found, np.broadcast_to(expected, found.shape), **tolerance)


def linear_data(rows=60, agents=5):
    rng = np.random.default_rng(1)
    a, b = rng.normal(3, 2, rows), rng.normal(size=rows)
    return shared_out(agents, y=1 + 2 * a - b + rng.normal(0, 0.5, rows), a=a, b=b)


def logistic_data(rows=600, agents=12, count=9):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(rows, count)) + np.arange(count)
    y = rng.random(rows) < special.expit((x - np.arange(count)) @ rng.normal(0, 0.6, count) + 0.3)
    return shared_out(agents, y=y.astype(int), **{f"x{k}": x[:, k] for k in range(count)})


def design(table):
    return sm.add_constant(table.drop(columns=["agent", "y"]))


@pytest.mark.parametrize("engine", ENGINES)
def test_unknown_noise_gives_least_squares_with_its_standard_errors(run, engine):
    table = linear_data()
    result = run(fitting(table, "regression", sd="unknown"), engine, faults=[] if engine == "array" else LOSS_AND_CRASH)
    fit = sm.OLS(table.y, design(table)).fit()
    all_equal(keys(result, "mean"), fit.params, rtol=1e-11)
    all_equal(keys(result, "covariance"), fit.cov_params(), rtol=1e-9)
    all_equal(keys(result, "noise_sd"), np.sqrt(fit.scale), rtol=1e-11)
    assert result.summary["parameter"] == ["intercept", "a", "b"]
    assert "contradict" not in result.verdict


def test_each_agents_noise_and_a_prior_are_weighed_in(run):
    table, sds, mean, sd = linear_data(), np.array([0.5, 1, 2, 3, 4]), np.array([0, 1, 2]), np.array([1, 0.1, 9])
    result = run(fitting(table, "regression", sd={"values": sds}, prior={"mean": mean, "sd": sd}), "array")
    rows = np.vstack([design(table), np.eye(3)])
    fit = sm.WLS([*table.y, *mean], rows, np.append(sds[table.agent.astype(int)], sd) ** -2).fit()
    all_equal(keys(result, "mean"), fit.params, rtol=1e-11)
    all_equal(keys(result, "covariance"), fit.normalized_cov_params, rtol=1e-9)


def test_a_prior_beside_unknown_noise_is_in_the_coefficients_units(run):
    table = linear_data(400).assign(y=lambda table: 100 * table.y)
    prior = {"mean": [0, 0, 0], "sd": [1e3, 1e3, 3]}
    result = run(fitting(table, "regression", sd="unknown", prior=prior), "array")
    x, precision = design(table).to_numpy(), np.diag(np.array(prior["sd"], float) ** -2)
    noises, means, logs = np.geomspace(30, 200, 400), [], []
    for noise in noises:
        information, h = precision + x.T @ x / noise**2, x.T @ table.y / noise**2
        means.append(np.linalg.solve(information, h))
        fit = table.y @ table.y / noise**2 - h @ means[-1] + np.linalg.slogdet(information)[1]
        logs.append(-len(x) * np.log(noise) - fit / 2)
    assert (np.abs(keys(result, "mean") - special.softmax(logs) @ means) < 0.1 * keys(result, "sd")).all()


@pytest.mark.parametrize("intercept", [True, False])
def test_a_unix_time_loses_nothing(run, intercept):
    rng, seconds = np.random.default_rng(3), np.arange(200.0)
    y = 4e8 + 1000 * seconds + rng.normal(0, 0.01, 200)
    table = shared_out(4, y=y, **({} if intercept else {"one": 1.0}), time=1.7e9 + seconds)
    result = run(fitting(table, "regression", sd="unknown", intercept=intercept), "array")
    fit = sm.OLS(y - 4e8, sm.add_constant(seconds)).fit()
    all_equal(keys(result, "mean")[:, 1], fit.params[1], rtol=1e-12 if intercept else 1e-8)
    all_equal(keys(result, "sd")[:, 1], fit.bse[1], rtol=1e-5 if intercept else 1e-2)


@pytest.mark.parametrize(
    ("name", "certified", "digits"),
    [
        ("norris", [-0.262323073774029, 1.00211681802045, 0.232818234301152, 4.29796848199937e-4], 9),
        ("pontius", [6.73565789473684e-4, 7.32059160401003e-7, -3.16081871345029e-15], 9),
    ],
)
def test_nists_certified_values_on_processes_under_faults(run, public_data, name, certified, digits):
    table = pd.read_csv(public_data / f"nist_{name}.csv")
    table = shared_out(6, **table, **({"square": table.x**2} if name == "pontius" else {}))
    result = run(fitting(table, "regression", sd="unknown"), "processes", faults=LOSS_AND_CRASH)
    all_equal(np.hstack([keys(result, "mean"), keys(result, "sd")])[:, : len(certified)], certified, rtol=10.0**-digits)


def test_an_agent_learns_the_coefficients_that_it_is_blind_to(run):
    scenario = {
        "rounds": 400,
        "graph": {"kind": "cycle", "n": 3},
        "model": {"family": "regression", "intercept": False},
        "observations": {"truth": [1, -2, 3], "covariate_sd": {"values": np.eye(3)}},
    }
    together, alone = run(scenario, "array"), run(scenario, "array", rule__name="alone")
    assert (np.abs(keys(together, "mean") - [1, -2, 3]) < 3 * keys(together, "sd")).all()
    all_equal(keys(together, "sd"), np.sqrt(3 / 400), rtol=0.2)
    assert np.isnan(keys(alone, "mean")).all()


def test_a_vector_may_have_gaps_and_lie_far_from_zero(run):
    table = shared_out(2, east=1e9 + np.array([1, 2, np.nan, 6]), north=[np.nan, 5, 7, np.nan])
    scenario = fitting(table, "gaussian-vector", sd=[1, 2]) | {
        "observations": {"file": table, "value": ["east", "north"]}
    }
    result = run(scenario, "array")
    all_equal(keys(result, "mean"), [1e9 + 3, 6], rtol=1e-15)
    all_equal(keys(result, "sd"), [3**-0.5, 2**0.5])


def test_a_reading_without_its_covariate_is_skipped_with_a_note(run):
    table = linear_data()
    table.loc[3, "a"], table.loc[5, "y"] = np.nan, np.nan
    result, whole = run(fitting(table, "regression"), "array"), table.dropna()
    all_equal(keys(result, "mean"), sm.OLS(whole.y, design(whole)).fit().params)
    assert any("1 reading(s) that lack a covariate" in note for note in result.summary["notes"])


@pytest.mark.parametrize(
    ("engine", "changes"),
    [
        ("array", {}),
        ("simulated", {"rule__method": "tree"}),
        ("simulated", {"timing__mode": "free"}),
        ("processes", {"faults": LOSS_AND_CRASH}),
    ],
    ids=["array", "tree", "free", "processes"],
)
def test_logistic_regression_is_the_pooled_fit(run, engine, changes):
    table = logistic_data()
    result, fit = run(fitting(table, "logistic"), engine, **changes), sm.Logit(table.y, design(table)).fit(disp=0)
    assert (np.abs(keys(result, "mean") - fit.params.to_numpy()) < 1e-5 * fit.bse.to_numpy()).all()
    all_equal(keys(result, "sd"), fit.bse, rtol=1e-5)
    assert_allclose(result.summary["centralised"]["estimate"], fit.params, rtol=1e-6)
    assert result.summary["expansions"]["settled"]


@pytest.mark.parametrize("rule", ["geometric", "push-sum"])
def test_averaging_rules_reach_the_pooled_logistic_fit_too(run, rule):
    table = logistic_data(300, 4, 3)
    result, fit = (
        run(fitting(table, "logistic", rule), "array", rounds=300),
        sm.Logit(table.y, design(table)).fit(disp=0),
    )
    all_equal(keys(result, "mean"), fit.params, rtol=1e-4)
    all_equal(keys(result, "sd"), 2 * fit.bse, rtol=1e-4)


def test_expansions_that_have_not_settled_are_told_and_meet_no_expectation(run):
    table = logistic_data().assign(time=1)
    scenario = fitting(table.drop(columns="time"), "logistic") | {"rounds": 3, "expect": {"error": {"max": 1e3}}}
    result = run(scenario, "array", graph__kind="complete", observations__file=table, observations__round="time")
    assert "have not settled" in result.verdict
    assert result.exit_status == 1


@pytest.mark.parametrize("kind", ["complete", "one-group", "outlier", "prior"])
def test_logistic_data_without_a_finite_fit_are_told_and_meet_no_expectation(run, kind):
    table = logistic_data(120, 4, 2)
    first, second = design(table).columns[-2:]
    if kind == "one-group":  # Everyone in a group says yes.
        table[second] = (table.y * (table.index % 3 == 0)).astype(float)
    elif kind == "outlier":  # Its log-odds are very unsure, though the fit exists.
        table.loc[0, [first, "y"]] = 1e5, float(table[first].corr(table.y) > 0)
    else:
        table["y"] = (table[first] > table[first].median()).astype(float)
    prior = {"model__prior": {"sd": 1e3}} if kind == "prior" else {}
    result = run(fitting(table, "logistic") | {"expect": {"error": {"max": 1e9}}}, "array", **prior)
    is_separated = kind in ("complete", "one-group")
    assert ("separate the 0s from the 1s" in result.verdict) == is_separated
    assert result.exit_status == is_separated


SENSORS = np.column_stack([np.linspace(0, 14, 8), [0, 0.02, -0.01, 0.03, 0, -0.02, 0.01, 0]])


def ranges(seed=4):
    distances = np.tile(np.linalg.norm(SENSORS - [6, 4], axis=1), 20)
    return shared_out(8, y=distances + np.random.default_rng(seed).normal(0, 0.2, 160))


def ranging(table, **model):
    scenario = fitting(table, "range", sd=0.2, position={"values": SENSORS}, **model)
    return scenario | {"observations": {"file": table, "value": "y"}}


@pytest.mark.parametrize("prior", [{}, {"mean": [7, 0], "sd": 10}])
def test_two_modes_have_the_weights_of_a_fine_grid(run, prior):
    table = ranges()
    result = run(ranging(table, prior=prior), "array")
    east, north = np.meshgrid(np.linspace(5.5, 6.5, 201), np.linspace(-5, 5, 2001))
    logs = -((east - 7) ** 2 + north**2) / 200 * bool(prior)
    for (x, y), own in zip(SENSORS, table.y.to_numpy().reshape(-1, 8).T, strict=True):
        logs = logs - len(own) * (np.hypot(east - x, north - y) - own.mean()) ** 2 / (2 * 0.2**2)
    above = special.softmax(logs)[north > 0].sum()
    assert 0.05 < above < 0.95
    all_equal((keys(result, "weights") * (keys(result, "means")[..., 1] > 0)).sum(axis=1), above, atol=0.002)
    assert "The belief has 2 modes" in result.verdict


def test_a_mode_that_one_component_misses_is_told(run):
    result = run(
        ranging(ranges(), components=1, prior={"mean": [7, 2], "sd": 10}), "array", expect={"error": {"max": 99}}
    )
    assert "The agents have missed" in result.verdict
    assert result.exit_status == 1


def student(y, theta, x, scale):
    return -2.5 * np.log1p(((y - theta[0] - theta[1] * x) / scale) ** 2 / 4)


def test_a_users_smooth_likelihood_gives_the_peak_and_its_curvature(run):
    rng = np.random.default_rng(5)
    x = rng.normal(size=120)
    table = shared_out(6, y=1 + 2 * x + 0.5 * rng.standard_t(4, 120), x=x)
    result = run(fitting(table, student, known={"scale": 0.5}, prior={"mean": [0, 0], "sd": 10}), "array")

    def cost(theta):
        return -stats.t(4, theta[0] + theta[1] * x, 0.5).logpdf(table.y).sum() + theta @ theta / 200

    best = optimize.minimize(cost, [1, 2], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-13}).x
    all_equal(keys(result, "mean"), best, atol=1e-6)
    all_equal(keys(result, "covariance"), np.linalg.inv(sm.tools.numdiff.approx_hess(best, cost)), atol=1e-6)


def two_gauges(y, theta, gain):
    return -((y[0] - gain * theta) ** 2 + (y[1] + theta) ** 2) / 2


def draw_two_gauges(rng, theta, gain):
    return rng.normal(gain * theta), rng.normal(-theta)


def test_a_users_likelihood_takes_several_values_and_covariates_over_hypotheses(run):
    table, hypotheses = shared_out(2, a=[1, 2, 0.5], b=[0, -1, -2], gain=[1, 2, 3]), np.array([0.0, 0.5, 1.0])
    scenario = fitting(table, two_gauges, hypotheses=hypotheses)
    observations = {"value": ["a", "b"], "covariates": ["gain"]}
    result = run(scenario | {"observations": observations | {"file": table}}, "array")
    logs = [(stats.norm(table.gain * h).logpdf(table.a) + stats.norm(-h).logpdf(table.b)).sum() for h in hypotheses]
    all_equal(keys(result, "log_probabilities"), special.log_softmax(logs))
    drawing = observations | {"truth": 0.5, "covariate_mean": 2, "covariate_sd": 0}
    drawn = run(scenario | {"observations": drawing}, "array", graph__n=2, model__draw=draw_two_gauges, rounds=2000)
    assert_allclose(np.diff(keys(drawn, "log_probabilities")[0]) / 4000, [0.625, -0.625], rtol=0.1)
    assert drawn.predictions["learning"]["rate"] == pytest.approx(1.25, rel=0.02)


@pytest.mark.parametrize("family", ["regression", "logistic", "range", "gaussian-vector"])
@pytest.mark.parametrize("rule", ["geometric", "adaptive", "exact", "gossip", "push-sum", "alone"])
def test_engines_agree_on_every_vector_family_under_faults(run, family, rule):
    scenario = {
        "rounds": 25,
        "graph": {"kind": "grid", "n": 4},
        "model": {
            "family": family,
            "prior": {"mean": [0.4, 0.7], "sd": 1},
        },
        "observations": {"truth": [0.5, 2.0]},
        "rule": {"name": rule},
        "faults": [
            {"kind": "crash", "agents": ["1"], "at": 4, "duration": 3},
            {"kind": "crash", "agents": ["2"], "at": 9, "duration": 2, "restart": "empty"},
            {"kind": "lying", "agents": ["3"], "at": 12, "duration": 2, "value": [1, 1], "strength": 1},
        ],
    }
    assert_allclose(*(keys(run(scenario, engine), "mean") for engine in ENGINES[:2]), rtol=1e-5, equal_nan=False)


def test_credible_intervals_cover_the_truth_as_often_as_they_claim(run):
    scenario = {
        "rounds": 2,
        "replicates": 3000,
        "graph": {"kind": "complete", "n": 3},
        "model": {"family": "regression", "sd": "unknown", "noise_sd": 3},
        "observations": {"truth": [1, -2]},
        "rule": {"name": "exact"},
    }
    assert run(scenario, "array").summary["metrics"]["coverage"] == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(
    "model",
    [
        {"family": "gaussian-mean"},
        {"family": "gaussian"},
        {"family": "poisson"},
        {"family": "gaussian-vector"},
        {"family": "regression", "sd": "unknown"},
        {"family": "gaussian-mean", "hypotheses": [20, 30, 122]},
        {"family": "gaussian-mean", "motion": {"kind": "random-walk", "noise": 0.1}},
        {"family": "gaussian-mean", "hypotheses": [20, 21, 122], "motion": {"matrix": np.eye(3) * 0.97 + 0.01}},
    ],
    ids=str,
)
def test_the_verdict_names_a_stuck_sensor_and_no_other(run, model):
    rng = np.random.default_rng(6)
    table = shared_out(11, value=rng.poisson(20, 330) if model["family"] == "poisson" else rng.normal(20, 1, 330))
    scenario = {"graph": {"kind": "cycle"}, "model": model, "observations": {"file": table}, "rule": {"name": "exact"}}
    assert "contradict" not in run(scenario, "array").verdict
    table.loc[table.agent == "7", "value"] = 122
    result = run(scenario, "array")
    assert result.summary["contradicted"]["agents"] == ["7"]
    assert "contradicted by the own readings of agent 7." in result.verdict


def test_the_verdict_names_a_range_sensor_that_reads_too_far(run):
    table = ranges()
    table.loc[table.agent == "3", "y"] += 2
    assert run(ranging(table), "array").summary["contradicted"]["agents"] == ["3"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model.prior": {"mean": [0, 0], "sd": 1}}, "2 numbers for the 3 parts"),
        ({"model.prior": {"mean": 0}}, "either `sd` or `covariance`"),
        ({"model.prior": {"covariance": -np.eye(3)}}, "positive definite"),
        ({"model.sd": 0}, "above 0"),
        ({"model.sd": [1, 2]}, "expected one number"),
        ({"model.trials": 2}, "no meaning"),
        ({"model.components": 2}, "no meaning"),
        ({"model.family": "poisson"}, "covariates has no meaning"),
        ({"model.family": "logistic"}, "must be 0 or 1"),
        ({"model.family": "range"}, "rough `mean`"),
        ({"model.family": "range", "observations.covariates": None}, "where each sensor is"),
        ({"model.sd": "unknown", "model.motion": {"kind": "random-walk", "noise": 1}}, "Give the `sd`"),
        ({"observations.covariates": ["a", "y"]}, "listed twice"),
        ({"observations.covariates": ["c"]}, "no column 'c'"),
        ({"rule.window": 3}, "without model.motion"),
    ],
)
def test_bad_vector_models_are_refused_with_the_cause(changes, message):
    with pytest.raises(InputError, match=message):
        beliefwire.inspect(fitting(linear_data(), "regression"), changes)


def test_a_hunt_with_a_built_in_vector_family_needs_expectations():
    with pytest.raises(beliefwire.InputError, match="nothing to check"):
        beliefwire.hunt("regression", "1ms", set={"expect": {}}, workers=1)
