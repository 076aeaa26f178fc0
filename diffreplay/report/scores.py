"""The scores of strategies that can be ranked together: those of one run, or of several that are comparable."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from diffreplay.config.metrics import Metric


@dataclass(frozen=True)
class Scores:
    metrics: pd.DataFrame
    protocols: dict[str, str | None]
    """For each strategy, what its reward model sees, if it has one."""
    is_stream: bool
    catalogue: Mapping[str, Metric]
    """The built-in metrics and the user's."""

    @cached_property
    def last_task(self) -> int:
        return int(self._last_tasks[list(self.protocols)].max())

    @cached_property
    def measured(self) -> set[str]:
        return set(self.metrics["metric"])

    @cached_property
    def ranked(self) -> list[str]:
        """The strategies that generate images, by their last fd."""
        return list(self._means("fd").sort_values(kind="stable").index)

    @cached_property
    def classifiers(self) -> list[str]:
        """Those that classify a stream instead, by their last accuracy."""
        accuracies = self._means("accuracy").sort_values(ascending=False, kind="stable")
        return [name for name in accuracies.index if name not in self.ranked]

    def pooled(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].isna()]

    def per_task(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].notna()]

    def final(self, metric: str) -> pd.Series:
        """The pooled value after the last task, by strategy and seed."""
        rows = self.pooled(metric)
        last = rows[rows["after_task"] == rows["strategy"].map(self._last_tasks)]
        return last.set_index(["strategy", "seed"])["value"]

    @cached_property
    def _last_tasks(self) -> pd.Series:
        """A sweep may change the number of tasks."""
        return self.metrics.groupby("strategy")["after_task"].max()

    def _means(self, metric: str) -> pd.Series:
        return self.final(metric).groupby("strategy").mean().filter(self.protocols)


def rows_of(values: pd.Series, *names: str) -> pd.Series:
    return values[values.index.get_level_values("strategy").isin(names)]
