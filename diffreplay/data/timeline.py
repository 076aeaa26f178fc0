"""The record of what a memory held along a stream."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from diffreplay.data.image_set import Indices
from diffreplay.data.tables import read_table, write_table

NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Timeline:
    """An image is held from the end of its own batch until the end of batch `left`; it cannot come back."""

    batch: Indices
    left: Indices
    cluster: Indices
    """Where each image is at the end of the stream, or -1."""

    @property
    def batches(self) -> int:
        return int(self.batch[-1]) + 1

    def arrived_before(self, batch: int) -> int:
        return int(self.batch.searchsorted(batch))

    def held_after(self, batch: int) -> Indices:
        return np.flatnonzero((self.batch <= batch) & (self.left > batch))

    def most_held(self) -> int:
        changes = np.bincount(self.batch) - np.bincount(self.left[self.left != NEVER], minlength=self.batches)
        return int(changes.cumsum().max())

    def save(self, path: Path) -> None:
        write_table(path, pa.table(vars(self)))

    @staticmethod
    def load(path: Path) -> "Timeline":
        return Timeline(*(column.to_numpy() for column in read_table(path).columns))
