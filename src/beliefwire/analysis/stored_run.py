"""A run directory, opened."""

import ast
import json
import os
import re
import shlex
import tomllib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefwire.agent.arrays import Array, Indices, likeliest
from beliefwire.coordinator.recording.directory import FORMAT
from beliefwire.coordinator.scenario.versioned import read_versioned
from beliefwire.protocol.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

NONE = -1  # in the place of a hypothesis, for an agent that is tied or has no belief
_EXIT_STATUS = {"finished": 0, "degraded": 3, "failed": 3, "interrupted": 130, "running": 130}
_AGENTS_FAILURE = re.compile(r"""agent (('|")(?:\\.|(?!\2).)*\2) failed (?:in round (\d+)|before its first round)""")


class StoredRun:
    """Tables are read when first used. docs/results.md describes their columns."""

    def __init__(self, path: Path, summary: dict[str, Any] | None = None) -> None:
        self.path = path
        self.summary: dict[str, Any] = summary or _read_summary(path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.path}: {self.status}>"

    @property
    def status(self) -> str:
        """finished, degraded, failed, interrupted or, for a live or endless run, running."""
        return str(self.summary["status"])

    @property
    def exit_status(self) -> int:
        missed = any(not expectation["met"] for expectation in self.summary.get("expectations", []))
        return _EXIT_STATUS[self.status] or int(missed)

    @property
    def verdict(self) -> str:
        """What the network concluded, in plain words."""
        return "\n".join(self.summary.get("verdict", ["The run was cut short, or is still going on."]))

    @property
    def is_traced(self) -> bool:
        return bool(self.scenario.get("record", {}).get("trace"))

    @property
    def failed_at(self) -> tuple[str, int] | None:
        """The agent and the round whose error ended the run, if one did."""
        found = _AGENTS_FAILURE.match(self.summary.get("failure") or "")
        return (ast.literal_eval(found[1]), int(found[3] or 1)) if found else None

    @property
    def how_to_debug(self) -> str:
        """How to reach an agent's error in the debugger, or nothing."""
        if not self.failed_at:
            return ""
        options = shlex.join(["--agent", self.failed_at[0], "--round", str(self.failed_at[1])])
        if self.is_traced and self.scenario["observations"].get("on_hosts"):
            return f"To stop there in the debugger, run this on its host's traces: beliefwire debug DIR {options}"
        if self.is_traced:
            return f"To stop there in the debugger: beliefwire debug {shlex.quote(str(self.path))} {options}"
        changes = ["--engine simulated"] * (self.summary["engine"] == "array") + ["--set record.trace=true"]
        if self.scenario.get("replicates", 1) > 1:
            replicate = self.event_records[-1]["replicate"] if self.event_records else self.scenario["replicate"]
            changes.append(f"--set replicates=1 --set replicate={replicate}")
        return f"To stop there in the debugger, run it again with {' '.join(changes)}, and use `beliefwire debug`."

    @cached_property
    def scenario(self) -> dict[str, Any]:
        return tomllib.loads((self.path / "scenario.toml").read_text(encoding="utf-8"))

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The changes of truth that came within the run."""
        return [c for c in self.scenario["observations"].get("changes", []) if c["at"] <= self.summary["rounds"]]

    @property
    def last_change(self) -> int:
        """The first round of the last truth, which is the one that predictions are for."""
        return max((change["at"] for change in self.changes), default=1)

    @cached_property
    def predictions(self) -> dict[str, Any]:
        path = self.path / "predictions.json"
        return json.loads(path.read_bytes()) if path.exists() else {}

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        """A row for each replicate and recorded round."""
        return self._table("metrics")

    @cached_property
    def replicates(self) -> "pd.DataFrame":
        """A row of final metrics for each replicate, whether or not it was recorded in full."""
        return self._table("replicates")

    @cached_property
    def errors(self) -> "pd.DataFrame":
        """The error probability over all replicates, with its 95% interval, for each recorded round and agent."""
        return self._table("errors")

    @cached_property
    def network_errors(self) -> "pd.DataFrame":
        """The same for the honest agents on average, in each recorded round."""
        return self._table("network_errors")

    @cached_property
    def beliefs(self) -> "pd.DataFrame":
        """A row for each replicate, kept round and agent."""
        return self._table("beliefs")

    @cached_property
    def centralised(self) -> "pd.DataFrame":
        """The posterior of one observer of all the data, for each replicate and kept round."""
        return self._table("centralised")

    @cached_property
    def communities(self) -> "pd.DataFrame":
        """A row for each replicate, recorded round and community."""
        return self._table("communities")

    @cached_property
    def agents(self) -> "pd.DataFrame":
        """A row for each agent, with its attributes."""
        return self._table("agents")

    @cached_property
    def links(self) -> "pd.DataFrame":
        """A row for each speaker and listener, with the weight."""
        return self._table("links")

    @cached_property
    def traffic(self) -> "pd.DataFrame":
        """A row for each agent and neighbour, with the bytes that were sent that way in the first replicate."""
        return self._table("traffic")

    @cached_property
    def arcs(self) -> tuple[Any, Any]:
        """The links' speakers and listeners, as row numbers of `agents`."""
        rows = self.agents.set_index("agent").index
        return rows.get_indexer(self.links["speaker"]), rows.get_indexer(self.links["listener"])

    @cached_property
    def final(self) -> "pd.DataFrame":
        """The last belief that was kept of each agent, in each replicate."""
        beliefs = self.beliefs
        return beliefs if beliefs.empty else beliefs.drop_duplicates(["replicate", "agent"], keep="last")

    @cached_property
    def events(self) -> "pd.DataFrame":
        """Every start and fault, as it happened."""
        import pandas as pd

        events = pd.DataFrame(self.event_records)
        return events if events.empty else events.sort_values(["replicate", "time_s"], kind="stable", ignore_index=True)

    @cached_property
    def event_records(self) -> list[dict[str, Any]]:
        """The same as they were logged, each with only its own keys."""
        text = (self.path / "events.jsonl").read_text(encoding="utf-8", errors="replace")
        return [json.loads(line) for line in text.split("\n")[:-1]]  # a last line may be cut off

    def _table(self, name: str) -> "pd.DataFrame":
        return read_table(self.path / f"{name}.parquet")


def read_table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    try:
        with suppress(FileNotFoundError):  # A run that goes on may have merged its parts meanwhile.
            return pd.read_parquet(path) if path.is_file() or any(path.glob("part-*")) else pd.DataFrame()
        return pd.read_parquet(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def first_replicate(table: "pd.DataFrame") -> "pd.DataFrame":
    return table if table.empty else table[table["replicate"] == table["replicate"].min()]


def choices(logs: Array) -> Indices:
    """The number of each belief's one likeliest hypothesis, or NONE."""
    best = likeliest(logs)
    return np.where(best.sum(axis=-1) == 1, best.argmax(axis=-1), NONE)


def hypothesis_names(summary: dict[str, Any]) -> list[str]:
    """As a figure shows them. There are none if the belief is not over hypotheses."""

    def name(value: Any) -> str:
        if isinstance(value, list):
            return f"({', '.join(map(name, value))})"
        return value if isinstance(value, str) else f"{value:.14g}"

    return list(map(name, summary["hypotheses"] or ()))


def _read_summary(path: Path) -> dict[str, Any]:
    if not os.path.isfile(path / "summary.json"):
        raise InputError(f"{path} is not a run directory: it has no summary.json.")
    return read_versioned(path / "summary.json", FORMAT)
