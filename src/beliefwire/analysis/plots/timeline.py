"""The report's timeline: every agent's lane, and the messages around one round."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from beliefwire.analysis.plots.style import BLUE, INK, ORANGE, literal, new_figure
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.timeline import MARKS, SPANS, Exchange, Span, Timeline
from beliefwire.protocol.errors import InputError

MOST_LABELS = 40
_MARKERS = {"gave-up": "v", "cut-off": "s", "relinked": "^", "failed": "X"}


def timeline_figures(run: StoredRun, agent: str | None, round_: int | None) -> Iterator[dict[str, Any]]:
    """Nothing for a run in which nothing happened and nothing was traced."""
    timeline = Timeline(run)
    if timeline.spans or timeline.marks:
        figure, ax = _lanes(timeline.names, timeline.spans, timeline.marks, 0.2)
        ax.set(xlabel=timeline.axis, xlim=(-0.01 * timeline.end, 1.01 * timeline.end))
        yield _as_image(figure, ax, "Faults and time-outs")
    if not (timeline.has_traces and timeline.names):
        if agent is not None or round_:
            raise InputError(f"--agent and --round choose messages from traces, and {run.path} has none.")
        return
    agent = timeline.focus[0] if agent is None else agent
    if exchange := timeline.exchange(agent, round_ or timeline.focus[1]):
        yield _as_image(*_messages(exchange), f"Messages to and from agent {agent} around its round {exchange.round:,}")


def _lanes(names: list[str], spans: Sequence[Span], marks: Sequence[Span], lane_inches: float) -> tuple[Figure, Axes]:
    height = min(7.0, max(1.0, lane_inches * len(names)))
    figure, ax = new_figure(size=(11.0, height + 1.0))
    lane_points = 72 * height / len(names)
    if len(names) <= MOST_LABELS:
        ax.hlines(range(len(names)), 0, 1, "#dfe2e6", linewidth=0.8, transform=ax.get_yaxis_transform(), zorder=0)
    for kind, (label, colour) in SPANS.items():
        if chosen := [span for span in spans if span.kind == kind]:
            _, lanes, starts, ends, *_ = zip(*chosen, strict=True)
            width = min(9.0, max(0.7 * lane_points, 0.5 if kind == "fault" else 3.0))
            ax.hlines(lanes, starts, ends, colour, linewidth=width, zorder=1)
            ax.plot(starts, lanes, "|", color=colour, markersize=width, zorder=1)  # so that a brief one shows
            ax.add_line(Line2D([], [], color=colour, linewidth=7, label=label))
    for kind, (label, colour) in MARKS.items():
        if chosen := [mark for mark in marks if mark.kind == kind]:
            size = 10.0 if kind == "failed" else min(6.0, max(3.0, 0.6 * lane_points))
            points = [mark.start for mark in chosen], [mark.lane for mark in chosen]
            ax.plot(*points, _MARKERS[kind], color=colour, markersize=size, label=label, zorder=4, clip_on=False)
    labelled = _labelled_lanes(len(names), [*(span for span in spans if span.kind != "fault"), *marks])
    ax.set_yticks(labelled, [literal(names[lane]) for lane in labelled], fontsize="small")
    margin = max(0.6, len(names) / 100)
    ax.set(ylabel="agent", ylim=(len(names) - 1 + margin, -margin))
    ax.spines[["top", "right"]].set_visible(False)
    return figure, ax


def _labelled_lanes(lanes: int, notable: list[Span]) -> list[int]:
    """As many as fit, and first those in which something happened."""
    gap, chosen = lanes / MOST_LABELS, list[int]()
    for lane in dict.fromkeys([*(span.lane for span in notable), *range(0, lanes, max(1, int(gap)))]):
        if all(abs(lane - other) >= gap for other in chosen):
            chosen.append(lane)
    return sorted(chosen)


def _messages(exchange: Exchange) -> tuple[Figure, Axes]:
    figure, ax = _lanes(exchange.names, exchange.spans, exchange.marks, 0.6)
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
    return figure, ax


def _as_image(figure: Figure, ax: Axes, title: str) -> dict[str, Any]:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=9, frameon=False, fontsize="small", borderaxespad=0.2)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return {"title": title, "png": b64encode(image.getvalue()).decode()}
