"""The networks that a diffusion learner can have: diffusers' U-Net, or a user's own."""

from collections.abc import Iterator

import torch
from diffusers import UNet2DModel
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.config.data import ImageShape
from diffreplay.config.learning import Model
from diffreplay.errors import DiffreplayError
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.plugins import Plugin


def new_denoiser(settings: Model, shape: ImageShape) -> Denoiser:
    return (OwnDenoiser if settings.backbone else UNetDenoiser)(settings, shape)


class UNetDenoiser(Denoiser):
    """Works on patches. The class joins the timestep, or the image as more channels."""

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__(settings, shape)
        channels = shape.channels * settings.patch_size**2
        attention = [level < settings.attention_levels for level in reversed(range(len(settings.widths)))]
        embeddings = settings.max_classes + 1
        self.class_channels = nn.Embedding(embeddings, settings.class_channels) if settings.class_channels else None
        self.unet = UNet2DModel(
            sample_size=shape.size // settings.patch_size,
            in_channels=channels + settings.class_channels,
            out_channels=channels,
            block_out_channels=settings.widths,
            layers_per_block=settings.layers_per_block,
            norm_num_groups=settings.norm_groups,
            down_block_types=["AttnDownBlock2D" if attends else "DownBlock2D" for attends in attention],
            up_block_types=["AttnUpBlock2D" if attends else "UpBlock2D" for attends in reversed(attention)],
            add_attention=any(attention),
            num_class_embeds=None if settings.class_channels else embeddings,
        )

    @property
    def network(self) -> nn.Module:
        return self.unet

    def outer_layers(self) -> Iterator[nn.Module]:
        yield from (self.unet.conv_in, self.unet.conv_out)

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle(noisy, self.settings.patch_size)
        if self.class_channels is not None:
            planes = self.class_channels(labels)[:, :, None, None].expand(-1, -1, *patches.shape[2:])
            patches = torch.cat([patches, planes], dim=1)
        answer = self.unet(patches.contiguous(), timesteps, labels if self.class_channels is None else None).sample
        return functional.pixel_shuffle(answer, self.settings.patch_size)


class OwnDenoiser(Denoiser):
    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__(settings, shape)
        assert settings.backbone
        self._plugin = Plugin("backbone", settings.backbone.use, settings.backbone.options)
        labels = settings.max_classes + 1
        self.backbone = self._plugin.instance(nn.Module, channels=shape.channels, side=shape.size, labels=labels)

    @property
    def network(self) -> nn.Module:
        return self.backbone

    def outer_layers(self) -> Iterator[nn.Module]:
        """Taken to be the first and the last that it defines."""
        kinds = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.ConvTranspose1d | nn.ConvTranspose2d
        layers = [each for each in self.backbone.modules() if isinstance(each, kinds)]
        yield from layers[:1] + layers[-1:]

    def predict(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        with self._plugin.blamed():
            answer = self.backbone(noisy, timesteps, labels)
        if not isinstance(answer, Tensor) or answer.shape != noisy.shape:
            got = f"shape {list(answer.shape)}" if isinstance(answer, Tensor) else type(answer).__name__
            raise DiffreplayError(f"{self._plugin.title} returned {got}; it must be shape {list(noisy.shape)}.")
        return answer
