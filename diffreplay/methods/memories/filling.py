"""Making a memory from its settings, and passing a stream through it."""

import time
from typing import Protocol

import numpy as np
import pyarrow as pa

from diffreplay.data.image_set import Indices, Pixels
from diffreplay.data.timeline import NEVER, Timeline
from diffreplay.errors import DiffreplayError
from diffreplay.methods.memories.dcm import DynamicClusters
from diffreplay.methods.memories.fifo import Fifo
from diffreplay.methods.memories.reservoir import Reservoir
from diffreplay.methods.memories.spread import Spread
from diffreplay.seeds import derive_seed
from diffreplay.stages import FillMemory

TRACE = pa.schema(
    dict.fromkeys(("images", "stored", "clusters"), pa.int64()) | dict.fromkeys(("signal", "seconds"), pa.float64())
)


class OnlineMemory(Protocol):
    def offer(self, batch: Pixels, positions: Indices) -> float | None:
        """Take in the images at these places in the stream. Returns the expansion signal, if it has one."""

    def clusters(self) -> list[list[int]]:
        """The places of the images that it holds."""


def make_memory(settings: FillMemory, as_large_as: Timeline | None, study: pa.Table | None) -> OnlineMemory:
    """`study` supplies a threshold that the settings leave open, and `as_large_as` a budget."""
    kind = settings.kind
    if kind == "dcm_se" or kind == "dcm_js":
        rows = study.to_pylist() if study else []
        picked = next((row["threshold"] for row in rows if row["picked"] and row["memory"] == kind), None)
        if not settings.dcm or not (threshold := settings.dcm.threshold(kind) or picked):
            raise DiffreplayError(f"{kind} needs a threshold, or a study to take one from.")
        return DynamicClusters(kind, threshold, settings.dcm)
    budget = 0 if kind == "none" else as_large_as.most_held() if as_large_as else settings.budget
    if budget is None:
        raise DiffreplayError(f"{kind} needs a budget, or another memory to be as large as.")
    if kind == "fifo":
        return Fifo(budget)
    return Spread(budget) if kind == "spread" else Reservoir(budget, derive_seed(settings.seed, "reservoir"))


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
