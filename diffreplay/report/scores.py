"""The scores of strategies that can be ranked together, and their paired differences over seeds."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import pandas as pd
from scipy import stats

from diffreplay.config.metrics import FEW_IMAGES, REPORTED, Metric
from diffreplay.report.entries import Entry

CONFIDENCE = 0.95
# Counts such as accuracy tie by chance, and Student's interval then has no width. A sign test needs this many seeds.
SEEDS_TO_TRUST_A_TIE = 6


class Difference(NamedTuple):
    """The first strategy less the second, over the seeds that they share."""

    mean: float
    seeds: int
    low: float = float("nan")
    high: float = float("nan")
    """Student's interval, which needs two seeds that differ."""

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_decided(self) -> bool:
        return self.low > 0 or self.high < 0


def paired(values: pd.Series, first: str, second: str) -> Difference:
    """Much of a score's spread is the seed's, and a difference cancels that. `values` are by strategy and seed."""
    shared = values.unstack("strategy").reindex(columns=[first, second]).dropna()
    a, b = shared.iloc[:, 0], shared.iloc[:, 1]
    mean, seeds = (a - b).mean(), len(shared)
    # Scores may have been single-precision numbers, so equal differences need not be equal to the bit.
    if seeds > 1 and (a - b).std() > 1e-6 * shared.abs().max(axis=None):
        return Difference(mean, seeds, *stats.ttest_rel(a, b).confidence_interval(CONFIDENCE))
    return Difference(mean, seeds, mean, mean) if seeds >= SEEDS_TO_TRUST_A_TIE else Difference(mean, seeds)


def lowest_first(values: pd.Series, names: Iterable[str]) -> list[str]:
    """By how many others each one beats on the seeds that they share. With equal seeds, that is by their means."""
    table = values.unstack("strategy").filter(names)
    means, wins = table.mean(), dict.fromkeys(table, 0)
    for first, second in permutations(table, 2):
        lead = (table[second] - table[first]).mean()
        wins[first] += (means[second] - means[first] if pd.isna(lead) else lead) > 0
    return sorted(wins, key=lambda name: (-wins[name], means[name]))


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
            # A method need not report in every task: after the last, no replay set is made.
            tasks = rows.groupby("strategy")["after_task"].max() if metric.startswith(REPORTED) else self._last_tasks
            last = rows[rows["after_task"] == rows["strategy"].map(tasks)]
            self._finals[metric] = last.set_index(["strategy", "seed"])["value"]
        return self._finals[metric]

    @cached_property
    def _last_tasks(self) -> pd.Series:
        """A sweep may change the number of tasks."""
        return self.metrics.groupby("strategy")["after_task"].max()


def rows_of(values: pd.Series, *names: str) -> pd.Series:
    return values[values.index.get_level_values("strategy").isin(names)]
