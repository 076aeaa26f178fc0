"""What a lesson has to say: for the terminal, as a page, and as the model's card."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from diffreplay import lesson_folder
from diffreplay.checkpoints import PRETRAINED, YARDSTICK, describe_checkpoint, load_checkpoint
from diffreplay.config.study import Study
from diffreplay.data.grids import class_grid
from diffreplay.data.image_set import ImageSet, Pixels, png_bytes
from diffreplay.data.tables import read_table
from diffreplay.errors import DiffreplayError, printable
from diffreplay.files import write_text
from diffreplay.lesson_folder import Manifest, read_manifest
from diffreplay.report import charts
from diffreplay.report.cells import Cell, Table, summary
from diffreplay.report.embedding import plain_markdown
from diffreplay.report.entries import entry_of
from diffreplay.report.page import ASSETS, write_page

_HINTS = {
    "lesson": "The last lesson that brought pictures of it. 0 is a checkpoint from elsewhere.",
    "pictures": "How many it has been taught from in all.",
    "then\xa0↓": "The distance of its samples to its real pictures, just after that lesson. Lower is better.",
    "now\xa0↓": "The same distance now, in units of the class's own variance. Lower is better.",
    "drift": "The distance between its samples then and now. It also grows when they get better.",
    "status": "slipped: it is clearly further from its pictures than it was. unscored: it has too few to tell by.",
}


@dataclass(frozen=True)
class Lesson:
    """A model folder."""

    folder: Path

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Of all lessons so far: lesson, class, metric and value."""
        return read_table(self.folder / lesson_folder.SCORES).to_pandas()

    @property
    def slipped(self) -> list[str]:
        """The classes that the model draws clearly worse than when it learned them."""
        return list(_latest(self.scores).query("slipped > 0").index)

    @property
    def warnings(self) -> list[str]:
        return list(_manifest(self.folder).warnings)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        table = _table(self.scores)
        rows = {name: [cell.text for cell in cells] for name, cells in table.rows.items()}
        texts = pd.DataFrame.from_dict(rows, "index", columns=[title.removesuffix("\xa0↓") for title in table.columns])
        lines = [*(f"Warning: {text}" for text in self.warnings), _verdict(self.scores)]
        return "\n".join([texts.rename(index=printable).to_string(), *map(printable, lines)])


def write_lesson(folder: Path, study: Study, shown: ImageSet) -> None:
    lesson, manifest, name = Lesson(folder), _manifest(folder), study.strategies[0]
    arrays, _ = load_checkpoint(folder / lesson_folder.YARDSTICK, YARDSTICK, "numpy")
    pictures = {
        each: [_strip(arrays[f"shown.{label}"]), _strip(shown.pixels[shown.labels == label])]
        for label, each in shown.names.items()
    }
    history = lesson.scores.query("metric == 'distance'").rename(columns={"class": "line", "lesson": "x"})
    across = {"title": "after lesson", "axis": charts.WHOLE_NUMBERS}
    values = {
        "manifest": manifest,
        "verdict": _verdict(lesson.scores),
        "slipped": lesson.slipped,
        "table": _table(lesson.scores),
        "does": entry_of(study, name, keeps_pictures=False).does,
        "has_own_methods": bool(study.strategy(name).methods),
        "shape": study.data.shape,
        "files": set(manifest.sha256),
        "features": describe_checkpoint(folder / lesson_folder.FEATURES, PRETRAINED)["network"],
    }
    chart = charts.lines(history, across, charts.plain("distance to the real pictures")) if len(history) else None
    write_page("lesson.html", lesson.report, None, pictures=pictures, chart=chart, **values)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["plain"] = plain_markdown
    write_text(folder / "README.md", environment.get_template("lesson_card.md").render(values))


def _manifest(folder: Path) -> Manifest:
    if (manifest := read_manifest(folder)) is None:
        raise DiffreplayError(f"{folder} is no model folder.")
    return manifest


def _latest(scores: pd.DataFrame) -> pd.DataFrame:
    """A row for each class, and a column for each metric of the last lesson."""
    last = scores["lesson"].max()
    rows = scores[scores["lesson"] == last]
    table = rows.pivot(index="class", columns="metric", values="value").loc[rows["class"].unique()]
    table = table.reindex(columns=table.columns.union(["distance", "distance_then"]))
    return table.assign(is_new=table["taught_in"] == last)


def _verdict(scores: pd.DataFrame) -> str:
    classes = _latest(scores)
    if slipped := list(classes.query("slipped > 0").index):
        return f"Slipped: {', '.join(slipped)}."
    return "There is no earlier class to check." if classes["is_new"].all() else "No earlier class has slipped."


def _table(scores: pd.DataFrame) -> Table:
    rows = {}
    for name, row in _latest(scores).iterrows():
        marks = [mark for mark, applies in (("slipped", row["slipped"]), ("unscored", not row["scored"])) if applies]
        status = ", ".join(marks) or ("learned" if row["is_new"] else "kept")
        counts = [Cell(f"{row[key]:.0f}", row[key]) for key in ("taught_in", "pictures")]
        distances = [summary(pd.Series([row[key]]), 2) for key in ("distance_then", "distance", "drift")]
        rows[str(name)] = [*counts, *distances, Cell(status, shade=row["slipped"] / 2)]
    return Table("", list(_HINTS), rows, _HINTS, "class")


def _strip(pixels: Pixels) -> bytes | None:
    images = ImageSet(pixels, np.zeros(len(pixels), np.int64), {0: ""})
    return png_bytes(class_grid(images, len(images))) if len(images) else None
