"""The network in whose features a model folder's classes are scored and recognised. It never learns."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor, nn

from diffreplay.core.files import atomic
from diffreplay.core.seeds import derive_seed
from diffreplay.data.image_set import Pixels
from diffreplay.evaluation.pretrained import PretrainedFeatures, load_features
from diffreplay.models.inference import run_in_batches
from diffreplay.models.quick_inference import make_quick
from diffreplay.storage.checkpoints import PRETRAINED, describe_checkpoint, load_checkpoint, save_checkpoint

if TYPE_CHECKING:
    from diffreplay.models.codec import Codec

IMAGES_PER_PASS = 64
GRID_SIDE = 4


class RandomFeatures(nn.Sequential):
    """Untrained convolutions, averaged over a 4 x 4 grid. They say where a picture has which edges and colours."""

    def __init__(self, channels: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 32, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(GRID_SIDE),
            nn.Flatten(),
        )


def keep_features(given: Path | None, kept: Path, channels: int) -> None:
    """Write to `kept` the network that is `given`, or random convolutions if none is."""
    if given:
        with atomic(kept) as partial:
            shutil.copyfile(given, partial)
    else:
        torch.manual_seed(derive_seed(0, "random features"))
        save_checkpoint(kept, PRETRAINED, RandomFeatures(channels).state_dict(), {"network": "random"})


class FixedFeatures:
    """The network that `keep_features` wrote, as a function from pixels to features."""

    def __init__(self, file: Path, device: torch.device) -> None:
        self.is_pretrained = describe_checkpoint(file, PRETRAINED)["network"] != "random"
        self._network: nn.Module
        if self.is_pretrained:
            self.channels = 3
            self._device = device
            self._network = load_features(file).to(device)
        else:
            weights, _ = load_checkpoint(file, PRETRAINED)
            self.channels = weights["0.weight"].shape[1]
            # Apple's GPUs pool only sides that the grid divides, and these layers cost next to nothing.
            self._device = torch.device("cpu")
            self._network = RandomFeatures(self.channels)
            self._network.load_state_dict(weights)

    def __call__(self, pixels: Pixels, codec: "Codec | None" = None) -> Tensor:
        """Return [images, features] on the CPU. If the images are a model's own, its `codec` sketches them first."""

        def features_of(images: Tensor) -> Tensor:
            pictures = codec.sketch(images) if codec else images
            return self._network(pictures)

        return run_in_batches(features_of, pixels, IMAGES_PER_PASS, self._device)

    def for_classifying(self) -> Self:
        """Make this network quicker, and have it take pictures at their given size, as its export does.

        It can then no longer be exported.
        """
        if isinstance(self._network, PretrainedFeatures):
            self._network = self.for_export()
        make_quick(self._network, self._device)
        return self

    def for_export(self) -> nn.Module:
        """Give the network in a form that ONNX can hold, for images in [-1, 1] that have their final size."""
        if isinstance(self._network, PretrainedFeatures):
            return nn.Sequential(_InUnitRange(), self._network.encoder)
        assert isinstance(self._network, RandomFeatures)
        *convolutions, _, flatten = self._network
        return nn.Sequential(*convolutions, _GridMeans(), flatten)


class _InUnitRange(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return (images + 1) / 2


class _GridMeans(nn.Module):
    """Adaptive average pooling as two matrix products. ONNX has no such pooling for sides that vary."""

    def forward(self, maps: Tensor) -> Tensor:
        return _cell_weights(maps.shape[2]) @ maps @ _cell_weights(maps.shape[3]).T


def _cell_weights(length: int) -> Tensor:
    """Give each place's share in the mean of each cell: [cells, places]. A cell has every place that it touches."""
    places = torch.arange(length)
    cells = torch.arange(GRID_SIDE)[:, None]
    touches = (GRID_SIDE * (places + 1) > cells * length) & (GRID_SIDE * places < (cells + 1) * length)
    return touches.float() / touches.float().sum(1, keepdim=True)
