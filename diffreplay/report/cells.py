"""A table that can go on the page, into a spreadsheet or into a paper."""

import math
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import pandas as pd

from diffreplay.report.scores import rows_of


class Cell(NamedTuple):
    text: str
    mean: float | None = None
    spread: float | None = None
    interval: tuple[float, float] | None = None
    note: str = ""
    shade: float = 0
    """From 0 to 1."""


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    hints: Mapping[str, str] = MappingProxyType({})
    """What each column means, and which way is better."""
    row_kind: str = "strategy"

    def with_column(self, title: str, texts: Mapping[str, str | None], hint: str = "") -> "Table":
        rows = {name: [*cells, Cell(texts.get(name) or "—")] for name, cells in self.rows.items()}
        return self._replace(columns=[*self.columns, title], rows=rows, hints={**self.hints, title: hint})

    def only(self, titles: Iterable[str]) -> "Table":
        places = [self.columns.index(title) for title in titles if title in self.columns]
        rows = {name: [cells[place] for place in places] for name, cells in self.rows.items()}
        return self._replace(columns=[self.columns[place] for place in places], rows=rows)


class Column(NamedTuple):
    values: pd.Series
    """By strategy and seed."""
    decimals: int | None
    hint: str = ""


def by_strategy(names: Iterable[str], columns: Mapping[str, Column]) -> Table:
    """Leaves out the columns in which none of these strategies has a value."""
    names = list(names)
    filled = {title: column for title, column in columns.items() if len(rows_of(column.values, *names))}
    rows = {
        name: [summary(rows_of(values, name), decimals) for values, decimals, _ in filled.values()] for name in names
    }
    return Table("", list(filled), rows, {title: column.hint for title, column in filled.items()})


def summary(values: pd.Series, decimals: int | None) -> Cell:
    """Over seeds: the mean, and the standard deviation if they differ."""
    mean = values.mean()
    if math.isnan(mean):
        return Cell("—", mean)
    # The floor is measured once and listed under every seed, so equal values are no sign of a small spread.
    if values.max() - values.min() <= 1e-9 * abs(mean):
        return Cell(number(mean, decimals), mean, 0.0 if len(values) > 1 else None)
    return Cell(f"{number(mean, decimals)} ± {number(values.std(), decimals)}", mean, values.std())


def number(value: float, decimals: int | None) -> str:
    """Without `decimals`, to three significant digits or to a whole number, whichever is finer."""
    if decimals is None:
        return f"{value:z.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"
    return f"{value:z.{decimals}f}"
