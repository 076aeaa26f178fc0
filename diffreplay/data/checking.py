"""Finding everything that is wrong with a data set at once, before any training."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from diffreplay.config.data import Limits, Source
from diffreplay.config.methods import FEWEST_TO_SUMMARISE
from diffreplay.config.metrics import FEWEST_TO_SCORE
from diffreplay.data.decoding import DECODING_ERRORS, FORMATS, decode, open_picture
from diffreplay.data.sources.base import Entry, SplitName
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.splits import split_class
from diffreplay.errors import DiffreplayError
from diffreplay.stages import CheckData


def check_data(settings: CheckData) -> list[dict[str, int | str]]:
    """The number of images in each split of each class, if all is well."""
    # A pass over the headers comes first, so that a refusal does not wait for the rest to be decoded.
    _refuse(list(_past_limits(settings)))

    problems = []
    given: dict[int, list[SplitName]] = defaultdict(list)
    for label, entry in _entries(settings):
        try:
            if not isinstance(entry.content, np.ndarray):
                decode(entry, settings.shape)
            given[label].append(entry.split)
        except UnidentifiedImageError:
            problems.append(f"{entry.where}: damaged, or none of {', '.join(FORMATS)}")
        except DECODING_ERRORS as error:
            problems.append(f"{entry.where}: cannot be decoded: {error}")

    rows: list[dict[str, int | str]] = []
    for number, task in enumerate(settings.tasks, 1):
        for each in task.classes:
            parts = split_class(given[each.label], settings.split)
            sizes: dict[str, int] = {split: len(part) for split, part in parts.items()}
            problems += [f"class '{each.name}': {lack}" for lack in _shortages(sizes, settings)]
            rows.append({"task": number, "label": each.label, "name": each.name, **sizes})
    _refuse(problems)
    return rows


def _entries(settings: CheckData) -> Iterator[tuple[int, Entry]]:
    labels: dict[Source, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for task in settings.tasks:
        for key, each in zip(task.keys, task.classes, strict=True):
            labels[task.source][key].append(each.label)
    for source, by_key in labels.items():
        for entry in open_source(source).entries(by_key.keys()):
            yield from ((label, entry) for label in by_key[entry.key])


def _past_limits(settings: CheckData) -> Iterator[str]:
    most_images = settings.limits.max_total_bytes // math.prod(settings.shape.dimensions)
    for count, (_, entry) in enumerate(_entries(settings), 1):
        if count > most_images:
            yield (
                f"more than {most_images:,} images at this data.image_size pass the limit of "
                f"{settings.limits.max_total_bytes:,} bytes (data.limits.max_total_bytes)"
            )
            return
        # The second pass reports what cannot be opened.
        with suppress(*DECODING_ERRORS):
            yield from _too_large(entry, settings.limits)


def _too_large(entry: Entry, limits: Limits) -> Iterator[str]:
    if isinstance(entry.content, np.ndarray):
        return
    size = entry.content.stat().st_size if isinstance(entry.content, Path) else len(entry.content)
    if size > limits.max_file_bytes:
        yield f"{entry.where}: {size:,} bytes pass the limit of {limits.max_file_bytes:,} (data.limits.max_file_bytes)"
        return
    with open_picture(entry) as picture:
        if picture.width * picture.height > limits.max_pixels:
            yield (
                f"{entry.where}: {picture.width} x {picture.height} pixels pass the limit of "
                f"{limits.max_pixels:,} (data.limits.max_pixels)"
            )


def _shortages(sizes: dict[str, int], settings: CheckData) -> Iterator[str]:
    total, reference = sum(sizes.values()), settings.reference_split
    floor = sizes["train"] + (sizes["validation"] if reference == "test" else 0)
    if not total:
        yield "has no images"
    elif settings.split is None:
        if total < FEWEST_TO_SUMMARISE:
            yield f"has {total} of the {FEWEST_TO_SUMMARISE} pictures that a class needs. Add some, or move it away"
    elif sizes[reference] < FEWEST_TO_SCORE or floor < FEWEST_TO_SCORE or not all(sizes.values()):
        counts = ", ".join(f"{count} {split}" for split, count in sizes.items())
        yield (
            f"too few images to score ({counts}). It needs {FEWEST_TO_SCORE} for {reference}, as many others, "
            "and one in every split: add images, change data.split, or leave the class out"
        )


def _refuse(problems: list[str]) -> None:
    if problems:
        raise DiffreplayError("\n  ".join(["The data cannot be used as it is:", *problems]))
