"""Decoding and splitting the images of one task."""

from collections.abc import Iterator

import numpy as np

from diffreplay.data.decoding import DECODING_ERRORS, decode, why_unreadable
from diffreplay.data.image_set import ImageSet, Indices, Pixels
from diffreplay.data.pixel_store import collected
from diffreplay.data.sources.base import SPLITS, SplitName
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.splits import identity, split_class
from diffreplay.errors import DiffreplayError
from diffreplay.stages import PrepareData


def prepare_task(settings: PrepareData) -> Iterator[tuple[SplitName, ImageSet]]:
    task = settings.task
    labels_by_key = {key: each.label for key, each in zip(task.keys, task.classes, strict=True)}
    labels, given, identities = list[int](), list[SplitName](), list[bytes]()

    def decoded() -> Iterator[Pixels]:
        for entry in open_source(task.source).entries(task.keys):
            try:
                pixels = decode(entry, settings.shape, task.source)
            except DECODING_ERRORS as error:
                raise DiffreplayError(why_unreadable(entry, error)) from None
            labels.append(labels_by_key[entry.key])
            given.append(entry.split)
            identities.append(identity(pixels))
            yield pixels[None]

    images = ImageSet(collected(decoded()), np.array(labels), {each.label: each.name for each in task.classes})
    parts: dict[SplitName, list[Indices]] = {split: [] for split in SPLITS}
    for own in map(images.indices_of, images.names):
        for split, places in split_class([given[i] for i in own], [identities[i] for i in own], settings.split).items():
            parts[split].append(own[places])
    return ((split, images.take(np.concatenate(rows))) for split, rows in parts.items())
