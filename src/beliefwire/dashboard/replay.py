"""A finished run, from its directory. Of several replicates, the first is shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from beliefwire.analysis.stored_run import StoredRun, first_replicate
from beliefwire.analysis.timeline import MARKS, SPANS, Timeline
from beliefwire.coordinator.recording.favoured import are_named
from beliefwire.dashboard.view import Json, View
from beliefwire.protocol.errors import InputError

_FACTS = ("pid", "restarts", "rounds", "observations", "sent", "delivered")


class Replay(View):
    def __init__(self, result: StoredRun) -> None:
        if result.beliefs.empty:
            raise InputError(f"{result.path} has no recorded rounds to replay.")
        super().__init__(
            result.path, result.summary, result.agents["agent"].tolist(), result.arcs, dict(result.agents.items())
        )
        self._verdict, self._metrics, self._centralised = (
            result.verdict,
            first_replicate(result.metrics),
            first_replicate(result.centralised),
        )
        self._timeline = Timeline(result)
        self._frames = list(first_replicate(result.beliefs).groupby("round"))
        self._events = [
            {key: value for key, value in event.items() if value == value and value is not None}
            for event in first_replicate(result.events).to_dict("records")
        ]

    def _frame(self, frame: int | None) -> Any:
        return self._frames[-1 if frame is None else min(max(frame, 0), len(self._frames) - 1)]

    def moment(self, frame: int | None) -> Json:
        return {
            "status": self._summary["status"],
            "round": self._frame(frame)[0],
            "frames": len(self._frames),
            "verdict": self._verdict,
        }

    def beliefs(self, frame: int | None) -> Json:
        table = self._frame(frame)[1]
        rows = pd.Index(table["agent"]).get_indexer(self._names)
        beliefs, is_named = {}, are_named(self._summary["hypotheses"])
        for key, values in table.drop(columns=["replicate", "round", "agent"]).items():
            beliefs[key] = np.array(values.tolist(), dtype=object if is_named and key == "estimate" else float)[rows]
            beliefs[key][rows < 0] = np.nan
        return {**beliefs, "estimate": next(values for key, values in beliefs.items() if key.startswith("estimate"))}

    def centralised(self, frame: int | None) -> Json | None:
        rows = (
            self._centralised
            if self._centralised.empty
            else self._centralised[self._centralised["round"] == self._frame(frame)[0]]
        )
        return None if rows.empty else dict(rows.iloc[0])

    def metrics(self) -> Mapping[str, Any]:
        return dict(self._metrics.items())

    def events(self) -> Sequence[Json]:
        return self._events

    def timeline(self) -> Json:
        drawn = {key: getattr(self._timeline, key) for key in ("names", "axis", "end", "spans", "marks")}
        return drawn | {"spanKinds": SPANS, "markKinds": MARKS, "hasTraces": self._timeline.has_traces}

    def exchange(self, name: str, round_: int) -> Json | None:
        found = self._timeline.exchange(name, round_)
        return found._asdict() if found else None

    def facts(self, name: str) -> Json:
        return {key: value for key, value in self._summary["agents"].get(name, {}).items() if key in _FACTS}
