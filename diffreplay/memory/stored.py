"""The real images that experience replay keeps."""

import numpy as np

from diffreplay.data.image_set import ImageSet
from diffreplay.seeds import derive_seed


def choose_stored(task: ImageSet, per_class: int, seed: int) -> ImageSet:
    """A uniform sample of each class."""
    chosen = [
        np.random.default_rng(derive_seed(seed, "store", label)).permutation(task.indices_of(label))[:per_class]
        for label in task.names
    ]
    return task.take(np.concatenate(chosen))
