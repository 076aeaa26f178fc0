"""The class-conditional U-Net, and its checkpoint."""

import copy
from pathlib import Path

import torch
from diffusers import UNet2DModel
from torch import Tensor, nn
from torch.nn import functional

from diffreplay.checkpoints import load_checkpoint, save_checkpoint
from diffreplay.config.data import ImageShape
from diffreplay.config.learning import NOISE_LEVELS, Model
from diffreplay.models.cpu_layers import use_cpu_layers
from diffreplay.runtime.hardware import Hardware

KIND = "diffusion model"
# What the network's output means, in the words of diffusers' schedulers.
PROCESS = {"num_train_timesteps": NOISE_LEVELS, "beta_schedule": "squaredcos_cap_v2", "prediction_type": "v_prediction"}


class Denoiser(nn.Module):
    """Predicts the velocity of a noisy image, given its noise level and its class."""

    def __init__(self, settings: Model, shape: ImageShape) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape
        self.classes: dict[int, str] = {}
        """What it has been taught, in order of arrival."""
        self.guidable = False
        """Whether it has also been taught without classes, which guidance needs."""
        self.hardware = Hardware()
        self._graphed = False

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
    def no_class(self) -> int:
        """The label of an image whose class is withheld."""
        return self.settings.max_classes

    def place(self, hardware: Hardware, calls: int = 0) -> "Denoiser":
        """Move to the device, set up for about this many calls, each one's gradient taken before the next."""
        self.hardware = hardware
        self.to(hardware.device)
        on_cuda = hardware.device.type == "cuda"
        # On a CPU, channels-last slows GroupNorm by more than it speeds the convolutions.
        if on_cuda:
            self.unet.to(memory_format=torch.channels_last)
        elif hardware.device.type == "cpu":
            use_cpu_layers(self.unet, hardware.bf16)
        if calls and hardware.compiles(calls):
            self._graphed = on_cuda
            self.unet.compile(mode="reduce-overhead" if on_cuda else None, dynamic=False)
        return self

    def forward(self, noisy: Tensor, timesteps: Tensor, labels: Tensor) -> Tensor:
        """[batch, channels, side, side], [batch] and [batch] give [batch, channels, side, side] in fp32."""
        patches = functional.pixel_unshuffle(noisy, self.settings.patch_size)
        if self.class_channels is not None:
            planes = self.class_channels(labels)[:, :, None, None].expand(-1, -1, *patches.shape[2:])
            patches = torch.cat([patches, planes], dim=1)
        if self._graphed:
            torch.compiler.cudagraph_mark_step_begin()
        with torch.autocast(noisy.device.type, torch.bfloat16, enabled=self.hardware.bf16):
            velocity = self.unet(
                patches.contiguous(), timesteps, labels if self.class_channels is None else None
            ).sample
        # A copy, because a CUDA graph writes its next result into the same memory.
        return functional.pixel_shuffle(velocity.to(torch.float32, copy=True), self.settings.patch_size)


def frozen_copy(model: Denoiser) -> Denoiser:
    return copy.deepcopy(model).requires_grad_(False)


def save_denoiser(path: Path, model: Denoiser) -> None:
    description = {
        "model": model.settings.model_dump(),
        "shape": model.shape.model_dump(),
        "classes": list(model.classes.items()),
        "guidable": model.guidable,
        "process": PROCESS,
    }
    save_checkpoint(path, KIND, model.state_dict(), description)


def load_denoiser(path: Path) -> Denoiser:
    weights, description = load_checkpoint(path, KIND)
    model = Denoiser(Model(**description["model"]), ImageShape(**description["shape"]))
    model.load_state_dict(weights)
    model.classes, model.guidable = dict(description["classes"]), description["guidable"]
    return model
