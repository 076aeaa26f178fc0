"""The generative adversarial network (Goodfellow et al. 2014)."""

from torch import Tensor
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.learners.base import TrainingStep
from diffreplay.learners.networks import LatentGenerator, decoder, encoder


class Gan(LatentGenerator):
    """Each player gets the gradient of its own loss, so one optimiser step moves both."""

    latents = 32

    def __init__(self, shape: ImageShape) -> None:
        super().__init__(shape)
        self.generator, self.discriminator = decoder(shape, self.latents), encoder(shape, 1)

    def decode(self, latents: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.generator(latents).tanh()

    def loss(self, step: TrainingStep) -> Tensor:
        """The generator's. The discriminator takes its gradient here, from the same pass."""
        images = step.images
        fake = self.discriminator(self.dream(len(images)))
        detecting = (functional.softplus(-self.discriminator(images)) + functional.softplus(fake)).mean()
        detecting.backward(inputs=list(self.discriminator.parameters()), retain_graph=True)
        return functional.softplus(-fake).mean()

    def backward(self, loss: Tensor) -> None:
        loss.backward(inputs=list(self.generator.parameters()))
