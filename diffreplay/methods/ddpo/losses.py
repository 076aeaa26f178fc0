"""The two policy-gradient estimators of DDPO (Black et al. 2023, section 4.3)."""

import math

import torch
from torch import Tensor


def log_probability(action: Tensor, mean: Tensor, std: float) -> Tensor:
    """Of a Gaussian step: [batch]. A mean over pixels, not a sum, so that one clip suits many image sizes."""
    per_pixel = -0.5 * ((action - mean) / std) ** 2 - math.log(std * math.sqrt(2 * math.pi))
    return per_pixel.flatten(1).mean(1)


def score_function_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    return -(advantages * log_probabilities).mean()


def importance_sampling_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's clipped objective: no credit for moving a probability by more than `clip`."""
    return -torch.minimum(advantages * ratios, advantages * ratios.clamp(1 - clip, 1 + clip)).mean()


def step_divergence(mean: Tensor, reference_mean: Tensor, std: float) -> Tensor:
    """The KL divergence between two Gaussian steps of equal spread; like the log-probability, a mean over pixels."""
    return (mean - reference_mean).square().mean() / (2 * std**2)
