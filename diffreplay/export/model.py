"""A checkpoint as diffusers' model and scheduler folders, with a model card."""

import re
from pathlib import Path

import jinja2
from diffusers import DDIMScheduler
from safetensors.torch import save_file

from diffreplay.checkpoints import named_code
from diffreplay.config.learning import Sampler
from diffreplay.errors import DiffreplayError
from diffreplay.learners.diffusion.backbones import UNetDenoiser
from diffreplay.learners.diffusion.denoiser import Denoiser
from diffreplay.learners.diffusion.objective import PROCESS
from diffreplay.learners.diffusion.sampling import SEED_STRIDE
from diffreplay.pipeline.plan.start import Start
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
    assert isinstance(model, UNetDenoiser)
    model.unet.save_pretrained(folder / "unet")
    DDIMScheduler(**PROCESS, timestep_spacing="trailing", clip_sample=True).save_pretrained(folder / "scheduler")
    if model.class_channels is not None:
        save_file(model.class_channels.state_dict(), folder / "class_channels.safetensors")
    (folder / "README.md").write_text(_model_card(model), encoding="utf-8")


def _model_card(model: Denoiser) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["plain"] = lambda name: re.sub(r"([\\`*_\[\]<>|&$~!#])", r"\\\1", " ".join(name.split()))
    parameters = sum(parameter.numel() for parameter in model.parameters())
    template = environment.get_template("model_card.md.jinja")
    return template.render(model=model, sampler=Sampler(), parameters=parameters, stride=SEED_STRIDE)
