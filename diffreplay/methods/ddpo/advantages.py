"""Turning rewards into advantages."""

import torch
from torch import Tensor

from diffreplay.config.methods import Ddpo


class AdvantageTracker:
    """Standardises each reward against the latest rewards of its own class, so that easy classes do not dominate."""

    def __init__(self, classes: int, settings: Ddpo) -> None:
        self._settings = settings
        self.recent = torch.full((classes, settings.tracker_size), torch.nan)
        """Each label's rewards, newest last, with NaN where there have not been as many."""

    def advantages(self, rewards: Tensor, labels: Tensor) -> Tensor:
        """Remember these rewards and standardise them. Both are on the CPU."""
        settings = self._settings
        advantages = torch.empty_like(rewards)
        for label in labels.unique():
            own = labels == label
            self.recent[label] = torch.cat([self.recent[label], rewards[own]])[-settings.tracker_size :]
            remembered = self.recent[label][~self.recent[label].isnan()]
            peers = remembered if len(remembered) >= min(settings.tracker_min_count, settings.tracker_size) else rewards
            advantages[own] = (rewards[own] - peers.mean()) / peers.std(correction=0).clamp(min=settings.min_reward_std)
        return advantages.clamp(-settings.clip_advantages, settings.clip_advantages)
