"""The Fréchet distance between Gaussians fitted to two sets of features (Heusel et al. 2017)."""

from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance

from diffreplay.evaluation.observed import Observed


def distance(samples: Observed, real: Observed, features: str) -> float:
    return frechet_distance(samples[features], real[features])


class _Given(nn.Identity):
    """Stands in for torchmetrics' network, so that features are computed once and scored many times."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features


def frechet_distance(features: Tensor, reference: Tensor) -> float:
    """Both are [images, features]. The work is in float64 on the CPU, since Apple's GPUs have none."""
    metric = FrechetInceptionDistance(_Given(features.shape[1]))
    metric.update(features.cpu().double(), real=False)
    metric.update(reference.cpu().double(), real=True)
    return metric.compute().item()
