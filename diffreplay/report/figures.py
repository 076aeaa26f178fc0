"""The plots of strategies' scores."""

from collections.abc import Sequence

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from diffreplay.report.plotting import FLOOR, add_legend, band, groups_of, logarithmic, plot, styles_of
from diffreplay.report.scores import Scores, rows_of


class Figures:
    def __init__(self, scores: Scores) -> None:
        self._scores, self._catalogue = scores, scores.catalogue
        self.groups = [*groups_of(scores.ranked), *groups_of(scores.classifiers)]
        """The strategies that share a plot of curves."""
        self.styles = styles_of(scores.ranked) | styles_of(scores.classifiers) | {"real": FLOOR}

    def key(self, strategy: str) -> Figure:
        with plot(0.5, 0.18, layout=None) as (figure, axes):
            axes.plot([0, 1, 2], [0, 0, 0], markevery=[1], clip_on=False, **self.styles[strategy])
            axes.set_axis_off()
        return figure

    def curves_of(self, names: Sequence[str]) -> list[str]:
        curves = [name for name, metric in self._scores.catalogue.items() if metric.has_curve]
        return [metric for metric in curves if self._scores.pooled(metric)["strategy"].isin(names).any()]

    def over_tasks(self, metric: str, names: Sequence[str]) -> Figure:
        with plot() as (figure, axes):
            curves = dict(iter(self._scores.pooled(metric).groupby("strategy")))
            for name in (name for name in [*names, "real"] if name in curves):
                band(axes, curves[name].groupby("after_task")["value"], self.styles[name])
            axes.set(
                xlabel="scoring point" if self._scores.is_stream else "after task", title=self._catalogue[metric].title
            )
            if self._catalogue[metric].scale == "log":
                logarithmic(axes)
        return figure

    def against_cost(self, metric: str, cost: str) -> Figure:
        scores = self._scores
        costs, values = rows_of(scores.final(cost), *scores.ranked) / self._catalogue[cost].unit, scores.final(metric)
        with plot() as (figure, axes):
            for name in scores.ranked:
                style = self.styles[name] | {"linestyle": ""}
                axes.plot(costs[name].mean(), values[name].mean(), markersize=7, clip_on=False, **style)
                axes.vlines(costs[name].mean(), values[name].min(), values[name].max(), style["color"], linewidth=1)
            axes.axhline(values["real"].mean(), **self.styles["real"])
            if cost == "train_seconds":
                axes.set(xlabel="minutes of learning", xlim=(0, 1.1 * costs.max()))
            else:
                axes.set_xscale("symlog", linthresh=10, linscale=0.5)
                axes.set(xlabel="KB kept beyond one model", xlim=(-2, 2 * costs.max() + 10))
                axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.set_title(self._catalogue[metric].title)
            if self._catalogue[metric].scale == "log":
                logarithmic(axes)
        return figure


def ddpo_epochs(epochs: pd.DataFrame, column: str) -> Figure:
    """One strategy's rows of ddpo.parquet."""
    with plot(3.2, 2.4) as (figure, axes):
        for task, rows in epochs.groupby("task"):
            colour = matplotlib.colormaps["viridis"]((task - 1) / epochs["task"].max())
            band(axes, rows.groupby("epoch")[column], {"color": colour, "label": f"task {task}"})
        axes.set(xlabel="epoch", title=column.replace("_", " ").replace("kl", "KL"))
    add_legend(figure)
    return figure
