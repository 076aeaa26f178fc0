"""What a model folder keeps of each class in order to score it once its pictures are gone."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from diffreplay.checkpoints import YARDSTICK, load_checkpoint, save_checkpoint


class Summary(NamedTuple):
    """Of each feature alone. Unlike a covariance, this does not span the pictures, however few they are."""

    mean: Tensor
    variance: Tensor

    @staticmethod
    def of(features: Tensor) -> "Summary":
        return Summary(features.mean(0), features.var(0))

    def joined(self, other: "Summary", share: float) -> "Summary":
        """`share` of the pictures are the other's."""
        between = share * (1 - share) * (self.mean - other.mean).square()
        return Summary(self.mean.lerp(other.mean, share), self.variance.lerp(other.variance, share) + between)

    def distance(self, other: "Summary") -> float:
        """Fréchet's, for independent features."""
        return (
            ((self.mean - other.mean).square() + (self.variance.sqrt() - other.variance.sqrt()).square()).sum().item()
        )

    @property
    def spread(self) -> float:
        return self.variance.sum().item()


@dataclass
class Standard:
    """One class."""

    name: str
    lesson: int
    """The last that brought pictures of it; 0 if it came with the first checkpoint."""
    pictures: int
    real: Summary | None
    then: Summary
    """Of the model's samples after that lesson."""
    shown_then: Tensor
    """The first of those samples, or none if they were near copies."""
    copies: float


def save_yardstick(path: Path, standards: dict[int, Standard]) -> None:
    tensors: dict[str, Tensor] = {}
    facts = []
    for label, each in standards.items():
        tensors |= {f"then.{label}": torch.stack(each.then), f"shown.{label}": each.shown_then}
        tensors |= {f"real.{label}": torch.stack(each.real)} if each.real else {}
        facts.append({"label": label, **{key: getattr(each, key) for key in ("name", "lesson", "pictures", "copies")}})
    save_checkpoint(path, YARDSTICK, tensors, {"classes": facts})


def load_yardstick(path: Path) -> dict[int, Standard]:
    tensors, description = load_checkpoint(path, YARDSTICK)
    standards = {}
    for facts in description["classes"]:
        label = facts.pop("label")
        real = Summary(*tensors[f"real.{label}"]) if f"real.{label}" in tensors else None
        then = Summary(*tensors[f"then.{label}"])
        standards[label] = Standard(**facts, real=real, then=then, shown_then=tensors[f"shown.{label}"])
    return standards
