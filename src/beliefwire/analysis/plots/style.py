"""The look of every figure, and how one is saved."""

import io
import re
import threading
from base64 import b64encode
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from beliefwire.analysis.export import NOT_XML, write_csv
from beliefwire.analysis.stored_run import hypothesis_names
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
HUES = PALETTE[:6]  # Yellow is too pale for a line, and black is for what theory says.
FAINT, GREY, INK = "#c3c7cd", "#8a8f98", "#222222"
FORMATS = ("png", "svg", "pdf")
DRAWING = threading.Lock()  # matplotlib is not thread-safe, and the dashboard draws while the report is written.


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
    if legend:
        add_legend(ax)


def add_legend(ax: Axes) -> None:
    """It goes above the axes, where it covers no data, in as many columns as fit."""
    labels = ax.get_legend_handles_labels()[1]
    if not labels:
        return
    size = FontProperties(size="small").get_size_in_points()
    room = size_in_points(ax)[0] / size  # in ems
    widths = [3.1 + 0.56 * len(re.sub(r"\\[a-z]+|[$^_]", "", label)) for label in labels]
    columns = max(
        count
        for count in range(1, min(len(labels), 8) + 1)
        if count == 1 or sum(part.max() for part in np.array_split(widths, count)) <= room
    )
    columns = ceil(len(labels) / ceil(len(labels) / columns))  # The fewest that need no more rows.
    spacing = {"borderaxespad": 0.2, "borderpad": 0.2, "columnspacing": 1.2, "handlelength": 1.6, "handletextpad": 0.5}
    legend = ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, fontsize=size, frameon=False, **spacing)
    for line in legend.get_lines():
        line.set_alpha(None)
    if title := ax.get_title():
        ax.set_title(title, fontsize=ax.title.get_fontsize(), pad=8 + 1.6 * size * ceil(len(labels) / columns))


def share_legend(figure: Figure) -> None:
    """One legend below several panels, from the labels of the first."""
    handles, labels = figure.axes[0].get_legend_handles_labels()
    columns = min(len(labels), int(figure.get_figwidth() / 1.5))
    figure.legend(handles, labels, loc="outside lower center", ncols=max(1, columns), frameon=False)


def size_in_points(ax: Axes) -> tuple[float, float]:
    return 72 * ax.bbox.width / ax.figure.dpi, 72 * ax.bbox.height / ax.figure.dpi


def literal(text: object, longest: int = 40) -> str:
    """Users' text, which matplotlib must take neither for mathematics nor for a hidden label."""
    shown = re.sub(NOT_XML, "\ufffd", str(text))
    shown = shown if len(shown) <= longest else shown[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return "\N{ZERO WIDTH SPACE}" * shown.startswith("_") + shown.replace("$", r"\$")


def titled(noun: str, name: object) -> str:
    """A bare number in a legend does not say what it is, so it gets the noun."""
    return f"{noun} {literal(name)}" if re.fullmatch(r"[-+.,()e \d]*\d\)?", str(name)) else literal(name)


def hypothesis_labels(summary: dict[str, Any]) -> list[str]:
    return [titled("\N{GREEK SMALL LETTER THETA} =", name) for name in hypothesis_names(summary)]


def save(figure: Figure, numbers: pd.DataFrame, stem: Path) -> None:
    """In every format, with the plotted numbers beside."""
    for extension in FORMATS:
        # Publishers refuse matplotlib's default of Type 3 fonts.
        with replacing(stem.with_name(f"{stem.name}.{extension}")) as path, rc_context({"pdf.fonttype": 42}):
            figure.savefig(path, format=extension, dpi=200)
        figure.set_layout_engine("none")  # once is enough
    write_csv(numbers, stem.with_name(f"{stem.name}.csv"))


def for_report(figure: Figure, title: str) -> dict[str, str]:
    """The report holds its images inline, so that it is one file."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, pil_kwargs={"compress_level": 3})
    return {"title": title, "png": b64encode(image.getvalue()).decode()}
