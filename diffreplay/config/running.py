"""How stages are scored, run and watched."""

from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from diffreplay.config.base import PerClass, Settings, distinct
from diffreplay.config.metrics import DOWNSTREAM_STEPS, FEWEST_TO_SCORE, CustomMetric, check_own_name


class Evaluation(Settings):
    samples_per_class: PerClass = Field(default=100, ge=FEWEST_TO_SCORE)
    """Images scored for each class; fewer for a class that has fewer real images to form the floor."""
    references_per_class: int = Field(default=1000, ge=FEWEST_TO_SCORE)
    """At most this many held-out real images of each class are compared with them."""
    split: Literal["test", "validation"] = "test"
    """Where those come from. Tune on validation; report test."""
    every_task: bool = True
    """If false, only the last model is scored, so forgetting and replay sets are not. Streams do not read it."""
    draw: NonNegativeInt = 0
    """Another number scores other samples of the same models. Sweep it to see how much of a score is chance."""
    downstream_steps: NonNegativeInt = Field(default=DOWNSTREAM_STEPS, le=10_000_000)
    """Optimiser steps of the classifier behind downstream_accuracy. 0 leaves that metric out."""
    extra_metrics: Annotated[tuple[Literal["fid", "fd_dino"], ...], AfterValidator(distinct)] = ()
    """Any of fid (Inception) and fd_dino (DINOv2-small). Both are slow without a GPU."""
    custom_metrics: dict[str, CustomMetric] = {}
    """Your own, such as {ink: {use: 'mine.py:ink', better: lower}}. See docs/extending.md."""
    inception_weights: str | None = None
    """A local file of torch-fidelity's Inception weights. By default they are downloaded."""
    dino_weights: str | None = None
    """A local folder that holds facebook/dinov2-small. By default it is downloaded."""

    @field_validator("custom_metrics")
    @classmethod
    def _names_are_free(cls, metrics: dict[str, CustomMetric]) -> dict[str, CustomMetric]:
        for name in metrics:
            check_own_name(name)
        return metrics


class Compute(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """auto takes the first of cuda, mps and cpu that is there."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Of the U-Net's arithmetic. auto takes bf16 where the hardware has it."""
    threads: PositiveInt = Field(default=1, le=1024)
    """Threads for each stage. One-thread jobs side by side get the most done."""
    compile: Literal["auto", "always", "never"] = "auto"
    """torch.compile for the U-Net. auto compiles on CUDA, when a stage is long enough to repay it."""


class Execution(Settings):
    save_every_seconds: NonNegativeFloat = 30
    """How often training and DDPO save the state that they resume from."""
    progress_every_seconds: PositiveFloat = 20
    """How often a running stage, and the study, say how far they are."""
    preview_every_seconds: NonNegativeFloat = 60
    """How often training draws samples into logs/<job>.png, within a twentieth of its time. 0 is never."""
    tensorboard: bool = False
    """Write losses, rewards and those samples to results/<run>/tensorboard."""
    jobs_per_gpu: PositiveInt = Field(default=4, le=256)
    """Stages that may share one GPU of this machine."""
    warm_start: bool = True
    """On Linux without a GPU, import torch once and fork each stage from that process."""
