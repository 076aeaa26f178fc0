"""Memory replay GANs (Wu et al. 2018): two ways for a conditional GAN to keep to its frozen copy."""

import torch
from torch import Tensor

from diffreplay.learners.base import TrainingStep
from diffreplay.learners.wgan import Wgan
from diffreplay.training.method import Method


class JointRetraining(Method):
    """What the frozen generator draws counts as real, in the old classes' share of each batch."""

    def set_batch(self, step: TrainingStep) -> None:
        assert isinstance(step.previous, Wgan)
        size = len(step.images)
        count = min(max(round(size * len(step.previous.classes) / len(step.model.classes)), 1), size - 1)
        labels, step.own_count = _old_labels(step.previous, count), size - count
        step.images[-count:], step.labels[-count:] = step.previous.dream(count, labels), labels


class Alignment(Method):
    """From the same noise and old class, both generators should draw the same. It is summed over a batch."""

    def __init__(self, weight: float) -> None:
        self._weight = weight

    def loss(self, step: TrainingStep) -> Tensor | float:
        model, previous = step.model, step.previous
        assert isinstance(model, Wgan) and isinstance(previous, Wgan)
        if not model.is_generators_turn(step):
            return 0.0
        labels = _old_labels(previous, len(step.images))
        latents = torch.randn(len(labels), model.latents, device=model.device)
        return self._weight / 2 * (model.decode(latents, labels) - previous.decode(latents, labels)).square().sum()


def _old_labels(previous: Wgan, count: int) -> Tensor:
    known = torch.tensor(list(previous.classes), device=previous.device)
    return known[torch.randint(len(known), (count,), device=previous.device)]
