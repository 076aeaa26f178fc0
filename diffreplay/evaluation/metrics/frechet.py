"""The Fréchet distance between Gaussians fitted to two sets of features (Heusel et al. 2017)."""

from torch import Tensor

from diffreplay.evaluation.metrics.mixing import weights_in_mix_of
from diffreplay.evaluation.observed import Observed
from diffreplay.gaussians import between_gaussians, gaussian


def distance(samples: Observed, real: Observed, features: str) -> float:
    return frechet_distance(samples[features], real[features], weights_in_mix_of(samples, real))


def frechet_distance(features: Tensor, reference: Tensor, weights: Tensor | None = None) -> float:
    """Both are [images, features], and `weights` are of the first. torchmetrics' takes none."""
    return between_gaussians(*gaussian(features, weights), *gaussian(reference))
