"""A lesson's settings: from the user's config, then the model that it continues, then the pictures."""

import logging
import os
import statistics
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from diffreplay.config.base import merged
from diffreplay.config.data import Data, ImageShape, Source
from diffreplay.config.learning import Model
from diffreplay.config.loading import load_study, validate
from diffreplay.config.study import Study
from diffreplay.data.decoding import DECODING_ERRORS, decode, open_picture
from diffreplay.data.sources.catalogue import open_source, source_at
from diffreplay.errors import DiffreplayError
from diffreplay.lesson_folder import Manifest
from diffreplay.pipeline.plan.start import Start

DEFAULT_STRATEGY = "faithful_replay"
LEAST_STEPS, STEPS_PER_CLASS = 400, 200
# More threads than this gain little on so small a network.
MOST_THREADS = 8
LOOKS_PER_CLASS = 20
# JPEG leaves a trace of colour in a grey picture.
GREY_TOLERANCE = 8
_OF_A_STUDY = ("run", "strategies", "seeds_by_strategy", "sweeps", "start_from")
_OF_ITS_TASKS = ("source", "path", "classes_per_task", "class_order", "tasks", "sequence", "split")

logger = logging.getLogger(__name__)


def lesson_study(
    pictures: Path, start: Start | None, earlier: Manifest | None, strategy: str | None, config: Mapping[str, Any]
) -> Study:
    """The lesson as a study of one task, one strategy and one seed."""
    validate(Study, {key: value for key, value in config.items() if key == "data" and not isinstance(value, Mapping)})
    own = {key: value for key, value in config.items() if key not in _OF_A_STUDY}
    own["data"] = {key: value for key, value in config.get("data", {}).items() if key not in _OF_ITS_TASKS}
    data = validate(Data, own["data"] | source_at(pictures))
    source = Source(**data.model_dump(include=set(Source.model_fields)))
    classes, (side, has_colour) = len(open_source(source).classes()), _look_at(source)

    chosen: dict[str, Any] = {
        "data": {"image_size": 28 if side <= 28 else 32, "channels": 3 if has_colour else 1},
        "model": {"max_classes": max(Model().max_classes, 2 * classes)},
        "train": {"steps": max(LEAST_STEPS, STEPS_PER_CLASS * classes) * (2 if has_colour else 1)},
        "compute": {"threads": min(_cores(), MOST_THREADS)},
    }
    fixed = {
        "strategies": [strategy or (earlier.strategy if earlier else DEFAULT_STRATEGY)],
        "start_from": str(start.given) if start else None,
        "data": {"source": data.source, "path": data.path, "classes_per_task": max(classes, 1)},
        # There is no future for a reward model to see, and it must not forget the past.
        "protocol": {"leak_free": True},
    }
    study = load_study(merged(merged(merged(chosen, _inherited(start, earlier)), own), fixed))
    _check_strategy(study)
    if has_colour and study.data.shape.channels == 1:
        logger.warning("Warning: the model is grey, so these pictures are learned without their colour.")
    return study.model_copy(update={"seeds": study.seeds[:1]})


def _inherited(start: Start | None, earlier: Manifest | None) -> dict[str, Any]:
    """Nothing that names code is taken over: that runs only if the user's config names it again."""
    if start is None:
        return {}
    saved = start.description
    inherited = {
        "model": {key: value for key, value in saved["model"].items() if key not in ("backbone", "objective")},
        "data": {"image_size": saved["shape"]["size"], "channels": saved["shape"]["channels"]},
    }
    if earlier:
        inherited |= {key: earlier.config[key] for key in ("seeds", "sampler")}
        inherited["train"] = {"label_dropout": earlier.config["train"]["label_dropout"]}
    return inherited


def _check_strategy(study: Study) -> None:
    name = study.strategies[0]
    parts = study.strategy(name)
    reasons = {
        "learns from a stream": parts.memory,
        "needs every earlier picture": parts.replay == "all",
        "needs a reward model that knows the earlier classes": parts.refinement == "teacher"
        or parts.selection == "filter",
    }
    for reason in (reason for reason, applies in reasons.items() if applies):
        raise DiffreplayError(f"The strategy {name} {reason}, so it cannot teach a lesson. Try {DEFAULT_STRATEGY}.")


def _look_at(source: Source) -> tuple[float, bool]:
    """The usual shorter side of the first few pictures of each class, and whether any has colour."""
    reader, sides, has_colour = open_source(source), [], False
    for key in reader.classes().values():
        for entry in islice(reader.entries([key]), LOOKS_PER_CLASS):
            # The check of the data names what is damaged or too large.
            with suppress(*DECODING_ERRORS), open_picture(entry) as picture:
                sides.append(min(picture.size))
                if (
                    not has_colour
                    and picture.mode not in "1L"
                    and picture.width * picture.height <= Data().limits.max_pixels
                ):
                    pixels = decode(entry, ImageShape(channels=3, size=32), source)
                    has_colour = bool((pixels.max(0) - pixels.min(0)).max() > GREY_TOLERANCE)
    return statistics.median(sides or [0]), has_colour


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
