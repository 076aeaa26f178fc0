"""Groups of samples, and how much better each sample's reward is than those of its peers."""

from collections.abc import Iterable

import torch
from torch import Tensor


def group_advantages(groups: Iterable[Tensor], least_std: float) -> Tensor:
    """Measure each reward from the mean of its group (Shao et al. 2024).

    All share one unit, the deviation within groups, so that a group whose rewards hardly differ has little say.
    """
    differences = torch.cat([rewards - rewards.mean() for rewards in groups])
    return differences / differences.square().mean().sqrt().clamp(min=least_std)


class AdvantageTracker:
    """The latest rewards of each class. A reward is standardised against those, so easy classes do not dominate."""

    def __init__(self, classes: int, size: int, min_count: int, least_std: float) -> None:
        self._enough_peers = min(min_count, size)
        self._least_std = least_std
        self.recent = torch.full((classes, size), torch.nan)
        """Each label's rewards, newest last, with NaN where there have not been as many."""

    def advantages(self, rewards: Tensor, labels: Tensor) -> Tensor:
        """Remember these rewards and standardise them. The rewards and the labels must be on the CPU."""
        advantages = torch.empty_like(rewards)
        for label in labels.unique():
            in_class = labels == label
            recent = torch.cat([self.recent[label], rewards[in_class]])[-self.recent.shape[1] :]
            self.recent[label] = recent
            remembered = recent[~recent.isnan()]
            peers = remembered if len(remembered) >= self._enough_peers else rewards
            std = peers.std(correction=0).clamp(min=self._least_std)
            advantages[in_class] = (rewards[in_class] - peers.mean()) / std
        return advantages
