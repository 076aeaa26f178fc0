"""Reservoir sampling (Vitter 1985): every image so far is equally likely to be held."""

import numpy as np

from diffreplay.data.image_set import Indices, Pixels


class Reservoir:
    def __init__(self, budget: int, seed: int) -> None:
        self._budget, self._random = budget, np.random.default_rng(seed)
        self._held: list[int] = []

    def offer(self, batch: Pixels, positions: Indices) -> None:
        for position, slot in zip(positions.tolist(), self._random.integers(positions + 1), strict=True):
            if len(self._held) < self._budget:
                self._held.append(position)
            elif slot < self._budget:
                self._held[slot] = position

    def clusters(self) -> list[list[int]]:
        return [self._held] if self._held else []
