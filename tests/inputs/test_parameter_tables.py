"""Tables of each agent's parameter under each hypothesis, as people save them."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import final_beliefs
from numpy.testing import assert_allclose, assert_array_equal

import beliefwire

NAMES, SYMBOLS = ["sun", "cloud", "rain"], ["dry", "wet"]
DRY = pd.DataFrame([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9], [0.15, 0.25, 0.35]], columns=NAMES)
WIDE = DRY.rename_axis("agent").reset_index()
LONG = WIDE.melt("agent", var_name="hypothesis", value_name="dry").iloc[::-1]
BOTH = LONG.assign(wet=1 - LONG["dry"])
LONGEST = BOTH.melt(["agent", "hypothesis"], var_name="symbol", value_name="probability").iloc[::-1]


def scenario(parameters, family="bernoulli", **model):
    return {
        "rounds": 5,
        "graph": {"kind": "cycle", "n": 4},
        "model": {"family": family, "hypotheses": NAMES, "parameters": parameters, **model},
        "observations": {"truth": "sun"},
    }


def as_read(scenario, changes=None):
    found = beliefwire.inspect(scenario, changes or {})["first_parameters"]
    return np.array([[own[name] for name in NAMES] for own in found.values()])


def savetxt(**options):
    np.savetxt(text := io.StringIO(), DRY, **options)
    return text.getvalue()


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        (WIDE.iloc[::-1, ::-1].to_csv(index=False), {}),
        (WIDE.to_csv(), {}),
        (DRY.iloc[::-1].to_csv(), {}),
        (DRY.to_csv(index=False), {}),
        (WIDE.to_csv(index=False, sep=";", decimal=","), {}),
        (WIDE.iloc[::-1].rename(columns={"agent": "station"}).to_csv(index=False), {"agent": "station"}),
        (savetxt(), {}),
        (savetxt(header="sun cloud rain"), {}),
        (DRY.T.iloc[::-1, ::-1].to_csv(), {}),
        (DRY.T.rename_axis("hypothesis").to_csv(), {}),
        (LONG.to_csv(index=False), {}),
        (LONG.to_csv(), {}),
        (BOTH.rename(columns={"hypothesis": "sky"}).to_csv(), {"hypothesis": "sky", "value": "dry"}),
        (DRY.iloc[::-1], {}),
        (DRY.to_numpy(), {}),
        (LONG, {}),
        (LONG.set_index(["agent", "hypothesis"]), {}),
    ],
    ids=lambda value: "",
)
def test_one_number_under_each_hypothesis(write, table, keys):
    file = write("table.csv", table) if isinstance(table, str) else table
    assert_allclose(as_read(scenario({"file": file, **keys})), DRY)


@pytest.mark.parametrize(
    "table",
    [
        BOTH[["hypothesis", "wet", "dry", "agent"]],
        LONGEST,
        LONGEST.pivot(index=["symbol", "agent"], columns="hypothesis", values="probability").reset_index().iloc[::-1],
    ],
    ids=["a column for each symbol", "a row for each symbol", "a column for each hypothesis"],
)
def test_a_probability_for_each_symbol(write, table):
    found = as_read(scenario({"file": write("table.csv", table.to_csv(index=False))}, "categorical", symbols=SYMBOLS))
    assert_allclose(found, np.stack([DRY, 1 - DRY], axis=-1))


def test_a_table_without_agents_holds_for_all(write):
    file = write("table.csv", ",precision,mean\nrain,3,30\nsun,1,10\ncloud,2,20\n")
    assert as_read(scenario({"file": file}, "gaussian")).tolist() == [[[10, 1], [20, 2], [30, 3]]] * 4


def test_a_table_names_the_hypotheses_and_a_generated_graphs_agents():
    found = beliefwire.inspect(scenario(DRY.set_axis(list("abcd"))), {"model.hypotheses": None})
    assert (found["hypotheses"], found["first_parameters"]["c"]) == (NAMES, {"sun": 0.7, "cloud": 0.8, "rain": 0.9})


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (WIDE.iloc[:3], "no parameters for '3'"),
        (WIDE.assign(agent=[0, 1, 2, 2]), "line 5: '2' has a row already"),
        (pd.concat([WIDE, WIDE[:1].assign(agent=9)]), "'9' is not in the graph"),
        (WIDE.rename(columns={"rain": "rainy"}), "no column 'rain'. Did you mean 'rainy'"),
        (WIDE.assign(rain=[0.1, None, 0.1, 0.1]), "line 3: column 'rain' has no number"),
        (WIDE.assign(rain=[0.1, 0.1, 1.1, 0.1]), r"agent '2' under 'rain'\): 1.1 is not a probability"),
        (WIDE.iloc[::-1].rename(columns={"agent": "station"}), "'station' may name the agents"),
        (LONG.assign(trials=3), "has the columns dry, trials, but the parameter is p"),
        (LONG.iloc[1:], "no row for '3', 'rain'"),
        (DRY.iloc[:3], "3 rows without names"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_table_is_refused(write, table, complaint):
    with pytest.raises(beliefwire.InputError, match=complaint):
        beliefwire.inspect(scenario({"file": write("table.csv", table.to_csv(index=False))}))


def test_a_standard_deviation_is_not_taken_for_a_precision(write):
    with pytest.raises(beliefwire.InputError, match="no column 'precision'"):
        beliefwire.inspect(scenario(LONG.rename(columns={"dry": "mean"}).assign(sd=2), "gaussian"))


@pytest.mark.parametrize("is_file", [True, False])
def test_a_run_keeps_its_table(run, write, tmp_path, is_file):
    file = write("table.csv", WIDE.to_csv(index=False))
    first = run(scenario({"file": file if is_file else DRY}), "array")
    Path(file).unlink()
    moved = shutil.move(first.path, tmp_path / "moved")
    assert_array_equal(final_beliefs(run(moved, "array")), final_beliefs(first))
    next(Path(moved).glob("inputs/parameters/*")).write_text(WIDE.assign(sun=0.5).to_csv(index=False))
    with pytest.raises(beliefwire.InputError, match="has changed since this run was made"):
        run(moved, "array")


def test_the_published_tables_give_the_published_error_probability(public_data):
    published = pd.read_csv(public_data / "hu_error.csv").set_index("round")["error_probability"]
    for truth, last in (("h0", 1000), ("h1", 2000), ("h2", 3000)):
        found = beliefwire.inspect(
            {
                "graph": {"file": public_data / "hu_weights.csv"},
                "model": {"family": "scipy.stats.laplace", "parameters": {"file": public_data / "hu_means.csv"}},
                "observations": {"truth": truth},
                "rule": {"name": "adaptive", "delta": 0.01},
            }
        )
        chance = found["predictions"]["adaptive"]["error_probability"]
        assert chance == pytest.approx(published.loc[last - 100 : last].mean(), abs=3e-4)


@pytest.mark.slow
def test_a_sweep_keeps_its_table(run, write, tmp_path):
    base = scenario({"file": write("table.csv", WIDE.to_csv(index=False))})
    table = beliefwire.sweep(base, {"observations.truth": NAMES}, "array", tmp_path / "sweep", workers=2)
    alone = [run(base, "array", observations__truth=name).summary["metrics"]["share_right"] for name in NAMES]
    assert table["share_right"].tolist() == alone
    assert [path.name for path in tmp_path.glob("sweep/inputs/*/*")] == ["table.csv"]
