"""Classifying a stream: one network, or the model of appendix C.9 that adds a component when the images change."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.config.stream import Experts
from diffreplay.continual.batches import Batch
from diffreplay.stream.generators import Vae
from diffreplay.stream.networks import encoder


class Classifier(nn.Module):
    def __init__(self, shape: ImageShape, classes: int) -> None:
        super().__init__()
        self.layers = encoder(shape, classes)

    def classify(self, images: Tensor) -> Tensor:
        return self.layers(images).argmax(1)

    def backward(self, batch: Batch) -> Tensor:
        loss = functional.cross_entropy(self.layers(batch.images), batch.labels)
        loss.backward()
        return loss


class GrowingExperts(nn.Module):
    """Only the newest component learns. All are allocated at the start, so that the saved state keeps its shape."""

    components: Tensor
    age: Tensor
    """Steps since the newest component was added."""

    def __init__(self, shape: ImageShape, classes: int, settings: Experts) -> None:
        super().__init__()
        self._settings = settings
        self._pairs = [(Vae(shape), Classifier(shape, classes)) for _ in range(settings.max_components)]
        self.networks = nn.ModuleList(network for pair in self._pairs for network in pair)
        self.register_buffer("components", torch.tensor(1))
        self.register_buffer("age", torch.tensor(0))

    def classify(self, images: Tensor) -> Tensor:
        """By the component whose VAE explains each image best."""
        pairs = self._pairs[: self.components]
        best = torch.stack([vae.negative_elbo(images) for vae, _ in pairs]).argmin(0, keepdim=True)
        return torch.stack([classifier.classify(images) for _, classifier in pairs]).gather(0, best)[0]

    def backward(self, batch: Batch) -> Tensor:
        settings = self._settings
        may_grow = self.age >= settings.settling_steps and self.components < settings.max_components
        if may_grow and self.novelty(batch.images[~batch.is_replay]) > settings.threshold:
            self.components += 1
            self.age.zero_()
        self.age += 1
        vae, classifier = self._pairs[self.components - 1]
        vae.backward(batch)
        return classifier.backward(batch)

    @torch.no_grad()
    def novelty(self, images: Tensor) -> float:
        """The least MMD, over components, between the latents of these images and of the component's own samples."""
        if len(images) < 2:
            return 0
        discrepancies = []
        for vae, _ in self._pairs[: self.components]:
            own = vae.decode(torch.randn(len(images), vae.latents, device=images.device))
            discrepancies.append(squared_mmd(vae.encode(images), vae.encode(own)).item())
        return min(discrepancies)


def squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """Equation 2 of the appendix, for two sets of equal size, with a Gaussian kernel at their median distance."""
    count, both = len(first), torch.cat([first, second])
    distances = (both[:, None] - both).norm(dim=2)
    width = distances[~torch.eye(2 * count, dtype=torch.bool, device=both.device)].median().clamp(min=1e-12)
    kernel = torch.exp(-((distances / width) ** 2) / 2)
    terms = kernel[:count, :count] + kernel[count:, count:] - kernel[:count, count:] - kernel[count:, :count]
    return terms.fill_diagonal_(0).sum() / (count * (count - 1))
