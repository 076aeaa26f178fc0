"""The held-out real images that everything is scored against, observed once for the whole study."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.evaluation.observed import Observed

KIND = "reference set"


@dataclass(frozen=True)
class Reference:
    observations: Observed
    tasks: list[list[int]]
    """The labels of each task."""
    counts: dict[int, int]
    """How many images of each class are scored, for every strategy and for the floor alike."""

    def counts_until(self, task: int) -> dict[int, int]:
        return {label: self.counts[label] for labels in self.tasks[:task] for label in labels}

    def save(self, path: Path) -> None:
        real = self.observations
        description = {"tasks": self.tasks, "counts": list(self.counts.items()), "classes": list(real.names.items())}
        save_checkpoint(path, KIND, {**real.columns, "pixels": torch.from_numpy(real.pixels)}, description)

    @staticmethod
    def load(path: Path) -> "Reference":
        columns, description = load_checkpoint(path, KIND)
        labels = columns["label"].numpy()
        pixels = columns.pop("pixels").numpy() if "pixels" in columns else np.empty((len(labels), 0, 0, 0), np.uint8)
        real = Observed(pixels, labels, dict(description.get("classes", ())), columns)
        return Reference(real, description["tasks"], dict(description["counts"]))
