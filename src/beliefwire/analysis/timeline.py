"""Each agent's faults and time-outs, and the messages around one round. The report and the replay page draw these."""

from contextlib import suppress
from functools import cached_property, lru_cache
from math import inf
from typing import Any, NamedTuple

import numpy as np

from beliefwire.agent.process.trace import DamagedTrace, Received, TimedOut, Updated, read_trace
from beliefwire.analysis.event_words import event_in_words
from beliefwire.analysis.stored_run import StoredRun, first_replicate
from beliefwire.analysis.traces import trace_files
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError, suggest

# Each kind's label and colour, in the order of drawing. The colours are those of the dashboard's graph.
SPANS = {
    "fault": ("other fault", "#f6e3b4"),
    "absent": ("yet to join", "#9aa3b0"),
    "pause": ("paused", "#CC79A7"),
    "crash": ("crashed", "#D55E00"),
    "lost": ("lost", "#222222"),
}
MARKS = {
    "gave-up": ("gave up", "#222222"),
    "cut-off": ("cut off", "#0072B2"),
    "relinked": ("relinked", "#009E73"),
    "failed": ("failed", "#D55E00"),
}
_RETURNS = ("restart", "resume", "found")
COLUMNS = 1000  # Marks of one lane and kind that are closer than this share of the run are shown as one.
MOST_LANES, MOST_MESSAGES, ROUNDS_AROUND = 12, 2000, 3


class Span(NamedTuple):
    kind: str
    lane: int
    start: float
    end: float
    round: int
    text: str


class Message(NamedTuple):
    speaker: int  # These two are lanes.
    listener: int
    sent_s: float
    received_s: float
    round: int
    is_resent: bool


class Exchange(NamedTuple):
    """The frames that reached an agent and its neighbours from one another. A lost frame is in no trace."""

    names: list[str]
    lane: int  # of the chosen agent
    round: int
    window_s: tuple[float, float]
    messages: list[Message]
    updates: list[tuple[int, float, int]]  # lane, time, round
    spans: list[Span]
    marks: list[Span]


class Timeline:
    """Of the first replicate. The array engine has no clock, so its axis counts rounds."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self.names = run, list(run.agents.get("agent", ()))
        self._lanes = {name: lane for lane, name in enumerate(self.names)}
        self.axis, self._key = ("round", "round") if run.summary["engine"] == "array" else ("time, s", "time_s")
        records = [event for event in run.event_records if event["replicate"] == run.event_records[0]["replicate"]]
        events = sorted(({"time_s": 0.0, "round": 0, **event} for event in records), key=lambda e: e[self._key])
        metrics = run.metrics
        recorded = [] if metrics.empty else first_replicate(metrics)[self._key]
        self.end = float(np.nanmax([1e-3, *recorded, *(event[self._key] for event in events)]))
        self.spans, self.marks = self._spans(events), self._marks(events)
        self._history = lru_cache(4 * MOST_LANES)(self._read_history)

    @cached_property
    def has_traces(self) -> bool:
        return bool(trace_files(self._run.path))

    @property
    def focus(self) -> tuple[str, int]:
        """The agent and the round most worth a look: those of the failure, or of the first outage or time-out."""
        first = next(iter([span for span in self.spans if span.kind not in ("fault", "absent")] + self.marks), None)
        return self._run.failed_at or ((self.names[first.lane], max(1, first.round)) if first else (self.names[0], 1))

    def _spans(self, events: list[dict[str, Any]]) -> list[Span]:
        spans, unended = list[Span](), dict[tuple[int, int | None], int]()
        for event in (event for event in events if event.get("agent") in self._lanes):
            name, lane, at = event["event"], self._lanes[event["agent"]], event[self._key]
            key = lane, event["fault"] if name in ("began", "ended") else None
            if name in (*_RETURNS, *SPANS, "ended") and (index := unended.pop(key, None)) is not None:
                spans[index] = spans[index]._replace(end=at)
            if name in (*SPANS, "began"):
                kind, unended[key] = "fault" if name == "began" else name, len(spans)
                spans.append(Span(kind, lane, at, self.end, event["round"], event_in_words(event)))
            elif name == "join":
                spans.append(Span("absent", lane, 0.0, at, event["round"], name))
        return spans

    def _marks(self, events: list[dict[str, Any]]) -> list[Span]:
        marks: dict[tuple[str, int, int], Span] = {}
        for event in (event for event in events if event["event"] in MARKS):
            agent, round_ = (event["event"] == "failed" and self._run.failed_at) or (event.get("agent"), event["round"])
            if agent in self._lanes:
                at = event[self._key]
                mark = Span(event["event"], self._lanes[agent], at, at, round_, event_in_words(event))
                marks.setdefault((mark.kind, mark.lane, int(COLUMNS * at / self.end)), mark)
        return list(marks.values())

    def exchange(self, agent: str, round_: int) -> Exchange | None:
        """Around the agent's round, or the nearest that its traces have. None if they have no round at all."""
        if agent not in self._lanes:
            raise InputError(f"There is no agent {agent!r}. {suggest(agent, self.names)}")
        _, own, last_s = self._history(agent)
        if not own:
            return None
        round_ = min(max(round_, own[0][1]), min(own[-1][1] + 1, self._run.summary["rounds"]))
        first_s = max((at for at, done in own if done < round_ - ROUNDS_AROUND), default=0.0)
        end_s = min((at for at, done in own if done >= round_ + ROUNDS_AROUND and at > first_s), default=last_s)
        chosen, (speakers, listeners) = self._lanes[agent], self._run.arcs
        neighbours = np.union1d(speakers[listeners == chosen], listeners[speakers == chosen])[: MOST_LANES - 1].tolist()
        neighbours.insert(len(neighbours) // 2, chosen)
        lanes = {self.names[other]: lane for lane, other in enumerate(neighbours)}
        messages, updates = [], []
        for name, lane in lanes.items():
            heard, done, _ = self._history(name)
            updates += [(lane, at, its_round) for at, its_round in done if first_s <= at <= end_s]
            messages += [
                Message(lanes[sender], lane, sent_s, at, *rest)
                for sender, sent_s, at, *rest in heard
                if at > first_s and sent_s <= end_s and sender in lanes and agent in (name, sender)
            ]
        spans, marks = (
            [
                span._replace(lane=lanes[self.names[span.lane]])
                for span in part
                if self.names[span.lane] in lanes
                and span.end >= first_s
                and span.start <= end_s + 0.1 * (end_s - first_s)
            ]
            for part in (self.spans, self.marks)
        )
        messages = sorted(messages, key=lambda message: message.sent_s)[:MOST_MESSAGES]
        margin_s = max(1e-5, (end_s - first_s) / 40)
        window_s = first_s - margin_s, end_s + margin_s
        return Exchange(list(lanes), lanes[agent], round_, window_s, messages, updates, spans, marks)

    def _read_history(self, agent: str) -> tuple[list[Any], list[tuple[float, int]], float]:
        """The frames that an agent received, the time of each of its updates, and the time of its last input."""
        heard, updates, last_s = [], [], 0.0
        for path in trace_files(self._run.path, agent):
            early, now_s = list[m.Frame](), inf  # Until its `Start`, an agent does not know the run's clock.
            with suppress(DamagedTrace):
                for record in read_trace(path):
                    message = record.message if isinstance(record, Received) else None
                    early += [message] if isinstance(message, m.Frame) else []
                    if isinstance(record, Updated):
                        updates.append((now_s, record.round))
                    elif isinstance(record, Received | TimedOut) and (now_s < inf or isinstance(message, m.Start)):
                        now_s, last_s = record.now_s, max(last_s, record.now_s)
                        heard += [(frame.sender, frame.sent_s, now_s, frame.round, frame.is_resent) for frame in early]
                        early.clear()
        return heard, sorted(updates), last_s
