"""The Fréchet distance between Gaussians fitted to two sets of features (Heusel et al. 2017)."""

import torch
from torch import Tensor

from diffreplay.evaluation.metrics.mixing import even_weights, weights_in_mix_of
from diffreplay.evaluation.observed import Observed


def distance(samples: Observed, real: Observed, features: str) -> float:
    return frechet_distance(samples[features], real[features], weights_in_mix_of(samples, real))


def frechet_distance(features: Tensor, reference: Tensor, weights: Tensor | None = None) -> float:
    """Both are [images, features], and `weights` are of the first. torchmetrics' takes none."""
    return between_gaussians(*gaussian(features, weights), *gaussian(reference))


def gaussian(features: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean, and a root R of the unbiased covariance R'R. In float64 on the CPU, since Apple's GPUs have none."""
    features, weights = features.cpu().double(), even_weights(len(features)) if weights is None else weights
    mean = weights @ features
    root = (weights / (1 - weights.square().sum())).sqrt()[:, None] * (features - mean)
    return mean, torch.linalg.qr(root, mode="r").R


def between_gaussians(mean: Tensor, root: Tensor, other_mean: Tensor, other_root: Tensor) -> float:
    """The trace of the root of two covariances' product is the sum of the singular values of their roots' product."""
    shared = torch.linalg.svdvals(root @ other_root.T).sum()
    return ((mean - other_mean).square().sum() + root.square().sum() + other_root.square().sum() - 2 * shared).item()
