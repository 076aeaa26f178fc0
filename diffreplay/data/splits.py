"""Dividing one class's images into train, validation and test."""

import hashlib
from collections.abc import Sequence

import numpy as np

from diffreplay.config.data import Split
from diffreplay.data.image_set import Indices, Pixels
from diffreplay.data.sources.base import SPLITS, SplitName


def identity(pixels: Pixels) -> bytes:
    return hashlib.blake2b(pixels.tobytes(), digest_size=16).digest()


def split_class(
    given: Sequence[SplitName], identities: Sequence[bytes], settings: Split | None
) -> dict[SplitName, Indices]:
    """The positions of each split's images, shuffled, so that the first few of any split are a fair sample.

    `given` is where the source puts each image. A split that the source lacks is taken out of its training images.
    Without `settings`, all are for training. Of an image's copies one stays, so none is both learned and held out.
    """
    kept: dict[bytes, int] = {}
    # A published test set stays whole, at the cost of the training set.
    for position in sorted(range(len(given)), key=lambda position: -SPLITS.index(given[position])):
        kept.setdefault(identities[position], position)
    distinct = np.array(sorted(kept.values()), np.int64)
    order = distinct[np.random.default_rng(settings.seed if settings else 0).permutation(len(distinct))]
    if settings is None:
        return {split: order if split == "train" else order[:0] for split in SPLITS}
    shuffled = np.array(given, dtype=str)[order]
    parts = {split: order[shuffled == split] for split in SPLITS}
    available = len(parts["train"])
    wanted: dict[SplitName, float] = {"test": settings.test, "validation": settings.validation}
    for split, share in wanted.items():
        if not len(parts[split]):
            parts[split], parts["train"] = np.split(parts["train"], [max(1, round(share * available))])
    return parts
