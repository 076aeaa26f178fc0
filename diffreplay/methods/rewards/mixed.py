"""The mixed reward (thesis, section 3.3.2)."""

import torch
from torch import Tensor
from torch.nn import functional

from diffreplay.methods.rewards.context import RewardContext


def reward(
    images: Tensor, labels: Tensor, context: RewardContext, cosine_weight: float, references_per_class: int
) -> Tensor:
    """The probability of the class, plus the mean cosine similarity to that class's images from before refinement."""
    probability = context.class_probabilities(images).gather(1, labels[:, None]).squeeze(1)
    similarity = torch.empty_like(probability)
    for label in labels.unique().tolist():
        references = _directions(context.unrefined_samples(label, references_per_class))
        similarity[labels == label] = (_directions(images[labels == label]) @ references.T).mean(1)
    return probability + cosine_weight * similarity


def _directions(images: Tensor) -> Tensor:
    return functional.normalize(images.flatten(1))
