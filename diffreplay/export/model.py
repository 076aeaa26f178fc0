"""A checkpoint as a diffusers pipeline or as LoRA files, with a model card."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import DDIMScheduler
from safetensors import SafetensorError
from safetensors.torch import save_file

from diffreplay.config.network import NOISE_LEVELS, PROCESSES
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import atomic_folder, follow_umask, require_empty_folder
from diffreplay.export.cards import render_card
from diffreplay.export.lora import write_loras
from diffreplay.export.networks import class_planes, write_networks
from diffreplay.models.denoiser import Denoiser
from diffreplay.models.learner import SEED_STRIDE
from diffreplay.models.networks import PretrainedDenoiser, UNetDenoiser
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.storage.header import named_code
from diffreplay.storage.model_folder import DRAWS_COPIES
from diffreplay.storage.start import Start
from diffreplay.training.checkpoints import load_denoiser

_HERE = Path(__file__).parent


def export_model(checkpoint: Path, folder: Path) -> None:
    require_empty_folder(folder)
    start = Start(checkpoint)
    users_code = named_code(start.description)
    if users_code:
        raise DiffreplayError(
            f"{checkpoint} needs {', '.join(users_code)}, which diffusers' folders cannot hold. "
            "Use it through diffreplay sample or diffreplay.api.load."
        )
    model = load_denoiser(start.model)
    model.sampler = start.sampler
    warnings = [DRAWS_COPIES.format(name) for name in start.copied]
    with atomic_folder(folder) as partial:
        try:
            if isinstance(model, TextToImageDenoiser):
                write_loras(model, partial, warnings)
            else:
                _write_pipeline(model, partial, warnings)
        except SafetensorError as error:
            raise OSError(error) from error
        for weights in partial.rglob("*.safetensors"):
            follow_umask(weights)


def _write_pipeline(model: Denoiser, folder: Path, warnings: list[str]) -> None:
    _scheduler_of(model).save_pretrained(folder / "scheduler")
    unet, parts = write_networks(model, folder)
    if isinstance(unet, UNetDenoiser) and unet.class_channels is not None:
        save_file(unet.class_channels.state_dict(), folder / "class_channels.safetensors")
    index = {
        "_class_name": ["pipeline", "DiffreplayPipeline"],
        "_diffusers_version": diffusers.__version__,
        "unet": ["diffusers", type(unet.network).__name__],
        "scheduler": ["diffusers", "DDIMScheduler"],
        "vae": model.codec.export(folder / "vae"),
        # From the hub, diffusers fetches only the folders that are named here. The pipeline loads this one itself.
        "parts": [None, None],
        "details": _details(model) | class_planes(unet, list(model.classes)) | {"parts": parts},
    }
    (folder / "model_index.json").write_text(json.dumps(index), encoding="utf-8")
    (folder / "README.md").write_text(_model_card(model, parts, warnings), encoding="utf-8")
    shutil.copyfile(_HERE / "pipeline.py.txt", folder / "pipeline.py")


def _scheduler_of(model: Denoiser) -> DDIMScheduler:
    process: dict[str, Any] = dict(PROCESSES[model.settings.prediction])
    # diffusers has no name for these schedules.
    if model.settings.prediction == "flow" or model.settings.pretrained:
        earlier_alpha_bar = torch.cat([torch.ones(1), model.alpha_bar[:-1]])
        process["trained_betas"] = (1 - model.alpha_bar.double() / earlier_alpha_bar).tolist()
    return DDIMScheduler(**process, timestep_spacing="trailing", clip_sample=True, clip_sample_range=model.codec.limit)


def _details(model: Denoiser) -> dict[str, object]:
    """Give what the pipeline must know, and no component of diffusers has room for."""
    return {
        "labels": [[name, label] for label, name in model.classes.items()],
        "pictures": list(model.pictures.items()),
        "no_class": model.no_class if model.guidable else None,
        "shape": model.shape.dimensions,
        "canvas": model.canvas,
        "is_grey": model.codec.picture_shape(model.shape).channels == 1,
        "patch_size": model.settings.patch_size if isinstance(model, UNetDenoiser) else 1,
        "levels": model.levels if isinstance(model, PretrainedDenoiser) else NOISE_LEVELS,
        "sampler": model.sampler.model_dump(),
        "seed_stride": SEED_STRIDE,
    }


def _model_card(model: Denoiser, parts: Mapping[str, Mapping[str, Any]], warnings: list[str]) -> str:
    return render_card(
        "model_card.md.jinja",
        model=model,
        shape=model.codec.picture_shape(model.shape),
        parameters=sum(weights.numel() for weights in model.parameters()),
        experts=len(parts),
        needs_peft=any(part["kind"] == "adapter" for part in parts.values()),
        warnings=warnings,
    )
