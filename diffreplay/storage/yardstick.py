"""What a model folder keeps of each class, so that later lessons can score it without its pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diffreplay.storage.checkpoints import YARDSTICK, load_checkpoint, save_checkpoint
from diffreplay.storage.model_folder import SAMPLES_SHOWN


class Marginals(NamedTuple):
    """The mean and variance of each feature. Unlike a covariance, they do not span the pictures, however few."""

    mean: Tensor
    variance: Tensor

    @staticmethod
    def of(features: Tensor) -> "Marginals":
        return Marginals(features.mean(0), features.var(0))

    def joined(self, other: "Marginals", share: float) -> "Marginals":
        """Give the marginals of both sets of pictures together, of which the other's make up `share`."""
        between = share * (1 - share) * (self.mean - other.mean).square()
        return Marginals(self.mean.lerp(other.mean, share), self.variance.lerp(other.variance, share) + between)

    def distance(self, other: "Marginals") -> float:
        """Give the Fréchet distance, as if the features were independent."""
        of_means = (self.mean - other.mean).square()
        of_deviations = (self.variance.sqrt() - other.variance.sqrt()).square()
        return (of_means + of_deviations).sum().item()

    @property
    def total_variance(self) -> float:
        return self.variance.sum().item()


class Probes(NamedTuple):
    """A few samples of a class from fixed seeds. While frozen experts draw the same again, its scores still hold."""

    images: Tensor
    sampler: dict[str, Any]
    """The settings of the sampler by which the class was scored."""


@dataclass
class ClassRecord:
    """What the yardstick holds of one class."""

    name: str
    lesson: int
    """The last lesson that brought pictures of the class, or 0 if it came with the first checkpoint."""
    pictures: int
    real: Marginals | None
    """The features of the real pictures, if any lesson has had some."""
    then: Marginals
    """The features of the model's samples after that lesson."""
    copies: float = 0
    """The largest share of near copies for which a lesson has called the class copied, or else 0."""
    shown: tuple[int, ...] = tuple(range(SAMPLES_SHOWN))
    """Which of the scored samples are shown. None of them was a near copy."""
    shown_then: Tensor | None = None
    shown_now: Tensor | None = None
    """The shown samples as pictures, after the class's own lesson and after the latest."""
    now: Marginals | None = None
    probes: Probes | None = None
    """The features of its samples when it was last scored, and its probes of that time."""


_FACTS = ("name", "lesson", "pictures", "copies", "shown")


def save_yardstick(path: Path, records: dict[int, ClassRecord]) -> None:
    tensors: dict[str, Tensor] = {}
    facts = []
    for label, record in records.items():
        own = {
            "then": torch.stack(record.then),
            "real": torch.stack(record.real) if record.real else None,
            "shown": record.shown_then,
            "shown_now": record.shown_now,
            "now": torch.stack(record.now) if record.now else None,
            "probes": record.probes.images if record.probes else None,
        }
        tensors |= {f"{key}.{label}": tensor for key, tensor in own.items() if tensor is not None}
        own_facts = {key: getattr(record, key) for key in _FACTS}
        facts.append({"label": label, "sampler": record.probes.sampler if record.probes else None, **own_facts})
    save_checkpoint(path, YARDSTICK, tensors, {"classes": facts})


def load_yardstick(path: Path) -> dict[int, ClassRecord]:
    tensors, description = load_checkpoint(path, YARDSTICK)
    records = {}
    for facts in description["classes"]:
        label = facts.pop("label")
        sampler = facts.pop("sampler", None)
        real = tensors.get(f"real.{label}")
        now = tensors.get(f"now.{label}")
        records[label] = ClassRecord(
            **facts,
            real=None if real is None else Marginals(*real),
            then=Marginals(*tensors[f"then.{label}"]),
            shown_then=tensors.get(f"shown.{label}"),
            shown_now=tensors.get(f"shown_now.{label}"),
            now=None if now is None else Marginals(*now),
            probes=Probes(tensors[f"probes.{label}"], sampler) if sampler else None,
        )
    return records
