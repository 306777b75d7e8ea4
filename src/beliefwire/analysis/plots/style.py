"""The look of every figure, and how one is saved."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beliefwire.analysis.export import write_csv
from beliefwire.coordinator.recording.directory import replacing

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
)
PALETTE = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW, "#000000"]
GREY, INK = "#8a8f98", "#222222"
FORMATS = ("png", "svg", "pdf")


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6.0, 3.8), **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def finish(ax: Axes, x: str, y: str, legend: bool = True) -> None:
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        if axis.get_scale() == "log" and high > 100 * low:
            axis.minorticks_off()  # they add little, and take most of the time to draw
    ax.grid(color="#e6e8eb", linewidth=0.6)
    ax.set_axisbelow(True)
    if legend and ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85, edgecolor="none")


def literal(text: object) -> str:
    """Users' text, which matplotlib must take neither for mathematics nor for a hidden label."""
    return str(text).replace("$", r"\$").lstrip("_")[:40]


def save(figure: Figure, numbers: pd.DataFrame, stem: Path) -> None:
    """In every format, with the plotted numbers beside."""
    for extension in FORMATS:
        with replacing(stem.with_name(f"{stem.name}.{extension}")) as path:
            figure.savefig(path, format=extension, dpi=200)
        figure.set_layout_engine("none")  # once is enough
    write_csv(numbers, stem.with_name(f"{stem.name}.csv"))
