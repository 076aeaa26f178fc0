"""What the scoring networks make of each image."""

from argparse import Namespace
from collections import defaultdict

import torch
from torch import Tensor

from diffreplay.data.image_set import ImageSet
from diffreplay.evaluation.judge import load_judge
from diffreplay.evaluation.observed import Observed
from diffreplay.evaluation.pretrained import Embedder, dino_embedder, inception_embedder
from diffreplay.hardware import Hardware
from diffreplay.learners.pixels import to_signed
from diffreplay.methods.rewards.model import load_classifier
from diffreplay.progress import Progress


class Observer:
    """Always works in fp32, so that scores do not depend on the hardware's arithmetic."""

    def __init__(self, files: Namespace, hardware: Hardware) -> None:
        """`files` are a scoring stage's."""
        self.hardware, inception, dino = hardware, files.inception, files.dino
        self._judge = load_judge(files.judge, files.pretrained, hardware.device)
        self._classifier = load_classifier(files.classifier, hardware.device)
        self._embedders: dict[str, Embedder] = {}
        if inception:
            self._embedders["fid"] = inception_embedder(inception, hardware.device)
        if dino:
            self._embedders["fd_dino"] = dino_embedder(dino, hardware.device)

    @torch.no_grad()
    def observe(self, images: ImageSet) -> Observed:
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
        columns = {"label": torch.from_numpy(images.labels)} | {name: torch.cat(each) for name, each in parts.items()}
        return Observed(images.pixels, images.labels, images.names, columns, device=self.hardware.device)
