"""The section "Sweeps": the answer, the table and the plots of one sweep."""

from dataclasses import replace

import pandas as pd
from natsort import realsorted

from diffreplay.config.base import flattened
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point, Sweep, as_folder_name
from diffreplay.report.cells import Column, Table, by_strategy, metric_column
from diffreplay.report.charts import Chart, lines
from diffreplay.report.names import FLOOR, in_words, is_swept
from diffreplay.report.run import Run
from diffreplay.report.scores import DRAW, Scores, rows_of
from diffreplay.report.verdict import Answer, contest, printed_mean


class SweepResults:
    """What one sweep has found. Draws of the same model count as repeats, as seeds do."""

    def __init__(self, run: Run, sweep: Sweep) -> None:
        self._scores = run.scores
        self.settings = list(sweep.values)
        """The dotted keys of the settings that are swept."""
        self._x_setting = _setting_for_the_x_axis(sweep)
        self._metric = run.scores.distance
        if self._x_setting.startswith("classification.") and run.study.classifies:
            self._metric = "incremental_accuracy"

        strategies = sweep.strategies or run.study.strategies
        self.points: dict[str, Point] = {}
        """The points by their names, less those of any strategy that ignores the settings."""
        for strategy in strategies:
            points = _points_of(strategy, sweep, run.study)
            if not self._all_score_the_same(list(points)):
                self.points |= points

        self._shown_settings = [key for key in self.settings if key != DRAW or self._x_setting == DRAW]
        self._has_one_strategy = len({point.strategy for point in self.points.values()}) == 1
        self.moves_the_floor = any(run.scores.scoring_changes(name) for name in self.points)
        self._unswept_strategies = [name for name in run.scores.names if not self._titles_of_points(name)]
        self.answers = [self._answer(strategy) for strategy in strategies]

    @property
    def plotted_metrics(self) -> list[str]:
        return [metric for metric in (self._metric, "accuracy", "recall") if not self._values(metric).empty]

    def table(self) -> Table:
        """Make the table of the points' final scores, with those of the other strategies below them."""
        scores = self._scores
        titles = {name: self._values_of(name) for name in self.points}
        titles |= {name: name for name in self._unswept_strategies}
        further_metrics = (f"old_{scores.distance}", f"new_{scores.distance}", "train_seconds")

        columns = {}
        for name, metric in scores.catalogue.items():
            if (metric.has_curve and metric.better) or name in further_metrics:
                column = metric_column(scores, name)
                columns[metric.title] = column._replace(values=rows_of(column.values, *titles).rename(titles))
        if self.moves_the_floor:
            columns["fd of real"] = Column(self._floor_values("fd").rename(titles), 1, "Scored in the same way.")
        return by_strategy(dict.fromkeys(titles.values()), columns, row_kind=", ".join(self._shown_settings))

    @property
    def strategies_of_rows(self) -> dict[str, str]:
        """The strategy with which each row of the table is shown or hidden."""
        of_points = {self._values_of(name): point.strategy for name, point in self.points.items()}
        return of_points | {name: name for name in self._unswept_strategies}

    def chart(self, metric: str) -> Chart:
        """Plot a final score against one setting, with a line for each strategy and value of the other settings."""
        positions = pd.DataFrame(index=list(self.points), columns=["strategy", "line", "x"])
        for name, point in self.points.items():
            line = in_words(point.without(self._x_setting).without(DRAW).name)
            positions.loc[name] = [point.strategy, line, as_folder_name(point.changes[self._x_setting])]
        floor_positions = positions.assign(strategy=FLOOR, line=FLOOR)
        point_rows = positions.join(self._values(metric).droplevel("seed"), how="inner")
        floor_rows = floor_positions.join(self._floor_values(metric).droplevel("seed"), how="inner")

        x_encoding = {
            "title": self._x_setting,
            "type": "ordinal",
            "scale": {"domain": _numbers_first(positions["x"].drop_duplicates())},
            "axis": {"labelAngle": 0},
        }
        return lines(pd.concat([point_rows, floor_rows]), x_encoding, self._scores.catalogue[metric])

    def _all_score_the_same(self, names: list[str]) -> bool:
        distinct_per_seed = rows_of(self._scores.final(self._metric), *names).groupby("seed").nunique()
        return len(names) > 1 and distinct_per_seed.max() == 1

    def _answer(self, strategy: str) -> Answer:
        if not self._titles_of_points(strategy):
            sentences = ["Every value gives it the same scores: it ignores this setting."]
        elif self.moves_the_floor or self._x_setting == DRAW:
            sentences = ["This changes the scoring, so no value is the best."]
        else:
            sentences = self._say_which_point_is_best(strategy)
        return Answer(f"Sweep of {', '.join(self.settings)} in {strategy}", sentences, [strategy])

    def _say_which_point_is_best(self, strategy: str) -> list[str]:
        scores = self._scores
        metric = "accuracy" if strategy in scores.classifiers else self._metric
        point_scores = self._points_as_strategies(strategy)
        answer = contest(point_scores, "", metric, point_scores.entries)
        sentences = answer.sentences if answer else []

        ranked = scores.best_first(metric, [strategy, *self._unswept_strategies])
        rivals = [name for name in ranked if name not in scores.lacking_seeds]
        if rivals and point_scores.seeds == scores.seeds:
            figures = ", ".join(f"{name} has {printed_mean(scores, metric, name)}" for name in rivals)
            sentences.append(f"In {scores.catalogue[metric].words}, with no sweep, {figures}.")
        return sentences

    def _points_as_strategies(self, strategy: str) -> Scores:
        """Make scores in which each of a strategy's points is ranked as a strategy, under its title."""
        titles = self._titles_of_points(strategy)
        rows = self._scores.metrics
        rows = rows[rows["strategy"].isin([*titles, FLOOR])].replace({"strategy": titles})
        # The draws of a point have one title, and their mean stands for them.
        rows = rows.groupby(["strategy", "seed", "after_task", "task", "metric"], dropna=False, as_index=False).mean()
        entries = dict.fromkeys(titles.values(), self._scores.entries[strategy])
        return replace(self._scores, metrics=rows, entries=entries)

    def _values(self, metric: str) -> pd.Series:
        return rows_of(self._scores.final(metric), *self.points)

    def _floor_values(self, metric: str) -> pd.Series:
        """Return the final values of each point's floor, under the point's name."""
        values = []
        for name in self.points:
            floor = self._scores.floor_of(name)
            values.append(rows_of(self._scores.final(metric), floor).rename({floor: name}))
        return pd.concat(values)

    def _titles_of_points(self, strategy: str) -> dict[str, str]:
        return {name: self._title(name) for name, point in self.points.items() if point.strategy == strategy}

    def _title(self, name: str) -> str:
        """Name a point in a sentence about its strategy."""
        changes = self.points[name].changes
        title = ", ".join(f"{key}={as_folder_name(changes[key])}" for key in self._shown_settings)
        return title if is_swept(name) else f"{title} (as set)"

    def _values_of(self, name: str) -> str:
        """Name a point in the table, whose heading has the settings."""
        point = self.points[name]
        values = ", ".join(as_folder_name(point.changes[key]) for key in self._shown_settings)
        if not is_swept(name):
            values += " (as set)"
        return values if self._has_one_strategy else f"{values}, {point.strategy}"


def _setting_for_the_x_axis(sweep: Sweep) -> str:
    """Choose the first setting that has several values, but the draw only if nothing else is swept."""
    settings = [key for key in sweep.values if key != DRAW]
    if not settings:
        return DRAW
    varied = [key for key in settings if len(sweep.values[key]) > 1]
    return varied[0] if varied else settings[0]


def _points_of(strategy: str, sweep: Sweep, study: Study) -> dict[str, Point]:
    """List a strategy's points by name. The strategy as it is set is one too, unless another has its values."""
    points = {point.name: point for point in sweep.points((strategy,)) if point.strategy == strategy}
    settings = flattened(study.as_seen_by(strategy).model_dump(mode="json"))
    as_set = Point(strategy, {key: settings.get(key) for key in sweep.values})
    if as_set.name not in points:
        points[strategy] = as_set
    return dict(realsorted(points.items(), key=lambda item: item[1].name))


def _numbers_first(labels: pd.Series) -> list[str]:
    """Sort the labels that are numbers by their values, and leave the others after them in their order."""
    return list(labels.sort_values(key=lambda texts: pd.to_numeric(texts, errors="coerce"), kind="stable"))
