"""A memory whose only setting is its budget: when full, it forgets one of the two images that are most alike.

What it holds then depends on how varied a mode is, and hardly on how often or when it came. Likeness is the cosine
between small centred copies, which does not favour images with much ink, as a squared error does.
"""

import numpy as np
from PIL import Image

from diffreplay.data.image_set import Indices, Pixels, to_picture

THUMBNAIL_SIDE = 10


class Spread:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._held: list[int] = []
        self._directions = np.empty((0, 0), np.float32)
        self._twins = np.zeros(budget + 1, np.int64)
        self._likeness = np.full(budget + 1, -np.inf, np.float32)
        """For each slot, that of the most similar image, and how similar it is. One slot is spare."""

    def offer(self, batch: Pixels, positions: Indices) -> None:
        directions = _directions(batch)
        if not self._held:
            self._directions = np.zeros((self._budget + 1, directions.shape[1]), np.float32)
        for direction, position in zip(directions, positions.tolist(), strict=True):
            self._add(direction, position)
            if len(self._held) > self._budget:
                first = int(self._likeness.argmax())
                self._remove(max(first, int(self._twins[first]), key=self._held.__getitem__))

    def clusters(self) -> list[list[int]]:
        return [self._held] if self._held else []

    def _add(self, direction: np.ndarray, position: int) -> None:
        slot = len(self._held)
        self._held.append(position)
        self._directions[slot] = direction
        cosines = self._find_twin(slot)
        nearer = np.flatnonzero(cosines > self._likeness[: slot + 1])
        self._twins[nearer], self._likeness[nearer] = slot, cosines[nearer]

    def _remove(self, slot: int) -> None:
        """The last slot's image moves into the gap."""
        last = len(self._held) - 1
        self._held[slot], self._directions[slot] = self._held[last], self._directions[last]
        self._held.pop()
        self._likeness[last] = -np.inf
        for other in {slot, *np.flatnonzero(np.isin(self._twins[:last], (slot, last))).tolist()} - {last}:
            self._find_twin(other)

    def _find_twin(self, slot: int) -> np.ndarray:
        cosines = self._directions[: len(self._held)] @ self._directions[slot]
        cosines[slot] = -np.inf
        self._twins[slot], self._likeness[slot] = cosines.argmax(), cosines.max()
        return cosines


def _directions(batch: Pixels) -> np.ndarray:
    small = [to_picture(image).resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR) for image in batch]
    rows = np.array(small, np.float32).reshape(len(batch), -1)
    # The extra value makes images of one flat shade alike, where they would have no direction.
    rows = np.pad(rows - rows.mean(1, keepdims=True), [(0, 0), (0, 1)], constant_values=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
