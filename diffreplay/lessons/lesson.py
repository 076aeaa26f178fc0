"""A finished lesson, as its model folder tells it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from diffreplay.classify.summaries import Summaries, Threshold
from diffreplay.core.errors import printable
from diffreplay.lessons.wording import (
    FAILURES,
    ClassFacts,
    advice,
    cautions,
    table_as_text,
    thresholds_in_words,
    verdict,
    with_status,
)
from diffreplay.storage.model_folder import SCORES, SUMMARIES, require_manifest
from diffreplay.storage.tables import read_table

_SCORES = ("likeness", "likeness_then", "moved", "distance", "distance_then", "drift", "drift_limit", "near_copies")


@dataclass(frozen=True)
class Lesson:
    """A model folder."""

    folder: Path

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores of all lessons so far, in the columns lesson, class, metric and value."""
        return read_table(self.folder / SCORES).to_pandas()

    @property
    def classes(self) -> dict[str, ClassFacts]:
        """Each class's `status`, `pictures`, `taught_in` and scores after the last lesson, by its name."""
        last = self.scores["lesson"].max()
        # A class is only told apart in a lesson that has its pictures, so this is each one's latest score.
        recognition = self.scores[self.scores["metric"] == "told_apart"]
        told_apart = dict(zip(recognition["class"], recognition["value"], strict=True))
        classes = {}
        for name, rows in self.scores[self.scores["lesson"] == last].groupby("class", sort=False):
            metrics = dict(zip(rows["metric"], rows["value"], strict=True))
            classes[str(name)] = {
                "status": _status(metrics, last),
                "pictures": int(metrics["pictures"]),
                "taught_in": int(metrics["taught_in"]),
                **{score: metrics.get(score) for score in _SCORES},
                "told_apart": told_apart.get(name),
            }
        return classes

    @property
    def slipped(self) -> list[str]:
        """The classes that the model no longer draws as it did when it learned them."""
        return with_status(self.classes, "slipped")

    @property
    def not_learned(self) -> list[str]:
        """The classes that the model has never drawn well."""
        return with_status(self.classes, "not_learned")

    @property
    def thresholds(self) -> tuple[Threshold, ...]:
        """The confidences above which the classifier was 95% and 99% right, if the last lesson could tell."""
        return Summaries.load(self.folder / SUMMARIES).thresholds if (self.folder / SUMMARIES).exists() else ()

    @property
    def warnings(self) -> list[str]:
        return list(require_manifest(self.folder).warnings)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __str__(self) -> str:
        classes = self.classes
        manifest = require_manifest(self.folder)
        sentences = [f"Warning: {text}" for text in manifest.warnings]
        sentences += [verdict(classes), *advice(classes, self.scores, manifest), *cautions(classes)]
        sentences += thresholds_in_words(self.thresholds)
        return "\n".join([table_as_text(classes), *map(printable, sentences)])


def _status(metrics: Mapping[str, float], last_lesson: int) -> str:
    for failure in FAILURES:
        if metrics.get(failure):
            return failure
    if not metrics["scored"]:
        return "unscored"
    return "learned" if metrics["taught_in"] == last_lesson else "kept"
