"""What a diffusers pipeline's model_index.json says of how diffreplay can use that pipeline."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from diffreplay.config.families import FAMILIES

WHAT_WILL_DO = "Only Stable Diffusion 1.x, 2.x or XL will do, or one U-Net on pixels."


def obstacle_to_pretraining(index: Mapping[str, Any]) -> str | None:
    """Say why the pipeline with this index cannot be `model.pretrained`, if the index shows it."""
    classes = _component_classes(index)
    others = sorted(classes.keys() - {"unet", "scheduler"})
    is_export = "details" in index
    if others and is_export:
        return "it draws the latents of an autoencoder"
    if others:
        return f"it is a {index.get('_class_name')}, with {', '.join(others)}"
    if classes.get("unet", "UNet2DModel") != "UNet2DModel":
        return f"its network is a {classes['unet']}"
    if is_export and index["details"].get("parts"):
        return "it has a part for each task"
    return None


def _component_classes(index: Mapping[str, Any]) -> dict[str, str]:
    """Name the class of each component. The index lists one as [library, class], and an absent one as nulls."""
    public = {name: value for name, value in index.items() if not name.startswith("_")}
    return {name: value[-1] for name, value in public.items() if isinstance(value, list) and all(value)}


def advice_for_pipeline(folder: Path) -> str:
    """Say what can be done with a diffusers pipeline that was given in place of a model of diffreplay."""
    advice = f"{folder} is an export or another diffusers pipeline. Give the model that it came from."
    try:
        index = dict(json.loads((folder / "model_index.json").read_bytes()))
    except (ValueError, TypeError):
        return advice
    if str(index.get("_class_name")) in FAMILIES:
        return f"{folder} is a text-to-image pipeline. To teach it, give it to --pretrained, or as model.pretrained."
    obstacle = obstacle_to_pretraining(index)
    if obstacle:
        return f"{advice} Nor can a new model start from its weights, as {obstacle}."
    config = f"model: {{pretrained: {json.dumps(str(folder), ensure_ascii=False)}}}"
    details = index.get("details")
    if details:
        height, width = details["canvas"]
        config += f", data: {{image_size: {width}x{height}, channels: {details['shape'][0]}}}"
    return f"{advice} Or start a new model, without its classes, from its weights by this config: {{{config}}}"
