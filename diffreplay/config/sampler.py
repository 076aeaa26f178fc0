"""How images are drawn."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from diffreplay.config.base import Settings
from diffreplay.config.network import NOISE_LEVELS

SamplerSteps = Annotated[int, Field(ge=2, le=NOISE_LEVELS)]


def uneven_stride(steps: int) -> str | None:
    """Say what is wrong with this number of steps, for a model that has no scheduler of its own."""
    if NOISE_LEVELS % steps == 0:
        return None
    divisors = [count for count in range(2, NOISE_LEVELS + 1) if NOISE_LEVELS % count == 0]
    nearest = min(divisors, key=lambda count: abs(count - steps))
    return f"must divide {NOISE_LEVELS}; the nearest that does is {nearest}"


class Sampler(Settings):
    steps: SamplerSteps = 8
    """Denoising steps. Except with Stable Diffusion, it must divide 1000."""
    eta: float = Field(default=1.0, ge=0, le=1)
    """Noise added at each step: 0 is deterministic, 1 is ancestral."""
    guidance: NonNegativeFloat = 1.0
    """Classifier-free guidance scale. 1 is none; any other needs train.label_dropout, or Stable Diffusion."""
    order: int = Field(default=2, ge=1, le=2)
    """1 is DDIM. 2 is DPM-Solver++ 2M, which keeps more variety at the same cost. DDPO's own steps are of order 1."""

    @property
    def evaluations(self) -> int:
        """How often the network is evaluated for one image. Guidance asks it with and without the class."""
        return self.steps if self.guidance == 1 else 2 * self.steps
