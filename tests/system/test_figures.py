"""What the plots of a run draw, read back from their axes."""

import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import ARCS, EDGES, weights
from scipy import stats

import beliefwire

MEANS, SDS = [0.0, 0.5, -1.0], np.array([1.0, 2.0, 0.5, 1.0, 4.0, 1.0])
GAPS = np.array(MEANS[1:]) ** 2 / 2 / SDS[:, None] ** 2  # each agent's divergence from the truth to each rival


def graph_of(edges, kind=nx.Graph):
    graph = kind()
    graph.add_nodes_from("abcdef")
    graph.add_edges_from(("abcdef"[speaker], "abcdef"[listener]) for speaker, listener in edges)
    return graph


def three(**sections):
    return {
        "rounds": 30,
        "graph": {"file": graph_of(EDGES), "weights": "uniform"},
        "model": {"family": "gaussian-mean", "hypotheses": MEANS, "sd": {"values": SDS}},
        "observations": {"truth": 0.0},
        **sections,
    }


def drawn(result, kind, **options):
    return result.plot(kind, Figure(layout="constrained").subplots(), **options)


def lines(ax, style="-"):
    return np.array([line.get_ydata() for line in ax.lines if line.get_linestyle() == style and len(line.get_ydata())])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_beliefs_and_log_ratios_are_bayes_rule(run):
    readings = np.random.default_rng(0).normal(size=(30, 6))
    frame = pd.DataFrame(readings, columns=list("abcdef"))
    result = run(three(observations={"file": frame, "layout": "columns"}, rule={"name": "alone"}), "array")
    logs = stats.norm.logpdf(readings[..., None], MEANS, SDS[:, None]).cumsum(axis=0)
    beliefs = np.exp(logs) / np.exp(logs).sum(axis=2, keepdims=True)
    assert_allclose(lines(drawn(result, "hypotheses"))[:, 1:], beliefs.mean(axis=1).T)
    assert_allclose(lines(drawn(result, "hypotheses", agent="c"))[:, 1:], beliefs[:, 2].T)
    ax = drawn(result, "log-ratios", agent="c")
    assert_allclose(lines(ax)[:, 1:], (logs[:, 2, :1] - logs[:, 2, 1:]).T)
    assert legend(ax) == ["θ = 0.5", "θ = -1"] and ax.get_ylabel().startswith("log-ratio of θ = 0 to")


@pytest.mark.parametrize("rule", ["geometric", "exact", "alone", "adaptive", "arithmetic"])
def test_the_predicted_line_is_the_rules_own(run, rule):
    a, rounds = weights(EDGES, "uniform"), np.arange(31)
    expected = {
        "geometric": np.outer(np.linalg.matrix_power(a, 999)[4] @ GAPS, rounds),
        "exact": np.outer(GAPS.sum(axis=0), rounds),
        "alone": np.outer(GAPS[4], rounds),
        "adaptive": np.outer(0.1 * (a @ np.linalg.solve(np.eye(6) - 0.9 * a, GAPS))[4], np.ones(31)),
        "arithmetic": [],
    }
    assert_allclose(
        lines(drawn(run(three(rule={"name": rule}), "array"), "log-ratios", agent="e"), "--"), expected[rule]
    )


def test_a_slope_starts_where_the_truth_changed_and_a_stubborn_agent_is_left_out(run):
    observations = {"truth": 0.5, "changes": [{"at": 11, "truth": 0.0}]}
    result = run(
        three(observations=observations, rule={"name": "alone"}),
        "array",
        faults=[{"kind": "stubborn", "agents": ["a"]}],
    )
    ax = drawn(result, "log-ratios")
    assert "5 agents" in ax.get_ylabel() and "predicted slope without faults" in legend(ax)
    assert np.isnan(lines(ax, "--")[:, :10]).all()
    assert_allclose(lines(ax, "--")[:, 10:], lines(ax)[:, 10:11] + np.outer(GAPS[1:].mean(axis=0), range(21)))


def test_arrows_end_at_listeners_and_the_matrix_has_its_names_and_whole_scale(run):
    result = run(three(graph={"file": graph_of(ARCS, nx.DiGraph)}), "array")
    ax = drawn(result, "graph")
    places = np.array([text.xy for text in sorted(ax.texts, key=lambda text: text.get_text())])
    (heads,) = (collection for collection in ax.collections if isinstance(collection, PolyCollection))
    arrows = []
    for end, head in zip(heads.get_offsets(), heads.get_paths(), strict=True):
        towards = (places - end) @ [1, 1j]
        turns = np.abs(np.angle(towards / (head.vertices[0] @ [1, 1j])))
        arrows.append((np.where(towards == 0, np.inf, turns).argmin(), np.abs(towards).argmin()))
    assert sorted(arrows) == sorted(ARCS)
    ax = drawn(result, "weights")
    assert_allclose(ax.images[0].get_array().filled(0), weights(ARCS, "uniform", directed=True))
    assert ax.images[0].get_clim()[1] == 1
    assert [label.get_text() for label in ax.get_yticklabels()] == list("abcdef")


@pytest.mark.parametrize("count", [2, 3, 20])
def test_a_legend_covers_no_data_and_stays_in_the_figure(run, count):
    result = run(three(), "array", model__hypotheses=np.arange(count) / 8, replicates=3)
    for kind in ("hypotheses", "beliefs", "log-ratios", "share-right"):
        ax = drawn(result, kind)
        ax.figure.draw_without_rendering()
        box, whole = ax.get_legend().get_window_extent(), ax.figure.bbox
        assert ax.bbox.y1 <= box.y0 < box.y1 <= whole.y1 and box.x1 <= whole.x1


def test_the_report_suits_the_model_and_its_pdfs_have_no_type_3_fonts(run):
    result = run("karate", "array", rounds=20)
    result.report(figures=True)
    pdfs = {path.stem: path.read_bytes() for path in result.path.glob("figures/*.pdf")}
    assert pdfs.keys() == {"beliefs", "graph", "log-ratios", "share-right", "communities", "weights"}
    for pdf in pdfs.values():
        assert set(re.findall(rb"/Subtype /(\w*Type\w+)", pdf)) == {b"Type0", b"CIDFontType2"}


def test_a_plot_that_cannot_be_drawn_says_why(run):
    result = run(three(), "array")
    with pytest.raises(beliefwire.InputError, match="no agent 'z'"):
        drawn(result, "log-ratios", agent="z")
    with pytest.raises(beliefwire.InputError, match="whole network"):
        drawn(result, "graph", agent="a")
    with pytest.raises(beliefwire.InputError, match="nothing to show"):
        drawn(run("quickstart", "array"), "hypotheses")


def band(ax, round_):
    corners = ax.collections[0].get_paths()[0].vertices
    return np.unique(corners[corners[:, 0] == round_, 1])


def test_the_error_probability_is_the_normal_tail_in_its_interval(run, tmp_path):
    model = {"family": "gaussian-mean", "hypotheses": ["off", "on"], "parameters": [0, 0.5]}
    scenario = three(model=model, observations={"truth": "off"}, rule={"name": "alone"}, replicates=2000)
    tail = stats.norm.cdf(-0.25 * np.arange(1, 31) ** 0.5)
    result = run(scenario, "array")
    ax = drawn(result, "error-probability", agent="b")
    (own,) = lines(ax)
    assert ax.get_yscale() == "log"
    assert_allclose(own, tail, atol=0.04)
    assert_allclose(band(ax, 30), stats.binomtest(round(own[-1] * 2000), 2000).proportion_ci())
    network, *each = lines(drawn(result, "error-probability"))
    assert_allclose(network, np.mean(each, axis=0))

    beliefwire.sweep(scenario, {"rounds": [5, 30]}, out=tmp_path / "sweep")
    ax = drawn(beliefwire.load_sweep(tmp_path / "sweep"), "final")
    assert_allclose(lines(ax)[0], tail[[4, 29]], atol=0.02)
    assert_allclose(band(ax, 30), result.network_errors[["low", "high"]].iloc[-1])


def test_a_steady_error_probability_is_predicted_for_one_agent_from_the_last_change(run):
    observations = {"truth": 0.5, "changes": [{"at": 11, "truth": 0.0}]}
    result = run(
        three(observations=observations, replicates=20), "array", rule__name="adaptive", model__hypotheses=MEANS[:2]
    )
    terms = np.array([0.9**t * np.linalg.matrix_power(weights(EDGES, "uniform"), t + 1)[4] for t in range(300)])
    chance = stats.norm.cdf(-terms.sum(axis=0) @ GAPS[:, 0] / ((terms**2).sum(axis=0) @ GAPS[:, 0] * 2) ** 0.5)
    assert_allclose(lines(drawn(result, "error-probability", agent="e"), "--")[0], [np.nan] * 10 + [chance] * 20, 1e-5)
