"""A run as CSV and GEXF."""

import json
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from beliefwire.analysis.stored_run import StoredRun
from beliefwire.coordinator.recording.directory import replacing
from beliefwire.coordinator.recording.favoured import are_named

_FORMULA = r"^(\s*[=@]|\s*[+-].*[^\d.eE+-]|[\t\r])"  # what a spreadsheet would run; a plain signed number is safe
_NOT_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f]"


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
        write_csv(_flat(table, result.summary["hypotheses"]), folder / f"{name}.csv")
        for name, table in tables.items()
        if not table.empty
    ]
    if not result.agents.empty:
        with replacing(folder / "graph.gexf") as temporary:
            nx.write_gexf(_graph(result), temporary)
        written.append(folder / "graph.gexf")
    return written


def _flat(table: pd.DataFrame, hypotheses: list[Any] | None) -> pd.DataFrame:
    """A column of lists becomes a row for each item, numbered by `index` and named by any `hypothesis`."""
    if "links" in table:  # the event log has a small table in this column
        table = table.assign(links=table["links"].map(json.dumps, na_action="ignore"))
    listed = [name for name in table if isinstance(table[name].iloc[0], np.ndarray)]
    if not listed:
        return table
    width = len(table[listed[0]].iloc[0])
    rows = table.drop(columns=listed).iloc[np.repeat(np.arange(len(table)), width)]
    if are_named(hypotheses):
        rows = rows.assign(hypothesis=np.tile(np.array(hypotheses), len(table)))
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
    links = result.links.replace(_NOT_XML, "\ufffd", regex=True)
    graph = nx.DiGraph()
    if not result.summary["graph"]["directed"]:  # a link gets the mean of the weights that its two ends give
        ends = np.sort(links[["speaker", "listener"]].to_numpy(), axis=1)
        graph, links = nx.Graph(), links["weight"].groupby([ends[:, 0], ends[:, 1]]).mean().reset_index()
    for record in agents.replace(_NOT_XML, "\ufffd", regex=True).to_dict("records"):
        graph.add_nodes_from([(record.pop("agent"), {key: value for key, value in record.items() if pd.notna(value)})])
    graph.add_weighted_edges_from(links.itertuples(index=False))
    return graph
