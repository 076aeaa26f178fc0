"""The answers of `classify`, as a table, a file and a summary for the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import pandas as pd

from diffreplay.core.errors import printable
from diffreplay.core.files import write_bytes
from diffreplay.report.spreadsheet import csv_bytes

COMMONEST_CONFUSIONS = 5
_COLUMNS = ("file", "class", "confidence", "familiar", "problem")


class Row(NamedTuple):
    """The answer for one file."""

    file: str
    likeliest: list[tuple[str, float]]
    """The likeliest classes with their chances, best first. A file that cannot be read has none."""
    familiar: bool | None
    problem: str | None
    truth: str | None
    """The class after which a folder around the file is named."""

    def cells(self) -> dict[str, object]:
        """Give its cells in a table. The second guess is in class_2 and confidence_2, and so on."""
        cells: dict[str, object] = dict.fromkeys(_COLUMNS)
        cells |= {"file": self.file, "familiar": self.familiar, "problem": self.problem}
        for place, (name, chance) in enumerate(self.likeliest, 1):
            suffix = f"_{place}" if place > 1 else ""
            cells |= {f"class{suffix}": name, f"confidence{suffix}": round(chance, 3)}
        return cells

    def as_json(self) -> dict[str, object]:
        cells = self.cells()
        top = [{"class": name, "confidence": round(chance, 3)} for name, chance in self.likeliest]
        return {column: cells[column] for column in _COLUMNS} | {"top": top}


@dataclass(frozen=True)
class Answers:
    """What `classify` found. Printing it gives a summary."""

    table: pd.DataFrame
    """A row for each file. One that cannot be read has a `problem` in place of an answer."""
    truth: pd.Series
    """The true class of each row, if a folder around its file is named after a class."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        table = pd.DataFrame([row.cells() for row in rows], columns=None if rows else _COLUMNS)
        truth = pd.Series([row.truth for row in rows], dtype=object)
        return cls(table.astype({"confidence": float, "familiar": "boolean"}), truth)

    @property
    def accuracy(self) -> pd.Series:
        """The accuracy of each class, on the readable pictures in class folders."""
        pairs = self._truths_and_guesses()
        is_right = pairs["guess"] == pairs["truth"]
        return is_right.groupby(pairs["truth"]).mean()

    def save(self, path: Path) -> None:
        write_bytes(path, csv_bytes(self.table))

    def __str__(self) -> str:
        class_counts = self.table["class"].value_counts()
        unfamiliar = self.table["familiar"].eq(False).sum()
        unreadable = self.table["problem"].count()
        lines = [
            "Pictures  Class",
            *(f"{count:>8,}  {name}" for name, count in class_counts.items()),
            f"Unfamiliar: {unfamiliar:,}. Unreadable: {unreadable:,}.",
            "A new class that resembles a taught one passes as familiar.",
            *self._accuracy_lines(),
        ]
        return "\n".join(map(printable, lines))

    def _truths_and_guesses(self) -> pd.DataFrame:
        return pd.DataFrame({"truth": self.truth, "guess": self.table["class"]}).dropna()

    def _accuracy_lines(self) -> list[str]:
        pairs = self._truths_and_guesses()
        if pairs.empty:
            return []
        is_right = pairs["truth"] == pairs["guess"]
        confusions = pairs[~is_right].groupby(["truth", "guess"]).size().nlargest(COMMONEST_CONFUSIONS)
        return [
            f"Of {len(pairs):,} pictures in class folders, {is_right.mean():.1%} are right:",
            *(f"{share:>8.1%}  {name}" for name, share in self.accuracy.items()),
            *(f"{count:>8,}  of {truth} are taken for {guess}" for (truth, guess), count in confusions.items()),
        ]
