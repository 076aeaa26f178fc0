"""The scores of strategies that can be ranked together: those of one run, or of several that are comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from diffreplay.config.metrics import FEW_IMAGES, Metric
from diffreplay.report.entries import Entry
from diffreplay.report.pairing import lowest_first


@dataclass(frozen=True)
class Scores:
    metrics: pd.DataFrame
    entries: Mapping[str, Entry]
    is_stream: bool
    catalogue: Mapping[str, Metric]
    """The built-in metrics and the user's."""
    _finals: dict[str, pd.Series] = field(default_factory=dict, init=False)

    @cached_property
    def last_task(self) -> int:
        return int(self._last_tasks[list(self.entries)].max())

    @cached_property
    def measured(self) -> set[str]:
        return set(self.metrics["metric"])

    @cached_property
    def samples(self) -> int:
        """How many are scored in the end."""
        return int(self.pooled("fd").query("strategy == 'real'")["images"].max())

    @cached_property
    def distance(self) -> str:
        """The one that ranks. A run of format 1 has no kd."""
        have = [set(self.final(metric).index.unique("strategy")) for metric in ("fd", "kd")]
        return "kd" if self.samples < FEW_IMAGES and have[0] <= have[1] else "fd"

    @cached_property
    def ranked(self) -> list[str]:
        """The strategies that generate images, by their last distance."""
        return lowest_first(self.final(self.distance), self.entries)

    @cached_property
    def classifiers(self) -> list[str]:
        """Those that classify a stream instead, by their last accuracy."""
        others = [name for name in self.entries if name not in self.ranked]
        return lowest_first(-self.final("accuracy"), others) if others else []

    @property
    def names(self) -> list[str]:
        return [*self.ranked, *self.classifiers]

    def pooled(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].isna()]

    def per_task(self, metric: str) -> pd.DataFrame:
        return self.metrics[(self.metrics["metric"] == metric) & self.metrics["task"].notna()]

    def final(self, metric: str) -> pd.Series:
        """The pooled value after the last task, by strategy and seed."""
        if metric not in self._finals:
            rows = self.pooled(metric)
            last = rows[rows["after_task"] == rows["strategy"].map(self._last_tasks)]
            self._finals[metric] = last.set_index(["strategy", "seed"])["value"]
        return self._finals[metric]

    @cached_property
    def _last_tasks(self) -> pd.Series:
        """A sweep may change the number of tasks."""
        return self.metrics.groupby("strategy")["after_task"].max()


def rows_of(values: pd.Series, *names: str) -> pd.Series:
    return values[values.index.get_level_values("strategy").isin(names)]
