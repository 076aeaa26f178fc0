"""The classifier reward (thesis, section 3.3.1)."""

from torch import Tensor

from diffreplay.methods.rewards.context import RewardContext


def reward(images: Tensor, labels: Tensor, context: RewardContext) -> Tensor:
    """The reward model's probability of the class that was asked for."""
    return context.class_probabilities(images).gather(1, labels[:, None]).squeeze(1)
