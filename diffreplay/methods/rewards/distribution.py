"""A reward for the set of a class's samples: how much each image lowers their distance from the real statistics.

The distance is Fréchet's, to second order around the real Gaussian. Unlike the exact one it has an unbiased estimate.
From a few dozen samples, the exact one is lowest for samples that vary too little.
"""

import torch
from torch import Tensor

from diffreplay.methods.class_moments import Moments
from diffreplay.methods.rewards.context import RewardContext

# Of the mean variance. It is added to each, or the directions in which real images hardly vary would rule.
RIDGE = 1.0


def reward(images: Tensor, labels: Tensor, context: RewardContext, window: int) -> Tensor:
    """Each image is compared with its class's latest `window` samples. The mean is that class's distance, negated."""
    features, labels = context.features(images).cpu(), labels.cpu()
    rewards = features.new_empty(len(features))
    for label in labels.unique().tolist():
        own, real, key = features[labels == label], context.statistics[label], f"features.{label}"
        if key not in context.state:
            context.state[key] = context.features(context.unrefined_samples(label, window)).cpu()
        latest = context.state[key] = torch.cat([own.detach(), context.state[key]])[: max(window, len(own))]
        # In units of the class's own variance, so that a varied class does not outweigh a plain one.
        spread = real.covariance.trace().clamp(min=1e-6)
        rewards[labels == label] = -shares_of_distance(own, latest, real, RIDGE * spread / len(real.mean)) / spread
    return rewards.to(images.device)


def shares_of_distance(features: Tensor, samples: Tensor, real: Moments, ridge: Tensor | float) -> Tensor:
    """For each of `features`, which are the first of `samples`, an estimate of the distance from it and the others.

    Along the real axes, with variances v, mean m and second moments M about the real mean, the distance is
    |m|^2 + sum((M - diag v)^2 / (v_i + v_j)) / 2. Each square is here one image's term times the others' mean.
    """
    variances, axes = torch.linalg.eigh(real.covariance)
    weights = 1 / (variances[:, None] + variances + 2 * ridge)
    if real.is_diagonal:
        weights = weights.diag().diag()
    own, every = (features - real.mean) @ axes, (samples - real.mean) @ axes
    own_excess = own[:, :, None] * own[:, None] - variances.diag()
    others_mean = (every.sum(0) - own.detach()) / (len(every) - 1)
    others_excess = (every.T @ every - len(every) * variances.diag() - own_excess.detach()) / (len(every) - 1)
    return (own * others_mean).sum(1) + (weights * own_excess * others_excess).sum((1, 2)) / 2
