"""The VAE (Kingma and Welling 2014) and the GAN (Goodfellow et al. 2014)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.continual.batches import Batch
from diffreplay.stream.networks import decoder, encoder


class Vae(nn.Module):
    latents = 12

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder(shape, 2 * self.latents), decoder(shape, self.latents)

    def encode(self, images: Tensor) -> Tensor:
        """The mean of each image's latents."""
        return self.encoder(images)[:, : self.latents]

    def decode(self, latents: Tensor) -> Tensor:
        return 2 * self.decoder(latents).sigmoid() - 1

    def negative_elbo(self, images: Tensor) -> Tensor:
        """In nats for each image, with Bernoulli pixels. Out of training, the latents are their mean."""
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean) if self.training else mean
        error = functional.binary_cross_entropy_with_logits(self.decoder(latents), (images + 1) / 2, reduction="none")
        return error.flatten(1).sum(1) + (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2

    def backward(self, batch: Batch) -> Tensor:
        loss = self.negative_elbo(batch.images).mean()
        loss.backward()
        return loss


class Gan(nn.Module):
    latents = 32

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.generator, self.discriminator = decoder(shape, self.latents), encoder(shape, 1)

    def decode(self, latents: Tensor) -> Tensor:
        return self.generator(latents).tanh()

    def backward(self, batch: Batch) -> Tensor:
        """Each player gets the gradient of its own loss, so one optimiser step moves both. Returns the generator's."""
        images = batch.images
        fake = self.discriminator(self.decode(torch.randn(len(images), self.latents, device=images.device)))
        detecting = (functional.softplus(-self.discriminator(images)) + functional.softplus(fake)).mean()
        detecting.backward(inputs=list(self.discriminator.parameters()), retain_graph=True)
        fooling = functional.softplus(-fake).mean()
        fooling.backward(inputs=list(self.generator.parameters()))
        return fooling
