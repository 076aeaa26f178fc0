"""The feature space in which a model's lessons are scored. It is chosen at the first lesson, and never learns."""

import shutil
from pathlib import Path

import torch
from torch import Tensor, nn

from diffreplay.checkpoints import PRETRAINED, describe_checkpoint, load_checkpoint, save_checkpoint
from diffreplay.data.image_set import Pixels
from diffreplay.evaluation.pretrained_judge import load_features
from diffreplay.files import atomic
from diffreplay.learners.pixels import to_signed
from diffreplay.seeds import derive_seed

IMAGES_PER_PASS = 64


class RandomFeatures(nn.Sequential):
    """Untrained convolutions, averaged over a 4 x 4 grid: where a picture has which edges and colours."""

    def __init__(self, channels: int) -> None:
        first, second = nn.Conv2d(channels, 32, 5, stride=2, padding=2), nn.Conv2d(32, 32, 3, stride=2, padding=1)
        super().__init__(first, nn.ReLU(), second, nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten())


class FixedFeatures:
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
