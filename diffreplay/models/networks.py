"""The networks that a diffusion learner can have: diffusers' U-Net or transformer, a published one, or a user's own."""

import math
from collections.abc import Iterator

import torch
from diffusers import DDPMScheduler, UNet2DModel
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.config.network import HEAD_SIZE, NOISE_LEVELS, Model, Network
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.plugins import Plugin
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser


def new_denoiser(settings: Model, shape: ImageShape) -> Denoiser:
    """Build the network that the settings ask for, with random weights."""
    if isinstance(settings, Network) and settings.base and settings.base.pipeline:
        return TextToImageDenoiser(settings, shape)
    if isinstance(settings, Network) and settings.base:
        return PretrainedDenoiser(settings, shape)
    if settings.backbone:
        return OwnDenoiser(settings, shape)
    if settings.transformer:
        return TransformerDenoiser(settings, shape)
    return UNetDenoiser(settings, shape)


def _rounded_up(side: int, multiple: int) -> int:
    return math.ceil(side / multiple) * multiple


def _on_canvas(images: Tensor, canvas: tuple[int, int]) -> Tensor:
    """Add zeros below and to the right, up to a size that the network takes. No loss sees its answer there."""
    below = canvas[0] - images.shape[2]
    right = canvas[1] - images.shape[3]
    return functional.pad(images, (0, right, 0, below)) if below or right else images


def _cut_to(images: Tensor, answer: Tensor) -> Tensor:
    """Cut off the canvas's margin, and any further channels: those are a learned variance, which no sampler uses."""
    _, channels, height, width = images.shape
    return answer[:, :channels, :height, :width]


class UNetDenoiser(Denoiser):
    """A U-Net on patches.

    The class is added to the timestep's embedding, or given as further channels. Class maps come on top of the first.
    """

    reads_mirroring = True

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__(settings, shape)
        multiple = settings.patch_size * 2 ** (len(settings.widths) - 1)
        self.canvas = _rounded_up(shape.height, multiple), _rounded_up(shape.width, multiple)
        self._grid = ImageShape.of(1, *(side // settings.patch_size for side in self.canvas))

        label_count = settings.max_classes + 1
        self.class_channels = nn.Embedding(label_count, settings.class_channels) if settings.class_channels else None
        values_in_maps = settings.maps * math.prod(self._grid.dimensions)
        self.class_maps = nn.Embedding(label_count, values_in_maps) if values_in_maps else None
        if self.class_maps is not None:
            nn.init.zeros_(self.class_maps.weight)
        self.unet = self._new_unet(class_embeddings=None if settings.class_channels else label_count)

    def _new_unet(self, class_embeddings: int | None) -> UNet2DModel:
        settings = self.settings
        channels = self.shape.channels * settings.patch_size**2
        levels = len(settings.widths)
        has_attention = [level >= levels - settings.attention_levels for level in range(levels)]
        for_maps = {"mid_block_type": None, "resnet_time_scale_shift": "scale_shift"} if settings.maps else {}
        return UNet2DModel(
            sample_size=self._grid.sides,
            in_channels=channels + settings.class_channels + settings.maps,
            out_channels=channels,
            block_out_channels=settings.widths,
            layers_per_block=settings.layers_per_block,
            norm_num_groups=settings.norm_groups,
            down_block_types=["AttnDownBlock2D" if attends else "DownBlock2D" for attends in has_attention],
            up_block_types=["AttnUpBlock2D" if attends else "UpBlock2D" for attends in reversed(has_attention)],
            add_attention=any(has_attention),
            num_class_embeds=class_embeddings,
            **for_maps,
        )

    @property
    def network(self) -> nn.Module:
        return self.unet

    def outer_layers(self) -> Iterator[nn.Module]:
        yield from (self.unet.conv_in, self.unet.conv_out)

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle(_on_canvas(noisy, self.canvas), self.settings.patch_size)
        grid = patches.shape[2:]
        if self.class_channels is not None:
            planes = self.class_channels(labels)[:, :, None, None].expand(-1, -1, *grid)
            patches = torch.cat([patches, planes], dim=1)
        if self.class_maps is not None:
            maps = self.class_maps(labels).unflatten(1, (-1, *grid))
            # A timestep below 0 marks a mirrored image, whose class's layout is mirrored too.
            is_upright = timesteps.view(-1, 1, 1, 1) >= 0
            patches = torch.cat([patches, torch.where(is_upright, maps, maps.flip(3))], dim=1)
        embedded_labels = labels if self.class_channels is None else None
        answer = self.unet(patches.contiguous(), timesteps, embedded_labels).sample
        return _cut_to(noisy, functional.pixel_shuffle(answer, self.settings.patch_size))


class PretrainedDenoiser(UNetDenoiser):
    """A published U-Net under its own schedule, whose timesteps are spread over our 1,000."""

    reads_mirroring = False

    def __init__(self, settings: Network, shape: ImageShape) -> None:
        assert settings.base
        self._published = settings.base
        super().__init__(settings, shape)
        alpha_bars = DDPMScheduler(**self._published.process).alphas_cumprod
        self.levels = len(alpha_bars)
        # A schedule may end at no signal at all, whose logarithm the sampler takes.
        self.alpha_bar = alpha_bars[self._published_timesteps(torch.arange(NOISE_LEVELS))].clamp(min=1e-12)

    def _new_unet(self, class_embeddings: int | None) -> UNet2DModel:
        conditioning = {"class_embed_type": None, "num_class_embeds": class_embeddings}
        return UNet2DModel.from_config(self._published.unet | conditioning)

    def _published_timesteps(self, timesteps: Tensor) -> Tensor:
        return ((timesteps + 1) * self.levels - 1) // NOISE_LEVELS

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        return super().predict(noisy, self._published_timesteps(timesteps), labels)


class TransformerDenoiser(Denoiser):
    """A diffusion transformer, or DiT (Peebles and Xie 2023)."""

    reads_mirroring = True

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        from diffusers import DiTTransformer2DModel

        super().__init__(settings, shape)
        assert settings.transformer
        # diffusers' DiT takes only squares.
        side = _rounded_up(max(shape.height, shape.width), settings.patch_size)
        self.canvas = side, side
        self.transformer = DiTTransformer2DModel(
            num_attention_heads=settings.transformer.width // HEAD_SIZE,
            attention_head_dim=HEAD_SIZE,
            num_layers=settings.transformer.layers,
            in_channels=shape.channels,
            sample_size=side,
            patch_size=settings.patch_size,
            num_embeds_ada_norm=settings.max_classes,
        )
        modulations = [block.norm1 for block in self.transformer.transformer_blocks]
        # The paper starts each block as the identity. diffusers, which is made for loading it, does not.
        gates = [modulation.linear for modulation in modulations]
        for layer in [*gates, self.transformer.proj_out_1, self.transformer.proj_out_2]:
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        # Each block would withhold classes by itself, at random. That is train.label_dropout's job.
        for modulation in modulations:
            modulation.emb.class_embedder.dropout_prob = 0

    @property
    def network(self) -> nn.Module:
        return self.transformer

    def outer_layers(self) -> Iterator[nn.Module]:
        yield from (self.transformer.pos_embed, self.transformer.proj_out_2)

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        answer = self.transformer(_on_canvas(noisy, self.canvas), timesteps.expand(len(noisy)), labels).sample
        return _cut_to(noisy, answer)


class OwnDenoiser(Denoiser):
    """A user's own backbone."""

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__(settings, shape)
        assert settings.backbone
        self._plugin = Plugin("backbone", settings.backbone.use, settings.backbone.options)
        labels = settings.max_classes + 1
        self.backbone = self._plugin.instance(nn.Module, channels=shape.channels, side=shape.sides, labels=labels)

    @property
    def network(self) -> nn.Module:
        return self.backbone

    def outer_layers(self) -> Iterator[nn.Module]:
        """Take them to be the first and the last layer that the backbone defines."""
        kinds = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.ConvTranspose1d | nn.ConvTranspose2d
        layers = [layer for layer in self.backbone.modules() if isinstance(layer, kinds)]
        yield from layers[:1] + layers[-1:]

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        with self._plugin.blamed():
            answer = self.backbone(noisy, timesteps, labels)
        if not isinstance(answer, Tensor) or answer.shape != noisy.shape:
            got = f"shape {list(answer.shape)}" if isinstance(answer, Tensor) else type(answer).__name__
            raise DiffreplayError(f"{self._plugin.title} returned {got}; it must be shape {list(noisy.shape)}.")
        return answer
