"""Advantage-weighted matching, against what it must do to a Gaussian under a linear reward."""

import pytest
import torch
from toys import refined, tiny_model

from diffreplay.config.sampler import Sampler
from diffreplay.methods.advantages import group_advantages
from diffreplay.methods.awm import AdvantageWeightedMatching, AwmSettings, matching_loss
from diffreplay.models.sampling import sample

SIGNAL = 0.6
SPREAD = 0.8
DEVIATION = 0.5
VARIANCE_WHEN_NOISED = (SIGNAL * DEVIATION) ** 2 + SPREAD**2


class Gaussian:
    """The exact predictor of the noise in images of one pixel from N(mean, DEVIATION^2), at one noise level."""

    def __init__(self, mean):
        self.mean = mean

    def add_noise(self, images, timesteps, noise):
        return SIGNAL * images + SPREAD * noise, noise

    def __call__(self, noisy, timesteps, labels):
        return SPREAD * (noisy - SIGNAL * self.mean) / VARIANCE_WHEN_NOISED


def test_its_gradient_is_the_closed_form_and_the_anchor_stops_it_where_the_two_balance():
    """With k = SIGNAL * SPREAD / VARIANCE_WHEN_NOISED, the prediction is k (x - mean) and a term in the noise alone.

    So the loss's slope in the mean is -2 k^2 Cov(advantage, x), and the distance's is 2 k^2 (mean - its start).
    """
    torch.manual_seed(0)
    model = Gaussian(torch.tensor(0.3, requires_grad=True))
    images = 0.3 + DEVIATION * torch.randn(100_000, 1, 1, 1)
    settings = AwmSettings(group_size=2)
    advantages = group_advantages(3 * images.view(-1, settings.group_size), least_std=0)
    loss, distance = matching_loss(model, Gaussian(0.1), images, None, advantages, settings)

    k = SIGNAL * SPREAD / VARIANCE_WHEN_NOISED
    # In a pair, half of an image's variance lies within the group. A clip at 2 keeps P(|z| < 2) of a covariance.
    covariance = DEVIATION / 2**0.5 * 0.9545
    assert torch.autograd.grad(loss, model.mean, retain_graph=True)[0] == pytest.approx(
        -2 * k**2 * covariance, rel=0.02
    )
    assert torch.autograd.grad(distance, model.mean)[0] == pytest.approx(2 * k**2 * (0.3 - 0.1), rel=1e-3)


def test_it_raises_a_reward_without_a_gradient_and_a_heavy_anchor_holds_it_back():
    def gain(kl_weight):
        model = tiny_model()
        before = sample(model, [0, 1] * 16, range(32), Sampler(steps=4)).mean()
        awm = AdvantageWeightedMatching(steps=15, groups=4, learning_rate=3e-3, kl_weight=kl_weight)
        refined(model, awm, lambda images, labels: 100 * images.mean((1, 2, 3)).detach())
        return sample(model, [0, 1] * 16, range(32), Sampler(steps=4)).mean() - before

    assert gain(0) > 0.05 and gain(10) < 0.3 * gain(0)
