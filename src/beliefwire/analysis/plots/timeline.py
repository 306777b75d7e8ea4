"""The timeline: every agent's lane, and the messages around one round."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from beliefwire.analysis.plots.style import BLUE, INK, ORANGE, add_legend, for_report, literal, new_figure
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.timeline import MARKS, SPANS, Exchange, Span, Timeline
from beliefwire.protocol.errors import InputError

MOST_LABELS = 40
LABEL_POINTS = 11
_MARKERS = {"gave-up": "v", "cut-off": "s", "relinked": "^", "failed": "X"}


def timeline_figures(run: StoredRun, agent: str | None, round_: int | None) -> Iterator[dict[str, Any]]:
    """Nothing for a run in which nothing happened and nothing was traced."""
    timeline = Timeline(run)
    if timeline.spans or timeline.marks:
        figure, ax = _figure(timeline.names, 0.2)
        draw_timeline(ax, timeline)
        yield for_report(figure, "Faults and time-outs")
    if not (timeline.has_traces and timeline.names):
        if agent is not None or round_:
            raise InputError(f"--agent and --round choose messages from traces, and {run.path} has none.")
        return
    agent = timeline.focus[0] if agent is None else agent
    if exchange := timeline.exchange(agent, round_ or timeline.focus[1]):
        figure, ax = _figure(exchange.names, 0.6)
        draw_messages(ax, exchange)
        yield for_report(figure, f"Messages to and from agent {agent} around its round {exchange.round:,}")


def _figure(names: list[str], lane_inches: float) -> tuple[Figure, Axes]:
    return new_figure(size=(11.0, min(7.0, max(1.0, lane_inches * len(names))) + 1.0))


def draw_timeline(ax: Axes, timeline: Timeline, window: Sequence[float] = ()) -> None:
    """`window` zooms in, and holds the first and last time and the first and last lane."""
    start, end, first, last = window or (-0.01 * timeline.end, 1.01 * timeline.end, 0, len(timeline.names) - 1)
    first, last = np.clip(np.round([first, last]), 0, len(timeline.names) - 1).astype(int)
    _lanes(ax, timeline.names, timeline.spans, timeline.marks, range(first, max(first, last) + 1))
    ax.set(xlabel=timeline.axis, xlim=(start, end))
    add_legend(ax)


def _lanes(ax: Axes, names: list[str], spans: Sequence[Span], marks: Sequence[Span], shown: range) -> None:
    spans, marks = ([span for span in part if span.lane in shown] for part in (spans, marks))
    lane_points = max(72, 72 * ax.figure.bbox.height / ax.figure.dpi - 72) / len(shown)
    if len(shown) <= MOST_LABELS:
        ax.hlines(shown, 0, 1, "#dfe2e6", linewidth=0.8, transform=ax.get_yaxis_transform(), zorder=0)
    for kind, (label, colour) in SPANS.items():
        if chosen := [span for span in spans if span.kind == kind]:
            _, lanes, starts, ends, *_ = zip(*chosen, strict=True)
            width = min(9.0, max(0.7 * lane_points, 0.5 if kind == "fault" else 3.0))
            ax.hlines(lanes, starts, ends, colour, linewidth=width, zorder=1)
            ax.plot(starts, lanes, "|", color=colour, markersize=width, zorder=1)  # so that a brief one shows
            ax.add_line(Line2D([], [], color=colour, linewidth=7, solid_capstyle="butt", label=label))
    for kind, (label, colour) in MARKS.items():
        if chosen := [mark for mark in marks if mark.kind == kind]:
            size = 10.0 if kind == "failed" else min(6.0, max(3.0, 0.6 * lane_points))
            points = [mark.start for mark in chosen], [mark.lane for mark in chosen]
            ax.plot(*points, _MARKERS[kind], color=colour, markersize=size, label=label, zorder=4)
    notable = [*(span for span in spans if span.kind != "fault"), *marks]
    labelled = _labelled_lanes(shown, notable, LABEL_POINTS / lane_points)
    ax.set_yticks(labelled, [literal(names[lane], 24) for lane in labelled], fontsize="small")
    margin = max(0.6, len(shown) / 100)
    ax.set(ylabel="agent", ylim=(shown[-1] + margin, shown[0] - margin))
    ax.spines[["top", "right"]].set_visible(False)


def _labelled_lanes(lanes: range, notable: list[Span], gap: float) -> list[int]:
    """As many as fit `gap` lanes apart, and first those in which something happened."""
    chosen = list[int]()
    for lane in dict.fromkeys([*(span.lane for span in notable), *lanes[:: max(1, int(gap))]]):
        if all(abs(lane - other) >= gap for other in chosen):
            chosen.append(lane)
    return sorted(chosen)


def draw_messages(ax: Axes, exchange: Exchange) -> None:
    _lanes(ax, exchange.names, exchange.spans, exchange.marks, range(len(exchange.names)))
    for is_resent, label, colour in ((False, "message", BLUE), (True, "resent", ORANGE)):
        chosen = [message for message in exchange.messages if message.is_resent == is_resent]
        if lines := [((each.sent_s, each.speaker), (each.received_s, each.listener)) for each in chosen]:
            ax.add_collection(LineCollection(lines, color=colour, linewidth=0.9, label=label), autolim=False)
            ax.plot(*zip(*(arrival for _, arrival in lines), strict=True), ".", color=colour, zorder=3)
    lanes, times_s, _ = zip(*exchange.updates, strict=True)
    ax.plot(times_s, lanes, "|", color=INK, markersize=11, label="end of a round")
    written = (exchange.window_s[1] - exchange.window_s[0]) / 40
    taken: dict[int, list[float]] = {}
    for lane, at, round_ in sorted(exchange.updates, key=lambda update: update[2] != exchange.round):
        if all(abs(at - other) > written for other in taken.setdefault(lane, [])):
            taken[lane].append(at)
            weight = "bold" if round_ == exchange.round else "normal"
            ax.annotate(str(round_), (at, lane), (2, 6), textcoords="offset points", fontsize="x-small", weight=weight)
    ax.set(xlabel="time, s", xlim=exchange.window_s)
    ax.ticklabel_format(axis="x", useOffset=False)
    add_legend(ax)
