"""Many images as one picture."""

import numpy as np

from diffreplay.data.image_set import ImageSet, Pixels

GAP = 2


def class_grid(images: ImageSet, per_class: int) -> Pixels:
    """One row for each class, in order of arrival: [channels, height, width]."""
    channels, side = images.pixels.shape[1:3]
    cell = side + GAP
    grid = np.full((channels, len(images.names) * cell - GAP, per_class * cell - GAP), 255, np.uint8)
    for row, label in enumerate(images.names):
        for column, index in enumerate(images.indices_of(label)[:per_class]):
            grid[:, row * cell : row * cell + side, column * cell : column * cell + side] = images.pixels[index]
    return grid
