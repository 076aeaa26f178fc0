"""What is kept of a class's features, and the file that holds that for every class."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from diffreplay.core.errors import DiffreplayError
from diffreplay.storage.checkpoints import CLASS_SUMMARIES, reading, save_checkpoint

Array = NDArray[np.floating]

# All of a class's axes would span its pictures' features.
PICTURES_PER_AXIS = 4
MOST_AXES = 64
# Among fewer pictures, even the first axis points at one of them.
FEWEST_PICTURES_FOR_AXES = 20
LARGEST_SHARE_OF_AN_AXIS = 0.25
# This share of a class's own pictures counts as unfamiliar. Those of later days vary more, and reach one in twenty.
UNFAMILIAR_SHARE = 0.04
_ARRAY_FIELDS = ("mean", "axes", "rest")
# This is DINOv2's own size.
SIDE = 224


class Threshold(NamedTuple):
    """Of the last lesson's held-out pictures, a `share` reached this `confidence`, and those had this `accuracy`."""

    accuracy: float
    confidence: float
    share: float


@dataclass(frozen=True)
class Summary:
    """The Gaussian of the pictures that one lesson brought of one class."""

    name: str
    pictures: int
    least_cosine: float
    """A picture is like these if its cosine with their mean is no lower."""
    mean: Array
    axes: Array
    """The leading principal axes as [axes, features], each as long as the standard deviation along it."""
    rest: Array
    """Each feature's variance beside the axes."""
    temperature: float | None = None
    """What the lesson's held-out pictures said that logits must be divided by. With one class they say nothing."""

    @staticmethod
    def of(name: str, features: Array) -> "Summary":
        """Summarise the [pictures, features] of one class."""
        count = len(features)
        mean = features.mean(0)
        axes = _anonymous_axes(features - mean)
        rest = (features.var(0) - np.square(axes).sum(0)).clip(0)
        # Each picture is compared with the mean of the others, as a new one will have had no part in the mean.
        sums_of_the_others = count * mean - features
        cosines = (unit_length(features) * unit_length(sums_of_the_others)).sum(1)
        return Summary(name, count, float(np.quantile(cosines, UNFAMILIAR_SHARE)), mean, axes, rest)

    @property
    def covariance(self) -> Array:
        return self.axes.T @ self.axes + np.diag(self.rest)

    def simulated(self, count: int, random: np.random.Generator) -> Array:
        """Draw the features of `count` pictures from the Gaussian."""
        along_axes = random.standard_normal((count, len(self.axes))) @ self.axes
        beside_axes = random.standard_normal((count, len(self.mean))) * self.rest**0.5
        return self.mean + along_axes + beside_axes


@dataclass(frozen=True)
class Summaries:
    """All that a model folder's classifier knows."""

    by_lesson: tuple[Summary, ...] = ()
    """A summary for each class of each lesson. A class that was taught twice has two."""
    sees_whole: bool = True
    """Whether the features are of whole pictures. A stored file that does not say so has those of their centres."""
    side: int = SIDE
    """Pretrained features see a picture at about the area of a square of this side."""
    thresholds: tuple[Threshold, ...] = ()

    @staticmethod
    def to_add_to(kept: Path | None, side: int | None) -> "Summaries":
        """Load the summaries of the lesson before, or begin empty ones. `side` is what the config asks for."""
        if kept is None:
            return Summaries(side=side or SIDE)
        earlier = Summaries.load(kept)
        if side not in (None, earlier.side):
            raise DiffreplayError(f"judge.classifier_side: the first lesson has fixed it at {earlier.side}.")
        return earlier

    @property
    def names(self) -> set[str]:
        return {summary.name for summary in self.by_lesson}

    def renamed(self, names: Mapping[str, str]) -> "Summaries":
        """Keep only the classes in `names`, each under its new name."""
        kept = [replace(summary, name=names[summary.name]) for summary in self.by_lesson if summary.name in names]
        return replace(self, by_lesson=tuple(kept))

    def save(self, path: Path) -> None:
        summaries = [_without_revealing_axes(summary) for summary in self.by_lesson]
        tensors = {}
        for index, summary in enumerate(summaries):
            for field in _ARRAY_FIELDS:
                tensors[f"{field}.{index}"] = getattr(summary, field)
        description = {
            "summaries": [(summary.name, summary.pictures, summary.least_cosine) for summary in summaries],
            "temperatures": [summary.temperature for summary in summaries],
            "sees_whole": self.sees_whole,
            "side": self.side,
            "thresholds": self.thresholds,
        }
        save_checkpoint(path, CLASS_SUMMARIES, tensors, description)

    @staticmethod
    def load(path: Path) -> "Summaries":
        with reading(path, CLASS_SUMMARIES, "numpy") as (tensors, description):
            # A stored file may have no temperatures.
            temperatures = description.get("temperatures") or [None] * len(description["summaries"])
            summaries = []
            for index, (name, pictures, least_cosine) in enumerate(description["summaries"]):
                arrays = {field: tensors[f"{field}.{index}"] for field in _ARRAY_FIELDS}
                summaries.append(Summary(name, pictures, least_cosine, temperature=temperatures[index], **arrays))
        thresholds = tuple(Threshold(*own) for own in description.get("thresholds", ()))
        sees_whole = description.get("sees_whole", False)
        return Summaries(tuple(summaries), sees_whole, description.get("side", SIDE), thresholds)


def unit_length(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _anonymous_axes(deviations: Array) -> Array:
    """Find the leading principal axes, less any that is largely one picture's and so would give its features away."""
    count = len(deviations)
    if count < FEWEST_PICTURES_FOR_AXES:
        return deviations[:0]
    loadings, lengths, directions = np.linalg.svd(deviations / count**0.5, full_matrices=False)
    leading = slice(min(count // PICTURES_PER_AXIS, MOST_AXES))
    is_shared = np.square(loadings[:, leading]).max(0) <= LARGEST_SHARE_OF_AN_AXIS
    leading_axes = lengths[leading, None] * directions[leading]
    return leading_axes[is_shared]


def _without_revealing_axes(summary: Summary) -> Summary:
    """Drop the axes of a small class, which a stored file may hold, so that they are not handed on to the next."""
    if summary.pictures >= FEWEST_PICTURES_FOR_AXES:
        return summary
    return replace(summary, axes=summary.axes[:0], rest=summary.rest + np.square(summary.axes).sum(0))
