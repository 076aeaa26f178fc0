"""Scoring every class that a model has been taught, with pictures of the newest alone."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import torch

from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.data.pixel_store import rows_of
from diffreplay.data.splits import identity
from diffreplay.errors import caveat
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.evaluation.metrics.neighbours import nearest_pixel_distance
from diffreplay.evaluation.yardstick import Standard, Summary

FEWEST_PICTURES_TO_SCORE, MOST_PICTURES_TO_SCORE = 10, 500
SHOWN = 8
# A class has slipped if its distance has grown by this factor, and by this much.
SLIP_FACTOR, SLIP_MARGIN = 1.5, 0.15
# One without a distance has, if its samples have drifted this far.
SLIP_DRIFT = 0.5
# A sample is a near copy if it is this many times nearer to a picture than the pictures usually are to each other.
COPY_RATIO = 2.5
# With this share of them, a class's samples are shown nowhere.
MOST_COPIES = 0.05
SCHEMA = pa.schema({"lesson": pa.int64(), "class": pa.string(), "metric": pa.string(), "value": pa.float64()})


def inherited_standards(samples: ImageSet, features: FixedFeatures) -> dict[int, Standard]:
    """For a checkpoint that came without a yardstick: all that is known of its classes is how it draws them."""
    return {
        label: Standard(name, 0, 0, None, Summary.of(features(own)), torch.from_numpy(own[:SHOWN]), 0)
        for label, name, own in _by_class(samples)
    }


def score_lesson(
    lesson: int, samples: ImageSet, pictures: ImageSet, standards: dict[int, Standard], features: FixedFeatures
) -> tuple[pa.Table, ImageSet]:
    """Brings `standards` up to date. Returns the scores, and the samples that may be shown."""
    now, shown = {label: Summary.of(features(own)) for label, _, own in _by_class(samples)}, []
    for label, name, own in _by_class(samples):
        if label in pictures.names:
            real = rows_of(pictures.pixels, pictures.indices_of(label))
            standards[label] = _taught(lesson, name, own, now[label], real, standards.get(label), features)
            own = standards[label].shown_then.numpy()
        own = own[: len(standards[label].shown_then)]
        shown.append(ImageSet(own, np.full(len(own), label), {label: name}))
    rows = [
        {"lesson": lesson, "class": standards[label].name, "metric": metric, "value": float(value)}
        for label in samples.names
        for metric, value in _figures(label, now[label], standards).items()
    ]
    return pa.Table.from_pylist(rows, SCHEMA), ImageSet.join(shown)


def _taught(
    lesson: int, name: str, samples: Pixels, now: Summary, real: Pixels, old: Standard | None, features: FixedFeatures
) -> Standard:
    summary, count = Summary.of(features(real[:MOST_PICTURES_TO_SCORE])), len(real)
    if old and old.real:
        count += old.pictures
        summary = old.real.joined(summary, len(real) / count)
    is_copy = near_copies(samples, real)
    # Copies of pictures that are gone can no longer be seen, so a class once suspected stays so.
    copies = max(float(is_copy.mean()), old.copies if old else 0)
    if copies >= MOST_COPIES:
        caveat(
            f"{copies:.0%} of the samples of '{name}' are near copies of its pictures, so the model in effect holds "
            "them, and its reports leave those samples out. Give the class more pictures, or train for less long."
        )
    shown = samples[~is_copy][: 0 if copies >= MOST_COPIES else SHOWN]
    return Standard(name, lesson, count, summary, now, torch.from_numpy(shown), copies)


def near_copies(samples: Pixels, pictures: Pixels) -> np.ndarray:
    places = dict(sorted((identity(pixels), place) for place, pixels in enumerate(pictures)))
    distinct = torch.from_numpy(rows_of(pictures, np.array(list(places.values()))))
    nearest = nearest_pixel_distance(torch.from_numpy(samples), distinct)
    if len(distinct) == 1:
        return (nearest < 0.1).numpy()
    usual = [
        nearest_pixel_distance(distinct[[index]], distinct[:index]).minimum(
            nearest_pixel_distance(distinct[[index]], distinct[index + 1 :])
        )
        for index in range(min(len(distinct), 32))
    ]
    return (COPY_RATIO * nearest < torch.cat(usual).median()).numpy()


def _figures(label: int, now: Summary, standards: Mapping[int, Standard]) -> dict[str, float]:
    """Distances are in units of the class's own variance, so that one margin suits every class and feature space."""
    own = standards[label]
    real = own.real if own.pictures >= FEWEST_PICTURES_TO_SCORE else None
    unit = max((real or own.then).spread, own.then.spread, 1e-12)
    figures = {"taught_in": own.lesson, "pictures": own.pictures, "near_copies": own.copies, "scored": real is not None}
    figures["drift"] = now.distance(own.then) / unit
    if real is None:
        return figures | {"slipped": figures["drift"] > SLIP_DRIFT}
    distance, then = now.distance(real) / unit, own.then.distance(real) / unit
    others = [each.real for other, each in standards.items() if other != label and each.real]

    def is_mistaken(summary: Summary) -> bool:
        return any(summary.distance(other) < summary.distance(real) for other in others)

    has_grown = distance > max(SLIP_FACTOR * then, then + SLIP_MARGIN)
    has_turned = distance > then and is_mistaken(now) and not is_mistaken(own.then)
    return figures | {"distance": distance, "distance_then": then, "slipped": has_grown or has_turned}


def _by_class(images: ImageSet) -> Iterator[tuple[int, str, Pixels]]:
    return ((label, name, images.pixels[images.labels == label]) for label, name in images.names.items())
