"""Scoring every class of a lesson without its old pictures, against a yardstick that was kept of them."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from diffreplay.checkpoints import PRETRAINED, YARDSTICK, describe_checkpoint, load_checkpoint, save_checkpoint
from diffreplay.data.image_set import ImageSet, Pixels, rows_of
from diffreplay.data.preparing import identity
from diffreplay.errors import warn
from diffreplay.evaluation.metrics import nearest_pixel_distance
from diffreplay.evaluation.pretrained import load_features
from diffreplay.files import atomic
from diffreplay.pixels import to_signed
from diffreplay.seeds import derive_seed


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


IMAGES_PER_PASS = 64


class RandomFeatures(nn.Sequential):
    """Untrained convolutions, averaged over a 4 x 4 grid: where a picture has which edges and colours."""

    def __init__(self, channels: int) -> None:
        first, second = nn.Conv2d(channels, 32, 5, stride=2, padding=2), nn.Conv2d(32, 32, 3, stride=2, padding=1)
        super().__init__(first, nn.ReLU(), second, nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten())


class FixedFeatures:
    """The feature space in which a model's lessons are scored. It is chosen at the first lesson, and never learns."""

    def __init__(self, given: Path | None, kept: Path, channels: int, device: torch.device) -> None:
        """Writes to `kept` the network that is `given`; or random convolutions, if none is or none could be had."""
        if given and describe_checkpoint(given, PRETRAINED)["network"] != "small":
            with atomic(kept) as partial:
                shutil.copyfile(given, partial)
        else:
            torch.manual_seed(derive_seed(0, "random features"))
            save_checkpoint(kept, PRETRAINED, RandomFeatures(channels).state_dict(), {"network": "random"})
        self._network: nn.Module
        if describe_checkpoint(kept, PRETRAINED)["network"] == "random":
            # Apple's GPUs pool only sides that the grid divides, and these layers cost next to nothing.
            self._network, self._device = RandomFeatures(channels), torch.device("cpu")
            self._network.load_state_dict(load_checkpoint(kept, PRETRAINED)[0])
        else:
            self._network, self._device = load_features(kept).to(device), device

    @torch.no_grad()
    def __call__(self, pixels: Pixels) -> Tensor:
        parts = torch.from_numpy(pixels).split(IMAGES_PER_PASS)
        return torch.cat([self._network(to_signed(part.to(self._device))).cpu() for part in parts])


FEWEST_PICTURES_TO_SCORE, MOST_PICTURES_TO_SCORE = 10, 500
SHOWN = 8
# A class has slipped if its distance has grown by this factor, and by this much.
SLIP_FACTOR, SLIP_MARGIN = 1.5, 0.15
# One without a distance has, if its samples have drifted this far.
SLIP_DRIFT = 0.5
# A sample is a near copy if it is this many times nearer to a picture than the pictures usually are to each other.
COPY_RATIO = 2.5
# With this share of them, a class's samples are shown nowhere.
MOST_COPIES = 0.05
SCHEMA = pa.schema({"lesson": pa.int64(), "class": pa.string(), "metric": pa.string(), "value": pa.float64()})


def inherited_standards(samples: ImageSet, features: FixedFeatures) -> dict[int, Standard]:
    """For a checkpoint that came without a yardstick: all that is known of its classes is how it draws them."""
    return {
        label: Standard(name, 0, 0, None, Summary.of(features(own)), torch.from_numpy(own[:SHOWN]), 0)
        for label, name, own in _by_class(samples)
    }


def score_lesson(
    lesson: int, samples: ImageSet, pictures: ImageSet, standards: dict[int, Standard], features: FixedFeatures
) -> tuple[pa.Table, ImageSet]:
    """Brings `standards` up to date. Returns the scores, and the samples that may be shown."""
    now, shown = {label: Summary.of(features(own)) for label, _, own in _by_class(samples)}, []
    for label, name, own in _by_class(samples):
        if label in pictures.names:
            real = rows_of(pictures.pixels, pictures.indices_of(label))
            standards[label] = _taught(lesson, name, own, now[label], real, standards.get(label), features)
            own = standards[label].shown_then.numpy()
        own = own[: len(standards[label].shown_then)]
        shown.append(ImageSet(own, np.full(len(own), label), {label: name}))
    rows = [
        {"lesson": lesson, "class": standards[label].name, "metric": metric, "value": float(value)}
        for label in samples.names
        for metric, value in _metrics(label, now[label], standards).items()
    ]
    return pa.Table.from_pylist(rows, SCHEMA), ImageSet.join(shown)


def _taught(
    lesson: int, name: str, samples: Pixels, now: Summary, real: Pixels, old: Standard | None, features: FixedFeatures
) -> Standard:
    summary, count = Summary.of(features(real[:MOST_PICTURES_TO_SCORE])), len(real)
    if old and old.real:
        count += old.pictures
        summary = old.real.joined(summary, len(real) / count)
    is_copy = near_copies(samples, real)
    # Copies of pictures that are gone can no longer be seen, so a class once suspected stays so.
    copies = max(float(is_copy.mean()), old.copies if old else 0)
    if copies >= MOST_COPIES:
        warn(
            f"{copies:.0%} of the samples of '{name}' are near copies of its pictures, so the model in effect holds "
            "them, and its reports leave those samples out. Give the class more pictures, or train for less long."
        )
    shown = samples[~is_copy][: 0 if copies >= MOST_COPIES else SHOWN]
    return Standard(name, lesson, count, summary, now, torch.from_numpy(shown), copies)


def near_copies(samples: Pixels, pictures: Pixels) -> np.ndarray:
    places = dict(sorted((identity(pixels), place) for place, pixels in enumerate(pictures)))
    distinct = torch.from_numpy(rows_of(pictures, np.array(list(places.values()))))
    nearest = nearest_pixel_distance(torch.from_numpy(samples), distinct)
    if len(distinct) == 1:
        return (nearest < 0.1).numpy()
    usual = [
        nearest_pixel_distance(distinct[[index]], distinct[:index]).minimum(
            nearest_pixel_distance(distinct[[index]], distinct[index + 1 :])
        )
        for index in range(min(len(distinct), 32))
    ]
    return (COPY_RATIO * nearest < torch.cat(usual).median()).numpy()


def _metrics(label: int, now: Summary, standards: Mapping[int, Standard]) -> dict[str, float]:
    """Distances are in units of the class's own variance, so that one margin suits every class and feature space."""
    own = standards[label]
    real = own.real if own.pictures >= FEWEST_PICTURES_TO_SCORE else None
    unit = max((real or own.then).spread, own.then.spread, 1e-12)
    metrics = {"taught_in": own.lesson, "pictures": own.pictures, "near_copies": own.copies, "scored": real is not None}
    metrics["drift"] = now.distance(own.then) / unit
    if real is None:
        return metrics | {"slipped": metrics["drift"] > SLIP_DRIFT}
    distance, then = now.distance(real) / unit, own.then.distance(real) / unit
    others = [each.real for other, each in standards.items() if other != label and each.real]

    def is_mistaken(summary: Summary) -> bool:
        return any(summary.distance(other) < summary.distance(real) for other in others)

    has_grown = distance > max(SLIP_FACTOR * then, then + SLIP_MARGIN)
    has_turned = distance > then and is_mistaken(now) and not is_mistaken(own.then)
    return metrics | {"distance": distance, "distance_then": then, "slipped": has_grown or has_turned}


def _by_class(images: ImageSet) -> Iterator[tuple[int, str, Pixels]]:
    return ((label, name, images.pixels[images.labels == label]) for label, name in images.names.items())
