"""A memory from its settings."""

import pyarrow as pa

from diffreplay.config.stages import FillMemory
from diffreplay.errors import DiffreplayError
from diffreplay.memory.online.base import OnlineMemory, Timeline
from diffreplay.memory.online.dcm import DynamicClusters
from diffreplay.memory.online.reservoir import Reservoir
from diffreplay.memory.online.spread import Spread
from diffreplay.seeds import derive_seed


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
    return Spread(budget) if kind == "spread" else Reservoir(budget, derive_seed(settings.seed, "reservoir"))
