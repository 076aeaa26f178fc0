"""The settings of the network, and the processes that it may learn."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    field_validator,
    model_validator,
)

from diffreplay.config.base import PluginSpec, Settings
from diffreplay.config.families import FAMILIES

NOISE_LEVELS = 1000
HEAD_SIZE = 32
USUAL_CLASS_MAPS = 4
Prediction = Literal["velocity", "noise", "flow", "clean"]
# The built-in objectives, in the words of diffusers' schedulers where it has them.
PROCESSES: dict[Prediction, dict[str, object]] = {
    "velocity": {
        "num_train_timesteps": NOISE_LEVELS,
        "beta_schedule": "squaredcos_cap_v2",
        "prediction_type": "v_prediction",
    },
    "noise": {"num_train_timesteps": NOISE_LEVELS, "beta_schedule": "linear", "prediction_type": "epsilon"},
    "flow": {"num_train_timesteps": NOISE_LEVELS, "prediction_type": "rectified_flow"},
    "clean": {"num_train_timesteps": NOISE_LEVELS, "beta_schedule": "squaredcos_cap_v2", "prediction_type": "sample"},
}


class Transformer(Settings):
    width: PositiveInt = Field(default=64, le=2048)
    """Numbers for each patch. A multiple of 32, the size of a head."""
    layers: PositiveInt = Field(default=4, le=64)
    """Blocks of attention and an MLP."""

    @field_validator("width")
    @classmethod
    def _whole_heads(cls, width: int) -> int:
        if width % HEAD_SIZE:
            raise ValueError(f"must be a multiple of {HEAD_SIZE}, the size of a head")
        return width


class Model(Settings):
    pretrained: str | None = Field(default=None, min_length=1)
    """Start from Stable Diffusion or a diffusers UNet2DModel: a folder, or a hub id with an optional @revision."""
    lora: str | None = Field(default=None, min_length=1)
    """With Stable Diffusion, a LoRA file to go on from. See docs/text_to_image.md."""
    lora_rank: PositiveInt = Field(default=4, le=1024)
    """With Stable Diffusion, the rank of the LoRA on each attention layer. Nothing else learns."""
    autoencoder: str | None = Field(default=None, min_length=1)
    """Learn in the latents of a diffusers AutoencoderKL: a folder, or a hub id such as stabilityai/sd-vae-ft-mse."""
    prediction: Prediction = "flow"
    """velocity or clean (the image itself) on a cosine schedule, noise on a linear one, or flow (rectified flow)."""
    widths: tuple[Annotated[int, Field(gt=0, le=2048)], ...] = Field(default=(32,), min_length=1)
    """Channels at each level, at most 2,048. Each level after the first halves the image's side."""
    layers_per_block: PositiveInt = Field(default=1, le=32)
    """Residual layers at each level."""
    attention_levels: NonNegativeInt = 0
    """How many of the lowest levels have self-attention."""
    norm_groups: PositiveInt = 8
    """Groups of each GroupNorm. Must divide every width."""
    patch_size: PositiveInt = 2
    """Squares of this side are folded into channels first; 2 makes the network about four times cheaper."""
    class_channels: NonNegativeInt = Field(default=0, le=1024)
    """Above 0, the class joins the image as this many channels, as in the thesis. At 0 it joins the timestep."""
    class_maps: int | None = Field(default=None, ge=0, le=64)
    """How many learned planes show the U-Net its class's layout; 0 is none. By default 4 with one level, else 0."""
    max_classes: PositiveInt = Field(default=100, le=100_000)
    """The class capacity: labels must be below it. Changing it trains everything again."""
    transformer: Transformer | None = None
    """A DiT in place of the U-Net and its keys, such as {width: 64, layers: 4}. Its width is a multiple of 32."""
    backbone: PluginSpec | None = None
    """Your own network in place of the U-Net, such as {use: 'net.py:Mixer', width: 64}. See docs/extending.md."""
    objective: PluginSpec | None = None
    """Your own schedule or target in place of prediction, such as {use: 'mine.py:Clean'}."""

    @model_validator(mode="after")
    def _choices_agree(self) -> Self:
        if self.objective and self.prediction not in ("flow", "velocity"):
            raise ValueError("objective takes the place of prediction; keep one")
        if self.pretrained and (self.transformer or self.backbone or self.objective):
            raise ValueError("a pretrained model brings its own network and objective; keep one")
        if self.pretrained and self.autoencoder:
            raise ValueError("a pretrained model brings its own autoencoder, or draws pixels; keep one")
        if self.lora and not self.pretrained:
            raise ValueError("a LoRA needs the model that it was trained on: give --pretrained, or model.pretrained")
        if self.transformer and (self.backbone or self.class_channels):
            raise ValueError("transformer goes with neither backbone nor class_channels; keep one")
        if self.class_maps and (self.class_channels or self.transformer or self.backbone):
            raise ValueError("class_maps needs the U-Net, without class_channels; remove it")
        return self

    @model_validator(mode="after")
    def _widths_fit(self) -> Self:
        if any(width % self.norm_groups for width in self.widths):
            raise ValueError(f"norm_groups ({self.norm_groups}) must divide every one of widths {list(self.widths)}")
        if self.attention_levels > len(self.widths):
            raise ValueError(f"attention_levels is {self.attention_levels}, but widths has {len(self.widths)} levels")
        widths_with_attention = self.widths[len(self.widths) - self.attention_levels :]
        if any(width % 8 for width in widths_with_attention):
            raise ValueError("widths of levels with attention must be multiples of 8, the size of a head")
        return self

    @property
    def maps(self) -> int:
        """The number of class maps, whether or not the settings give one."""
        if self.class_maps is not None:
            return self.class_maps
        # With one level, the U-Net sees too little of an image to lay out a shape by itself.
        return USUAL_CLASS_MAPS if len(self.widths) == 1 and not self.class_channels else 0

    @property
    def references(self) -> tuple[str, ...]:
        """The user's code that the network needs."""
        return tuple(spec.use for spec in (self.backbone, self.objective) if spec)


class TextToImage(Settings):
    """What a checkpoint says of the text-to-image pipeline under it, whose weights it does not hold."""

    family: Literal[*FAMILIES]  # type: ignore[valid-type]
    location: str
    """The pipeline's folder, or its hub id and commit."""
    latent_step: PositiveInt
    ranks: dict[str, Annotated[int, Field(gt=0, le=4096)]]
    """The rank of the LoRA on each layer of the U-Net."""
    text_lora: dict[str, tuple[PositiveInt, PositiveInt]] = {}
    """The shape of each factor of a frozen LoRA on the text encoders."""


class Base(Settings):
    """The network and the schedule of a pretrained model, in diffusers' words."""

    revision: str | None = None
    unet: dict[str, JsonValue]
    process: dict[str, JsonValue]
    pipeline: TextToImage | None = None


class Network(Model):
    """What a checkpoint says of its network: the settings, and what a pretrained model has brought."""

    base: Base | None = None
