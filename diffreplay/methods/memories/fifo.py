"""First in, first out: the latest images."""

from collections import deque

from diffreplay.data.image_set import Indices, Pixels


class Fifo:
    def __init__(self, budget: int) -> None:
        self._held: deque[int] = deque(maxlen=budget)

    def offer(self, batch: Pixels, positions: Indices) -> None:
        self._held.extend(positions.tolist())

    def clusters(self) -> list[list[int]]:
        return [list(self._held)]
