"""What a lesson keeps of its pictures, so that their classes can be recognised."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image

from diffreplay.classify.calibration import HeldOut, cross_validate, temperature_of
from diffreplay.classify.summaries import Array, Summaries, Summary
from diffreplay.classify.suspects import mislabelled
from diffreplay.classify.viewing import View
from diffreplay.core.errors import printable, warn
from diffreplay.core.progress import Progress
from diffreplay.data.decoding import DECODING_ERRORS, decode
from diffreplay.data.image_set import Pixels, to_picture
from diffreplay.data.preparing import identity
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tasks import TaskData
from diffreplay.evaluation.fixed_features import FixedFeatures

MOST_CONFUSED = 0.25
# Sound labels stay below this share of suspects.
MOST_MISLABELLED = 0.1
# Twins are nearer than this share of the usual squared distance between two pictures of their class.
TWIN_SHARE = 0.005
THUMBNAIL_SIDE = 16
ROWS_PER_BLOCK = 1024


class _Seen(NamedTuple):
    """What is noted of one picture."""

    where: str
    thumbnail: Array
    features: Array


class Kept(NamedTuple):
    summaries: Summaries
    told_apart: dict[str, float]
    """Each new class's accuracy on held-out pictures."""
    doubts: list[str]
    """A line for each picture to check. They name pictures, and so are for the terminal alone."""


def add_classes(earlier: Summaries, task: TaskData, features: FixedFeatures) -> Kept:
    """Add the task's classes to the summaries."""
    seen = _seen_by_class(task, features, View.of(features, earlier, task.source))
    new = {name: np.stack([picture.features for picture in pictures]) for name, pictures in seen.items()}
    held_out = cross_validate(earlier.by_lesson, new)
    # The pictures of a known class may have been taught before, and would then not really be held out.
    is_held_out = not earlier.names.issuperset(new)
    temperature = held_out.temperature if is_held_out else None
    added = [replace(Summary.of(name, rows), temperature=temperature) for name, rows in new.items()]
    summaries = replace(earlier, by_lesson=(*earlier.by_lesson, *added))
    if is_held_out:
        summaries = replace(summaries, thresholds=held_out.thresholds(temperature_of(summaries.by_lesson)))

    confusion = held_out.confusion
    _warn_of_confusions(confusion)
    accuracies = {name: float(confusion.loc[name].get(name, 0)) for name in new}
    return Kept(summaries, accuracies, [*_in_two_classes(seen), *_mislabelled(held_out, seen)])


def _mislabelled(held_out: HeldOut, seen: Mapping[str, list[_Seen]]) -> list[str]:
    lines = []
    for row, guess in mislabelled(held_out).items():
        name = held_out.names[held_out.labels[row]]
        lines.append(f"{seen[name][held_out.rows[row]].where} is in '{name}', and looks like '{guess}'")
    share = len(lines) / len(held_out.labels)
    if share > MOST_MISLABELLED:
        warn(f"{share:.0%} of the pictures look like another class than their own, so many labels may be wrong.")
    return lines


def _in_two_classes(seen: Mapping[str, list[_Seen]]) -> list[str]:
    pictures = [(name, picture) for name in seen for picture in seen[name]]
    # Classes may differ far more than their pictures do, so the yardstick is the spread within the plainest.
    variance = min(_total_variance(own) for own in seen.values())
    twins = _earlier_twins([picture for _, picture in pictures], variance)
    lines = []
    for place, twin in twins.items():
        name, picture = pictures[place]
        other_name, other = pictures[twin]
        if name != other_name:
            lines.append(f"{picture.where} is in '{name}', and as {other.where} also in '{other_name}'")
    return lines


def _seen_by_class(task: TaskData, features: FixedFeatures, view: View) -> dict[str, list[_Seen]]:
    """Work out the features of each class's pictures, of which only one is in memory at a time.

    Twins are left out, as one would be fitted while the other is held out.
    """
    seen = defaultdict[str, list[_Seen]](list)
    picture_count = sum(1 for _ in open_source(task.source).entries(task.keys))
    progress = Progress("picture", picture_count)
    for done, (name, where, pixels) in enumerate(_distinct_pictures(task, view), 1):
        seen[name].append(_Seen(where, _thumbnail(pixels), features(pixels[None].copy())[0].numpy()))
        progress.report(done)

    by_class = {}
    for name, pictures in seen.items():
        twins = _earlier_twins(pictures, _total_variance(pictures))
        if twins:
            warn(f"The classifier leaves out {len(twins):,} pictures of '{name}', which are all but copies.")
        by_class[name] = [picture for place, picture in enumerate(pictures) if place not in twins]
    return by_class


def _distinct_pictures(task: TaskData, view: View) -> Iterator[tuple[str, str, Pixels]]:
    """Yield each picture with its class and its place. A copy is left out, as it would be both fitted and held out."""
    names = {key: image_class.name for key, image_class in zip(task.keys, task.classes, strict=True)}
    seen = set()
    for entry in open_source(task.source).entries(task.keys):
        try:
            pixels = decode(entry, view.shape_of(entry), view.source, is_hasty=True)
        except DECODING_ERRORS:
            # The check of the data has named this file, and the user has chosen to skip it.
            continue
        fingerprint = entry.key, identity(pixels)
        if fingerprint not in seen:
            seen.add(fingerprint)
            yield names[entry.key], entry.where, pixels


def _thumbnail(pixels: Pixels) -> Array:
    small = to_picture(pixels).resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX)
    return np.asarray(small, np.float32).ravel()


def _total_variance(pictures: Sequence[_Seen]) -> float:
    return float(np.var([picture.thumbnail for picture in pictures], axis=0).sum())


def _earlier_twins(pictures: Sequence[_Seen], total_variance: float) -> dict[int, int]:
    """Give the place of an earlier twin for each picture that has one, as a PNG and its JPEG are."""
    vectors = torch.from_numpy(np.stack([picture.thumbnail for picture in pictures]))
    # The mean squared distance between two pictures is twice their total variance.
    nearest_allowed = (TWIN_SHARE * 2 * total_variance) ** 0.5
    twins: dict[int, int] = {}
    for start in range(0, len(vectors), ROWS_PER_BLOCK):
        end = start + ROWS_PER_BLOCK
        are_near = torch.cdist(vectors[start:end], vectors[:end]) < nearest_allowed
        has_twin, first_twin = are_near.tril(start - 1).max(1)
        twins |= {start + row: int(first_twin[row]) for row in has_twin.nonzero().flatten().tolist()}
    return twins


def _warn_of_confusions(confusion: pd.DataFrame) -> None:
    for (name, other), share in confusion.stack().items():
        if other != name and share > MOST_CONFUSED:
            warn(
                f"'{name}' is hardly distinct from '{other}': the classifier takes {share:.0%} of its pictures for "
                "that. If they are one class, merge them by diffreplay rename."
            )


def doubts_in_words(doubts: Sequence[str]) -> str:
    lines = ["Check the labels of these pictures, the most doubtful first:", *(f"  {line}" for line in doubts)]
    return "\n".join(map(printable, lines))
