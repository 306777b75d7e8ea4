"""What the page is shown. A live run and a finished one differ only in where the numbers come from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Indices
from beliefwire.analysis.event_words import event_in_words
from beliefwire.analysis.plots.layout import MOST_DRAWN, positions
from beliefwire.analysis.stored_run import NONE, choices, hypothesis_names
from beliefwire.dashboard.densities import compare
from beliefwire.protocol.errors import InputError

MOST_EDGES = 5000
MOST_POINTS = 600
SHOWN_EVENTS = 60
_STATE_AFTER = {"crash": "dead", "lost": "dead", "pause": "paused"} | dict.fromkeys(
    ("start", "restart", "resume", "join", "found"), "running"
)

Json = dict[str, Any]


class View(ABC):
    """`frame` picks a kept round of a replay. None is the latest."""

    def __init__(
        self, path: Path, summary: Json, names: list[str], arcs: tuple[Indices, Indices], attributes: Mapping[str, Any]
    ) -> None:
        if len(names) > MOST_DRAWN:
            raise InputError(f"The dashboard draws up to {MOST_DRAWN:,} agents, and this run has {len(names):,}.")
        self.path, self._summary, self._names, self._attributes = path, summary, names, attributes
        self._speakers, self._listeners = arcs
        self._index = {name: index for index, name in enumerate(names)}

    @abstractmethod
    def moment(self, frame: int | None) -> Json:
        """status, round, and whatever else is particular to the kind of view."""

    @abstractmethod
    def beliefs(self, frame: int | None) -> Json:
        """The beliefs' keys and "estimate" (its first part), with a row for each agent."""

    @abstractmethod
    def centralised(self, frame: int | None) -> Json | None: ...

    @abstractmethod
    def metrics(self) -> Mapping[str, Any]: ...

    @abstractmethod
    def events(self) -> Sequence[Json]: ...

    @abstractmethod
    def facts(self, name: str) -> Json:
        """Of one agent: its process and its message counts."""

    def control(self, request: Json) -> None:
        raise InputError("The run is over.")

    def timeline(self) -> Json:
        raise InputError("The timeline comes with the replay.")

    def exchange(self, name: str, round_: int) -> Json | None:
        raise InputError("The timeline comes with the replay.")

    @cached_property
    def graph(self) -> Json:
        drawn = np.flatnonzero((self._speakers < self._listeners) | self._summary["graph"]["directed"])
        drawn = drawn[:: 1 + len(drawn) // MOST_EDGES]
        points = positions(len(self._names), self._speakers, self._listeners, self._attributes)
        measure = f"estimate of {self._summary['parameter'][0]}"
        if hypotheses := self._hypotheses:
            measure = f"belief in {hypotheses[1]}" if len(hypotheses) == 2 else "likeliest hypothesis"
        return {
            "title": self.path.resolve().name,
            "names": self._names,
            "points": points,
            "edges": np.column_stack([self._speakers[drawn], self._listeners[drawn]]),
            "directed": self._summary["graph"]["directed"],
            "links": self._summary["graph"]["links"],
            "rounds": self._summary["rounds"],
            "measure": measure,
            "choices": hypotheses if hypotheses and len(hypotheses) != 2 else None,
            "range": [0, 1] if len(hypotheses) == 2 else None,
        }

    @cached_property
    def _hypotheses(self) -> list[str]:
        return hypothesis_names(self._summary)

    def _values(self, beliefs: Json) -> Any:
        """What colours each agent: its estimate, its belief in the second of two hypotheses, or its choice's number."""
        if not self._hypotheses:
            return beliefs["estimate"]
        logs = beliefs["log_probabilities"]
        return np.exp(logs[:, 1]) if len(self._hypotheses) == 2 else [None if c == NONE else c for c in choices(logs)]

    def state(self, frame: int | None) -> Json:
        moment, beliefs, metrics, events = self.moment(frame), self.beliefs(frame), self.metrics(), self.events()
        past = events if frame is None else [event for event in events if event["round"] <= max(1, moment["round"])]
        states, faults = self._standing(past)
        step = 1 + len(metrics.get("round", ())) // MOST_POINTS
        noteworthy = [event for event in events if event["event"] != "start" and "neighbour" not in event]
        marks = {
            (event["round"] // max(1, self._summary["rounds"] // 100), event["event"]): event
            for event in reversed(noteworthy)
        }
        return {
            **moment,
            "values": self._values(beliefs),
            "states": states,
            "marked": self._marked_links(faults),
            "curves": {key: np.asarray(metrics.get(key, ()), dtype=float)[1::step] for key in ("round", *self.curves)},
            "faults": [{"round": event["round"], "label": _label(event)} for event in marks.values()],
            "log": _log(past),
        }

    @property
    def curves(self) -> tuple[str, ...]:
        """A distance between hypotheses says little, even where they are numbers."""
        return ("share_right",) if self._hypotheses else ("error", "disagreement")

    def agent(self, name: str, frame: int | None) -> Json:
        if name not in self._index:
            raise InputError(f"There is no agent {name!r}.")
        index = self._index[name]
        belief = {key: values[index] for key, values in self.beliefs(frame).items()}
        neighbours = np.union1d(self._speakers[self._listeners == index], self._listeners[self._speakers == index])
        estimate = (
            [*self._hypotheses, None][choices(belief["log_probabilities"])] if self._hypotheses else belief["estimate"]
        )
        return {
            "facts": {"estimate": estimate, **self.facts(name)},
            "neighbours": neighbours,
            "belief": compare(self._summary, belief, self.centralised(frame)),
        }

    def _standing(self, events: Sequence[Json]) -> tuple[list[str], list[Json]]:
        """Each agent's state, and the link faults that are open, after these events."""
        states, faults = ["absent" if events else "running"] * len(self._names), {}
        for event in events:
            if event["event"] in _STATE_AFTER:
                states[self._index[event["agent"]]] = _STATE_AFTER[event["event"]]
            elif event["event"] == "began":
                faults[event["fault"], event["agent"]] = event
            elif event["event"] == "ended":
                faults.pop((event["fault"], event["agent"]), None)
        return states, list(faults.values())

    def _marked_links(self, faults: list[Json]) -> Json:
        marked: dict[str, set[tuple[int, ...]]] = {"cut": set(), "lossy": set(), "slow": set()}
        for fault in faults:
            for neighbour, values in fault["links"].items():
                kind = "cut" if fault["kind"] == "partition" else "slow"
                if fault["kind"] in ("loss", "duplicate"):
                    kind = "cut" if fault["kind"] == "loss" and values[0] == 1 else "lossy"
                marked[kind].add(tuple(sorted((self._index[fault["agent"]], self._index[neighbour]))))
        marked["lossy"] -= marked["cut"]
        marked["slow"] -= marked["cut"] | marked["lossy"]
        return {kind: sorted(pairs)[:MOST_EDGES] for kind, pairs in marked.items()}


def _label(event: Json) -> str:
    if event["event"] not in ("began", "ended"):
        return str(event["event"])
    is_cut = (
        event["kind"] == "loss" and event.get("links") and all(values[0] == 1 for values in event["links"].values())
    )
    return "heal" if event["event"] == "ended" else "cut" if is_cut else str(event["kind"])


def _log(events: Sequence[Json]) -> list[Json]:
    """The latest events, newest first, with all the agents' parts in one link fault on a single line."""
    lines: dict[Any, Json] = {}
    for number, event in enumerate(events):
        if event["event"] != "start":
            key = (event["event"], event["fault"]) if event["event"] in ("began", "ended") else number
            line = lines.setdefault(
                key, {"time_s": event["time_s"], "round": event["round"], "what": event_in_words(event), "agents": []}
            )
            line["agents"] += [event["agent"]] if "agent" in event and len(line["agents"]) < 5 else []
    return list(lines.values())[: -SHOWN_EVENTS - 1 : -1]
