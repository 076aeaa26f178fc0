"""The scores of strategies that can be ranked together."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

import pandas as pd
from natsort import realsorted

from diffreplay.config.metrics import BY_THE_REWARD_MODEL, FEW_IMAGES, REPORTED, Metric
from diffreplay.config.sweeps import MARK
from diffreplay.report.entries import Entry
from diffreplay.report.names import FLOOR, changes_in, is_floor

# A sweep of this setting scores the same model again, on other samples.
DRAW = "evaluation.draw"
SIGNIFICANT_DIGITS = 3
MOST_DECIMALS = 12


@dataclass(frozen=True)
class Scores:
    """The scores of some strategies, of the points of their sweeps, and of their floors."""

    metrics: pd.DataFrame
    """The rows of metrics.parquet."""
    entries: Mapping[str, Entry]
    """The description of each strategy. A point of a sweep has none of its own."""
    is_stream: bool
    catalogue: Mapping[str, Metric]
    """The description of each metric, built in or the user's."""
    storing_points: Collection[str] = ()
    """The points of sweeps at which a user's method keeps pictures, whether or not it does in their strategy."""
    _final_cache: dict[str, pd.Series] = field(default_factory=dict, init=False)

    # The seeds that count.

    @cached_property
    def seeds_of(self) -> dict[str, set[int]]:
        """The seeds that each strategy, point and floor was scored with."""
        return {name: {int(seed) for seed in seeds} for name, seeds in self.metrics.groupby("strategy")["seed"]}

    @cached_property
    def seeds(self) -> set[int]:
        """The seeds of the ranking, which are the most that any two strategies share."""
        seed_sets = [self.seeds_of[name] for name in self.entries]
        candidates = [first & second for first, second in combinations(seed_sets, 2) if first & second]
        if not candidates:
            candidates = seed_sets

        def strategies_with(seeds: set[int]) -> int:
            return sum(seeds <= seed_set for seed_set in seed_sets)

        return max(candidates, key=lambda seeds: (len(seeds), strategies_with(seeds)))

    @cached_property
    def lacking_seeds(self) -> set[str]:
        """The names that lack a seed of the ranking. They are scored on the seeds that they have, and win nothing."""
        return {name for name, seeds in self.seeds_of.items() if not self.seeds <= seeds}

    def on_counted_seeds(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows of the ranking's seeds, and all rows of the names that lack one of those."""
        return rows[rows["seed"].isin(self.seeds) | rows["strategy"].isin(self.lacking_seeds)]

    # The values.

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The rows of `metrics` whose seeds count."""
        return self.on_counted_seeds(self.metrics)

    @cached_property
    def measured(self) -> set[str]:
        """The names of the metrics that have any value."""
        return set(self.rows["metric"])

    @cached_property
    def last_task(self) -> int:
        return int(self._last_tasks[list(self.entries)].max())

    @cached_property
    def sample_count(self) -> int:
        """How many samples of each model are scored in the end."""
        is_floors_fd = self.metrics["metric"].eq("fd") & self.metrics["strategy"].eq(FLOOR)
        return int(self.metrics["images"][is_floors_fd].max())

    @cached_property
    def class_count(self) -> int:
        """How many classes have scores of their own."""
        return pd.Series(list(self.measured)).str.extract(r"^class_(\d+)_", expand=False).nunique()

    def pooled(self, metric: str) -> pd.DataFrame:
        """Return the rows of a metric over all tasks so far."""
        return self.rows[(self.rows["metric"] == metric) & self.rows["task"].isna()]

    def per_task(self, metric: str) -> pd.DataFrame:
        """Return the rows of a metric for single tasks."""
        return self.rows[(self.rows["metric"] == metric) & self.rows["task"].notna()]

    def final(self, metric: str) -> pd.Series:
        """Return the pooled value after the last task, by strategy and seed."""
        if metric not in self._final_cache:
            rows = self.pooled(metric)
            last_tasks = self._last_tasks
            if metric.startswith(REPORTED):
                # A method need not report in every task: after the last, no replay set is made.
                last_tasks = rows.groupby("strategy")["after_task"].max()
            last_rows = rows[rows["after_task"] == rows["strategy"].map(last_tasks)]
            self._final_cache[metric] = last_rows.set_index(["strategy", "seed"])["value"]
        return self._final_cache[metric]

    def means(self, metric: str) -> pd.Series:
        """Return each strategy's final value, as a mean over seeds."""
        return self.final(metric).groupby("strategy").mean()

    def decimals(self, metric: str) -> int:
        """Say how many decimals a metric is shown with. If the catalogue does not say, its median decides."""
        decimals = self.catalogue[metric].decimals
        if decimals is not None:
            return decimals
        median = self.final(metric).abs().median()
        if not 0 < median < math.inf:
            return 2
        digits_before_the_point = math.floor(math.log10(median)) + 1
        return min(max(SIGNIFICANT_DIGITS - digits_before_the_point, 0), MOST_DECIMALS)

    @cached_property
    def _last_tasks(self) -> pd.Series:
        """Each name's last task. A sweep may change the number of tasks."""
        return self.metrics.groupby("strategy")["after_task"].max()

    # The ranking.

    @cached_property
    def distance(self) -> str:
        """The metric that ranks: fd, or with few samples kd, if all that have an fd have that too."""
        with_fd = set(self.means("fd").index)
        with_kd = set(self.means("kd").index)
        return "kd" if self.sample_count < FEW_IMAGES and with_fd <= with_kd else "fd"

    @cached_property
    def ranked(self) -> list[str]:
        """The strategies that generate images, in the order of their last distance."""
        return self.best_first(self.distance, self.entries)

    @cached_property
    def classifiers(self) -> list[str]:
        """The strategies that classify a stream instead, in the order of their last accuracy."""
        return self.best_first("accuracy", [name for name in self.entries if name not in self.ranked])

    @property
    def names(self) -> list[str]:
        """All strategies, in the order in which the report shows them."""
        return [*self.ranked, *self.classifiers]

    def best_first(self, metric: str, names: Iterable[str]) -> list[str]:
        """Sort the names that have this metric by its mean. Any that lack a seed of the ranking come last."""
        badness = self.means(metric)
        if self.catalogue[metric].better == "higher":
            badness = -badness
        scored = [name for name in names if name in badness]
        return sorted(scored, key=lambda name: (name in self.lacking_seeds, badness[name]))

    # The points of sweeps.

    @cached_property
    def points(self) -> list[str]:
        """The points of all sweeps of these strategies, in the order of their values."""
        prefixes = tuple(strategy + MARK for strategy in self.entries)
        return realsorted(name for name in self.seeds_of if name.startswith(prefixes))

    @cached_property
    def comparable_points(self) -> list[str]:
        """The points that are scored as the strategies are."""
        return [name for name in self.points if not self.scoring_changes(name)]

    @cached_property
    def contending_points(self) -> list[str]:
        """The comparable points, each with only its first draw: the best of several would win by luck."""
        first_draws = {name: name for name in self.entries}
        for name in self.comparable_points:
            model = re.sub(rf"{MARK}{DRAW}=\d+", "", name)
            first_draws.setdefault(model, name)
        return [name for name in first_draws.values() if name not in self.entries]

    def strategy_of(self, name: str) -> str:
        """Return the strategy that a point was swept from. A strategy is its own."""
        # In a comparison, a strategy's name has that of its run's folder in it, which may hold the mark.
        return next(strategy for strategy in self.entries if name == strategy or name.startswith(strategy + MARK))

    def stores_images(self, name: str) -> bool:
        return self.entries[self.strategy_of(name)].stores_images or name in self.storing_points

    def grows(self, name: str) -> bool:
        return self.entries[self.strategy_of(name)].grows

    def floor_of(self, name: str) -> str:
        """Find the floor that was scored as this point was: the one with the most of its changes, and no other."""
        fitting = [floor for floor in self._floors if changes_in(floor) <= changes_in(name)]
        return max(fitting, key=len)

    def scoring_changes(self, name: str) -> set[str]:
        """Return the changes by which a point is scored in another way. Only names with equal ones can be compared."""
        # Another reward model changes no score but its own, and those are left out.
        return {change for change in changes_in(self.floor_of(name)) if not re.match("classifier[.=]", change)}

    @cached_property
    def _floors(self) -> list[str]:
        return [name for name in self.seeds_of if is_floor(name)]


def rows_of(values: pd.Series, *names: str) -> pd.Series:
    """Select these strategies from a series whose index has a level `strategy`."""
    return values[values.index.get_level_values("strategy").isin(names)]


def without_reward_scores(metrics: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Drop what a reward model gave these strategies, and all that was worked out from it."""
    pattern = rf"(forgetting_|backward_transfer_)?(replay_)?({'|'.join(BY_THE_REWARD_MODEL)})"
    is_by_reward_model = metrics["metric"].str.fullmatch(pattern)
    return metrics[~(is_by_reward_model & metrics["strategy"].isin(list(names)))]
