"""The page and the card of a model folder."""

import re
from collections import defaultdict
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from diffreplay.core.files import write_text
from diffreplay.data.grids import class_grid
from diffreplay.data.image_set import ImageSet, Pixels, png_bytes
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.wording import FAILURES, advice, cautions, class_table, next_step, verdict
from diffreplay.report import charts
from diffreplay.report.embedding import plain_markdown, public_name, strips
from diffreplay.report.page import ASSETS, write_page
from diffreplay.storage import checkpoints
from diffreplay.storage.checkpoints import DIFFUSION_MODEL, PRETRAINED, describe_checkpoint, load_checkpoint
from diffreplay.storage.header import expert_name, picture_shape
from diffreplay.storage.model_folder import DRAWS_COPIES, FEATURES, YARDSTICK, Manifest, copied_classes, write_manifest

_STORES = "The strategy stores real pictures: they are in the model folder's replay.parquet."


def write_lesson(folder: Path, manifest: Manifest, does: str) -> None:
    """Write the manifest, the page and the card of a folder that has all else. `does` says what this lesson did."""
    lesson = Lesson(folder)
    classes = lesson.classes
    model = folder / "model.safetensors"
    description = describe_checkpoint(model, DIFFUSION_MODEL) if model.exists() else None
    copied = copied_classes(model, description) if description else []
    warnings = [*manifest.warnings, *map(DRAWS_COPIES.format, copied)]
    if (folder / "replay.parquet").exists():
        warnings.append(_STORES)
    if description:
        warnings += _warnings_of_traces(description)
    facts = {"warnings": tuple(dict.fromkeys(warnings)), "classes": classes, "date": date.today().isoformat()}
    manifest = write_manifest(folder, manifest.model_copy(update=facts))

    failures = {name: facts["status"] for name, facts in classes.items() if facts["status"] in FAILURES}
    values = {
        "manifest": manifest,
        "verdict": verdict(classes),
        "statuses": failures,
        "advice": advice(classes, lesson.scores, manifest),
        "cautions": cautions(classes),
        "next_step": next_step(classes, manifest),
        "copied": copied,
        "table": class_table(classes),
        "does": does,
        "has_own_methods": _has_own_methods(folder),
        "shape": picture_shape(description) if description else None,
        "files": {re.sub(r"\d+", "*", name) for name in manifest.sha256},
        "features": describe_checkpoint(folder / FEATURES, PRETRAINED)["network"],
    }
    pictures = _then_and_now(folder) if description else {}
    failures_first = {name: pictures[name] for name in sorted(pictures, key=lambda name: name not in failures)}
    write_page("lesson.html", lesson.report, None, pictures=failures_first, chart=_history(lesson), **values)
    _write_card(folder, values)


def _warnings_of_traces(description: Mapping[str, Any]) -> list[str]:
    return [
        f"{expert_name(expert['task'])} began with the weights of an expert that knew a class which has since been "
        "forgotten, so it may hold a trace of that class."
        for expert in description.get("experts", ())
        if expert.get("holds_trace")
    ]


def _then_and_now(folder: Path) -> dict[str, list[tuple[str, str]]]:
    """Give the strips of samples that the yardstick holds of each class, and say when each was drawn."""
    arrays, yardstick = load_checkpoint(folder / YARDSTICK, checkpoints.YARDSTICK, "numpy")
    pictures = defaultdict[str, list[tuple[str, str]]](list)
    for facts in yardstick["classes"]:
        shown = {"then": arrays.get(f"shown.{facts['label']}"), "now": arrays.get(f"shown_now.{facts['label']}")}
        if np.array_equal(shown["then"], shown["now"]):  # type: ignore[arg-type]
            del shown["then"]
        if facts["copies"]:
            shown.clear()
        pictures[facts["name"]] += [(when, _strip(pixels)) for when, pixels in shown.items() if pixels is not None]
    return pictures


def _has_own_methods(folder: Path) -> bool:
    state = folder / "model.state.safetensors"
    return state.exists() and any(not name.startswith("(") for name in describe_checkpoint(state, None)["methods"])


def _write_card(folder: Path, values: Mapping[str, Any]) -> None:
    loader = jinja2.FileSystemLoader(ASSETS)
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"plain": plain_markdown, "public": public_name}
    write_text(folder / "README.md", environment.get_template("lesson_card.md").render(values))


def _history(lesson: Lesson) -> charts.Chart | None:
    """Chart each class's drift over the lessons. Those that have not slipped share one grey, and so hide nothing."""
    limits = {name: facts["drift_limit"] for name, facts in lesson.classes.items() if facts["drift_limit"]}
    rows = lesson.scores[lesson.scores["metric"].eq("drift") & lesson.scores["class"].isin(limits)]
    if rows["lesson"].nunique() < 2:
        return None
    names = rows["class"].where(rows["class"].isin(lesson.slipped), "all others")
    rows = rows.assign(line=names, part=rows["class"], x=rows["lesson"])
    rows["value"] /= rows["class"].map(limits)
    chart = charts.lines(rows, {"title": "after lesson", "axis": charts.WHOLE_NUMBERS}, charts.plain("drift ÷ limit"))
    return chart | {"layer": [*chart["layer"], charts.rule("y", 1)]}


def _strip(pixels: Pixels) -> str:
    """Lay pictures side by side, as one that a page can embed."""
    one_class = ImageSet(pixels, np.zeros(len(pixels), np.int64), {0: ""})
    (strip,) = strips(png_bytes(class_grid(one_class, len(pixels))))
    return strip
