"""The report's plots, each as the text of an SVG file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from diffreplay.report.run import Run
from diffreplay.report.wording import METRICS

# Okabe and Ito's colours for colour-blind readers, less the yellow. Markers and dashes tell repeats apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX*<>h"
DASHES = ("-", "--", "-.")
RC: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "diffreplay",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
}


class Figures:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.styles: dict[str, dict[str, Any]] = {
            name: {
                "color": COLOURS[number % len(COLOURS)],
                "marker": MARKERS[number % len(MARKERS)],
                "linestyle": DASHES[number // len(COLOURS) % len(DASHES)],
            }
            for number, name in enumerate(run.strategies)
        } | {"real": {"color": "#777777", "linestyle": ":", "marker": "."}}

    def key(self, strategy: str) -> str:
        with _plot(0.5, 0.18, layout=None) as (axes, svg):
            axes.plot([0, 1, 2], [0, 0, 0], markevery=[1], clip_on=False, **self.styles[strategy])
            axes.set_axis_off()
        return svg.getvalue()

    def over_tasks(self, metric: str) -> str:
        with _plot() as (axes, svg):
            for name, rows in self.run.pooled(metric).groupby("strategy"):
                _band(axes, rows.groupby("after_task")["value"], self.styles[name])
            axes.set(xlabel="after task", title=METRICS[metric].title)
            if metric.startswith(("fd", "fid")):
                _logarithmic(axes)
        return svg.getvalue()

    def ddpo(self, strategy: str, column: str) -> str:
        rows = self.run.ddpo[self.run.ddpo["strategy"] == strategy]
        with _plot(3.2, 2.4) as (axes, svg):
            for task, epochs in rows.groupby("task"):
                colour = matplotlib.colormaps["viridis"]((task - 1) / self.run.last_task)
                _band(axes, epochs.groupby("epoch")[column], {"color": colour, "label": f"task {task}"})
            axes.set(xlabel="epoch", title=column.replace("_", " ").replace("kl", "KL"))
            if column == "reward":
                axes.legend(fontsize=7, frameon=False, ncols=1 + self.run.last_task // 7)
        return svg.getvalue()

    def against_cost(self, metric: str, cost: str) -> str:
        in_time = cost == "train_seconds"
        costs, values = self.run.final(cost) / (60 if in_time else 1000), self.run.final(metric)
        with _plot() as (axes, svg):
            for name in self.run.strategies:
                (points,) = axes.plot(costs[name], values[name], markersize=8, clip_on=False, **self.styles[name])
                points.set_linestyle("")
            axes.axhline(values["real"].mean(), **self.styles["real"]).set_marker("")
            if in_time:
                axes.set(xlabel="minutes of learning", xlim=(0, 1.1 * costs.max()))
            else:
                axes.set_xscale("symlog", linthresh=10, linscale=0.5)
                axes.set(xlabel="KB kept beyond one model", xlim=(-2, 2 * costs.max() + 10))
                axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.set_title(METRICS[metric].title)
            if metric == "fd":
                _logarithmic(axes)
        return svg.getvalue()


def _band(axes: Axes, seeds: "pd.api.typing.SeriesGroupBy", style: dict[str, Any]) -> None:
    """The mean over seeds, shaded from the lowest to the highest."""
    means = seeds.mean()
    axes.plot(means.index, means, markersize=5, **style)
    axes.fill_between(means.index, seeds.min(), seeds.max(), color=style["color"], alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


@contextmanager
def _plot(
    width: float = 3.8, height: float = 2.9, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[tuple[Axes, io.StringIO]]:
    svg = io.StringIO()
    with matplotlib.rc_context(RC):
        figure = Figure((width, height), layout=layout)
        yield figure.subplots(), svg
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
