"""Lifelong generative modelling (Ramapuram et al. 2020): a VAE that keeps to the posteriors of its frozen copy."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import LatentGenerator, choices, decoder, encoder, squashed
from diffreplay.learners.rivals.rehearsing import Rehearsing
from diffreplay.learners.vae import Vae, gaussian_kl, reconstruction_error


class Posterior(NamedTuple):
    mean: Tensor
    log_variance: Tensor
    log_odds: Tensor
    """The logarithm of each category's probability."""

    def kl_from(self, other: "Posterior") -> Tensor:
        """For each image. Categories that the other lacks are left out, or it would be infinite."""
        own = self.log_odds[:, : other.log_odds.shape[1]].log_softmax(1)
        shift = (self.mean - other.mean) / (other.log_variance / 2).exp()
        return gaussian_kl(shift, self.log_variance - other.log_variance) + (own.exp() * (own - other.log_odds)).sum(1)


class CategoricalVae(LatentGenerator):
    """A VAE with a categorical latent beside its Gaussian ones. The last normal number picks a sample's category."""

    latents = Vae.latents + 1
    categories: Tensor

    def __init__(self, shape: ImageShape, most_categories: int) -> None:
        super().__init__(shape)
        self.most_categories = most_categories
        self.encoder = encoder(shape, 2 * Vae.latents + most_categories)
        self.decoder = decoder(shape, Vae.latents + most_categories)
        self.register_buffer("categories", torch.tensor(1))

    def posterior(self, images: Tensor) -> Posterior:
        mean, log_variance, logits = self.encoder(images).tensor_split([Vae.latents, 2 * Vae.latents], dim=1)
        return Posterior(mean, log_variance, logits[:, : int(self.categories)].log_softmax(1))

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        chosen = choices(latents[:, -1], latents.new_ones(int(self.categories)))
        return squashed(self._logits(latents[:, :-1], functional.one_hot(chosen, self.most_categories)))

    def negative_elbo(self, images: Tensor, posterior: Posterior) -> Tensor:
        mean, log_variance, log_odds = posterior
        gaussian = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        logits = self._logits(gaussian, functional.gumbel_softmax(log_odds, hard=True))
        prior = Posterior(torch.zeros_like(mean), torch.zeros_like(mean), torch.zeros_like(log_odds).log_softmax(1))
        return reconstruction_error(logits, images) + posterior.kl_from(prior)

    def _logits(self, gaussian: Tensor, one_hot: Tensor) -> Tensor:
        unused = self.most_categories - one_hot.shape[1]
        return self.decoder(torch.cat([gaussian, functional.pad(one_hot, (0, unused))], dim=1))


class Lgm(Rehearsing):
    learner: CategoricalVae
    frozen: CategoricalVae

    def __init__(self, shape: ImageShape, period: int, most_categories: int) -> None:
        super().__init__(CategoricalVae(shape, most_categories), period)
        self.frozen = copy.deepcopy(self.learner).requires_grad_(False)

    def _copy(self) -> None:
        self.frozen.load_state_dict(self.learner.state_dict())
        self.learner.categories.add_(1).clamp_(max=self.learner.most_categories)

    def _recall(self, count: int) -> Tensor:
        return self.frozen.dream(count)

    def loss(self, step: TrainingStep) -> Tensor:
        posterior, replayed = self.learner.posterior(step.images), slice(step.own_count, None)
        drift = Posterior(*(each[replayed] for each in posterior)).kl_from(self.frozen.posterior(step.images[replayed]))
        return (self.learner.negative_elbo(step.images, posterior).sum() + drift.sum()) / len(step.images)
