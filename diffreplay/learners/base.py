"""What the training loop asks of anything that learns."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from diffreplay.config.data import ImageShape
from diffreplay.hardware import Hardware


def _later() -> Tensor:
    return torch.empty(0)


@dataclass
class TrainingStep:
    """One step, filled in as it goes. Images are [batch, channels, side, side], the other tensors [batch]."""

    model: "Learner"
    """A diffusion model is called as model(noisy, timesteps, labels)."""
    previous: "Learner | None"
    """The model that this task started from, frozen. None when training starts from scratch."""
    images: Tensor
    """Clean, in [-1, 1]."""
    labels: Tensor
    is_replay: Tensor
    timesteps: Tensor = field(default_factory=_later)
    noisy: Tensor = field(default_factory=_later)
    prediction: Tensor = field(default_factory=_later)
    """The model's answer for `noisy`, with its gradient."""
    target: Tensor = field(default_factory=_later)
    weights: Tensor = field(default_factory=_later)
    """Of each image's loss."""
    classes: Tensor = field(default_factory=_later)
    """The labels before any was withheld."""
    number: int = 1
    """Within the task, from 1."""
    own_count: int = 0
    """So many images are the task's own, and the rest are replay. Unlike a mask, a slice does not wait for a GPU."""


class Learner(nn.Module):
    def __init__(self, shape: ImageShape) -> None:
        super().__init__()
        self.shape = shape
        self.classes: dict[int, str] = {}
        """What it has been taught, in order of arrival."""
        self.hardware = Hardware()

    @property
    def device(self) -> torch.device:
        return self.hardware.device

    def place(self, hardware: Hardware, calls: int = 0) -> "Learner":
        """Move to the device, set up for about this many calls, each one's gradient taken before the next."""
        self.hardware = hardware
        return self.to(hardware.device)

    def draw_conditions(self, step: TrainingStep) -> None:
        """Choose at random what each image is trained at."""

    def pose_question(self, step: TrainingStep) -> None:
        """Make the network's input and its target from the images."""

    def loss(self, step: TrainingStep) -> Tensor:
        raise NotImplementedError

    def backward(self, loss: Tensor) -> None:
        loss.backward()
