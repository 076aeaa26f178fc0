"""The kernel distance of Bińkowski et al. 2018: the squared MMD under a cubic kernel, which few images do not bias."""

import torch
from torch import Tensor

from diffreplay.evaluation.metrics.mixing import even_weights, weights_in_mix_of
from diffreplay.evaluation.observed import Observed

ROWS_PER_BLOCK = 512


def distance(samples: Observed, real: Observed) -> float:
    x, x_weights = samples["fd"].double(), weights_in_mix_of(samples, real)
    y, y_weights = real["fd"].double(), even_weights(len(real))
    x_classes = torch.from_numpy(samples.labels) * (not samples.is_guessed)
    within = _within(x, x_weights, x_classes) + _within(y, y_weights, torch.from_numpy(real.labels))
    return (within - 2 * _between(x, x_weights, y, y_weights)).item()


def _between(x: Tensor, x_weights: Tensor, y: Tensor, y_weights: Tensor) -> Tensor:
    sums = [_kernel(block @ y.T, x.shape[1]) @ y_weights for block in x.split(ROWS_PER_BLOCK)]
    return x_weights @ torch.cat(sums)


def _within(x: Tensor, weights: Tensor, classes: Tensor) -> Tensor:
    """An image's likeness to itself gives way to its mean likeness to the others of its class.

    The usual estimate takes all others. That is biased here, as the number of images of each class is fixed.
    """
    total = _between(x, weights, x, weights)
    for label in classes.unique():
        own, own_weights = x[classes == label], weights[classes == label]
        if (count := len(own)) > 1:
            ones, to_itself = torch.ones_like(own_weights), _kernel(own.square().sum(1), x.shape[1]).sum()
            to_others = (_between(own, ones, own, ones) - to_itself) / (count - 1)
            total += own_weights[0] ** 2 * (to_others - to_itself)
    return total


def _kernel(products: Tensor, features: int) -> Tensor:
    return (products / features + 1) ** 3
