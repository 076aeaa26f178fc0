"""How a task is learned."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from diffreplay.config.base import BatchSize, Count, Settings
from diffreplay.config.sampler import Sampler


class Train(Settings):
    steps: Count = 300
    """Optimiser steps for each task, the same for every strategy."""
    batch_size: BatchSize = Field(default=32, ge=2)
    """Images in a step, replay included."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """muon (with AdamW for biases, norms and the outer layers) or adamw. Muon needs far fewer steps."""
    learning_rate: PositiveFloat = 0.014
    """The peak rate. For adamw, 0.002 suits the default network."""
    schedule: Literal["linear", "constant"] = "linear"
    """After its warm-up, the rate falls linearly to zero within each task, or stays constant."""
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """Share of the steps over which the rate rises to its peak."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are scaled down to this norm."""
    label_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Share of images trained without their class, which makes guidance possible. 0.1 is usual."""
    noise_levels: Literal["uniform", "stratified", "logit_normal"] = "logit_normal"
    """How training draws its noise levels. stratified spreads each batch evenly; logit_normal favours the middle."""
    flip: bool = False
    """Mirror half of the images left to right. The network is told which, so its samples are not mirrored."""
    shift: int = Field(default=0, ge=0, le=16)
    """Move each image by up to this many pixels, or latents, each way, reflecting its edges."""
    max_views: PositiveInt | None = None
    """A small class is drawn less often, so that a task shows each of its images about this often at most."""
    stop_at_copies: bool = False
    """Look at samples while training, and stop showing a class's images once they are redrawn. Lessons do so."""
    average: float = Field(default=0.0, ge=0, lt=1)
    """Above 0, a task ends with the moving average of its weights at this decay, such as 0.99."""

    @property
    def watching_sampler(self) -> Sampler:
        """The sampler by which training looks for copies. Guidance draws samples towards the real pictures."""
        return Sampler(guidance=2.5 if self.label_dropout else 1)
