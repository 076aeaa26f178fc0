"""Finding everything that is wrong with a data set at once, before any training."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape, Limits, Source, Split
from diffreplay.config.methods import FEWEST_TO_SUMMARISE
from diffreplay.config.metrics import FEWEST_TO_SCORE
from diffreplay.data.decoding import DECODING_ERRORS, decode, open_picture, peak_of_16_bits, why_unreadable
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.data.preparing import identity, split_class
from diffreplay.data.sources.base import SPLITS, Entry, ImageSource, Note, SplitName, noted
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tasks import TaskData
from diffreplay.errors import DiffreplayError, printable

SHOWN_PER_CLASS = 12
# Cameras and scanners write 10 to 14 bits into files of 16.
MOST_CAMERA_BITS = 14


class CheckSettings(Settings):
    tasks: tuple[TaskData, ...] = (TaskData(),)
    shape: ImageShape = ImageShape()
    split: Split | None = Split()
    limits: Limits = Limits()
    reference_split: Literal["test", "validation"] = "test"


@dataclass
class Survey:
    """What was understood of the data."""

    rows: list[dict[str, int | str]]
    """Each class's task, label, name, and number of images in each split."""
    examples: ImageSet
    notes: list[Note]

    @cached_property
    def warnings(self) -> list[str]:
        """For the terminal alone, as they name pictures."""
        return [*map(str, self.notes)]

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
    peaks: list[int] = field(default_factory=list)
    """The highest value of each file of 16 bits whose white is not given."""

    def add(self, entry: Entry, pixels: Pixels, peak: int | None) -> None:
        self.splits.append(entry.split)
        self.identities.append(identity(pixels))
        self.places.append(entry.where)
        self.shown[self.identities[-1]] = pixels.copy()
        if len(self.shown) > SHOWN_PER_CLASS:
            del self.shown[max(self.shown)]
        self.plain += [entry.where] * bool((pixels == pixels[:, :1, :1]).all())
        self.peaks += [] if peak is None else [peak]


def check_data(settings: CheckSettings) -> Survey:
    """Refuses data that cannot be used, naming all its faults."""
    sources = {source: open_source(source) for source in dict.fromkeys(task.source for task in settings.tasks)}
    # A pass over the headers comes first, so that a refusal does not wait for the rest to be decoded.
    _refuse(list(_past_limits(settings, sources)))
    problems, skipped, copies = list[str](), list[str](), list[str]()
    seen = defaultdict[int, _Class](_Class)
    for label, source, entry in _entries(settings, sources):
        try:
            seen[label].add(entry, decode(entry, settings.shape, source), peak_of_16_bits(entry, source.white_level))
        except DECODING_ERRORS as error:
            (skipped if source.skip_unreadable else problems).append(why_unreadable(entry, error))
    advice = ["To go on without the files that cannot be decoded, set data.skip_unreadable: true."] * bool(problems)

    rows: list[dict[str, int | str]] = []
    for number, task in enumerate(settings.tasks, 1):
        for each in task.classes:
            images = seen[each.label]
            parts = split_class(images.splits, images.identities, settings.split)
            sizes: dict[str, int] = {split: len(part) for split, part in parts.items()}
            copies += np.delete(images.places, np.concatenate(list(parts.values()))).tolist()
            problems += [f"class '{each.name}': {lack}" for lack in _shortages(images, sizes, settings)]
            rows.append({"task": number, "label": each.label, "name": each.name, **sizes})
    problems += _too_dark(list(seen.values()))
    # A class may be too small for lack of the skipped ones.
    _refuse([*skipped, *problems, *advice] if problems else [])
    names = {each.label: each.name for task in settings.tasks for each in task.classes}
    labels = np.array([label for label in names for _ in seen[label].shown])
    examples = ImageSet(np.stack([pixels for label in names for pixels in seen[label].shown.values()]), labels, names)
    notes = [note for reader in sources.values() for note in reader.left_out]
    if skipped:
        text = f"Left out {len(skipped):,} of the files, which cannot be decoded (data.skip_unreadable)."
        notes.append(Note(text, "; ".join(skipped)))
    return Survey(rows, examples, [*notes, *_doubts(list(seen.values()), copies)])


def _doubts(classes: list[_Class], copies: list[str]) -> Iterator[Note]:
    yield from noted("Left out {}: copies of others. One of each stays, held out if any of them is.", copies, "image")
    owners = Counter(key for each in classes for key in set(each.identities))
    places = {key: place for each in classes for key, place in zip(each.identities, each.places, strict=True)}
    shared = [place for key, place in places.items() if owners[key] > 1]
    yield from noted("In more than one class, and kept in each: {}.", shared, "image")
    plain = [place for each in classes for place in each.plain]
    yield from noted("Of one plain colour: {}. If they are transparent, set data.background.", plain, "image")


def _too_dark(classes: list[_Class]) -> Iterator[str]:
    """Judged by a class's usual file, so that neither a stray bright one nor a stray dark one decides."""
    dark = [each for each in classes if each.peaks and statistics.median(each.peaks) < 2**MOST_CAMERA_BITS]
    if peaks := [peak for each in dark for peak in each.peaks if peak < 2**MOST_CAMERA_BITS]:
        bits = max(max(peaks).bit_length(), 1)
        yield (
            f"{len(peaks):,} files of 16 bits use only {bits}, and would be learned nearly black. Set data.white_level "
            f"to the value that is white, such as {2**bits - 1}, or to 65535 if they are meant to be dark. It scales "
            "only grey files: save those in colour with 8 bits"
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
            yield from too_large(entry, settings.limits)


def too_large(entry: Entry, limits: Limits) -> Iterator[str]:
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
        raise DiffreplayError("\n  ".join(["The data cannot be used as it is:", *map(printable, problems)]))
