"""A summary of each class that holds no image: the mean and covariance of its lowest spatial frequencies."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.data.image_set import ImageSet
from diffreplay.models.pixels import to_signed

KIND = "class moments"
# In half precision, this many means and the upper triangle of their covariance take 15,748 bytes.
MOST_COEFFICIENTS = 124
IMAGES_PER_BLOCK = 256


class Moments(NamedTuple):
    mean: Tensor
    covariance: Tensor


class LowFrequencies:
    """Rows of the orthonormal cosine transform, so white noise stays white: 11 x 11 if grey, 3 x 6 x 6 in colour."""

    def __init__(self, channels: int, side: int, device: torch.device | None = None) -> None:
        self._shape = (channels, *[math.isqrt(MOST_COEFFICIENTS // channels)] * 2)
        waves = torch.cos(math.pi / side * torch.outer(torch.arange(self._shape[1]), torch.arange(side) + 0.5))
        self._waves = torch.nn.functional.normalize(waves).to(device)

    def of(self, images: Tensor) -> Tensor:
        return (self._waves @ images @ self._waves.T).flatten(1)

    def as_images(self, coefficients: Tensor) -> Tensor:
        return self._waves.T @ coefficients.unflatten(1, self._shape) @ self._waves


def class_moments(images: ImageSet) -> dict[int, Moments]:
    """Leaves out a class with no more images than coefficients: its moments would say much about single images."""
    frequencies, moments = LowFrequencies(*images.pixels.shape[1:3]), {}
    for label in images.names:
        blocks = torch.from_numpy(images.pixels[images.indices_of(label)]).split(IMAGES_PER_BLOCK)
        coefficients = torch.cat([frequencies.of(to_signed(block)) for block in blocks])
        if len(coefficients) > MOST_COEFFICIENTS:
            moments[label] = Moments(coefficients.mean(0), coefficients.T.cov())
    return moments


def save_moments(path: Path, moments: Mapping[int, Moments], side: int) -> None:
    # Coefficients grow with the image's side. In this unit, their variances fit half precision at any size.
    unit = side / 32
    tensors = {}
    for label, (mean, covariance) in moments.items():
        rows, columns = torch.triu_indices(*covariance.shape)
        tensors[f"mean.{label}"] = (mean / unit).half()
        tensors[f"covariance.{label}"] = (covariance[rows, columns] / unit**2).half()
    save_checkpoint(path, KIND, tensors, {"labels": list(moments), "unit": unit})


def load_moments(path: Path) -> dict[int, Moments]:
    tensors, description = load_checkpoint(path, KIND)
    unit, moments = description["unit"], {}
    for label in description["labels"]:
        mean = tensors[f"mean.{label}"].float() * unit
        covariance = torch.empty(len(mean), len(mean))
        rows, columns = torch.triu_indices(*covariance.shape)
        covariance[rows, columns] = covariance[columns, rows] = tensors[f"covariance.{label}"].float() * unit**2
        moments[label] = Moments(mean, covariance)
    return moments
