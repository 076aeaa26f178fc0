"""From a request for images to the label and the seed of each."""

import math
from collections.abc import Mapping

from diffreplay.config.data import ImageShape
from diffreplay.errors import DiffreplayError

SEED_STRIDE = 1_000_003
MOST_IMAGES, MOST_BYTES = 10_000_000, 16_000_000_000


def labels_and_seeds(counts: Mapping[int, int], seed: int, shape: ImageShape) -> tuple[list[int], list[int]]:
    total = sum(counts.values())
    if total > MOST_IMAGES or total * math.prod(shape.dimensions) > MOST_BYTES:
        raise DiffreplayError(
            f"{total:,} images are past the limit of {MOST_IMAGES:,} images or {MOST_BYTES:,} bytes at a time. "
            "Ask for fewer of each class."
        )
    labels = [label for label, count in counts.items() for _ in range(count)]
    seeds = [
        ((seed * SEED_STRIDE + label) * SEED_STRIDE + index) % 2**32
        for label, count in counts.items()
        for index in range(count)
    ]
    return labels, seeds
