"""Learning from a stream that has no task boundaries."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, WrapValidator

from diffreplay.config.base import BatchSize, ClassNames, Count, Settings, Share

ClusterMemory = Literal["dcm_se", "dcm_js"]
MemoryName = Literal["none", "reservoir", "dcm_se", "dcm_js", "spread"]
LearnerName = Literal["diffusion", "vae", "gan", "classifier", "experts"]
StepRate = Annotated[float, Field(gt=0, le=10_000)]
CLASSIFIERS = ("classifier", "experts")


class Stream(Settings):
    batch_size: int = Field(default=64, ge=2)
    """Images that arrive together."""
    blur: NonNegativeFloat = 0.0
    """How gradually tasks change: the standard deviation of an image's arrival, in tasks. 0 is a sharp change."""
    images_per_class: PositiveInt | None = None
    """At most this many images of each class arrive. By default all training images."""
    rare_classes: ClassNames | None = None
    """Classes, by name, of which fewer images arrive."""
    rare_share: Share = 0.1
    """The share of a rare class's images that arrive."""
    points: PositiveInt = Field(default=4, le=1000)
    """The learner is scored this many times, at even distances along the stream."""


class Dcm(Settings):
    se_threshold: PositiveFloat | None = 2000
    """Lambda of dcm_se for 32 x 32 x 3 values; it is scaled to other sizes. If null, validation images pick it."""
    js_threshold: PositiveFloat | None = 40
    """Lambda of dcm_js. If null, validation images pick it."""
    cluster_size: PositiveInt = 128
    """Pi: the most images in a cluster."""
    max_clusters: int = Field(default=15, ge=2)
    """Rho: the most clusters."""
    when_full: Literal["keep_first", "evict_nearest", "evict_farthest"] = "keep_first"
    """A full cluster: keep_first, or drop the image nearest to (evict_nearest) or farthest from its prototype."""

    def threshold(self, kind: ClusterMemory) -> float | None:
        return self.se_threshold if kind == "dcm_se" else self.js_threshold


def _one_complaint(budget: object, validate: Callable[[object], object]) -> object:
    try:
        return validate(budget)
    except ValidationError:
        raise ValueError("must be dcm_se, dcm_js, or a whole number from 1 to 10,000,000") from None


class Memory(Settings):
    budget: Annotated[Count | ClusterMemory, WrapValidator(_one_complaint)] = "dcm_se"
    """Images in a reservoir or spread memory: up to 10 million, or dcm_se or dcm_js for as many as that one holds."""
    dcm: Dcm = Dcm()
    """Dynamic Cluster Memory."""


class StepsPerBatch(Settings):
    diffusion: StepRate = 24
    """Its batch size and optimiser are under train."""
    vae: StepRate = 24
    """It has train.batch_size images in a step."""
    gan: StepRate = 32
    """So has this."""
    classifier: StepRate = 25.6
    """With 10 images in a step, 6.4 steps make one pass over a batch of 64."""
    experts: StepRate = 25.6
    """The same."""


class Experts(Settings):
    threshold: PositiveFloat = 0.025
    """A component is added when the squared MMD of new images to every component is above this."""
    settling_steps: PositiveInt = 120
    """A new component learns for this many steps before the next may be added."""
    max_components: PositiveInt = Field(default=12, le=1000)
    """The most components."""


class Learners(Settings):
    steps_per_batch: StepsPerBatch = StepsPerBatch()
    """Optimiser steps for each batch that arrives; 0.5 is one for every second batch. Lower them for a long stream."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's rate for all learners but diffusion."""
    classifier_batch_size: BatchSize = Field(default=10, ge=2)
    """New images in a step of either classifier. As many again come from its memory."""
    experts: Experts = Experts()
    """The classifier that grows: pairs of a VAE and a classifier."""
