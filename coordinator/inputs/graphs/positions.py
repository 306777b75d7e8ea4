"""Graphs from positions: agents within a radius of each other are linked."""

import re

import numpy as np

from beliefwire.coordinator.inputs.names import NAME_TITLES, fold
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.headers import take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.protocol.errors import InputError

EARTH_RADIUS_KM = 6371.0


def from_positions(table: Table, options: GraphFile) -> RawGraph:
    from scipy.spatial import KDTree

    if options.radius is None:
        raise InputError("graph.radius: a file of positions needs a radius.")
    take_header(table, lambda: not table.holds_values(0)[1:].all(), least=2)
    axes, on_earth = list(range(table.width > 2, table.width)), False
    bare = [re.sub(r"\s*[(\[].*", "", fold(title)) for title in table.names or []]  # without units
    for titles in (("x", "y", "z"), ("lat|latitude", "lon|long|lng|longitude")):
        matches = [[c for c, title in enumerate(bare) if title in spellings.split("|")] for spellings in titles]
        if len(found := [columns[0] for columns in matches if columns]) > 1:
            if max(map(len, matches)) > 1:
                raise InputError(f"{table.origin} has more than one column for {bare[max(matches, key=len)[0]]!r}.")
            axes, on_earth = found, titles[0] != "x"
    points = table.numbers(axes)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise InputError(f"{table.place(int(finite.argmin()))}: the position is missing.")
    if on_earth and (beyond := np.abs(points[:, 0]) > 90).any():
        raise InputError(f"{table.place(int(beyond.argmax()))}: the latitude is not between -90 and 90.")
    others = [column for column in range(table.width) if column not in axes]
    key = next((c for title in NAME_TITLES if (c := table.find(title)) is not None), next(iter(others), None))
    names = table.distinct_labels(key) if key is not None else [str(row) for row in range(len(table))]
    attributes = {title: table.attribute(c) for c, title in enumerate(table.names or []) if title and c != key}
    attributes.update(zip("xyz", points.T[::-1] if on_earth else points.T, strict=False))
    radius = options.radius
    if on_earth:  # the radius is in km along the surface
        north, east = np.radians(points.T)
        points = np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
        radius = 2 * np.sin(min(radius / EARTH_RADIUS_KM, np.pi) / 2)
    tree = KDTree(points)
    limits.within((tree.count_neighbors(tree, radius) - len(points)) / 2, limits.LINKS, "the number of links")
    pairs = tree.query_pairs(radius, output_type="ndarray")
    return RawGraph(names, pairs[:, 0], pairs[:, 1], False, attributes, {})
