"""Dividing one class's images into train, validation and test."""

from collections.abc import Sequence

import numpy as np

from diffreplay.config.data import Split
from diffreplay.data.image_set import Indices
from diffreplay.data.sources.base import SPLITS, SplitName


def split_class(given: Sequence[SplitName], settings: Split | None) -> dict[SplitName, Indices]:
    """The positions of each split's images, shuffled, so that the first few of any split are a fair sample.

    `given` is where the source puts each image. A split that the source lacks is taken out of its training images.
    Without `settings`, all are for training.
    """
    if settings is None:
        order = np.random.default_rng(0).permutation(len(given))
        return {split: order if split == "train" else order[:0] for split in SPLITS}
    order = np.random.default_rng(settings.seed).permutation(len(given))
    shuffled = np.array(given, dtype=str)[order]
    parts = {split: order[shuffled == split] for split in SPLITS}
    available = len(parts["train"])
    wanted: dict[SplitName, float] = {"test": settings.test, "validation": settings.validation}
    for split, share in wanted.items():
        if not len(parts[split]):
            parts[split], parts["train"] = np.split(parts["train"], [max(1, round(share * available))])
    return parts
