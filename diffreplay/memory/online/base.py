"""What a memory is, and the record of what it held along a stream."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from diffreplay.data.image_set import Indices, Pixels
from diffreplay.data.tables import read_table, write_table

NEVER = np.iinfo(np.int32).max
TRACE = pa.schema(
    dict.fromkeys(("images", "stored", "clusters"), pa.int64()) | dict.fromkeys(("signal", "seconds"), pa.float64())
)


class OnlineMemory(Protocol):
    def offer(self, batch: Pixels, positions: Indices) -> float | None:
        """Take in the images at these places in the stream. Returns the expansion signal, if it has one."""

    def clusters(self) -> list[list[int]]:
        """The places of the images that it holds."""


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


def follow(memory: OnlineMemory, pixels: Pixels, batch_size: int) -> tuple[Timeline, pa.Table]:
    """Pass a stream through a memory. The table has a row for each batch."""
    batches = np.arange(len(pixels)) // batch_size
    left, held, trace = batches.copy(), np.empty(0, np.int64), []
    started = time.monotonic()
    for number, start in enumerate(range(0, len(pixels), batch_size)):
        batch = pixels[start : start + batch_size]
        signal, clusters = memory.offer(batch, start + np.arange(len(batch))), memory.clusters()
        left[held] = number
        held = np.array([position for cluster in clusters for position in cluster], np.int64)
        left[held] = NEVER
        counts = {"images": start + len(batch), "stored": len(held), "clusters": len(clusters)}
        trace.append(counts | {"signal": signal, "seconds": time.monotonic() - started})
    membership = np.full(len(pixels), -1)
    for number, cluster in enumerate(memory.clusters()):
        membership[cluster] = number
    return Timeline(batches, left, membership), pa.Table.from_pylist(trace, TRACE)
