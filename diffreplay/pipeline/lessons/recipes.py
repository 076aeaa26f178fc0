"""Which preset a lesson learns by: from its pictures, the hardware and its time."""

import statistics
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from diffreplay.config.base import read_config_file
from diffreplay.config.data import ImageShape, Limits, Source
from diffreplay.data.decoding import DECODING_ERRORS, decode, open_picture
from diffreplay.data.sources.catalogue import open_source
from diffreplay.fingerprint import WORKFLOW_ROOT
from diffreplay.lesson_folder import Recipe
from diffreplay.pipeline.gpus import visible_gpus

LOOKS_PER_CLASS = 20
# JPEG leaves a trace of colour in a grey picture.
GREY_TOLERANCE = 8
# Digits, icons and products have a background in which a pixel equals its neighbour. Photographs have next to none.
MOST_PLAIN_IN_A_PHOTOGRAPH = 0.25
# On a CPU, the pretrained model learns from some thousands of pictures in this time. In four, it loses to a new one.
PRETRAINED_MINUTES_PER_CLASS = 60
# As many as a CPU takes in that time. The preset's own are too few for the model to learn to heed a class.
PRETRAINED_STEPS_ON_A_GPU = 1000
STEPS_PER_CLASS = 200


class Look(NamedTuple):
    """At the first few pictures of each class."""

    classes: int
    side: float
    """The usual shorter one."""
    has_colour: bool
    are_photographs: bool


def look_at(source: Source) -> Look:
    reader, sides, plain, has_colour = open_source(source), [], [], False
    for key in reader.classes().values():
        for entry in islice(reader.entries([key]), LOOKS_PER_CLASS):
            # The check of the data names what is damaged or too large.
            with suppress(*DECODING_ERRORS), open_picture(entry) as picture:
                sides.append(min(picture.size))
                if picture.width * picture.height <= Limits().max_pixels:
                    shape = ImageShape(channels=3, size=max(min(sides[-1], 32), 2))
                    pixels = decode(entry, shape, source.model_copy(update={"fit": "crop"}))
                    has_colour |= bool((pixels.max(0) - pixels.min(0)).max() > GREY_TOLERANCE)
                    plain.append((pixels[..., 1:] == pixels[..., :-1]).all(0).mean())
    are_photographs = bool(statistics.median(plain or [1]) < MOST_PLAIN_IN_A_PHOTOGRAPH)
    return Look(len(reader.classes()), statistics.median(sides or [0]), has_colour, are_photographs)


def pick_recipe(look: Look, minutes: float | None, may_be_pretrained: bool) -> tuple[Recipe, str]:
    """With the reason."""
    if not look.are_photographs:
        return "default", "these are shapes on a plain background"
    if not (look.has_colour and may_be_pretrained):
        return "photos", "these look like photographs"
    if not (visible_gpus() or (minutes or 0) >= PRETRAINED_MINUTES_PER_CLASS * look.classes):
        needed = PRETRAINED_MINUTES_PER_CLASS * look.classes
        return "photos", f"these look like photographs, and a pretrained model needs a GPU or --minutes {needed}"
    from diffreplay.diffusion.pretrained import folder_and_revision

    try:
        folder_and_revision(name := settings_of("pretrained")["model"]["pretrained"])
    except OSError:
        return "photos", f"these look like photographs, and {name} cannot be downloaded"
    return "pretrained", f"these look like photographs, and there is {'a GPU' if visible_gpus() else 'time'} for {name}"


def steps_per_class(recipe: Recipe, has_colour: bool) -> int:
    if recipe == "default":
        return STEPS_PER_CLASS * (2 if has_colour else 1)
    if recipe == "pretrained" and visible_gpus():
        return PRETRAINED_STEPS_ON_A_GPU
    return int(settings_of(recipe)["train"]["steps"]) // 2


def settings_of(recipe: Recipe) -> dict[str, Any]:
    """`train.steps` are those for two classes."""
    preset = {} if recipe == "default" else read_config_file(WORKFLOW_ROOT / f"workflow/presets/{recipe}.yaml")
    return {key: preset[key] for key in ("model", "train", "sampler", "replay", "adapters") if key in preset}
