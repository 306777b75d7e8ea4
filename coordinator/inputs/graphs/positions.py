"""Graphs from positions: agents within a radius of each other are linked."""

import re

import numpy as np

from beliefwire.coordinator.inputs.names import NAME_TITLES, fold
from beliefwire.coordinator.inputs.network import RawGraph
from beliefwire.coordinator.inputs.tables.headers import commented_header, take_commented_header, take_header
from beliefwire.coordinator.inputs.tables.table import Table
from beliefwire.coordinator.scenario import limits
from beliefwire.coordinator.scenario.graph import GraphFile
from beliefwire.protocol.errors import InputError

EARTH_RADIUS_KM = 6371.0
_DEGREES = (("lat", "latitude"), ("lon", "long", "lng", "longitude"))


def from_positions(table: Table, options: GraphFile) -> RawGraph:
    from scipy.spatial import KDTree

    if options.radius is None:
        raise InputError("graph.radius: a file of positions needs a radius.")
    given = options.position or [name for name in (options.latitude, options.longitude) if name is not None]
    take_header(table, lambda: _has_header(table, given), [*given, *filter(None, [options.names])], least=2)
    if not given and _titled_axes(table, commented_header(table))[0]:
        take_commented_header(table)
    if given:
        axes, on_earth = [table.column(name, "graph") for name in given], options.position is None
    elif table.names or table.width > 4:
        axes, on_earth = _titled_axes(table, table.names or [])
        if not axes:
            raise InputError(
                f"{table.origin} has no columns x and y, and none for latitude and longitude. "
                "Name them in graph.position, or in graph.latitude and graph.longitude."
            )
    else:
        axes, on_earth = list(range(table.width > 2, table.width)), False
    if on_earth:
        table.notes.append(f"the radius is in km, from {table.title(axes[0])} north and {table.title(axes[1])} east")
    elif not (given or table.names):
        table.notes.append(
            f"took the columns {', '.join(map(table.title, axes))} for plain coordinates; "
            "`position` picks others, and `latitude` and `longitude` read degrees"
        )
    points = table.numbers(axes)
    if not (finite := np.isfinite(points).all(axis=1)).all():
        raise InputError(f"{table.place(int(finite.argmin()))}: the position is missing.")
    if on_earth and (beyond := np.abs(points[:, 0]) > 90).any():
        raise InputError(f"{table.place(int(beyond.argmax()))}: the latitude is not between -90 and 90.")
    others = [column for column in range(table.width) if column not in axes]
    if table.names and len(others) > 1 and not table.names[others[0]] and table.text(others[0]).str.isdigit().all():
        others = others[1:]  # past pandas' index column
    key = next((c for title in NAME_TITLES if (c := table.find(title)) is not None), next(iter(others), None))
    key = key if options.names is None else table.column(options.names, "graph.names")
    names = [str(row) for row in range(len(table))] if key is None else table.distinct_labels(key, "graph.names")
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


def _has_header(table: Table, given: list[int | str]) -> bool:
    """A word above a coordinate makes a header."""
    numbered = [name - table.first_number for name in given if isinstance(name, int)]
    columns = [column for column in numbered if 0 <= column < table.width] or slice(1, None)
    return not table.holds_values(0)[columns].all()


def _titled_axes(table: Table, titles: list[str]) -> tuple[list[int], bool]:
    """The columns of a position, if their titles tell, and whether they are a latitude and a longitude."""
    bare = [re.sub(r"\s*[(\[].*", "", title) for title in titles]  # without units
    whole = [[fold(title)] for title in bare]
    words = [re.findall("[a-z]+", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", title))) for title in bare]
    for axes, spelled in ((_DEGREES, whole), ("xyz", whole), (_DEGREES, words)):
        matches = [[column for column, title in enumerate(spelled) if set(title) & set(axis)] for axis in axes]
        if matches[0] and matches[1]:
            if len(doubtful := max(matches, key=len)) > 1:
                raise InputError(
                    f"{table.origin} has more than one column like {titles[doubtful[0]]!r}. "
                    "Choose in graph.position, or in graph.latitude and graph.longitude."
                )
            return [columns[0] for columns in matches if columns], axes is _DEGREES
    return [], False
