"""What a model folder holds, for `diffreplay info`."""

from pathlib import Path
from typing import Any

from diffreplay.core.errors import printable
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.wording import thresholds_in_words
from diffreplay.storage.header import describe_model, picture_shape
from diffreplay.storage.model_folder import require_manifest
from diffreplay.storage.start import Start


def facts_of(folder: Path) -> dict[str, Any]:
    manifest = require_manifest(folder)
    lesson = Lesson(folder)
    model = folder / "model.safetensors"
    description = describe_model(model) if model.exists() else None
    shape = picture_shape(description) if description else None
    taught = lesson.scores.query("metric == 'taught_in' and value == lesson")
    numbers = lesson.scores["lesson"].unique().tolist()
    return {
        "lesson": manifest.lesson,
        "strategy": manifest.strategy,
        "recipe": manifest.recipe,
        "pretrained": description["model"].get("pretrained") if description else None,
        "base": Start(folder).pipeline_location if description else None,
        "prompts": _prompts(description) if description else {},
        "draws": {"width": shape.width, "height": shape.height, "channels": shape.channels} if shape else None,
        "classes": lesson.classes,
        "lessons": {number: list(taught["class"][taught["lesson"] == number]) for number in numbers},
        "thresholds": [threshold._asdict() for threshold in lesson.thresholds],
        "bytes": {path.name: path.stat().st_size for path in sorted(folder.iterdir()) if path.is_file()},
        "warnings": list(manifest.warnings),
    }


def _prompts(description: dict[str, Any]) -> dict[str, str]:
    names = dict(description["classes"])
    return {names[label]: prompt for label, prompt in description.get("prompts", ())}


def facts_in_words(folder: Path) -> str:
    facts = facts_of(folder)
    draws = facts["draws"]
    does = "only classifies"
    if draws:
        does = f"draws {draws['width']} x {draws['height']} pixels, and learns by {facts['strategy']}"
    lines = [f"{folder} is a model after lesson {facts['lesson']}. It {does}."]
    if facts["base"]:
        lines.append(f"It is a LoRA on {facts['base']}, which it needs in order to draw.")
        lines += [f"The prompt of {name} is: {prompt}" for name, prompt in facts["prompts"].items()]
    elif facts["pretrained"]:
        lines.append(f"It started from {facts['pretrained']}.")

    lines += ["", "Pictures  Status       Class"]
    lines += [f"{own['pictures']:>8,}  {own['status']:<11}  {name}" for name, own in facts["classes"].items()]
    lines += ["", "Lesson  Taught"]
    lines += [
        f"{number:>6}  {', '.join(names) or 'nothing that is still known'}"
        for number, names in facts["lessons"].items()
    ]
    lines += ["", "     MB  File"]
    lines += [f"{size / 1e6:>7.2f}  {name}" for name, size in facts["bytes"].items()]
    lines += [f"{sum(facts['bytes'].values()) / 1e6:>7.2f}  in all", ""]
    lines += thresholds_in_words(Lesson(folder).thresholds)
    lines += [f"Warning: {text}" for text in facts["warnings"]]
    return "\n".join(map(printable, lines)).rstrip()
