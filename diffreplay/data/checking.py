"""Finding everything that is wrong with a data set at once, before any training."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape, Limits, Source, Split
from diffreplay.config.methods import FEWEST_TO_SUMMARISE
from diffreplay.config.metrics import FEWEST_TO_SCORE
from diffreplay.core.errors import DiffreplayError, printable
from diffreplay.data.decoding import DECODING_ERRORS, decode, peak_of_16_bits, why_unreadable
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.data.preparing import identity, split_class
from diffreplay.data.reading import VANISHES, is_plain, is_too_dark, vanishes, why_too_dark, why_too_large
from diffreplay.data.sources.base import SPLITS, Entry, ImageSource, Note, SplitName, notes_on
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tasks import TaskData

_EXAMPLES_PER_CLASS = 12

Readers = Mapping[Source, ImageSource]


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
    findings: list[str] = field(default_factory=list)
    """What `diffreplay check` has found out besides, for the terminal alone."""

    @cached_property
    def warnings(self) -> list[str]:
        """The notes in full. They name pictures, and so are for the terminal alone."""
        return [str(note) for note in self.notes]

    def __str__(self) -> str:
        columns = [column for column in ("task", *SPLITS) if any(row[column] for row in self.rows)]
        header = "".join(f"{column:>11}" for column in columns)
        lines = [f"{header}  class"]
        for row in self.rows:
            numbers = "".join(f"{row[column]:>11,}" for column in columns)
            lines.append(f"{numbers}  {printable(str(row['name']))}")
        return "\n".join(lines)


@dataclass
class _Findings:
    """What the checks need to know of one class's images that could be decoded. A place is an entry's `where`."""

    splits: list[SplitName] = field(default_factory=list)
    identities: list[bytes] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    examples: dict[bytes, Pixels] = field(default_factory=dict)
    """The images of lowest identity, which are a sample from all of the class's subfolders."""
    plain: list[str] = field(default_factory=list)
    """The places of the images that have one colour."""
    vanished: list[str] = field(default_factory=list)
    """The places of the images that are plain only because of the background."""
    peaks: list[tuple[str, int]] = field(default_factory=list)
    """The place and the highest value of each file of 16 bits whose white is not given."""

    def add(self, entry: Entry, shape: ImageShape, source: Source) -> None:
        """Decode a picture, and note what the checks need. It may raise one of DECODING_ERRORS."""
        pixels = decode(entry, shape, source)
        peak = peak_of_16_bits(entry, source.white_level)
        image_identity = identity(pixels)
        self.splits.append(entry.split)
        self.identities.append(image_identity)
        self.places.append(entry.where)
        self.examples[image_identity] = pixels.copy()
        if len(self.examples) > _EXAMPLES_PER_CLASS:
            del self.examples[max(self.examples)]
        if is_plain(pixels):
            self.plain.append(entry.where)
        if vanishes(entry, pixels, shape, source):
            self.vanished.append(entry.where)
        if peak is not None:
            self.peaks.append((entry.where, peak))

    def split(self, settings: Split | None) -> tuple[dict[str, int], list[str]]:
        """Return the size that each split will have, and the places of the copies that are left out."""
        positions = split_class(self.splits, self.identities, settings)
        kept = np.concatenate(list(positions.values()))
        copies = np.delete(self.places, kept).tolist()
        return {split: len(positions[split]) for split in SPLITS}, copies


def check_data(settings: CheckSettings) -> Survey:
    """Decode every image and say what was found, or refuse the data and name all its faults."""
    sources = dict.fromkeys(task.source for task in settings.tasks)
    readers = {source: open_source(source) for source in sources}
    # A pass over the headers comes first, so that a refusal does not wait for the rest to be decoded.
    excesses = list(_past_limits(settings, readers))
    if excesses:
        raise _refusal(excesses)

    by_label, undecodable, skipped = _decode_all(settings, readers)
    problems = list(undecodable)
    copies = []
    rows: list[dict[str, int | str]] = []
    for number, task in enumerate(settings.tasks, 1):
        for image_class in task.classes:
            findings = by_label[image_class.label]
            sizes, copies_in_class = findings.split(settings.split)
            copies += copies_in_class
            shortage = _why_too_few(findings, sizes, settings)
            if shortage:
                problems.append(f"class '{image_class.name}': {shortage}")
            rows.append({"task": number, "label": image_class.label, "name": image_class.name, **sizes})

    classes = list(by_label.values())
    problems += _problems_of_darkness(classes)
    problems += _problems_of_background(classes)
    if undecodable:
        problems.append("To go on without the files that cannot be decoded, set data.skip_unreadable: true.")
    if problems:
        # A class may be too small for lack of the skipped ones.
        raise _refusal([*skipped, *problems])

    notes = [note for reader in readers.values() for note in reader.left_out]
    if skipped:
        text = f"Left out {len(skipped):,} of the files, which cannot be decoded (data.skip_unreadable)."
        notes.append(Note(text, "; ".join(skipped)))
    notes += _notes_on_images(classes, copies)
    return Survey(rows, _examples(settings, by_label), notes)


def _entries(settings: CheckSettings, readers: Readers) -> Iterator[tuple[int, Source, Entry]]:
    """Yield each image with its label and its source. A source is read once, however many tasks it serves."""
    for source, reader in readers.items():
        labels_of_key = defaultdict(list)
        for task in settings.tasks:
            if task.source == source:
                for key, image_class in task.classes_by_key().items():
                    labels_of_key[key].append(image_class.label)
        for entry in reader.entries(labels_of_key.keys()):
            for label in labels_of_key[entry.key]:
                yield label, source, entry


def _past_limits(settings: CheckSettings, readers: Readers) -> Iterator[str]:
    """Yield a line for each of `data.limits` that is passed, by a picture or by all together."""
    most_bytes = settings.limits.max_total_bytes
    most_images = most_bytes // math.prod(settings.shape.dimensions) if most_bytes else math.inf
    for count, (_, _, entry) in enumerate(_entries(settings, readers), 1):
        if count > most_images:
            yield (
                f"more than {most_images:,} images at this data.image_size pass the limit of "
                f"{most_bytes:,} bytes (data.limits.max_total_bytes)"
            )
            return
        # The second pass reports what cannot be opened.
        with suppress(*DECODING_ERRORS):
            excess = why_too_large(entry, settings.limits)
            if excess:
                yield excess


def _decode_all(settings: CheckSettings, readers: Readers) -> tuple[Mapping[int, _Findings], list[str], list[str]]:
    """Return the findings by label, the faults of the files that cannot be decoded, and of those that are skipped."""
    by_label = defaultdict[int, _Findings](_Findings)
    undecodable = []
    skipped = []
    for label, source, entry in _entries(settings, readers):
        try:
            by_label[label].add(entry, settings.shape, source)
        except DECODING_ERRORS as error:
            if source.skip_unreadable:
                skipped.append(why_unreadable(entry, error))
            else:
                undecodable.append(why_unreadable(entry, error))
    return by_label, undecodable, skipped


def _why_too_few(findings: _Findings, sizes: dict[str, int], settings: CheckSettings) -> str | None:
    """Say why a class whose splits have these sizes is too small, if it is."""
    total = sum(sizes.values())
    if total == 0:
        return "has no images"
    if total == 1 and len(findings.plain) > 1:
        return "every image is one plain colour"
    copy_count = len(findings.splits) - total
    remark = f", once {copy_count} copies are left out" if copy_count else ""

    if settings.split is None:
        if total >= FEWEST_TO_SUMMARISE:
            return None
        return f"has {total} of the {FEWEST_TO_SUMMARISE} pictures that a class needs{remark}. Add some"

    # The floor of the scores compares the reference split with other real images.
    reference = settings.reference_split
    other_images = sizes["train"]
    if reference == "test":
        other_images += sizes["validation"]
    if min(sizes[reference], other_images) >= FEWEST_TO_SCORE and all(sizes.values()):
        return None
    counts = ", ".join(f"{count} {split}" for split, count in sizes.items())
    return (
        f"too few images to score ({counts}{remark}). It needs {FEWEST_TO_SCORE} for {reference}, as many "
        "others, and one in every split: add images, change data.split, or leave the class out"
    )


def _problems_of_darkness(classes: list[_Findings]) -> list[str]:
    dark_peaks = []
    for findings in classes:
        peaks = [peak for _, peak in findings.peaks]
        # A class is judged by its usual file, so that neither a stray bright one nor a stray dark one decides.
        if peaks and is_too_dark(statistics.median(peaks)):
            dark_peaks += [peak for peak in peaks if is_too_dark(peak)]
    if not dark_peaks:
        return []
    return [f"{len(dark_peaks):,} files of 16 bits {why_too_dark(dark_peaks)}"]


def _problems_of_background(classes: list[_Findings]) -> list[str]:
    places = [place for findings in classes for place in findings.vanished]
    if not places:
        return []
    if len(places) == 1:
        return [f"{places[0]}: {VANISHES}"]
    return [f"each of {len(places):,} pictures, such as {places[0]}, {VANISHES}"]


def _notes_on_images(classes: list[_Findings], copies: list[str]) -> list[Note]:
    class_counts: Counter[bytes] = Counter()
    place_of_identity: dict[bytes, str] = {}
    plain = []
    dark = []
    for findings in classes:
        class_counts.update(set(findings.identities))
        place_of_identity.update(zip(findings.identities, findings.places, strict=True))
        plain += findings.plain
        dark += [place for place, peak in findings.peaks if is_too_dark(peak)]
    shared = [place for image_identity, place in place_of_identity.items() if class_counts[image_identity] > 1]
    return [
        *notes_on("Left out {}: copies of others. One of each stays, held out if any of them is.", copies, "image"),
        *notes_on("In more than one class, and kept in each: {}.", shared, "image"),
        *notes_on("Of one plain colour, and kept: {}.", plain, "image"),
        *notes_on("Far darker than the other 16-bit files of their class, and kept: {}.", dark, "image"),
    ]


def _examples(settings: CheckSettings, by_label: Mapping[int, _Findings]) -> ImageSet:
    names = {image_class.label: image_class.name for task in settings.tasks for image_class in task.classes}
    pixels = []
    labels = []
    for label in names:
        for example in by_label[label].examples.values():
            pixels.append(example)
            labels.append(label)
    return ImageSet(np.stack(pixels), np.array(labels), names)


def _refusal(problems: list[str]) -> DiffreplayError:
    return DiffreplayError("\n  ".join(["The data cannot be used as it is:", *map(printable, problems)]))
