"""Kernel herding (Chen et al. 2010): each pick brings the mean feature of the picks nearest to that of all."""

import numpy as np

from diffreplay.data.image_set import ImageSet, Indices, Pixels

FOURIER_FEATURES = 1024
IMAGES_PER_BLOCK = 512


def herd(images: ImageSet, count: int, random: np.random.Generator) -> Indices:
    pixels = images.pixels
    features = _fourier_features(pixels.reshape(len(pixels), -1), random)
    mean, squares = features.mean(0), np.square(features).sum(1)
    chosen, surplus = np.empty(min(count, len(pixels)), np.int64), np.zeros_like(mean)
    for position in range(len(chosen)):
        chosen[position] = np.argmin(squares + 2 * features @ (surplus - mean))
        surplus += features[chosen[position]] - mean
        squares[chosen[position]] = np.inf
    return chosen


def _fourier_features(rows: Pixels, random: np.random.Generator) -> np.ndarray:
    """Of a Gaussian kernel as wide as the typical distance between two of the images."""
    some = rows[random.permutation(len(rows))[:IMAGES_PER_BLOCK]]
    width = float(np.sqrt(2 * some.var(0, dtype=np.float32).sum())) or 1.0
    directions = random.standard_normal((rows.shape[1], FOURIER_FEATURES // 2), np.float32) / width
    blocks = np.array_split(rows, 1 + len(rows) // IMAGES_PER_BLOCK)
    angles = np.concatenate([block @ directions for block in blocks])
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=1)
