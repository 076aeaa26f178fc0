"""Decoding and splitting the images of one task."""

from collections import defaultdict

import numpy as np

from diffreplay.data.decoding import DECODING_ERRORS, decode, why_unreadable
from diffreplay.data.image_set import ImageSet, Pixels
from diffreplay.data.sources.base import SPLITS, SplitName
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.splits import identity, split_class
from diffreplay.errors import DiffreplayError
from diffreplay.stages import PrepareData


def prepare_task(settings: PrepareData) -> dict[SplitName, ImageSet]:
    task = settings.task
    pixels: dict[str, list[Pixels]] = defaultdict(list)
    given: dict[str, list[SplitName]] = defaultdict(list)
    for entry in open_source(task.source).entries(task.keys):
        try:
            pixels[entry.key].append(decode(entry, settings.shape, task.source))
        except DECODING_ERRORS as error:
            raise DiffreplayError(why_unreadable(entry, error)) from None
        given[entry.key].append(entry.split)

    parts: dict[SplitName, list[ImageSet]] = {split: [] for split in SPLITS}
    for key, image_class in zip(task.keys, task.classes, strict=True):
        stacked = np.stack(pixels.pop(key))
        images = ImageSet(stacked, np.full(len(stacked), image_class.label), {image_class.label: image_class.name})
        for split, positions in split_class(given[key], [*map(identity, stacked)], settings.split).items():
            parts[split].append(images.take(positions))
    return {split: ImageSet.join(sets) for split, sets in parts.items()}
