"""What the Python API returns for a run."""

from pathlib import Path
from typing import TYPE_CHECKING

from beliefwire.analysis.stored_run import StoredRun

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(StoredRun):
    """A run directory's tables, with the plots, report and export that are made from them."""

    def plot(self, kind: str = "beliefs", ax: "Axes | None" = None, agent: str | int | None = None) -> "Axes":
        """Draw one of the plots that docs/figures.md lists. Some can show one `agent` in place of the network."""
        from beliefwire.analysis.plots.catalogue import draw

        draw(self, kind, ax := ax or _new_axes(), agent)
        return ax

    def report(self, figures: bool = False) -> Path:
        """Write report.html and, with `figures`, each plot as PNG, SVG, PDF and CSV."""
        from beliefwire.analysis.report import write_report

        return write_report(self, figures)

    def export(self, folder: str | Path | None = None) -> list[Path]:
        """Write the tables as CSV, and the graph with the final beliefs as GEXF."""
        from beliefwire.analysis.export import export

        return export(self, Path(folder) if folder else self.path / "export")


def _new_axes() -> "Axes":
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
