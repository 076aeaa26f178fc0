"""Two lessons on Stable Diffusion 1.5, and their export in the stock pipeline. The last line of output is JSON.

If the published weights cannot be had, random ones of the same size stand in for them. Linux only.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import DDIMScheduler, DiffusionPipeline

from benchmarks.lesson_memory import cost_of_lesson
from benchmarks.random_pipelines import write_full_size, write_made_up_class
from diffreplay import api
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.text_to_image import text_to_image_pipeline
from diffreplay.export.model import export_model
from diffreplay.lessons.recipes import preset_of
from diffreplay.storage.model_folder import FEATURES

PICTURES = 10
# In half precision, two ways of working out the same picture differ by a few grey levels on average.
MOST_MEAN_DIFFERENCE = 6


def published_or_random(folder: Path) -> str:
    name = preset_of("text_to_image")["model"]["pretrained"]
    try:
        text_to_image_pipeline(name)
    except DiffreplayError:
        write_full_size(folder)
        return str(folder)
    return str(name)


def give_lesson(name: str, side: int, out: Path, *arguments: str | Path) -> dict[str, float]:
    write_made_up_class(out / "pictures" / name / name, PICTURES, side, seed=len(name))
    options: list[str | Path] = ["--out", out / name, "--configfile", out / "config.yaml", "--allow-copies"]
    cost = cost_of_lesson(out / "pictures" / name, *options, *arguments)
    files = [path for path in (out / name).iterdir() if path.name != FEATURES]
    return cost._asdict() | {"folder_mb_without_the_judge": sum(path.stat().st_size for path in files) / 1e6}


def difference_from_stock(base: str, model: api.Model, export: Path, side: int) -> float:
    """Draw the first class here and by the stock pipeline with the exported LoRA, and give their mean difference."""
    module: Any = model.module
    ours = model.sample(1, classes=[model.classes[0]]).pixels[0]
    stock = DiffusionPipeline.from_pretrained(base, dtype=module.hardware.base_dtype, safety_checker=None)
    stock.scheduler = DDIMScheduler.from_config(stock.scheduler.config, clip_sample=False)
    stock.load_lora_weights(export, weight_name="pytorch_lora_weights.safetensors")
    # The first sample of label 0 has the seed 0.
    noise = torch.randn(1, *module.shape.dimensions, generator=torch.Generator().manual_seed(0))
    sampler = {"num_inference_steps": module.sampler.steps, "guidance_scale": module.sampler.guidance}
    latents = noise.to(module.device, module.hardware.base_dtype)
    picture = stock.to(module.device)(module.prompts[0], side, side, latents=latents, **sampler).images[0]
    return float(np.abs(np.asarray(picture, float).transpose(2, 0, 1) - ours).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--sampler-steps", type=int, default=25)
    arguments = parser.parse_args()
    out = arguments.out
    side = arguments.side
    base = published_or_random(out / "base")
    # The small judge needs no download.
    config = {
        "train": {"steps": arguments.steps},
        "sampler": {"steps": arguments.sampler_steps},
        "judge": {"network": "small"},
    }
    (out / "config.yaml").write_text(json.dumps(config))

    figures: dict[str, Any] = {"published_weights": not Path(base).exists(), **vars(arguments), "out": None}
    figures["first"] = give_lesson("discs", side, out, "--pretrained", base, "--size", str(side))
    figures["second"] = give_lesson("bubbles", side, out, "--from", out / "discs")
    figures["drift_of_the_first"] = api.Lesson(out / "bubbles").classes["discs"]["drift"]
    export_model(out / "bubbles", out / "export")
    difference = difference_from_stock(base, api.load(out / "bubbles"), out / "export/expert-1", side)
    print(json.dumps(figures | {"mean_difference_from_stock": difference}))
    if figures["drift_of_the_first"] or difference > MOST_MEAN_DIFFERENCE:
        raise SystemExit("The first class has changed, or the stock pipeline draws another picture.")


if __name__ == "__main__":
    main()
