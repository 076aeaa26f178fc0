"""What teaching a text-to-image pipeline will take on this machine, worked out from its configs alone."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from diffusers import AutoencoderKL
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from diffreplay.config.study import Study
from diffreplay.core.progress import duration
from diffreplay.data.text_to_image import PipelineFiles
from diffreplay.models.hardware import Hardware
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.models.text_to_image.memory import needs_checkpointing, training_bytes
from diffreplay.models.text_to_image.skeleton import empty_unet
from diffreplay.models.text_to_image.start import latent_shape, require_usable
from diffreplay.storage.model_folder import MOST_LOOKS, SAMPLES_SHOWN, VIEWS_BETWEEN_LOOKS

# Only the LoRA's weights need gradients, so the backward pass costs little more than the forward one.
PASSES_PER_TRAINING_IMAGE = 2.1
# A U-Net reaches about this share of the speed of a large matrix product.
SHARE_OF_PEAK = {"cpu": 0.5, "cuda": 0.15, "mps": 0.3}
SECONDS_OF_LOADING = 30
BYTES_OF_TORCH = 1.2e9
PROMPT_TOKENS = 77


class Needs(NamedTuple):
    memory_bytes: float
    download_bytes: float
    seconds: float
    hardware: Hardware
    checkpointing: bool

    def __str__(self) -> str:
        device = "CPU" if self.hardware.device.type == "cpu" else "GPU"
        precision = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}[self.hardware.base_dtype]
        means = f"{precision} with gradient checkpointing" if self.checkpointing else precision
        disk = "The base is on the disk already"
        if self.download_bytes:
            disk = f"Up to {self.download_bytes / 1e9:.1f} GB are still to be downloaded"
        return (
            f"On this {device}, in {means}, one lesson or task needs about {self.memory_bytes / 1e9:.1f} GB of memory "
            f"and roughly {duration(self.seconds)}. {disk}, and each LoRA takes a few MB."
        )


def needs_of(files: PipelineFiles, study: Study, pictures: int, classes: int, hardware: Hardware) -> Needs:
    """Estimate one lesson on so many pictures, with the scoring of its classes."""
    shape = study.data.shape
    require_usable(files, shape)
    latents = torch.empty(1, *latent_shape(files, shape).dimensions, device="meta")
    networks = _empty_networks(files)
    unet_weights = _weight_count(networks["unet"])
    batch_shape = (study.train.batch_size, *latents.shape[1:])
    checkpointing = needs_checkpointing(unet_weights, batch_shape, hardware)

    passes = (PASSES_PER_TRAINING_IMAGE + checkpointing) * study.train.steps * study.train.batch_size
    passes_per_sample = study.sampler.evaluations + _looks(study, pictures) * study.train.watching_sampler.evaluations
    passes += classes * TextToImageDenoiser.samples_scored * passes_per_sample
    vae: Any = networks["vae"]
    operations = passes * _operations(lambda: _run_unet(networks["unet"], latents))
    operations += pictures * _operations(lambda: vae.encode(latents.new_empty(1, 3, shape.height, shape.width)))
    operations += classes * SAMPLES_SHOWN * _operations(lambda: vae.decode(latents))
    lacking = [network for name, network in networks.items() if not files.has_weights(name)]
    return Needs(
        memory_bytes=BYTES_OF_TORCH + training_bytes(unet_weights, batch_shape, hardware, checkpointing),
        download_bytes=torch.float32.itemsize * sum(map(_weight_count, lacking)),
        seconds=SECONDS_OF_LOADING
        + operations / (SHARE_OF_PEAK[hardware.device.type] * _peak_operations_per_second(hardware)),
        hardware=hardware,
        checkpointing=checkpointing,
    )


def _looks(study: Study, pictures: int) -> int:
    """Count how often the training draws samples to look for copies."""
    if not study.train.stop_at_copies:
        return 0
    views = study.train.steps * study.train.batch_size / pictures
    return min(math.ceil(views / VIEWS_BETWEEN_LOOKS), MOST_LOOKS)


def _empty_networks(files: PipelineFiles) -> dict[str, nn.Module]:
    import transformers

    networks = {"unet": empty_unet(files.config_of("unet"))}
    with torch.device("meta"):
        networks["vae"] = AutoencoderKL.from_config(files.config_of("vae"))
        for name, class_name in files.family.text_encoders.items():
            networks[name] = getattr(transformers, class_name)(transformers.CLIPTextConfig(**files.config_of(name)))
    return networks


def _run_unet(unet: Any, latents: torch.Tensor) -> object:
    config = unet.config
    conditions = None
    if config.addition_embed_type:
        pooled_width = config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim
        conditions = {"text_embeds": latents.new_empty(1, pooled_width), "time_ids": latents.new_empty(1, 6)}
    text = latents.new_empty(1, PROMPT_TOKENS, config.cross_attention_dim)
    return unet(latents, latents.new_empty(1), text, added_cond_kwargs=conditions)


def _weight_count(network: nn.Module) -> int:
    return sum(weights.numel() for weights in network.parameters())


@torch.no_grad()
def _operations(work: Callable[[], object]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def _peak_operations_per_second(hardware: Hardware) -> float:
    side = 1024 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=hardware.device, dtype=hardware.base_dtype)
    timings = []
    for _ in range(3):
        started = time.perf_counter()
        # Reading a value waits for the device.
        (matrix @ matrix)[0, 0].item()
        timings.append(time.perf_counter() - started)
    return 2 * side**3 / min(timings)
