"""Comparing strategies seed by seed. Much of a score's spread is the seed's, and a difference cancels that."""

import math
from collections.abc import Iterable
from itertools import permutations
from typing import NamedTuple

import pandas as pd
from scipy import stats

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
    """`values` are by strategy and seed."""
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
