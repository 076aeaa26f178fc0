"""How every plot looks, and how it becomes a file."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX*<>h"
DASHES = ("-", "--", "-.")
FLOOR = {"color": "#777777", "linestyle": ":", "marker": "", "label": "real"}
RC: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "diffreplay",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],  # An SVG repeats the whole list for each label.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "legend.fontsize": 8,
    "legend.frameon": False,
}
LEGEND_LINE_INCHES = 0.17

Style = dict[str, Any]


def groups_of(names: Sequence[str]) -> list[list[str]]:
    """As few groups as there must be for no colour to come twice in one."""
    size = math.ceil(len(names) / math.ceil(len(names) / len(COLOURS))) if names else 1
    return [list(names[start : start + size]) for start in range(0, len(names), size)]


def styles_of(names: Sequence[str]) -> dict[str, Style]:
    return {
        name: {
            "color": colour,
            "marker": MARKERS[names.index(name) % len(MARKERS)],
            "linestyle": DASHES[number % len(DASHES)],
            "label": name,
        }
        for number, group in enumerate(groups_of(names))
        for name, colour in zip(group, COLOURS, strict=False)
    }


@contextmanager
def plot(
    width: float = 3.8, height: float = 2.9, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[tuple[Figure, Axes]]:
    with matplotlib.rc_context(RC):
        figure = Figure((width, height), layout=layout)
        yield figure, figure.subplots()


def band(axes: Axes, seeds: "pd.api.typing.SeriesGroupBy", style: Style) -> None:
    """The mean over seeds, shaded from the lowest to the highest."""
    means = seeds.mean()
    axes.plot(means.index, means, markersize=5, **style)
    axes.fill_between(means.index, seeds.min(), seeds.max(), color=style["color"], alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 5 * low else MaxNLocator(5))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


@matplotlib.rc_context(RC)
def add_legend(figure: Figure) -> None:
    """Below the plot, which keeps its size."""
    lines = {str(line.get_label()): line for line in figure.axes[0].lines}
    named = {label: line for label, line in lines.items() if not label.startswith("_child")}
    if named and not figure.legends:
        columns = min(max(44 // (max(map(len, named)) + 6), 1), len(named))
        figure.set_figheight(figure.get_figheight() + LEGEND_LINE_INCHES * math.ceil(len(named) / columns))
        figure.legend(named.values(), named, loc="outside lower center", ncols=columns)


@matplotlib.rc_context(RC)
def saved(figure: Figure, kind: Literal["svg", "pdf"]) -> bytes:
    file = io.BytesIO()
    left_out = ("Date", "Creator", "Format", "Type") if kind == "svg" else ("CreationDate",)
    figure.savefig(file, format=kind, transparent=True, metadata=dict.fromkeys(left_out))
    return file.getvalue()
