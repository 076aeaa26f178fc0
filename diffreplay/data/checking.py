"""Finding everything that is wrong with a data set at once, before any training."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape, Limits, Source, Split
from diffreplay.config.methods import FEWEST_TO_SUMMARISE
from diffreplay.config.metrics import FEWEST_TO_SCORE
from diffreplay.data.decoding import DECODING_ERRORS, decode, open_picture, why_unreadable
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.data.preparing import identity, split_class
from diffreplay.data.sources.base import SPLITS, Entry, ImageSource, SplitName, some_of
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tasks import TaskData
from diffreplay.errors import DiffreplayError, printable

SHOWN_PER_CLASS = 12
MOST_PROBLEMS_NAMED = 200
# 14 bits in a file of 16 reach this.
DARK = 64


class CheckSettings(Settings):
    tasks: tuple[TaskData, ...] = (TaskData(),)
    shape: ImageShape = ImageShape()
    split: Split | None = Split()
    limits: Limits = Limits()
    reference_split: Literal["test", "validation"] = "test"


class Survey(NamedTuple):
    """What was understood of the data."""

    rows: list[dict[str, int | str]]
    """Each class's task, label, name, and number of images in each split."""
    examples: ImageSet
    warnings: list[str]

    def __str__(self) -> str:
        columns = [name for name in ("task", *SPLITS) if any(row[name] for row in self.rows)]
        lines = [
            [*columns, "class"],
            *([*(f"{row[name]:,}" for name in columns), str(row["name"])] for row in self.rows),
        ]
        return "\n".join("".join(f"{cell:>11}" for cell in cells) + f"  {printable(name)}" for *cells, name in lines)


@dataclass
class _Class:
    """Its images that could be decoded."""

    splits: list[SplitName] = field(default_factory=list)
    identities: list[bytes] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    shown: dict[bytes, Pixels] = field(default_factory=dict)
    """Those of lowest identity, which are a sample from all of its subfolders."""
    plain: list[str] = field(default_factory=list)
    brightest: int = 0

    def add(self, entry: Entry, pixels: Pixels) -> None:
        self.splits.append(entry.split)
        self.identities.append(identity(pixels))
        self.places.append(entry.where)
        self.shown[self.identities[-1]] = pixels.copy()
        if len(self.shown) > SHOWN_PER_CLASS:
            del self.shown[max(self.shown)]
        self.plain += [entry.where] * bool((pixels == pixels[:, :1, :1]).all())
        self.brightest = max(self.brightest, int(pixels.max()))


def check_data(settings: CheckSettings) -> Survey:
    """Refuses data that cannot be used, naming all its faults."""
    sources = {source: open_source(source) for source in dict.fromkeys(task.source for task in settings.tasks)}
    # A pass over the headers comes first, so that a refusal does not wait for the rest to be decoded.
    _refuse(list(_past_limits(settings, sources)))
    problems, copies, seen = [], list[str](), defaultdict[int, _Class](_Class)
    for label, source, entry in _entries(settings, sources):
        try:
            seen[label].add(entry, decode(entry, settings.shape, source))
        except DECODING_ERRORS as error:
            problems.append(why_unreadable(entry, error))

    rows: list[dict[str, int | str]] = []
    for number, task in enumerate(settings.tasks, 1):
        for each in task.classes:
            images = seen[each.label]
            parts = split_class(images.splits, images.identities, settings.split)
            sizes: dict[str, int] = {split: len(part) for split, part in parts.items()}
            copies += np.delete(images.places, np.concatenate(list(parts.values()))).tolist()
            problems += [f"class '{each.name}': {lack}" for lack in _shortages(images, sizes, settings)]
            rows.append({"task": number, "label": each.label, "name": each.name, **sizes})
    _refuse(problems)
    names = {each.label: each.name for task in settings.tasks for each in task.classes}
    labels = np.array([label for label in names for _ in seen[label].shown])
    examples = ImageSet(np.stack([pixels for label in names for pixels in seen[label].shown.values()]), labels, names)
    left_out = [text for reader in sources.values() for text in reader.left_out]
    return Survey(rows, examples, [*left_out, *_doubts(list(seen.values()), copies)])


def _doubts(classes: list[_Class], copies: list[str]) -> Iterator[str]:
    if copies:
        yield f"Left out {some_of(copies, 'image')}: copies of others. One of each stays, held out if any of them is."
    owners = Counter(key for each in classes for key in set(each.identities))
    places = {key: place for each in classes for key, place in zip(each.identities, each.places, strict=True)}
    if shared := [place for key, place in places.items() if owners[key] > 1]:
        yield f"In more than one class, and kept in each: {some_of(shared, 'image')}."
    if plain := [place for each in classes for place in each.plain]:
        yield f"Of one plain colour: {some_of(plain, 'image')}. If they are transparent, set data.background."
    if (brightest := max(each.brightest for each in classes)) <= DARK:
        yield (
            f"The brightest pixel of all is {brightest}, of 255. If these are 10 to 14 bits in grey files of 16, set "
            "data.white_level, such as to 4095 for 12 bits."
        )


def _entries(settings: CheckSettings, sources: Mapping[Source, ImageSource]) -> Iterator[tuple[int, Source, Entry]]:
    labels: dict[Source, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for task in settings.tasks:
        for key, each in zip(task.keys, task.classes, strict=True):
            labels[task.source][key].append(each.label)
    for source, by_key in labels.items():
        for entry in sources[source].entries(by_key.keys()):
            yield from ((label, source, entry) for label in by_key[entry.key])


def _past_limits(settings: CheckSettings, sources: Mapping[Source, ImageSource]) -> Iterator[str]:
    most_bytes = settings.limits.max_total_bytes
    most_images = most_bytes // math.prod(settings.shape.dimensions) if most_bytes else math.inf
    for count, (_, _, entry) in enumerate(_entries(settings, sources), 1):
        if count > most_images:
            yield (
                f"more than {most_images:,} images at this data.image_size pass the limit of "
                f"{most_bytes:,} bytes (data.limits.max_total_bytes)"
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


def _shortages(images: _Class, sizes: dict[str, int], settings: CheckSettings) -> Iterator[str]:
    total, reference = sum(sizes.values()), settings.reference_split
    floor = sizes["train"] + (sizes["validation"] if reference == "test" else 0)
    different = "" if total == len(images.splits) else f", once {len(images.splits) - total} copies are left out"
    if not total:
        yield "has no images"
    elif total == 1 and len(images.plain) > 1:
        yield "every image is one plain colour. For shapes on transparency, set data.background, such as to black"
    elif settings.split is None:
        if total < FEWEST_TO_SUMMARISE:
            yield f"has {total} of the {FEWEST_TO_SUMMARISE} pictures that a class needs{different}. Add some"
    elif sizes[reference] < FEWEST_TO_SCORE or floor < FEWEST_TO_SCORE or not all(sizes.values()):
        counts = ", ".join(f"{count} {split}" for split, count in sizes.items())
        yield (
            f"too few images to score ({counts}{different}). It needs {FEWEST_TO_SCORE} for {reference}, as many "
            "others, and one in every split: add images, change data.split, or leave the class out"
        )


def _refuse(problems: list[str]) -> None:
    if problems:
        more = [f"and {len(problems) - MOST_PROBLEMS_NAMED:,} more"] * (len(problems) > MOST_PROBLEMS_NAMED)
        lines = map(printable, [*problems[:MOST_PROBLEMS_NAMED], *more])
        raise DiffreplayError("\n  ".join(["The data cannot be used as it is:", *lines]))
