"""The judge: a CNN that scores images, and that no strategy ever sees."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from diffreplay.checkpoints import load_checkpoint, save_checkpoint

KIND = "judge"
FEATURES = 128


class Judge(nn.Module):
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

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def save_judge(path: Path, model: Judge, classes: Mapping[int, str]) -> None:
    save_checkpoint(path, KIND, model.state_dict(), {"dimensions": model.dimensions, "classes": list(classes.items())})


def load_judge(path: Path, device: torch.device) -> Judge:
    weights, description = load_checkpoint(path, KIND)
    model = Judge(**description["dimensions"])
    model.load_state_dict(weights)
    return model.to(device).eval().requires_grad_(False)
