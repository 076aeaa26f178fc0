"""The pretrained features under a judge or a lesson's scores: fetching them into a checkpoint, and loading that."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.base import Settings
from diffreplay.config.data import ImageShape
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import REPOSITORIES, folder_of, in_one_line
from diffreplay.models.encoders import (
    DINOV2_PATCH_SIDE,
    ENCODER_ERRORS,
    Dinov2,
    ResNet18,
    read_published_config,
    read_published_weights,
)
from diffreplay.storage.checkpoints import PRETRAINED, load_checkpoint, save_checkpoint

# Images outside this range are enlarged or reduced.
SMALLEST_SIDE = 112
LARGEST_SIDE = 224
IMAGES_PER_PASS = 32


class PretrainedFeatures(nn.Module):
    """DINOv2 or ResNet-18 as a function from images in [-1, 1], of any size, to `width` features."""

    def __init__(self, network: str, config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.network = network
        self.encoder = Dinov2(config, weights) if network == "dinov2" else ResNet18(weights)
        self.width = self.encoder.width
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        size = _input_size(ImageShape.of(*images.shape[1:]))
        features = []
        for batch in images.split(IMAGES_PER_PASS):
            pictures = (batch + 1) / 2
            if pictures.shape[2:] != size:
                pictures = functional.interpolate(pictures, size, mode="bicubic", antialias=True).clamp(0, 1)
            features.append(self.encoder(pictures))
        return torch.cat(features)


def _input_size(shape: ImageShape) -> tuple[int, int]:
    """Choose the height and width at which the encoder sees images of this shape."""
    side = min(max(shape.side, SMALLEST_SIDE), LARGEST_SIDE)
    if shape.width == shape.height:
        return side, side

    # DINOv2 would drop what is left beside its last whole patch.
    def in_whole_patches(length: int) -> int:
        patches = round(length * side / shape.side / DINOV2_PATCH_SIDE)
        return max(patches, 1) * DINOV2_PATCH_SIDE

    return in_whole_patches(shape.height), in_whole_patches(shape.width)


class FetchSettings(Settings):
    network: Literal["dinov2", "resnet18"] = "dinov2"
    weights: str | None = None
    """A local folder to read in place of the hub's."""


def fetch_judge(path: Path, settings: FetchSettings) -> None:
    """Copy the published network into a checkpoint, once it is clear that the network can be built from it."""
    try:
        folder = folder_of(settings.network, settings.weights)
        config = read_published_config(folder)
        weights = read_published_weights(folder)
        PretrainedFeatures(settings.network, config, weights)
    except ENCODER_ERRORS as error:
        repository = REPOSITORIES[settings.network]
        raise DiffreplayError(
            f"judge: cannot get {settings.network} from {settings.weights or repository}: {in_one_line(error)}\n"
            "  Without a network, set judge.weights to a folder that holds config.json and model.safetensors of "
            f"{repository}. Or ask for features that need no download, by judge: {{network: small}}; on photographs "
            "they see little but colour. With that, set classification.frozen to false."
        ) from None
    save_checkpoint(path, PRETRAINED, weights, {"network": settings.network, "config": config})


def load_features(path: Path) -> PretrainedFeatures:
    weights, description = load_checkpoint(path, PRETRAINED)
    return PretrainedFeatures(description["network"], description["config"], weights)
