"""A reward for the set of a class's samples: how much each image lowers their distance from the real statistics."""

import torch
from torch import Tensor

from diffreplay.methods.class_moments import Moments
from diffreplay.methods.rewards.context import RewardContext

# Of the largest eigenvalue. Smaller ones are rounding, in directions in which so few samples have no spread.
LEAST_EIGENVALUE = 1e-10


def reward(images: Tensor, labels: Tensor, context: RewardContext, window: int) -> Tensor:
    """The class's Fréchet distance, negated, over its latest `window` samples; with each image's part in it."""
    # In float64 on the CPU, since Apple's GPUs have none.
    features, labels = context.features(images).cpu().double(), labels.cpu()
    rewards = features.new_empty(len(features))
    for label in labels.unique().tolist():
        own, real, key = features[labels == label], context.statistics[label], f"features.{label}"
        earlier = context.state.get(key)
        if earlier is None:
            earlier = context.features(context.unrefined_samples(label, window))
        latest = torch.cat([earlier.cpu().double(), own.detach()])[-max(window, len(own)) :]
        context.state[key] = latest.float()
        # In units of the class's own variance, so that a varied class does not outweigh a plain one.
        rewards[labels == label] = -influence(own, latest, real) / real.covariance.trace().clamp(min=1e-6)
    return rewards.float().to(images.device)


def influence(features: Tensor, samples: Tensor, real: Moments) -> Tensor:
    """The squared Fréchet distance from `samples` to `real`, plus its slope as weight moves to each of `features`.

    So the mean over `samples` is that distance. The gradient in a feature vector is twice its way back from where the
    optimal transport between the two Gaussians takes it. That serves DDPO and back-propagation alike.
    """
    mean, covariance = samples.mean(0), samples.T.cov(correction=0).view(samples.shape[1], -1)
    covariance, target = covariance.diag().diag() if real.is_diagonal else covariance, real.covariance.double()
    variances, axes = torch.linalg.eigh(target)
    root = axes * variances.clamp(min=0).sqrt()
    values, directions = torch.linalg.eigh(root.T @ covariance @ root)
    is_spanned = values > LEAST_EIGENVALUE * values[-1].clamp(min=0)
    # The transport's matrix is half @ half.T, and the trace of its product with the covariance is `shared`.
    half, shared = root @ directions[:, is_spanned] * values[is_spanned] ** -0.25, values[is_spanned].sqrt().sum()
    gap, centred = mean - real.mean, features - mean
    own = 2 * centred @ gap + centred.square().sum(1) - (centred @ half).square().sum(1)
    return own + gap.square().sum() + target.trace() - shared
