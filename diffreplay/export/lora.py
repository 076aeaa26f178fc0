"""A model on a text-to-image pipeline, as the LoRA files that other tools read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import save_file

from diffreplay.config.families import FAMILIES
from diffreplay.export.cards import render_card
from diffreplay.models.text_to_image.denoiser import TextToImageDenoiser
from diffreplay.models.text_to_image.lora_files import (
    Factors,
    from_diffusers_spelling,
    in_diffusers_spelling,
    in_kohya_spelling,
)
from diffreplay.models.text_to_image.skeleton import joined_factors, lora_layers

DIFFUSERS_FILE = "pytorch_lora_weights.safetensors"
KOHYA_FILE = "kohya.safetensors"


def write_loras(model: TextToImageDenoiser, folder: Path, warnings: list[str]) -> None:
    """Write the one LoRA that holds every class, or else a subfolder for each expert, and a card."""
    experts = model.experts.members
    labels_by_subfolder = {}
    if len(experts) <= 1:
        _write_lora(model, folder)
        labels_by_subfolder["."] = list(model.classes)
    else:
        for expert in experts:
            subfolder = f"expert-{expert.task}"
            network = model.network_of(expert)
            assert isinstance(network, TextToImageDenoiser)
            _write_lora(network, folder / subfolder)
            labels_by_subfolder[subfolder] = list(expert.pictures)
    (folder / "README.md").write_text(_card(model, labels_by_subfolder, warnings), encoding="utf-8")


def _write_lora(model: TextToImageDenoiser, folder: Path) -> None:
    lora = {f"unet.{name}": Factors(*joined_factors(layer)) for name, layer in lora_layers(model.unet).items()}
    lora |= from_diffusers_spelling(model.text_lora)
    has_two_text_encoders = len(FAMILIES[model.pipeline.family].text_encoders) > 1
    folder.mkdir(exist_ok=True)
    save_file(in_diffusers_spelling(lora), folder / DIFFUSERS_FILE, {"format": "pt"})
    save_file(in_kohya_spelling(lora, has_two_text_encoders), folder / KOHYA_FILE, {"format": "pt"})


def _card(model: TextToImageDenoiser, labels_by_subfolder: Mapping[str, Any], warnings: list[str]) -> str:
    location = model.pipeline.location
    # A card is shared, and a folder's path may name its owner.
    repository, _, revision = ("FOLDER_OF_THE_BASE" if Path(location).is_absolute() else location).partition("@")
    return render_card(
        "lora_card.md.jinja",
        model=model,
        family=FAMILIES[model.pipeline.family].title,
        repository=repository,
        revision=revision,
        labels_by_subfolder=labels_by_subfolder,
        warnings=warnings,
    )
