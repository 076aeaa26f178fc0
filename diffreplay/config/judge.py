"""Which network scores the images, and how it learns."""

from typing import Literal

from pydantic import Field, PositiveFloat

from diffreplay.config.base import BatchSize, Count, Settings
from diffreplay.config.data import ImageShape


class Judge(Settings):
    network: Literal["auto", "small", "dinov2", "resnet18"] = "auto"
    """small learns from the study's images; dinov2 and resnet18 are pretrained. auto takes dinov2 for colour."""
    weights: str | None = Field(default=None, min_length=1)
    """A local folder with the pretrained network's config.json and model.safetensors. By default it is downloaded."""
    classifier_side: int | None = Field(default=None, ge=112, le=224, multiple_of=14)
    """A new model's `classify` sees pictures at this size, by default 224. 154 is twice as quick, and less accurate."""
    steps: Count = 1000
    """The small judge's optimiser steps on the training images of all tasks."""
    batch_size: BatchSize = 64
    """Images in a step."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's peak rate. It decays linearly to zero."""

    @property
    def pretrained_network(self) -> Literal["dinov2", "resnet18"]:
        return "resnet18" if self.network == "resnet18" else "dinov2"

    def is_pretrained(self, shape: ImageShape) -> bool:
        """Tell whether images of this shape are scored by a pretrained network."""
        if self.network == "auto":
            return self.weights is not None or shape.channels == 3
        return self.network != "small"
