"""What the Python API returns for a run, and for a sweep."""

from pathlib import Path
from typing import TYPE_CHECKING

from beliefwire.analysis.stored_run import StoredRun
from beliefwire.analysis.stored_sweep import StoredSweep
from beliefwire.protocol.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(StoredRun):
    """A run directory's tables, with the plots, report and export that are made from them."""

    def plot(self, kind: str = "beliefs", ax: "Axes | None" = None, agent: str | int | None = None) -> "Axes":
        """Draw one of the plots that docs/figures.md lists. Some can show one `agent` in place of the network."""
        from beliefwire.analysis.plots.catalogue import draw

        draw(self, kind, ax := ax or _new_axes(), agent)
        return ax

    def report(self, figures: bool = False, agent: str | None = None, round: int | None = None) -> Path:
        """Write report.html and, with `figures`, each plot as PNG, SVG, PDF and CSV.

        In a traced run, `agent` and `round` choose the messages that the timeline shows.
        """
        from beliefwire.analysis.report import write_report

        return write_report(self, figures, agent, round)

    def export(self, folder: str | Path | None = None) -> list[Path]:
        """Write the tables as CSV, and the graph with the final beliefs as GEXF."""
        from beliefwire.analysis.export import export

        return export(self, Path(folder) if folder else self.path / "export")


class SweepResult(StoredSweep):
    """A sweep's tables, with the plots that are made from them."""

    def plot(
        self, kind: str = "final", ax: "Axes | None" = None, metric: str | None = None, key: str | None = None
    ) -> "Axes":
        """Draw a metric: its `final` value against a swept key, or its course over the `rounds`."""
        from beliefwire.analysis.plots.sweeps import draw

        draw(self, kind, ax := ax or _new_axes(), metric, key)
        return ax

    def report(self) -> list[str]:
        """Write each plot to figures/ as PNG, SVG, PDF and CSV. Returns a line about each."""
        from beliefwire.analysis.plots.style import new_figure, save
        from beliefwire.analysis.plots.sweeps import PLOTS, draw

        lines = []
        for kind in PLOTS:
            figure, ax = new_figure()
            try:
                save(figure, draw(self, kind, ax), self.path / "figures" / kind)
                lines.append(f"Figure: {self.path / 'figures' / kind}.pdf")
            except InputError as error:
                lines.append(f"No figure {kind!r}. {error}")
        return lines


def _new_axes() -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
