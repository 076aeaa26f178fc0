"""A fixed encoder, and each class's real statistics in its features. A refiner matches samples to those."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.methods import STATISTICS_FILE
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.downloads import REPOSITORIES, folder_of, in_one_line
from diffreplay.data.image_set import ImageSet
from diffreplay.methods.class_moments import MOST_COEFFICIENTS, Moments, class_moments, unpacked, with_moments
from diffreplay.methods.portable import resized
from diffreplay.models.encoders import ENCODER_ERRORS, ResNet18, read_published_weights
from diffreplay.storage.checkpoints import (
    ENCODER,
    describe_checkpoint,
    load_checkpoint,
    reading,
    save_checkpoint,
)

INPUT_SIDE = 48
RESNET_STAGES = 2
POOLED_MAP_SIDE = 3
THUMBNAIL_SIDE = 8
# With this weight, the thumbnails of a class vary about as much as the network's features do.
THUMBNAIL_WEIGHT = 16
# More images would make the statistics more exact than a refiner can match.
MOST_IMAGES_PER_CLASS = 1000


class Encoder(nn.Module):
    """Describes an image by the feature maps of ResNet-18's second stage, and by a thumbnail.

    These are projected onto a few random directions, so that a class's covariance is small enough to keep.
    """

    projection: Tensor
    digest = ""
    """The digest of its checkpoint. Statistics mean nothing in another encoder's features."""

    def __init__(self, resnet_weights: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        self.layers = ResNet18(resnet_weights, RESNET_STAGES)
        feature_count = self.layers.width * POOLED_MAP_SIDE**2 + 3 * THUMBNAIL_SIDE**2
        directions = np.random.default_rng(0).standard_normal((feature_count, MOST_COEFFICIENTS), np.float32)
        self.register_buffer("projection", torch.from_numpy(directions) / MOST_COEFFICIENTS**0.5)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Turn images in [-1, 1] into [batch, features]."""
        pictures = resized((images + 1) / 2, INPUT_SIDE)
        maps = self.layers.feature_maps(pictures)
        pooled_maps = functional.avg_pool2d(maps, maps.shape[-1] // POOLED_MAP_SIDE).flatten(1)
        # The network all but ignores brightness. Without the thumbnails, refinement would let that drift.
        thumbnails = functional.avg_pool2d(pictures, INPUT_SIDE // THUMBNAIL_SIDE).expand(-1, 3, -1, -1).flatten(1)
        return torch.cat([pooled_maps, THUMBNAIL_WEIGHT * thumbnails], 1) @ self.projection


def fetch_encoder(path: Path, weights: str | None) -> None:
    """Write the encoder's checkpoint, from ResNet-18 in the folder `weights` or else on the hub."""
    try:
        encoder = Encoder(read_published_weights(folder_of("resnet18", weights)))
    except ENCODER_ERRORS as error:
        repository = REPOSITORIES["resnet18"]
        raise DiffreplayError(
            f"encoder: cannot get it from {weights or repository}: {in_one_line(error)}\n"
            f"  Without a network, set encoder.weights to a folder that holds model.safetensors of {repository}. "
            "The strategy experts needs no download."
        ) from None
    save_checkpoint(path, ENCODER, encoder.state_dict(), {"network": "resnet18"})


def load_encoder(path: Path, device: torch.device) -> Encoder:
    with reading(path, ENCODER) as (weights, description):
        encoder = Encoder()
        encoder.load_state_dict(weights)
        encoder.digest = description["sha256"]
    return encoder.to(device)


@torch.no_grad()
def keep_statistics(path: Path, images: ImageSet, earlier: Path | None, encoder: Encoder) -> None:
    """Write the statistics of these images together with the `earlier` ones.

    Where a class is in both, each part weighs as much as it has images.
    """
    packed = _read_packed(earlier, encoder) if earlier else {}
    earlier_counts = {label: int(packed[f"count.{label}"]) for label in unpacked(packed)}

    def encode(batch: Tensor) -> Tensor:
        return encoder(batch.to(encoder.projection.device)).cpu()

    moments = class_moments(_thinned(images), encode, earlier_counts)
    packed = with_moments(packed, moments, images.shares_beside(earlier_counts))
    for label in moments:
        count = earlier_counts.get(label, 0) + len(images.indices_of(label))
        packed[f"count.{label}"] = torch.tensor(count)

    description = {"labels": list(unpacked(packed)), "encoder": encoder.digest}
    save_checkpoint(path, STATISTICS_FILE.kind, packed, description)


def load_statistics(path: Path, encoder: Encoder) -> dict[int, Moments]:
    return unpacked(_read_packed(path, encoder))


def _thinned(images: ImageSet) -> ImageSet:
    """Take at most `MOST_IMAGES_PER_CLASS` of each class. They are spread evenly, as files may be sorted by kind."""
    chosen = []
    for label in images.names:
        indices = images.indices_of(label)
        stride = math.ceil(len(indices) / MOST_IMAGES_PER_CLASS)
        chosen.append(indices[::stride])
    return images.take(np.concatenate(chosen))


def _read_packed(path: Path, encoder: Encoder) -> dict[str, Tensor]:
    if describe_checkpoint(path, STATISTICS_FILE.kind)["encoder"] != encoder.digest:
        raise DiffreplayError(f"{path} was made with another encoder. Set encoder.weights as it was then.")
    packed, _ = load_checkpoint(path, STATISTICS_FILE.kind)
    return packed
