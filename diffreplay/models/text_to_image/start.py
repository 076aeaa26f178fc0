"""The model with which the first lesson on a text-to-image pipeline starts: it draws just what the pipeline does."""

from pathlib import Path
from typing import Any

import torch

from diffreplay.config.data import ImageShape
from diffreplay.config.network import NOISE_LEVELS, Base, Model, Network, Prediction, TextToImage
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.text_to_image import PipelineFiles
from diffreplay.models.text_to_image import skeleton
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.models.text_to_image.lora_files import Lora, in_diffusers_spelling, read_lora

_SCHEDULER_KEYS = (
    "beta_start",
    "beta_end",
    "beta_schedule",
    "trained_betas",
    "rescale_betas_zero_snr",
    "timestep_spacing",
    "steps_offset",
    "set_alpha_to_one",
    "prediction_type",
)
_PREDICTIONS: dict[str, Prediction] = {"epsilon": "noise", "v_prediction": "velocity", "sample": "clean"}


@torch.no_grad()
def text_to_image_denoiser(files: PipelineFiles, settings: Model, picture_shape: ImageShape) -> TextToImageDenoiser:
    """Fetch the pipeline, and put a LoRA on it: that of the file `settings.lora`, or one that changes nothing yet."""
    require_usable(files, picture_shape)
    for network in files.family.networks:
        files.fetch(network)
    given = read_lora(Path(settings.lora).expanduser(), files) if settings.lora else {}
    on_unet = {name.removeprefix("unet."): factors for name, factors in given.items() if name.startswith("unet.")}
    on_text = in_diffusers_spelling({name: given[name] for name in given if not name.startswith("unet.")})

    torch.manual_seed(0)
    model = TextToImageDenoiser(_network(files, settings, on_unet, on_text), latent_shape(files, picture_shape))
    layers = skeleton.lora_layers(model.unet)
    for name, factors in on_unet.items():
        skeleton.set_factors(layers[name], skeleton.OWN, *factors)
    for name, tensor in model.text_lora.items():
        tensor.copy_(on_text[name])
    return model.eval()


def latent_shape(files: PipelineFiles, pictures: ImageShape) -> ImageShape:
    step = files.latent_step
    return ImageShape.of(files.config_of("unet")["in_channels"], pictures.height // step, pictures.width // step)


def require_usable(files: PipelineFiles, picture_shape: ImageShape) -> None:
    """Refuse what the configs show to be no plain text-to-image model, before any weights are downloaded."""
    unet = files.config_of("unet")
    scheduler = files.config_of("scheduler")
    obstacles = {
        "also takes a picture, as for inpainting": unet["in_channels"] != unet["out_channels"],
        "takes conditions besides the text": unet.get("class_embed_type") or unet.get("time_cond_proj_dim"),
        "has no schedule of betas": not (scheduler.get("beta_schedule") or scheduler.get("trained_betas")),
        f"has not {NOISE_LEVELS} timesteps": scheduler.get("num_train_timesteps", NOISE_LEVELS) != NOISE_LEVELS,
        "predicts neither noise nor velocity": scheduler.get("prediction_type", "epsilon") not in _PREDICTIONS,
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise DiffreplayError(f"Cannot use the pretrained model {files.name}: it {obstacle}.")
    picture_shape.require_multiple_of(files.latent_step, files.name)


def _network(files: PipelineFiles, settings: Model, on_unet: Lora, on_text: dict[str, torch.Tensor]) -> Network:
    unet = files.config_of("unet")
    ranks = dict.fromkeys(skeleton.attention_layers(skeleton.empty_unet(unet)), settings.lora_rank)
    pipeline = TextToImage(
        family=files.class_name,
        location=files.location,
        latent_step=files.latent_step,
        ranks=ranks | {name: len(factors.down) for name, factors in on_unet.items()},
        text_lora={name: (tensor.size(0), tensor.size(1)) for name, tensor in on_text.items()},
    )
    scheduler = files.config_of("scheduler")
    process: dict[str, Any] = {key: scheduler[key] for key in _SCHEDULER_KEYS if key in scheduler}
    return Network(
        pretrained=settings.pretrained,
        max_classes=settings.max_classes,
        lora_rank=settings.lora_rank,
        prediction=_PREDICTIONS[process.get("prediction_type", "epsilon")],
        base=Base(revision=files.revision(), unet=unet, process=process, pipeline=pipeline),
    )
