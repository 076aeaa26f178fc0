"""Scoring a learner at one point of a stream, against the real images of the tasks that have arrived by then."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from diffreplay.metrics.neighbours import covered
from diffreplay.metrics.observing import Observations
from diffreplay.metrics.scoring import Score, likeness


@dataclass(frozen=True)
class Point:
    number: int
    tasks: list[list[int]]
    """The labels of each task so far."""
    rare: Collection[int]

    @property
    def labels(self) -> list[int]:
        return [label for task in self.tasks for label in task]

    def pooled(self, figures: Mapping[str, float], images: int) -> list[Score]:
        return [Score(self.number, None, metric, value, images) for metric, value in figures.items()]

    def score_samples(self, samples: Observations, reference: Observations) -> list[Score]:
        real = reference.of_classes(self.labels)
        shares = samples["judge"].bincount() / len(samples)
        figures = likeness(samples, real) | {"effective_classes": torch.special.entr(shares).sum().exp().item()}
        found = covered(real["fd"], samples["fd"])
        return self.pooled(figures, len(samples)) + self._by_class("recall", found, real["label"], len(samples))

    def score_guesses(self, guesses: Tensor, labels: Tensor) -> list[Score]:
        right = guesses == labels
        pooled = self.pooled({"accuracy": right.double().mean().item()}, len(labels))
        return pooled + self._by_class("accuracy", right, labels, len(labels))

    def _by_class(self, metric: str, hits: Tensor, labels: Tensor, images: int) -> list[Score]:
        """The share of hits among the real images of each task, of each class, and of the rare classes."""

        def share(chosen: Collection[int]) -> float:
            return hits[torch.isin(labels, torch.tensor(list(chosen)))].double().mean().item()

        figures = {f"class_{label}_{metric}": share([label]) for label in self.labels}
        if rare := set(self.rare) & set(self.labels):
            figures[f"rare_{metric}"] = share(rare)
        per_task = [Score(self.number, task, metric, share(own), images) for task, own in enumerate(self.tasks, 1)]
        return per_task + self.pooled(figures, images)
