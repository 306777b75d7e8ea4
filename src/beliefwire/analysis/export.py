"""A run as CSV and GEXF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from beliefwire.agent.arrays import Array
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.coordinator.judging.reading import has_named_hypotheses
from beliefwire.coordinator.recording.directory import replacing
from beliefwire.coordinator.recording.metrics import by_part

_FORMULA = r"^(\s*[=@]|\s*[+-].*[^\d.eE+-]|[\t\r])"  # what a spreadsheet would run; a plain signed number is safe
NOT_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f]"
_AXES = {
    "covariance": ["part", "other_part"],
    "weights": ["mode"],
    "means": ["mode", "part"],
    "covariances": ["mode", "part", "other_part"],
}


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def harmless(text: Any) -> Any:
        text = text.astype("string")
        return text.mask(text.str.match(_FORMULA, na=False), "'" + text)

    columns = [values if pd.api.types.is_numeric_dtype(values) else harmless(values) for _, values in table.items()]
    names = harmless(pd.Series(table.columns)).tolist()
    with replacing(path) as temporary:
        csv.write_csv(pa.table([pa.array(values, from_pandas=True) for values in columns], names=names), temporary)
    return path


def export(result: StoredRun, folder: Path) -> list[Path]:
    names = "metrics replicates errors network_errors beliefs final centralised communities events agents links"
    tables = {name: getattr(result, name) for name in names.split()}
    written = [
        write_csv(flat, folder / f"{name}{suffix}.csv")
        for name, table in tables.items()
        if not table.empty
        for suffix, flat in _flat_tables(table, result.summary)
    ]
    if not result.agents.empty:
        with replacing(folder / "graph.gexf") as temporary:
            nx.write_gexf(_graph(result), temporary)
        written.append(folder / "graph.gexf")
    return written


def stacked(column: pd.Series) -> Array:
    """A column of numbers, or of lists nested to any depth, as one array with a row for each cell."""
    values, shape = column.to_numpy(), [len(column)]
    while len(values) and isinstance(values[0], np.ndarray):
        shape.append(len(values[0]))
        values = np.concatenate(values)
    return values.astype(float).reshape(shape)


def _flat_tables(table: pd.DataFrame, summary: dict[str, Any]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each with the end of its file's name. A vector's matrices and modes get tables of their own."""
    if "covariance" not in table or "replicate" not in table:
        yield "", _flat(table, summary)
        return
    parts, labels = tuple(summary["parameter"]), table.filter(["replicate", "round", "agent"])
    listed = {key: stacked(values) for key, values in table.items() if isinstance(values.iloc[0], np.ndarray)}
    columns = dict(table.drop(columns=list(listed)).items())
    for key, values in listed.items():
        if axes := _AXES.get(key.removeprefix("psi_")):
            yield f"_{key}", _entries(labels, key, values, axes, parts)
        elif key != "mean":  # The mean is the estimate, which has its columns already.
            columns |= by_part(key, values, parts)
    yield "", pd.DataFrame(columns)


def _entries(labels: pd.DataFrame, key: str, values: Array, axes: list[str], parts: tuple[str, ...]) -> pd.DataFrame:
    """A row for each entry that is known."""
    rows, *places = np.nonzero(is_known := ~np.isnan(values))
    named = {
        axis: place if axis == "mode" else np.array(parts, dtype=object)[place]
        for axis, place in zip(axes, places, strict=True)
    }
    return labels.iloc[rows].assign(**named, **{key: values[is_known]})


def _flat(table: pd.DataFrame, summary: dict[str, Any]) -> pd.DataFrame:
    """A column of lists becomes a row for each item, numbered by `index` and named by any `hypothesis`."""
    if "links" in table:  # the event log has a small table in this column
        table = table.assign(links=table["links"].map(json.dumps, na_action="ignore"))
    listed = [name for name in table if isinstance(table[name].iloc[0], np.ndarray)]
    if not listed:
        return table
    width = len(table[listed[0]].iloc[0])
    rows = table.drop(columns=listed).iloc[np.repeat(np.arange(len(table)), width)]
    if has_named_hypotheses(summary):
        rows = rows.assign(hypothesis=np.tile(np.array(summary["hypotheses"]), len(table)))
    return rows.assign(
        index=np.tile(np.arange(width), len(table)), **{name: np.concatenate(table[name].tolist()) for name in listed}
    )


def _graph(result: StoredRun) -> Any:
    agents = result.agents
    if not result.final.empty:
        final = result.final.drop_duplicates("agent").drop(columns=["replicate", "round"])
        final = final.select_dtypes("number").assign(**final.filter(["agent", "estimate"]))
        agents = agents.merge(final, on="agent", how="left", suffixes=("_attribute", ""))
    agents = agents.rename(
        columns={
            name: f"{name}_attribute" for name in ("id", "label", "pid", "start", "end", "viz", "parents", "spells")
        }
    )
    links = result.links.replace(NOT_XML, "\ufffd", regex=True)
    graph = nx.DiGraph()
    if not result.summary["graph"]["directed"]:  # a link gets the mean of the weights that its two ends give
        ends = np.sort(links[["speaker", "listener"]].to_numpy(), axis=1)
        graph, links = nx.Graph(), links["weight"].groupby([ends[:, 0], ends[:, 1]]).mean().reset_index()
    for record in agents.replace(NOT_XML, "\ufffd", regex=True).to_dict("records"):
        graph.add_nodes_from([(record.pop("agent"), {key: value for key, value in record.items() if pd.notna(value)})])
    graph.add_weighted_edges_from(links.itertuples(index=False))
    return graph
