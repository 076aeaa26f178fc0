"""A user's own term in the training loss."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from diffreplay.config.strategies import own_function
from diffreplay.models.denoiser import Denoiser
from diffreplay.runtime.user_code import CheckedFunction


@dataclass(frozen=True)
class TrainingStep:
    """What a loss term is given. Images are [batch, channels, side, side], the other tensors [batch]."""

    model: Denoiser
    """Called as model(noisy, timesteps, labels)."""
    previous: Denoiser | None
    """The model that this task started from, frozen. None when training starts from scratch."""
    images: Tensor
    """Clean, in [-1, 1]."""
    labels: Tensor
    is_replay: Tensor
    timesteps: Tensor
    noisy: Tensor
    prediction: Tensor
    """The model's velocity for `noisy`, with its gradient."""
    target: Tensor


Penalty = Callable[[TrainingStep], Tensor]


def load_penalty(reference: str) -> Penalty:
    function = CheckedFunction(f"The loss term '{reference}'", *own_function(reference))
    return lambda step: function((), step)
