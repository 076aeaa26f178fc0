"""What the scoring networks make of each image."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet
from diffreplay.metrics.pretrained import Embedder, dino_embedder, inception_embedder
from diffreplay.models.classifier import load_classifier
from diffreplay.models.judge import load_judge
from diffreplay.models.pixels import to_signed
from diffreplay.runtime.hardware import Hardware
from diffreplay.runtime.progress import Progress
from diffreplay.runtime.stage import Stage

DISTANCES = ("fd", "fid", "fd_dino")


@dataclass(frozen=True)
class Observations:
    """For each image: its `label`, the `judge`'s and the `classifier`'s guess, and features for each distance."""

    columns: dict[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["label"])

    def of_classes(self, labels: list[int]) -> "Observations":
        rows = torch.isin(self["label"], torch.tensor(labels))
        return Observations({name: column[rows] for name, column in self.columns.items()})


def add_scorer_inputs(stage: Stage[Any]) -> None:
    """The files that an `Observer` is made from."""
    stage.input("--judge", "checkpoint")
    stage.input("--classifier", "checkpoint of the reward model")
    stage.input("--inception", "weights, if fid is wanted", nargs="?")
    stage.input("--dino", "folder of DINOv2-small, if fd_dino is wanted", nargs="?")


class Observer:
    """Always works in fp32, so that scores do not depend on the hardware's arithmetic."""

    def __init__(
        self, judge: Path, classifier: Path, inception: Path | None, dino: Path | None, hardware: Hardware
    ) -> None:
        self.hardware = hardware
        self._judge, self._classifier = load_judge(judge, hardware.device), load_classifier(classifier, hardware.device)
        self._embedders: dict[str, Embedder] = {}
        if inception:
            self._embedders["fid"] = inception_embedder(inception, hardware.device)
        if dino:
            self._embedders["fd_dino"] = dino_embedder(dino, hardware.device)

    @torch.no_grad()
    def observe(self, images: ImageSet) -> Observations:
        parts: dict[str, list[Tensor]] = defaultdict(list)
        progress, done = Progress("scoring image", len(images)), 0
        for batch in torch.from_numpy(images.pixels).split(self.hardware.batch_size(images.pixels.shape[-1])):
            pixels = batch.to(self.hardware.device)
            features = self._judge.features(to_signed(pixels))
            seen = {
                "fd": features,
                "judge": self._judge.head(features).argmax(1),
                "classifier": self._classifier(to_signed(pixels)).argmax(1),
                **{name: embed(pixels) for name, embed in self._embedders.items()},
            }
            for name, values in seen.items():
                parts[name].append(values.cpu())
            progress.report(done := done + len(batch))
        return Observations({"label": torch.from_numpy(images.labels)} | {k: torch.cat(v) for k, v in parts.items()})
