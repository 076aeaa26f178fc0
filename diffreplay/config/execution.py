"""How stages are run and watched, which changes no result."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from diffreplay.config.base import Settings


class Execution(Settings):
    save_every_seconds: NonNegativeFloat = 30
    """How often training and refinement save the state that they resume from."""
    progress_every_seconds: PositiveFloat = 20
    """How often a running stage, and the study, say how far they are."""
    preview_every_seconds: NonNegativeFloat = 60
    """How often training draws samples into logs/<job>.png, within a twentieth of its time. 0 is never."""
    tensorboard: bool = False
    """Write losses, rewards and those samples to results/<run>/tensorboard."""
    jobs_per_gpu: PositiveInt = Field(default=1, le=256)
    """Stages that may share one GPU. More finish a study sooner, but then count each other's time as their cost."""
    warm_start: bool = True
    """On Linux, import torch once and fork each stage from that process."""
