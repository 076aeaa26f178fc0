"""What a lesson keeps of its pictures, so that their classes can be recognised."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from diffreplay.classify.discriminant import Array, Summary, cross_validated, load_summaries, save_summaries
from diffreplay.config.data import ImageShape
from diffreplay.data.decoding import DECODING_ERRORS, decode
from diffreplay.data.image_set import Pixels
from diffreplay.data.preparing import identity
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tasks import TaskData
from diffreplay.evaluation.lessons import FixedFeatures
from diffreplay.progress import Progress

T = TypeVar("T")

PRETRAINED_SHAPE, RANDOM_SIDE = ImageShape(channels=3, size=224), 32
PICTURES_PER_PASS = 8
MOST_CONFUSED = 0.25


class Kept(NamedTuple):
    told_apart: dict[str, float]
    """For each class of the lesson, the share of its pictures that cross-validation names rightly."""
    warnings: list[str]


def own_shape(features: FixedFeatures) -> ImageShape:
    return PRETRAINED_SHAPE if features.is_pretrained else ImageShape(channels=features.channels, size=RANDOM_SIDE)


def in_passes(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while some := list(islice(remaining, PICTURES_PER_PASS)):
        yield some


def keep_summaries(path: Path, before: Path | None, task: TaskData, features: FixedFeatures, pictures: int) -> Kept:
    """Adds the task's classes to those of `before`. Of its pictures, only the features of each are ever held."""
    parts, progress = defaultdict[str, list[Array]](list), Progress("picture", pictures)
    for some in in_passes(_distinct_pictures(task, own_shape(features))):
        for (name, _), row in zip(some, features(np.stack([pixels for _, pixels in some])).numpy(), strict=True):
            parts[name].append(row)
        progress.report(sum(map(len, parts.values())))
    new, earlier = {name: np.stack(rows) for name, rows in parts.items()}, load_summaries(before) if before else []
    save_summaries(path, [*earlier, *(Summary.of(name, each) for name, each in new.items())])
    shares = cross_validated(earlier, new)
    warnings = [
        f"'{name}' is hardly distinct from '{other}': the classifier takes {share:.0%} of its pictures for that. If "
        "they are one class, teach them under one name."
        for name, row in shares.iterrows()
        for other, share in row.items()
        if other != name and share > MOST_CONFUSED
    ]
    return Kept({name: float(shares.loc[name].get(name, 0)) for name in new}, warnings)


def _distinct_pictures(task: TaskData, shape: ImageShape) -> Iterator[tuple[str, Pixels]]:
    """A copy would be both fitted and held out."""
    names, seen = {key: each.name for key, each in zip(task.keys, task.classes, strict=True)}, set()
    for entry in open_source(task.source).entries(task.keys):
        # The check of the data has refused these, or named them.
        with suppress(*DECODING_ERRORS):
            if (key := (entry.key, identity(pixels := decode(entry, shape, task.source)))) not in seen:
                seen.add(key)
                yield names[entry.key], pixels
