"""The variational autoencoder (Kingma and Welling 2014)."""

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import Decoding, decoder, encoder


class Vae(Decoding):
    latents = 12

    def __init__(self, shape: ImageShape) -> None:
        super().__init__(shape)
        self.encoder, self.decoder = encoder(shape, 2 * self.latents), decoder(shape, self.latents)

    def encode(self, images: Tensor) -> Tensor:
        """The mean of each image's latents."""
        return self.encoder(images)[:, : self.latents]

    def negative_elbo(self, images: Tensor) -> Tensor:
        """In nats for each image, with Bernoulli pixels. Out of training, the latents are their mean."""
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean) if self.training else mean
        return reconstruction_error(self.decoder(latents), images) + gaussian_kl(mean, log_variance)

    def loss(self, step: TrainingStep) -> Tensor:
        return self.negative_elbo(step.images).mean()


def reconstruction_error(logits: Tensor, images: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, (images + 1) / 2, reduction="none").flatten(1).sum(1)


def gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard normal, for each row."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
