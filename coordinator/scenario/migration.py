"""Scenarios that earlier releases stored, brought to the present format."""

from contextlib import suppress
from typing import Any

from beliefwire.coordinator.scenario import graph, observations
from beliefwire.coordinator.scenario.schema import FORMAT


def migrate(table: dict[str, Any]) -> dict[str, Any]:
    """Format 1 wrote out every variant's defaults, which format 2 refuses as keys that do nothing.

    Its exact rule summed along a tree, and still does, so that a stored run repeats.
    """
    if table.get("format") != 1:
        return table
    table = {**table, "format": FORMAT}
    if isinstance(rule := table.get("rule"), dict) and rule.get("name") == "exact":
        table["rule"] = {"method": "tree", **rule}
    for name, variant_of in (("graph", graph.variant_of), ("observations", observations.variant_of)):
        with suppress(ValueError, AttributeError):  # Validation will say what is wrong with this section.
            fields = variant_of(table.get(name, {}))[0].model_fields
            from_file = graph.GraphFile if name == "graph" else observations.Recorded
            idle = from_file.model_fields.keys() | {"p", "sizes", "k", "m"}
            table[name] = {key: value for key, value in table[name].items() if key in fields or key not in idle}
    if isinstance(section := table.get("observations"), dict):
        unused = [*observations.IDLE_KEYS.get(str(section.get("layout", "long")), ())]
        unused += ["day_first"] * ("round" not in section)
        unused += ["value"] * (not section.get("file", section.get("on_hosts")))
        table["observations"] = {key: value for key, value in section.items() if key not in unused}
    return table
