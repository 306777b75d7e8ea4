"""report.html: one file that works offline, and opens with the verdict."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from beliefwire.analysis.event_words import event_in_words
from beliefwire.analysis.plots.catalogue import PLOTS, draw
from beliefwire.analysis.plots.style import DRAWING, for_report, new_figure, save
from beliefwire.analysis.plots.timeline import timeline_figures
from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.theory.wording import predictions_in_words
from beliefwire.coordinator.judging.phrases import number
from beliefwire.coordinator.recording.directory import replacing
from beliefwire.protocol.errors import InputError

MOST_ROWS = 200


def write_report(result: StoredRun, figures: bool, agent: str | None = None, round_: int | None = None) -> Path:
    environment = Environment(loader=PackageLoader("beliefwire.analysis", "."), autoescape=True, trim_blocks=True)
    environment.filters["number"] = lambda value: (
        "" if value is None else number(value, 1e-3 if isinstance(value, int) else None)
    )
    environment.filters["in_words"] = event_in_words
    summary, events = result.summary, result.events
    events = events if events.empty else events[events["event"] != "start"]
    with DRAWING:
        drawn, timeline = list(_figures(result, figures)), list(timeline_figures(result, agent, round_))
    page = environment.get_template("report.html").render(
        summary=summary,
        name=result.path.resolve().name,
        verdict=result.verdict.split("\n"),
        good=result.exit_status == 0,
        description=result.scenario.get("description"),
        figures=drawn,
        timeline=timeline,
        predictions=predictions_in_words(result.predictions),
        agents=list(summary["agents"].items())[:MOST_ROWS],
        events=[row.dropna().to_dict() for _, row in events.head(MOST_ROWS).iterrows()],
        event_count=len(events),
        scenario=(result.path / "scenario.toml").read_text(encoding="utf-8")[:50_000],
    )
    with replacing(result.path / "report.html") as path:
        path.write_text(page, encoding="utf-8")
    return result.path / "report.html"


def _figures(result: StoredRun, as_files: bool) -> Iterator[dict[str, Any]]:
    for kind, plot in PLOTS.items():
        if not plot.suits(result):
            continue
        figure, ax = new_figure()
        with suppress(InputError):  # not every run has something for every plot
            numbers = draw(result, kind, ax)
            if as_files:
                save(figure, numbers, result.path / "figures" / kind)
            yield for_report(figure, plot.title)
