"""The judge: a CNN that scores images, and that no strategy ever sees."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.config import learning
from diffreplay.data.image_set import ImageSet
from diffreplay.models.image_pool import ImagePool
from diffreplay.runtime.history import History
from diffreplay.runtime.loop import Loop
from diffreplay.seeds import derive_seed

KIND = "judge"
FEATURES = 128
LARGEST_SHIFT = 2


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


def train_judge(images: ImageSet, settings: learning.Judge, device: torch.device, loop: Loop) -> Judge:
    torch.manual_seed(derive_seed(0, "judge"))
    model = Judge(images.pixels.shape[1], images.pixels.shape[2], max(images.names) + 1).to(device)
    pool = ImagePool(images, device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    history = History("step", settings.steps, ["loss"], device, "Lower judge.learning_rate.")
    for step in loop.steps(history, model, optimizer):
        torch.manual_seed(derive_seed(0, "judge", step))
        batch, labels = pool.draw(settings.batch_size)
        loss = functional.cross_entropy(model(_shifted(batch)), labels)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - step / settings.steps)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.record(step, loss=loss)
    return model.eval()


def _shifted(images: Tensor) -> Tensor:
    side = images.shape[-1]
    top, left = torch.randint(2 * LARGEST_SHIFT + 1, (2,)).tolist()
    return functional.pad(images, [LARGEST_SHIFT] * 4, mode="replicate")[..., top : top + side, left : left + side]


def save_judge(path: Path, model: Judge, classes: Mapping[int, str]) -> None:
    save_checkpoint(path, KIND, model.state_dict(), {"dimensions": model.dimensions, "classes": list(classes.items())})


def load_judge(path: Path, device: torch.device) -> Judge:
    weights, description = load_checkpoint(path, KIND)
    model = Judge(**description["dimensions"])
    model.load_state_dict(weights)
    return model.to(device).eval().requires_grad_(False)
