"""The Wasserstein GAN with a gradient penalty (Gulrajani et al. 2017), with classes or without."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import Decoding, decoder, encoder

PENALTY = 10


class Wgan(Decoding):
    """With classes, the critic's further outputs classify (Odena et al. 2017)."""

    latents = 32

    def __init__(self, shape: ImageShape, critic_steps: int, classes: int = 0) -> None:
        super().__init__(shape)
        self._critic_steps, self._capacity = critic_steps, classes
        self.decoder, self.critic = decoder(shape, self.latents + classes), encoder(shape, 1 + classes)

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        if self._capacity:
            assert labels is not None
            # At this length, the class has as much say in the first layer as the noise.
            latents = torch.cat([latents, self.latents**0.5 * functional.one_hot(labels, self._capacity)], dim=1)
        return super().decode(latents)

    def is_generators_turn(self, step: TrainingStep) -> bool:
        return step.number % self._critic_steps == 0

    def loss(self, step: TrainingStep) -> Tensor:
        """The sum of both players' losses, each of which reaches only that player's weights."""
        with torch.set_grad_enabled(moves := self.is_generators_turn(step)):
            fake = self.dream(len(step.images), step.labels)
        on_real, on_fake = self.critic(torch.cat([step.images, fake.detach()])).chunk(2)
        loss = (on_fake - on_real)[:, 0].mean() + PENALTY * gradient_penalty(self.critic, step.images, fake.detach())
        loss = loss + self._misclassified(on_real, step.labels)
        if moves:
            on_fake = self.critic.requires_grad_(False)(fake)
            self.critic.requires_grad_(True)
            loss = loss - on_fake[:, 0].mean() + self._misclassified(on_fake, step.labels)
        return loss

    def _misclassified(self, answers: Tensor, labels: Tensor) -> Tensor | float:
        return functional.cross_entropy(answers[:, 1:], labels) if self._capacity else 0.0


def gradient_penalty(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """How far the critic's slope is from 1, at a random point between each real image and a fake."""
    between = real.lerp(fake, torch.rand(len(real), 1, 1, 1, device=real.device)).requires_grad_()
    (slopes,) = torch.autograd.grad(critic(between)[:, 0].sum(), between, create_graph=True)
    return (slopes.flatten(1).norm(dim=1) - 1).square().mean()
