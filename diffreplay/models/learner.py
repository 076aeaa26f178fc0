"""What the training loop, and whoever draws images, asks of anything that learns."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.core.errors import DiffreplayError, suggest
from diffreplay.data.image_set import Indices
from diffreplay.models.hardware import Hardware


def _not_yet_known() -> Tensor:
    return torch.empty(0)


@dataclass
class TrainingStep:
    """One step, filled in as it goes. Images are [batch, channels, height, width], the other tensors [batch]."""

    model: "Learner"
    """A diffusion model is called as model(noisy, timesteps, labels)."""
    previous: "Learner | None"
    """The model that this task started from, frozen. None when training starts from scratch."""
    images: Tensor
    """The clean images: pixels in [-1, 1], or latents of unit variance."""
    labels: Tensor
    is_replay: Tensor
    is_picture: Tensor | None = field(default=None, kw_only=True)
    """A mask of [batch, 1, height, width] that is false on padding. Without padding, it is None."""
    timesteps: Tensor = field(default_factory=_not_yet_known)
    noisy: Tensor = field(default_factory=_not_yet_known)
    prediction: Tensor = field(default_factory=_not_yet_known)
    """The model's answer for `noisy`, with its gradient."""
    target: Tensor = field(default_factory=_not_yet_known)
    weights: Tensor = field(default_factory=_not_yet_known)
    """The weight of each image's loss."""
    classes: Tensor = field(default_factory=_not_yet_known)
    """The labels before any was withheld."""
    is_mirrored: Tensor = field(default_factory=_not_yet_known)
    """Which images the network is told to be mirrored. It is empty if the network is told of none."""
    number: int = 1
    """The step's number within its task, from 1."""
    own_count: int = 0
    """How many of the task's own images come before the replay. Unlike `is_replay`, it slices without a GPU sync."""

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self.__dataclass_fields__:
            raise AttributeError(f"a step has no '{name}'. {suggest(name, self.__dataclass_fields__)}")
        super().__setattr__(name, value)

    @property
    def conditions(self) -> Tensor:
        """The timesteps as the network is told them: below 0 for a mirrored image. No sampler asks for one of those."""
        if not len(self.is_mirrored):
            return self.timesteps
        return torch.where(self.is_mirrored, -1 - self.timesteps, self.timesteps)


class StreamBatch(NamedTuple):
    """What a stream offers at one step. An image is named by its place in the stream."""

    fresh: Indices
    """The images that are arriving. Several steps may have the same."""
    held: Indices
    """The images in the memory."""
    images_at: Callable[[Indices], Tensor]

    @property
    def arrived(self) -> int:
        """How many images the stream has brought so far."""
        return int(self.fresh[-1]) + 1


class Size(NamedTuple):
    """How large a learner has grown."""

    components: int
    parameters: int
    extra_bytes: int
    """The bytes of all networks but the first."""

    @classmethod
    def of(cls, components: int, first: nn.Module, *others: nn.Module) -> "Size":
        extra = [weights for network in others for weights in network.parameters()]
        parameters = sum(weights.numel() for weights in [*first.parameters(), *extra])
        return cls(components, parameters, sum(weights.nbytes for weights in extra))


class Learner(nn.Module):
    """Anything that the training loop can train: a diffusion model, a VAE, a GAN or a classifier."""

    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.shape = shape
        self.classes: dict[int, str] = {}
        """The name of each label that it has been taught, in order of arrival."""
        self.hardware = Hardware()
        self.is_compiled = False

    @property
    def device(self) -> torch.device:
        return self.hardware.device

    def to_device(self, hardware: Hardware, calls: int = 0) -> Self:
        """Move to the device.

        `calls` is about how often the network will be called, which decides whether it is worth compiling. Give it
        only if each call's gradient is taken before the next call.
        """
        for module in self.modules():
            if isinstance(module, Learner):
                module.hardware = hardware
        return self.to(hardware.device)

    @contextmanager
    def uncompiled(self) -> Iterator[None]:
        """Run the network uncompiled meanwhile, for calls other than the training loop's own.

        Compiled, a batch of another size would be compiled anew, and a CUDA graph would overwrite its last result.
        """
        was_compiled = self.is_compiled
        self.is_compiled = False
        try:
            with torch.compiler.set_stance("force_eager") if was_compiled else nullcontext():
                yield
        finally:
            self.is_compiled = was_compiled

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Allow drawing samples in the midst of training. Each layer gets its own mode back."""
        modes = {layer: layer.training for layer in self.modules()}
        try:
            with self.eval().uncompiled():
                yield
        finally:
            for layer, mode in modes.items():
                layer.training = mode

    def size(self) -> Size:
        return Size.of(1, self)

    def metrics(self) -> dict[str, Tensor]:
        """Give what the history notes of the learner after each step."""
        return {}

    def unused_remedy(self) -> str | None:
        """Name what the learner does against forgetting, if it has not yet had cause to do it."""
        return None

    def observe(self, batch: StreamBatch) -> list[Indices]:
        """Choose the images for the next step on a stream.

        A batch is drawn from the first set. If there is a second, as many images are replayed from that.
        """
        return [np.concatenate([batch.fresh, batch.held])]

    def remembers(self, held: Indices) -> Indices:
        """List the images of a stream that the learner may still learn from, when its memory holds these."""
        return held

    def sample_timesteps(self, step: TrainingStep) -> None:
        """Choose at random what each image is trained at."""

    def add_noise_to(self, step: TrainingStep) -> None:
        """Make the network's input and its target from the images."""

    def loss(self, step: TrainingStep) -> Tensor:
        raise NotImplementedError

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def _no_loss(self) -> Tensor:
        """Give the loss of a step in which nothing learns."""
        return torch.zeros((), device=self.device, requires_grad=True)


SEED_STRIDE = 1_000_003
MOST_IMAGES = 10_000_000
MOST_BYTES = 16_000_000_000


def require_few_enough(total: int, bytes_each: int = 1) -> None:
    if total > MOST_IMAGES or total * bytes_each > MOST_BYTES:
        raise DiffreplayError(
            f"{total:,} images are past the limit of {MOST_IMAGES:,} images or {MOST_BYTES:,} bytes at a time. "
            "Ask for fewer of each class."
        )


def labels_and_seeds(counts: Mapping[int, int], seed: int, shape: ImageShape) -> tuple[list[int], list[int]]:
    """List the label and the seed of each image to draw. An image's seed does not depend on the other images."""
    require_few_enough(sum(counts.values()), math.prod(shape.dimensions))
    labels = [label for label, count in counts.items() for _ in range(count)]
    seeds = [
        ((seed * SEED_STRIDE + label) * SEED_STRIDE + index) % 2**32
        for label, count in counts.items()
        for index in range(count)
    ]
    return labels, seeds
