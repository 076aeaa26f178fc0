"""The Wasserstein autoencoder with an MMD penalty (Tolstikhin et al. 2018)."""

import torch
from torch import Tensor

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import Decoding, decoder, encoder

PENALTY = 300


class Wae(Decoding):
    latents = 8

    def __init__(self, shape: ImageShape) -> None:
        super().__init__(shape)
        self.encoder, self.decoder = encoder(shape, self.latents), decoder(shape, self.latents)

    def loss(self, step: TrainingStep) -> Tensor:
        """The error is that of 784 values at any size, so that one penalty serves all."""
        latents = self.encoder(step.images)
        error = 784 * (self.decode(latents) - step.images).square().mean()
        return error + PENALTY * multiquadric_mmd(latents, torch.randn_like(latents))


def multiquadric_mmd(first: Tensor, second: Tensor) -> Tensor:
    """The unbiased square, for sets of one size. The inverse multiquadric kernel's long tail draws outliers back."""
    count, scale, both = len(first), 2 * first.shape[1], torch.cat([first, second])
    kernel = scale / (scale + (both[:, None] - both).square().sum(2))
    within = kernel[:count, :count].sum() + kernel[count:, count:].sum() - 2 * count
    return within / (count * (count - 1)) - 2 * kernel[:count, count:].mean()
