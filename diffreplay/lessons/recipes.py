"""The recipes: for each kind of pictures, the network, the size, the training and the strategy that suit it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from diffreplay import WORKFLOW_ROOT
from diffreplay.config.base import merged
from diffreplay.config.data import ImageShape, Rectangle
from diffreplay.config.network import Model
from diffreplay.config.reading import read_config_file
from diffreplay.data.downloads import folder_and_revision
from diffreplay.data.text_to_image import PipelineFiles, required_pipeline, text_to_image_pipeline
from diffreplay.lessons.looking import Look
from diffreplay.storage.model_folder import Recipe

DEFAULT_STRATEGY = "experts"
_PRESETS = {"photos": "photos", "latents": "clothing", "pretrained": "pretrained", "text_to_image": "text_to_image"}
_SECTIONS_OF_A_PRESET = (
    "model",
    "train",
    "sampler",
    "replay",
    "adapters",
    "experts",
    "distillation",
    "backprop",
    "ddpo",
)
# A network that sees a picture more often than this learns it by heart. Latents are few, so they are learned sooner.
MOST_VIEWS = 400
MOST_VIEWS_IN_LATENTS = 300
# Of a photograph with a shorter long side, an autoencoder would lose too much.
LEAST_IN_LATENTS = 96
# The long side at which photographs are learned in latents.
SIDE_ON_A_CPU = 128
SIDE_ON_A_GPU = 256
# On a CPU, the pretrained model learns from thousands of pictures in this time. In four minutes, it loses to a new one.
PRETRAINED_MINUTES_PER_CLASS = 60
# As many as a CPU takes in that time. The preset's own are too few for the model to learn to heed a class.
PRETRAINED_STEPS_ON_A_GPU = 1000
STEPS_PER_CLASS = 200


@dataclass(frozen=True)
class RecipePicker:
    """Picks a recipe for some pictures on some machine, and fits it to them."""

    look: Look
    has_gpu: bool
    minutes: float | None
    user_config: Mapping[str, Any]
    start_model: Mapping[str, Any] | None
    """The settings of the network that the lesson goes on from."""

    @property
    def network_is_free(self) -> bool:
        """Whether neither a checkpoint nor the user has shaped the network."""
        own_keys = self.user_config.get("model", {}).keys() - {"max_classes", "autoencoder"}
        return self.start_model is None and not own_keys

    @property
    def pipeline(self) -> PipelineFiles | None:
        """The text-to-image pipeline that the model is a LoRA on, if it is one."""
        if self.start_model is None:
            return text_to_image_pipeline(self.user_config.get("model", {}).get("pretrained"))
        described = self.start_model.get("base", {}).get("pipeline")
        return required_pipeline(described["location"]) if described else None

    def pick(self) -> tuple[Recipe, str]:
        """Choose the recipe of a first lesson, and give the reason for it."""
        model = self.start_model or self.user_config.get("model", {})
        if self.pipeline:
            return "text_to_image", f"{model['pretrained']} is a model of {self.pipeline.family.title}"
        if model.get("pretrained"):
            return "pretrained", f"the model starts from {model['pretrained']}"
        if model.get("autoencoder"):
            return "latents", f"the model learns in the latents of {model['autoencoder']}"
        if self._suits_latents():
            return "latents", "these look like photographs, and are large enough for an autoencoder"
        recipe, reason = self._pick_in_pixels()
        if self.start_model:
            reason += "; the network stays the checkpoint's"
        return recipe, reason

    def settings(self, recipe: Recipe, asked_size: int | Rectangle | None) -> dict[str, Any]:
        """Give the config that a recipe stands for. The user's own is laid over it."""
        look = self.look
        size = self._size(recipe)
        preset = preset_of(recipe)
        if not self.network_is_free:
            preset["model"] = {}
        elif recipe == "latents":
            preset["model"] |= self._network_for(ImageShape(size=asked_size or size), preset["model"])
        fitted = {
            "data": {"image_size": f"{size.width}x{size.height}", "channels": 3 if look.has_colour else 1},
            "model": {"max_classes": max(Model().max_classes, 2 * look.classes)},
            "train": {
                "steps": self._steps_per_class(recipe) * max(look.classes, 2),
                "max_views": MOST_VIEWS_IN_LATENTS if recipe == "latents" else MOST_VIEWS,
                "stop_at_copies": True,
            },
        }
        if self.pipeline:
            fitted = merged(
                fitted, {"data": {"channels": 3}, "train": {"learning_rate": self.pipeline.family.learning_rate}}
            )
        return merged(preset, fitted)

    def _suits_latents(self) -> bool:
        size = self.user_config["data"].get("image_size")
        long_side = max(ImageShape(size=size).dimensions[1:]) if size else self.look.usual_side(max)
        may_encode = self.network_is_free and "autoencoder" not in self.user_config.get("model", {})
        return may_encode and self.look.are_photographs and self.look.has_colour and long_side >= LEAST_IN_LATENTS

    def _pick_in_pixels(self) -> tuple[Recipe, str]:
        if not self.look.are_photographs:
            return "default", "these are shapes on a plain background"
        has_own_shape = "image_size" in self.user_config["data"] or "channels" in self.user_config["data"]
        if has_own_shape or not self.look.has_colour or not self.network_is_free:
            return "photos", "these look like photographs"
        needed = PRETRAINED_MINUTES_PER_CLASS * self.look.classes
        if not self.has_gpu and (self.minutes or 0) < needed:
            return "photos", f"these look like photographs, and a pretrained model needs a GPU or --minutes {needed}"
        name = preset_of("pretrained")["model"]["pretrained"]
        if not _can_be_downloaded(name):
            return "photos", f"these look like photographs, and {name} cannot be downloaded"
        means = "a GPU" if self.has_gpu else "time"
        return "pretrained", f"these look like photographs, and there is {means} for {name}"

    def _size(self, recipe: Recipe) -> Rectangle:
        if self.pipeline:
            return self.look.commonest_size(step=self.pipeline.size_step, area=self.pipeline.side**2)
        if recipe == "pretrained":
            return Rectangle(width=32, height=32)
        if recipe == "latents":
            of_the_pictures = max(int(self.look.usual_side(max)) // 32 * 32, LEAST_IN_LATENTS)
            longest = SIDE_ON_A_GPU if self.has_gpu else SIDE_ON_A_CPU
            return self.look.commonest_size(step=8, long_side=min(of_the_pictures, longest))
        side = 28 if recipe == "default" and self.look.usual_side(min) <= 28 else 32
        return self.look.commonest_size(step=4, area=side**2)

    def _network_for(self, shape: ImageShape, preset: Mapping[str, Any]) -> dict[str, Any]:
        """Fit the preset's network, which is for 128 pixels, to a size. It must still see the whole picture."""
        doublings = max(round(math.log2(max(shape.width, shape.height) / SIDE_ON_A_CPU)), 0)
        if not self.has_gpu:
            # Patches do the same at no cost in time.
            return {"patch_size": preset["patch_size"] * 2**doublings}
        further_levels = [preset["widths"][-1]] * doublings
        widths = [*preset["widths"], *further_levels]
        return {"widths": [2 * width for width in widths]}

    def _steps_per_class(self, recipe: Recipe) -> int:
        if recipe == "default":
            return 2 * STEPS_PER_CLASS if self.look.has_colour else STEPS_PER_CLASS
        if recipe == "pretrained" and self.has_gpu:
            return PRETRAINED_STEPS_ON_A_GPU
        # A preset's steps are for two classes.
        return int(preset_of(recipe)["train"]["steps"]) // 2


def preset_of(recipe: Recipe) -> dict[str, Any]:
    if recipe not in _PRESETS:
        return {}
    preset = read_config_file(WORKFLOW_ROOT / f"workflow/presets/{_PRESETS[recipe]}.yaml")
    return {section: preset[section] for section in _SECTIONS_OF_A_PRESET if section in preset}


def _can_be_downloaded(name: str) -> bool:
    # Imported here so that other lessons are planned without torch.
    from diffreplay.models.pretrained import network_folder

    try:
        folder_and_revision(name, network_folder)
    except OSError:
        return False
    return True
