"""Scores from nearest neighbours. Distances are taken in blocks, so memory grows with the images, not their square."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from diffreplay.config.metrics import NEIGHBOURS
from diffreplay.evaluation.metrics.mixing import weights_in_mix_of
from diffreplay.evaluation.observed import Observed

NUMBERS_PER_BLOCK = 2**23


def precision(samples: Observed, real: Observed) -> float:
    return (weights_in_mix_of(samples, real) @ covered(samples["fd"], real["fd"]).double()).item()


def recall(samples: Observed, real: Observed) -> float:
    return coverage(real["fd"], samples["fd"])


def train_distance(samples: Observed, real: Observed) -> float:
    return samples["nearest"].mean().item()


def coverage(points: Tensor, manifold: Tensor) -> float:
    """Of samples in real images, this is precision; of real images in samples, recall (Kynkäänniemi et al. 2019)."""
    return covered(points, manifold).double().mean().item()


def covered(points: Tensor, manifold: Tensor) -> Tensor:
    """Whether each of `points` is within some manifold point's distance to its k-th neighbour."""
    # Each point is its own nearest neighbour, hence one more.
    radii = torch.cat(
        [block.topk(NEIGHBOURS + 1, largest=False).values[:, -1] for block in _distances(manifold, manifold)]
    )
    return torch.cat([(block <= radii).any(1) for block in _distances(points, manifold)])


def nearest_pixel_distance(images: Tensor, others: Tensor) -> Tensor:
    """For each uint8 image, the root mean square difference to the nearest of `others`, where white is 1."""
    values = images[0].numel()
    rows = max(1, NUMBERS_PER_BLOCK // values)
    nearest = torch.full((len(images),), torch.inf, device=images.device)
    for some, best in zip(images.split(rows), nearest.split(rows), strict=True):
        for part in filter(len, others.split(rows)):
            blocks = _distances(some.flatten(1) / 255, part.to(some.device).flatten(1) / 255)
            best.clamp_(max=torch.cat([block.amin(1) for block in blocks]))
    return nearest / math.sqrt(values)


def _distances(points: Tensor, others: Tensor) -> Iterator[Tensor]:
    for block in points.split(max(1, NUMBERS_PER_BLOCK // len(others))):
        yield torch.cdist(block, others)
