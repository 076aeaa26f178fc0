"""The manual's tables of what benchmarks/photographs.py has measured."""

from pathlib import Path

import pandas as pd

from diffreplay.report.cells import Cell, Table

REFERENCE = Path(__file__).parents[1] / "results" / "reference"


def photographs(run: str) -> pd.Series:
    """By lesson, class and metric. Lesson 0 is real photographs, and the class of a pooled score is `all`."""
    scores = pd.read_csv(REFERENCE / f"photographs_{run}.csv").fillna({"class": "all"})
    return scores.set_index(["lesson", "class", "metric"])["value"].sort_index()


def clothes_by_class() -> Table:
    # Pooled over other classes, the first lesson's score would compare with nothing here.
    scores = photographs("latents_5").drop((1, "all", "kd"))
    columns = {
        "accuracy ↑": (5, "accuracy", 2),
        "of real ones": (0, "accuracy", 2),
        "kd ↓": (5, "kd", 0),
        "after lesson 1": (1, "kd", 0),
        "recall ↑": (5, "recall", 2),
        "drift": (5, "drift", 3),
    }
    names = [*(name for name in scores[5].index.unique("class") if name != "all"), "all"]
    rows = {
        name: [
            Cell("—" if (value := scores.get((lesson, name, metric))) is None else f"{value:.{decimals}f}")
            for lesson, metric, decimals in columns.values()
        ]
        for name in names
    }
    return Table("", list(columns), rows)


def clothes_by_recipe() -> Table:
    rows = {}
    for name, run, lesson in (("latents", "latents_3", 3), ("photos", "photos_3", 3), ("real", "latents_3", 0)):
        scores = photographs(run)
        own, minutes = scores[lesson]["all"], scores.xs("seconds", level="metric").mean() / 120
        texts = [f"{own['kd']:.0f}", f"{own['accuracy']:.2f}", f"{own['recall']:.2f}"]
        rows[name] = [
            *map(Cell, texts),
            Cell(f"{own['downstream_accuracy']:.2f}"),
            Cell(f"{minutes:.1f}" * bool(lesson) or "—"),
        ]
    return Table("", ["kd ↓", "accuracy ↑", "recall ↑", "downstream accuracy ↑", "minutes a class"], rows)
