"""The Python API, and what is made from a run directory."""

import asyncio
import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import final_beliefs, sensors
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import beliefwire
from beliefwire.agent.process.checkpoints import Checkpoints

NASTY = ["<script>alert(1)</script>", '=HYPERLINK("x")', "$\\frac$", "-1", "Zoë, Jr."]
STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("engine", ["processes", "simulated", "array"])
async def test_a_graph_and_a_frame_run_inside_an_event_loop_and_are_stored_with_the_run(run, engine):
    """A notebook has a running loop."""
    assert asyncio.get_running_loop().is_running()
    frame = pd.DataFrame({"agent": ["a", "b", "c"] * 2, "value": [1, 2, 3, 5, 6, 7]})
    graph = nx.cycle_graph("abc")
    result = run(beliefwire.scenario(graph=graph, observations=frame, model={"family": "gaussian-mean"}), engine)
    assert_allclose(result.final["estimate"], (np.array([9, 12, 15]) / 6 + [5, 6, 7]) / 2)
    assert result.centralised["estimate"].iloc[-1] == 4
    assert_array_equal(final_beliefs(run(result.path, engine)), final_beliefs(result))


def test_a_plot_goes_onto_the_users_axis(run):
    result, ax = run("partition-heal"), Figure().subplots()
    assert beliefwire.load(result.path).plot("error", ax) is ax
    lines = {line.get_label(): line for line in ax.lines}
    assert_allclose(lines["network"].get_ydata(), result.metrics["error"].iloc[1:])
    assert lines["partition"].get_xdata()[0] == 100
    with pytest.raises(beliefwire.InputError, match="Did you mean 'error'"):
        result.plot("eror", ax)


@pytest.fixture
def nasty(run):
    graph = nx.cycle_graph(NASTY)
    nx.set_node_attributes(graph, {name: name for name in NASTY}, "community")
    return run(sensors(graph={"file": graph}, description=NASTY[0], faults=[{"kind": "crash", "agents": NASTY[:1]}]))


def test_the_report_is_one_offline_file_in_which_names_stay_text(start, nasty):
    start("report", nasty.path).finish()
    page = (nasty.path / "report.html").read_text()
    assert page.index("5 agents ran 40 rounds") < page.index("<img")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert {source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png;"}
    assert {path.suffix for path in nasty.path.glob("figures/error.*")} == {".png", ".svg", ".pdf", ".csv"}
    drawn = pd.read_csv(nasty.path / "figures/error.csv").query("series == 'network'")
    assert_allclose(drawn["mean"], nasty.metrics["error"].iloc[1:])


def test_an_export_is_tidy_and_names_are_no_formulas(start, nasty):
    start("export", nasty.path).finish()
    beliefs = pd.read_csv(nasty.path / "export/beliefs.csv", dtype={"agent": str})
    assert set(beliefs["agent"]) == {name if name[0] != "=" else f"'{name}" for name in NASTY}
    assert_allclose(beliefs["estimate"], nasty.beliefs["estimate"])
    graph = nx.read_gexf(nasty.path / "export/graph.gexf")
    assert nx.utils.edges_equal(graph.edges, nx.cycle_graph(NASTY).edges)
    assert graph.nodes["-1"]["estimate"] == nasty.summary["agents"]["-1"]["estimate"]


@pytest.mark.parametrize("folder", sorted(STORED.glob("format-*")), ids=lambda folder: folder.name)
def test_what_earlier_releases_stored_still_opens(run, tmp_path, folder):
    result = beliefwire.load(shutil.copytree(folder / "run", tmp_path / "copy"))
    again = run(result.path)
    for table in ("beliefs", "metrics", "centralised", "communities", "agents", "links"):
        stored = getattr(result, table).drop(columns="time_s", errors="ignore")
        pd.testing.assert_frame_equal(stored, getattr(again, table)[stored.columns], atol=1e-9)
    assert ("restart" in set(result.events["event"])) == bool(result.scenario["faults"])
    assert result.report().is_file()
    assert result.export()


@pytest.mark.parametrize("path", sorted(STORED.glob("format-*/checkpoint.a")), ids=lambda path: path.parent.name)
def test_an_earlier_checkpoint_still_opens(path):
    state = Checkpoints(str(path.with_suffix("")), run=1).latest()
    assert (state["round"], state["belief"].shape) == (3, (1, 2))


def test_a_newer_run_directory_is_refused(write, tmp_path):
    write("summary.json", '{"format": 99}')
    with pytest.raises(beliefwire.InputError, match="needs a newer beliefwire"):
        beliefwire.load(tmp_path)
