"""The part of a run directory that says what was run: the resolved scenario and the graph."""

from typing import Any

import numpy as np
import tomli_w

from beliefwire.coordinator.inputs.values import as_text, is_missing
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Directory, replacing
from beliefwire.coordinator.scenario.bundle import DATA_KEYS


def write_scenario(plan: Plan, directory: Directory) -> None:
    """A graph or DataFrame from the Python API is saved beside it."""
    table = plan.as_table()
    for section, key in DATA_KEYS:
        source = table[section].get(key)
        if source is not None and not isinstance(source, str):
            table[section][key] = name = (
                f"inputs/{section}-{key}.{'parquet' if hasattr(source, 'columns') else 'graphml'}"
            )
            with replacing(directory.path / name) as temporary:
                (_write_frame if hasattr(source, "columns") else _write_graph)(source, temporary)
            if name.endswith("graphml"):
                table[section].setdefault("names", "id")
    directory.write_text("scenario.toml", tomli_w.dumps(table))


def _write_frame(frame: Any, path: Any) -> None:
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind == np.dtype(object)}
    frame.astype(mixed).rename(columns=str).to_parquet(path)


def _write_graph(graph: Any, path: Any) -> None:
    import networkx as nx

    def simple(data: dict[Any, Any]) -> dict[str, Any]:
        kept = {str(key): value for key, value in data.items() if not is_missing(value)}
        return {key: value if isinstance(value, int | float | np.number) else str(value) for key, value in kept.items()}

    copy = nx.MultiDiGraph() if graph.is_directed() else nx.MultiGraph()
    copy.add_nodes_from((str(node), simple(data)) for node, data in graph.nodes(data=True))
    copy.add_edges_from((str(source), str(target), simple(data)) for source, target, data in graph.edges(data=True))
    nx.write_graphml(copy, path, infer_numeric_types=True)


def write_graph(plan: Plan, directory: Directory) -> None:
    network = plan.network
    names = np.array(network.names, dtype=object)
    attributes = {
        name: values if values.dtype == float else np.array([as_text(cell) for cell in values], dtype=object)
        for name, values in network.attributes.items()
    }
    if (labels := plan.communities) is not None:
        attributes["community"] = labels
    directory.write_table("agents.parquet", {"agent": names} | attributes | {"agent": names})
    links = {"speaker": names[network.speakers], "listener": names[network.listeners], "weight": network.weights}
    directory.write_table("links.parquet", links)
