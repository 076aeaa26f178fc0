"""The held-out real images that everything is scored against, observed once for the whole study."""

from dataclasses import dataclass
from pathlib import Path

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.metrics.observing import Observations

KIND = "reference set"


@dataclass(frozen=True)
class Reference:
    observations: Observations
    tasks: list[list[int]]
    """The labels of each task."""
    counts: dict[int, int]
    """How many images of each class are scored, for every strategy and for the floor alike."""

    def counts_until(self, task: int) -> dict[int, int]:
        return {label: self.counts[label] for labels in self.tasks[:task] for label in labels}

    def save(self, path: Path) -> None:
        save_checkpoint(
            path, KIND, self.observations.columns, {"tasks": self.tasks, "counts": list(self.counts.items())}
        )

    @staticmethod
    def load(path: Path) -> "Reference":
        columns, description = load_checkpoint(path, KIND)
        return Reference(Observations(columns), description["tasks"], dict(description["counts"]))
