"""Well-known files, unedited. The counts are those of their publishers."""

import numpy as np
import pandas as pd
import pytest
from helpers import of_agents, sensors
from numpy.testing import assert_allclose

import beliefwire

GRAPHS = {
    "Abilene.gml": (11, 14, False, {}),
    "Geant2012.gml": (40, 61, False, {}),
    "Geant2012.graphml": (40, 61, False, {}),
    "karate.gml": (34, 78, False, {}),
    "polbooks.gml": (105, 441, False, {}),
    "polblogs.gml": (1490, 19_022, True, {"component": "all"}),
    "dolphins.net": (62, 159, False, {}),
    "soc-dolphins.mtx": (62, 159, False, {}),
    "congress.edgelist": (475, 13_289, True, {"directed": True}),
    "mp_edgelist.csv": (585, 26_833, True, {"directed": True}),
    "grenoble.k7.gz": (50, 477, True, {"directed": True}),
    "LesMiserables.gexf": (77, 254, False, {"weights": "file"}),
    "listcontacts_2009_04_28.txt": (200, 714, False, {"source": 2, "target": 3, "directed": False, "component": "all"}),
    "hospital_contacts.csv": (75, 1139, False, {"round": "time", "every": 3600}),
    "mote_locs.txt": (54, 91, False, {"radius": 6}),
}
WIND = {"layout": "columns", "round": ["Yr", "Mo", "Dy"]}
SENSORS = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)"]
AIR = {"layout": "columns", "columns": SENSORS, "round": ["Date", "Time"], "every": "1h"}
POLLS = {"agent": "Pollster", "value": "Support", "round": "End"}
READINGS = {
    "prussian.csv": (14, 280, 196 / 280, {"agent": "corp", "value": "y", "round": "year"}),
    "EfronMorris.csv": (18, 18, 215 / 18, {"agent": "name", "value": "r"}),
    "intelTemperatureTrain.csv": (50, 7200, 21.59475, {"layout": "rows"}),
    "AirQualityUCI.csv": (5, 44_955, 1070.73, {**AIR, "missing": [-200]}),
    "waterservices_peaks.txt": (1, 20, 7216, {"agent": "site_no", "value": "peak_va", "round": "peak_dt"}),
    "guns-polls.csv": (14, 57, 67.7719, {**POLLS, "repeats": "keep"}),
    "irish_wind.data": (12, 78_857, 10.227884, WIND),
    "suthaharan_multihop.csv": (4, 18_760, None, {"agent": "mote_id", "value": "temperature", "round": "reading"}),
}


def on_data(path, observations, **sections):
    defaults = {"graph": {"kind": "cycle"}, "model": {"family": "gaussian-mean"}}
    return {**defaults, "observations": {"file": str(path), **observations}, **sections}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_load_with_their_true_counts(public_data, name):
    *counts, options = GRAPHS[name]
    found = beliefwire.inspect(sensors(graph={"file": public_data / name, **options}))
    assert [found["agents"], found["links"], found["directed"]] == counts


@pytest.mark.parametrize("name", READINGS)
def test_readings_load_with_their_true_counts(public_data, name):
    streams, count, mean, options = READINGS[name]
    data = beliefwire.inspect(on_data(public_data / name, options))["data"]
    assert (data["streams"], data["observations"]) == (streams, count)
    assert data["mean"] == pytest.approx(mean or pd.read_csv(public_data / name)["temperature"].mean(), rel=5e-6)


def test_what_is_in_doubt_is_asked(public_data):
    for scenario, key in [
        (on_data(public_data / "AirQualityUCI.csv", AIR), r"-200 comes 1,830 times.*missing = \[-200\]"),
        (on_data(public_data / "guns-polls.csv", POLLS), "observations.where.*observations.repeats"),
        (sensors(graph={"file": public_data / "listcontacts_2009_04_28.txt"}), "source = 2 and target = 3"),
    ]:
        with pytest.raises(beliefwire.InputError, match=key):
            beliefwire.inspect(scenario)


def test_repairs_are_reported(public_data):
    found = beliefwire.inspect(sensors(graph={"file": public_data / "polblogs.gml", "component": "largest"}))
    assert found["agents"] == 1222
    for repair in ("65 repeated", "3 self-loop", "268 components"):
        assert any(repair in note for note in found["notes"])


@pytest.mark.parametrize("name", ["congress.edgelist", "mp_edgelist.csv", "grenoble.k7.gz"])
def test_an_undeclared_direction_is_asked_for(public_data, name):
    with pytest.raises(beliefwire.InputError, match="directed = true or false"):
        beliefwire.inspect(sensors(graph={"file": public_data / name}))


def test_the_prussian_corps(run, public_data):
    model = {"family": "poisson", "prior": {"shape": 1, "rate": 1}}
    result = run(on_data(public_data / "prussian.csv", READINGS["prussian.csv"][3], model=model), "processes")
    beliefs = pd.DataFrame(of_agents(result, "belief"))
    assert_allclose(beliefs["rate"], 21)
    assert beliefs["shape"].mean() == pytest.approx(15)


def test_the_intel_lab(run, public_data):
    scenario = on_data(public_data / "intelTemperatureTrain.csv", {"layout": "rows"})
    result = run(scenario, "processes", model__prior={"mean": 0, "sd": 1000})
    assert np.mean(of_agents(result, "estimate")) == pytest.approx(21.595, abs=5e-4)


@pytest.mark.parametrize(("delta", "mps", "blogs"), [(0.01, 0.615, 0.944), (0.1, 0.904, 0.957), (0.5, 0.994, 0.964)])
def test_the_share_of_agents_on_their_own_side(public_data, delta, mps, blogs):
    def share(graph, attribute, sides):
        scenario = {
            "graph": {**graph, "directed": False, "weights": "uniform", "component": "largest"},
            "model": {"family": "gaussian-mean", "hypotheses": [-1, 1]},
            "observations": {"truth": {"attribute": attribute, "map": dict(zip(sides, [-1, 1], strict=True))}},
            "rule": {"name": "adaptive", "delta": delta},
        }
        found = beliefwire.inspect(scenario)
        return found["agents"], round(found["predictions"]["adaptive"]["share_on_own_side"], 3)

    parties = ["Conservative", "Labour"]
    files = {"file": public_data / "mp_edgelist.csv", "nodes": public_data / "mp_vertices.csv"}
    assert share({**files, "where": {"party": parties}}, "party", parties) == (501, mps)
    assert share({"file": public_data / "polblogs.gml"}, "value", ["0", "1"]) == (1222, blogs)


@pytest.mark.parametrize(("rounds", "reached"), [(24, 2345), (48, 3438), (None, 5220)])
def test_evidence_crosses_the_hospital_ward_only_in_time(run, public_data, rounds, reached):
    """Each person has one reading, in round 1, so a belief's precision counts the people whose reading it holds."""
    graph = {"file": public_data / "hospital_contacts.csv", "round": "time", "every": 3600}
    contacts = pd.read_csv(graph["file"])
    knows = np.eye(75, dtype=bool)
    for _, met in contacts[contacts["time"] // 3600 < (rounds or 97)].groupby(contacts["time"] // 3600):
        links = np.eye(75, dtype=bool)
        links[met["source"], met["target"]] = links[met["target"], met["source"]] = True
        knows = links @ knows
    assert knows.sum() == reached

    values = np.arange(75.0) ** 2
    readings = {"file": pd.DataFrame({"agent": range(75), "value": values})}
    scenario = {"graph": graph, "model": {"family": "gaussian-mean"}, "observations": readings}
    agents = run(scenario, "simulated", rule__name="exact", rounds=rounds).summary["agents"]
    beliefs = pd.DataFrame([agents[str(person)]["belief"] for person in range(75)])
    assert_allclose(beliefs["sd"] ** -2, knows.sum(axis=1), rtol=1e-6)
    assert_allclose(beliefs["mean"], knows @ values / knows.sum(axis=1), rtol=1e-6, atol=1e-6)
