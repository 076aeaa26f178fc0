"""The networks, and how they learn."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from diffreplay.config.base import Settings, Share

NOISE_LEVELS = 1000


class Model(Settings):
    widths: tuple[PositiveInt, ...] = Field(default=(32, 64), min_length=1)
    """Channels at each level. Each level after the first halves the image's side."""
    layers_per_block: PositiveInt = 1
    """Residual layers at each level."""
    attention_levels: NonNegativeInt = 0
    """How many of the lowest levels have self-attention."""
    norm_groups: PositiveInt = 8
    """Groups of each GroupNorm. Must divide every width."""
    patch_size: PositiveInt = 2
    """Squares of this side are folded into channels first; 2 makes the network about four times cheaper."""
    class_channels: NonNegativeInt = 0
    """Above 0, the class joins the image as this many channels, as in the thesis. At 0 it joins the timestep."""
    max_classes: PositiveInt = 100
    """The class capacity: labels must be below it. Changing it trains everything again."""

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if any(width % self.norm_groups for width in self.widths):
            raise ValueError(f"norm_groups ({self.norm_groups}) must divide every one of widths {list(self.widths)}")
        if self.attention_levels > len(self.widths):
            raise ValueError(f"attention_levels is {self.attention_levels}, but widths has {len(self.widths)} levels")
        if any(width % 8 for width in self.widths[len(self.widths) - self.attention_levels :]):
            raise ValueError("widths of levels with attention must be multiples of 8, the size of a head")
        return self

    @property
    def side_multiple(self) -> int:
        return self.patch_size * 2 ** (len(self.widths) - 1)


class Sampler(Settings):
    steps: int = Field(default=10, ge=2, le=NOISE_LEVELS)
    """DDIM steps. Must divide 1000, so that diffusers' scheduler gives the same images."""
    eta: float = Field(default=1.0, ge=0, le=1)
    """Noise added at each step: 0 is deterministic, 1 is ancestral."""
    guidance: NonNegativeFloat = 1.0
    """Classifier-free guidance scale. 1 is none; any other value needs train.label_dropout."""

    @field_validator("steps")
    @classmethod
    def _even_stride(cls, steps: int) -> int:
        if NOISE_LEVELS % steps:
            nearest = min((n for n in range(2, 1001) if NOISE_LEVELS % n == 0), key=lambda n: abs(n - steps))
            raise ValueError(f"must divide {NOISE_LEVELS}; the nearest that does is {nearest}")
        return steps


class Train(Settings):
    steps: PositiveInt = 400
    """Optimiser steps for each task, the same for every strategy."""
    batch_size: int = Field(default=32, ge=2)
    """Images in a step, replay included."""
    optimizer: Literal["muon", "adamw"] = "muon"
    """muon (with AdamW for biases, norms and the outer layers) or adamw. Muon needs far fewer steps."""
    learning_rate: PositiveFloat = 0.014
    """The peak rate, which decays linearly to zero within each task. For adamw, 0.002 suits the default network."""
    warmup: float = Field(default=0.05, ge=0, lt=1)
    """Share of the steps over which the rate rises to its peak."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are scaled down to this norm."""
    label_dropout: float = Field(default=0.0, ge=0, lt=1)
    """Share of images trained without their class, which makes guidance possible. 0.1 is usual."""


class Replay(Settings):
    generated_per_class: PositiveInt = 200
    """Images of each class in a generated replay set."""
    stored_per_class: PositiveInt = 200
    """Real images of each class that experience replay keeps."""
    stored_total: PositiveInt | None = None
    """A fixed budget of real images for all classes together, in place of stored_per_class."""
    stored_selection: Literal["balanced", "reservoir", "herding"] = "balanced"
    """balanced (at random, equally many a class), reservoir (at random from all) or herding (the most typical set)."""
    filter_candidates: int = Field(default=3, ge=2)
    """A classifier filter generates this many images for each that it keeps."""
    batch_share: Share | None = None
    """Share of each batch that is replay. By default the share of the classes that are old."""


class Distillation(Settings):
    weight: PositiveFloat = 0.5
    """Weight of a replayed image's loss; an image of the task has 1."""
    denoise_share: float = Field(default=0.0, ge=0, lt=1)
    """Share of a replayed image's loss that is ordinary denoising."""
    lowest_timestep: int = Field(default=0, ge=0, lt=NOISE_LEVELS)
    """Replayed images are noised to at least this level, of 1000. Below it, only real images teach."""


class Ewc(Settings):
    diagonal_weight: PositiveFloat = 1.0
    """Lambda of the penalty ewc."""
    rank1_weight: PositiveFloat = 3.0
    """Lambda of the penalty rank1_ewc."""
    samples: int = Field(default=200, ge=2)
    """Images of each task whose gradients estimate the Fisher information."""


class Joint(Settings):
    every_task: bool = True
    """Train `joint` from scratch after every task. If false, only after the last."""


class Ddpo(Settings):
    estimator: Literal["importance_sampling", "score_function"] = "importance_sampling"
    """importance_sampling (PPO's clipped objective) or score_function (REINFORCE)."""
    epochs: PositiveInt = 15
    """Rounds of sampling and learning after each task."""
    inner_epochs: PositiveInt = 1
    """Passes over each round's trajectories."""
    batches_per_epoch: PositiveInt = 2
    """Batches sampled in a round. Each pass takes one optimiser step for each."""
    batch_size: int = Field(default=40, ge=2)
    """Trajectories in a batch. This bounds the network's memory."""
    learning_rate: PositiveFloat = 1e-4
    """AdamW's rate."""
    weight_decay: NonNegativeFloat = 1e-4
    """AdamW's weight decay."""
    max_grad_norm: PositiveFloat = 1.0
    """Gradients are scaled down to this norm."""
    eta: float = Field(default=1.0, gt=0, le=1)
    """The sampler's eta while refining. Without noise there is no policy, so it is above 0."""
    clip_ratio: PositiveFloat = 2e-3
    """PPO's clip on the probability ratio, whose logarithm is a mean over pixels."""
    clip_advantages: PositiveFloat = 5.0
    """Advantages are clipped to plus or minus this."""
    tracker_size: int = Field(default=64, ge=2)
    """Rewards of each class that the advantage tracker remembers."""
    tracker_min_count: int = Field(default=8, ge=2)
    """A class with fewer remembered rewards is standardised against all classes."""
    min_reward_std: PositiveFloat = 0.01
    """Rewards are divided by at least this, so that noise in a saturated reward is not magnified."""


class Anchor(Settings):
    kl_weight: PositiveFloat = 0.04
    """Weight of the KL divergence from the unrefined model's steps."""


class MixedReward(Settings):
    cosine_weight: NonNegativeFloat = 0.5
    """Weight of the mean cosine similarity to the references."""
    references_per_class: PositiveInt = 32
    """Reference images of each class, generated before refinement."""


class VarietyReward(Settings):
    weight: NonNegativeFloat = 2.0
    """Weight of an image's part in matching its batch to the references."""
    references_per_class: int = Field(default=32, ge=2)
    """Reference images of each class, generated before refinement."""


class Rewards(Settings):
    mixed: MixedReward = MixedReward()
    """The classifier's probability plus similarity to the unrefined model's images."""
    variety: VarietyReward = VarietyReward()
    """The classifier's probability plus credit for keeping the batch as varied as the unrefined model's images."""


class Protocol(Settings):
    leak_free: bool = False
    """If true, a strategy's reward model after a task learns only from that task's images and its replay set."""


class Classifier(Settings):
    epochs: PositiveInt = 10
    """Passes over the training images of all tasks."""
    batch_size: PositiveInt = 64
    """Images in a step."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's rate."""
    artifact_share: float | None = Field(default=None, ge=0, le=1)
    """Damaged copies in an extra class, as a share of the images. By default 0.1 for fashion_mnist, else 0."""


class Judge(Settings):
    steps: PositiveInt = 1000
    """Optimiser steps on the training images of all tasks."""
    batch_size: PositiveInt = 64
    """Images in a step."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's peak rate. It decays linearly to zero."""
