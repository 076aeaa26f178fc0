"""The real images that experience replay keeps."""

from collections.abc import Mapping

import numpy as np

from diffreplay.config.stages import StoreReplay
from diffreplay.data.image_set import ImageSet, Indices, Pixels
from diffreplay.seeds import derive_seed

FOURIER_FEATURES = 1024
IMAGES_PER_BLOCK = 512


def update_store(kept: ImageSet | None, task: ImageSet, seen_before: int, settings: StoreReplay) -> ImageSet:
    """What is kept once `task` has ended. Within a class the order is one of preference, so it shrinks from the end."""
    if settings.total and settings.selection == "reservoir":
        return _reservoir(kept, task, seen_before, settings.total, settings.seed)
    available = {label: len(part.indices_of(label)) for part in (kept, task) if part for label in part.names}
    quotas = even_shares(available, settings.total) if settings.total else dict.fromkeys(available, settings.per_class)
    chosen = []
    for label in task.names:
        own, random = task.indices_of(label), np.random.default_rng(derive_seed(settings.seed, "store", label))
        herded = settings.selection == "herding"
        chosen.append(own[herd(task.pixels[own], quotas[label], random)] if herded else random.permutation(own))
    return ImageSet.join([*filter(None, [kept]), task.take(np.concatenate(chosen))]).first(quotas)


def even_shares(available: Mapping[int, int], total: int) -> dict[int, int]:
    """As equal as the budget allows. What a small class cannot use goes to the others."""
    shares = dict.fromkeys(available, 0)
    for done, label in enumerate(sorted(available, key=available.__getitem__)):
        shares[label] = min(available[label], -(-total // (len(available) - done)))
        total -= shares[label]
    return shares


def herd(pixels: Pixels, count: int, random: np.random.Generator) -> Indices:
    """Kernel herding (Chen et al. 2010): each pick brings the mean feature of the picks nearest to that of all."""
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


def _reservoir(kept: ImageSet | None, task: ImageSet, seen_before: int, total: int, seed: int) -> ImageSet:
    """Every image so far is equally likely to be kept, as if they had passed through Vitter's reservoir one by one."""
    random = np.random.default_rng(derive_seed(seed, "reservoir", seen_before))
    size = min(total, seen_before + len(task))
    new = random.hypergeometric(len(task), seen_before, size)
    parts = [(kept, size - new), (task, new)]
    return ImageSet.join([part.take(random.permutation(len(part))[:count]) for part, count in parts if part])
