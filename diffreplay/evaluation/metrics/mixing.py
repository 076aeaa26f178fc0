"""Making two sets comparable when their classes come in different numbers."""

import torch
from torch import Tensor

from diffreplay.evaluation.observed import Observed


def weights_in_mix_of(samples: Observed, real: Observed) -> Tensor:
    """For each sample, summing to 1: a class weighs what it does among the real images.

    Where no class was asked for, the mix is the model's own doing, and is scored as it is.
    """
    if samples.is_guessed:
        return even_weights(len(samples))
    labels, size = torch.from_numpy(samples.labels), max(samples.labels.max(), real.labels.max()) + 1
    weights = (torch.from_numpy(real.labels).bincount(minlength=size).double() / labels.bincount(minlength=size))[
        labels
    ]
    return weights / weights.sum()


def even_weights(count: int) -> Tensor:
    return torch.full((count,), 1 / count, dtype=torch.float64)
