"""The table and the plots of one sweep."""

import pandas as pd

from diffreplay.config.sweeps import MARK, Point, Sweep, label
from diffreplay.report.cells import Column, Table, by_strategy
from diffreplay.report.charts import Chart, lines
from diffreplay.report.run import Run
from diffreplay.report.scores import rows_of

DRAW = "evaluation.draw"


class SweepResults:
    """Draws of the same model count as repeats, as seeds do."""

    def __init__(self, run: Run, sweep: Sweep) -> None:
        self._scores, self.keys = run.scores, list(sweep.values)
        self._catalogue = run.scores.catalogue
        self.points = list(sweep.points(run.study.strategies))
        self._across = max(self.keys, key=lambda key: (key != DRAW, len(sweep.values[key]) > 1))
        self._labels = [label(value) for value in sweep.values[self._across]]
        self.plotted = [metric for metric in (run.scores.distance, "accuracy", "recall") if len(self._values(metric))]
        floors = [name for name in self._scores.metrics["strategy"].unique() if name.partition(MARK)[0] == "real"]
        self._floors = {point.name: _floor_of(point, floors) for point in self.points}
        self.moves_the_floor = set(self._floors.values()) != {"real"}

    def table(self) -> Table:
        titles = {point.name: self._title(point) for point in self.points}
        also = (f"old_{self._scores.distance}", f"new_{self._scores.distance}", "train_seconds")
        columns = {
            metric.title: Column(self._values(name).rename(titles) / metric.unit, metric.decimals, metric.explanation)
            for name, metric in self._catalogue.items()
            if (metric.has_curve and metric.better) or name in also
        }
        if self.moves_the_floor:
            columns["fd of real"] = Column(
                self._floor_values("fd").rename(titles), 1, "That of real images, scored in the same way."
            )
        return by_strategy(dict.fromkeys(titles.values()), columns)._replace(row_kind="point")

    def figure(self, metric: str) -> Chart:
        points = pd.DataFrame(
            [
                (each.strategy, self._title(each.without(self._across)), label(each.changes[self._across]))
                for each in self.points
            ],
            [each.name for each in self.points],
            ["strategy", "line", "x"],
        )
        values, floors = (
            each.droplevel("seed").rename("value") for each in (self._values(metric), self._floor_values(metric))
        )
        rows = [points.join(values, how="inner"), points.assign(strategy="real", line="real").join(floors, how="inner")]
        across = {
            "title": self._across,
            "type": "ordinal",
            "scale": {"domain": self._labels},
            "axis": {"labelAngle": 0},
        }
        return lines(pd.concat(rows), across, self._catalogue[metric])

    def _values(self, metric: str) -> pd.Series:
        return rows_of(self._scores.final(metric), *(point.name for point in self.points))

    def _floor_values(self, metric: str) -> pd.Series:
        """Under the names of the points."""
        values = self._scores.final(metric)
        return pd.concat(rows_of(values, floor).rename({floor: name}) for name, floor in self._floors.items())

    def _title(self, point: Point) -> str:
        return (point if self._across == DRAW else point.without(DRAW)).name.replace(MARK, ", ")


def _floor_of(point: Point, floors: list[str]) -> str:
    """Of the floors whose changes are all among the point's, the one with the most."""
    changes = set(point.name.split(MARK))
    return max((name for name in floors if changes >= set(name.split(MARK)[1:])), key=len)
