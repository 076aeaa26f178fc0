"""A checkpoint as a diffusers pipeline, with a model card."""

import json
from pathlib import Path

import diffusers
import jinja2
import torch
from diffusers import DDIMScheduler
from safetensors import SafetensorError
from safetensors.torch import save_file

from diffreplay.config.learning import PROCESSES
from diffreplay.errors import DiffreplayError
from diffreplay.files import writing
from diffreplay.learners.diffusion.backbones import UNetDenoiser
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.learners.diffusion.sampling import SEED_STRIDE
from diffreplay.model_header import named_code
from diffreplay.pipeline.plan.start import Start
from diffreplay.report.embedding import plain_markdown
from diffreplay.training.state import load_denoiser


def export_model(checkpoint: Path, folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise DiffreplayError(f"{folder} already holds something. Name a new or empty folder.")
    start = Start(checkpoint)
    if own := named_code(start.description):
        raise DiffreplayError(
            f"{checkpoint} needs {', '.join(own)}, which diffusers' folders cannot hold. "
            "Use it through diffreplay sample or diffreplay.api.load."
        )
    model = load_denoiser(start.model)
    model.sampler = start.sampler
    with writing(folder):
        try:
            _write(model, folder)
        except SafetensorError as error:
            raise OSError(error) from error


def _write(model: Denoiser, folder: Path) -> None:
    model.network.save_pretrained(folder / "unet")  # type: ignore[operator]
    process = PROCESSES[model.settings.prediction]
    if model.settings.prediction == "flow":
        betas = 1 - model.shares.double() / torch.cat([torch.ones(1), model.shares[:-1]])
        process = process | {"trained_betas": betas.tolist()}
    DDIMScheduler(**process, timestep_spacing="trailing", clip_sample=True).save_pretrained(folder / "scheduler")
    if isinstance(model, UNetDenoiser) and model.class_channels is not None:
        save_file(model.class_channels.state_dict(), folder / "class_channels.safetensors")
    (folder / "pipeline.py").write_bytes(Path(__file__).with_name("pipeline.py.txt").read_bytes())
    (folder / "model_index.json").write_text(json.dumps(_model_index(model)), encoding="utf-8")
    (folder / "README.md").write_text(_model_card(model), encoding="utf-8")


def _class_planes(model: Denoiser) -> dict[str, object]:
    channels, maps = (model.class_channels, model.class_maps) if isinstance(model, UNetDenoiser) else (None, None)
    return {
        "class_channels": channels and channels.weight.tolist(),
        "class_maps": maps and {label: maps.weight[label].tolist() for label in (*model.classes, model.no_class)},
    }


def _model_index(model: Denoiser) -> dict[str, object]:
    details = {
        "labels": [[name, label] for label, name in model.classes.items()],
        "no_class": model.no_class if model.guidable else None,
        "shape": model.shape.dimensions,
        "patch_size": model.settings.patch_size if isinstance(model, UNetDenoiser) else 1,
        "sampler": model.sampler.model_dump(),
        **_class_planes(model),
        "seed_stride": SEED_STRIDE,
    }
    return {
        "_class_name": ["pipeline", "DiffreplayPipeline"],
        "_diffusers_version": diffusers.__version__,
        "unet": ["diffusers", type(model.network).__name__],
        "scheduler": ["diffusers", "DDIMScheduler"],
        "details": details,
    }


def _model_card(model: Denoiser) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["plain"] = plain_markdown
    parameters = sum(parameter.numel() for parameter in model.parameters())
    template = environment.get_template("model_card.md.jinja")
    return template.render(model=model, parameters=parameters)
