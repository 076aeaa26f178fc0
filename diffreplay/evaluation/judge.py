"""The judges: networks that score images, and that no strategy ever sees. They take images in [-1, 1]."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from diffreplay.checkpoints import reading, save_checkpoint
from diffreplay.errors import DiffreplayError
from diffreplay.evaluation.pretrained_judge import load_features

KIND = "judge"
FEATURES = 128


class Judge(nn.Module):
    features: nn.Module
    head: nn.Linear
    network = "small"
    dimensions: dict[str, int]

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def learned(self) -> nn.Module:
        """The part that a checkpoint holds."""
        return self


class SmallJudge(Judge):
    def __init__(self, channels: int, side: int, outputs: int) -> None:
        super().__init__()
        self.dimensions = {"channels": channels, "side": side, "outputs": outputs}
        layers: list[nn.Module] = []
        width = 16
        while side > 4:
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width), nn.MaxPool2d(2), nn.ReLU()]
            channels, width, side = width, min(2 * width, 128), side // 2
        self.features = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * side**2, FEATURES), nn.ReLU())
        self.head = nn.Linear(FEATURES, outputs)


class PretrainedJudge(Judge):
    """A linear head on frozen features."""

    def __init__(self, pretrained: Path, outputs: int) -> None:
        super().__init__()
        self.dimensions, self.features = {"outputs": outputs}, (features := load_features(pretrained))
        self.network, self.head = features.network, nn.Linear(features.width, outputs)

    def learned(self) -> nn.Module:
        return self.head


def save_judge(path: Path, model: Judge, classes: Mapping[int, str]) -> None:
    description = {"dimensions": model.dimensions, "classes": list(classes.items())}
    pretrained = {"network": model.network} if isinstance(model, PretrainedJudge) else {}
    save_checkpoint(path, KIND, model.learned().state_dict(), description | pretrained)


def load_judge(path: Path, pretrained: Path | None, device: torch.device) -> Judge:
    with reading(path, KIND) as (weights, description):
        model: Judge
        if "network" not in description:
            model = SmallJudge(**description["dimensions"])
        elif pretrained:
            model = PretrainedJudge(pretrained, **description["dimensions"])
        else:
            raise DiffreplayError(f"{path} is a head for {description['network']}, so --pretrained must be given too.")
        model.learned().load_state_dict(weights)
    return model.to(device).eval().requires_grad_(False)
