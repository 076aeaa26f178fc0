"""A table that can go on the page, into a spreadsheet or into a paper."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from diffreplay.report.scores import rows_of


class Cell(NamedTuple):
    text: str
    mean: float | None = None
    spread: float | None = None
    background: str = ""
    colour: str = ""


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]

    def with_column(self, title: str, texts: Mapping[str, str | None]) -> "Table":
        rows = {name: [*cells, Cell(texts.get(name) or "—")] for name, cells in self.rows.items()}
        return Table(self.title, [*self.columns, title], rows)


class Column(NamedTuple):
    values: pd.Series
    """By strategy and seed."""
    decimals: int | None


def by_strategy(names: Iterable[str], columns: Mapping[str, Column]) -> Table:
    """Leaves out the columns in which none of these strategies has a value."""
    names = list(names)
    filled = {title: column for title, column in columns.items() if len(rows_of(column.values, *names))}
    rows = {name: [summary(rows_of(values, name), decimals) for values, decimals in filled.values()] for name in names}
    return Table("", list(filled), rows)


def summary(values: pd.Series, decimals: int | None) -> Cell:
    """Over seeds: the mean, and the standard deviation if they differ."""
    mean = values.mean()
    if math.isnan(mean):
        return Cell("—", mean)
    # The floor is measured once and listed under every seed, so equal values are no sign of a small spread.
    if values.nunique() == 1:
        return Cell(number(mean, decimals), mean)
    return Cell(f"{number(mean, decimals)} ± {number(values.std(), decimals)}", mean, values.std())


def number(value: float, decimals: int | None) -> str:
    return f"{value:z.4g}" if decimals is None else f"{value:z.{decimals}f}"


def shaded(text: str, depth: float, palette: str) -> Cell:
    return Cell(text, background=to_hex(colormaps[palette](0.85 * depth)), colour="#fff" if depth > 0.75 else "#111")
