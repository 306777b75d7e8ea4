"""What the Python API returns for a run."""

from pathlib import Path
from typing import TYPE_CHECKING

from beliefwire.analysis.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(StoredRun):
    """A run directory's tables, with the plots, report and export that are made from them."""

    def plot(self, kind: str = "beliefs", ax: "Axes | None" = None) -> "Axes":
        """Draw beliefs, error, consensus, optimality, coverage, communities, ball, graph or weights."""
        from beliefwire.analysis.plots.curves import draw

        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        draw(self, kind, ax)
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
