"""`diffreplay rename`: a model folder with one class under another name, or merged into another class."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from diffreplay.core.errors import DiffreplayError, printable
from diffreplay.lessons.editing import Edit, known_among
from diffreplay.lessons.jobs import MODEL
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.page import write_lesson
from diffreplay.storage.checkpoints import DIFFUSION_MODEL, copy_with_description, describe_checkpoint

logger = logging.getLogger(__name__)


def rename(folder: str | Path, old: str, new: str, out: str | Path) -> Lesson:
    """Write to `out` the model of `folder`, with the class `old` named `new`. It draws the same images.

    If the model has a class `new` already, the two are merged. That class is then drawn in both its kinds.
    """
    edit = Edit(folder, out, ["rename", old, new])
    if edit.is_done:
        return edit.result
    (old,) = known_among(edit.classes, [old])
    new = unicodedata.normalize("NFC", new)
    _require_clear(new, [name for name in edit.classes if name != old])

    names = {name: name for name in edit.classes} | {old: new}
    with edit.new_folder(names) as renamed:
        if edit.draws:
            _copy_with_names(edit.source / MODEL, renamed / MODEL, names)
        write_lesson(renamed, edit.manifest_with(names), "A class has been renamed or merged since.")
    if new != old and new in edit.classes:
        logger.info(
            "Merged '%s' into '%s'. Both kinds are still watched, and the table has the scores of the larger, "
            "or of one that fails. The classifier has no thresholds of confidence until the next lesson.",
            printable(old),
            printable(new),
        )
    if edit.manifest.recipe == "text_to_image":
        logger.info("The class keeps the prompt that it was taught with, so use those words after --prompt.")
    return edit.result


def _require_clear(name: str, others: list[str]) -> None:
    if not name.strip():
        raise DiffreplayError("The new name is empty.")
    for other in others:
        if other != name and other.casefold().strip() == name.casefold().strip():
            raise DiffreplayError(f"'{name}' is nearly the name of the class '{other}'. To merge them, spell it so.")


def _copy_with_names(source: Path, target: Path, names: Mapping[str, str]) -> None:
    def renamed(classes: Iterable[tuple[int, str]]) -> list[tuple[int, str]]:
        return [(label, names.get(name, name)) for label, name in classes]

    description = describe_checkpoint(source, DIFFUSION_MODEL)
    changes: dict[str, Any] = {"classes": renamed(description["classes"])}
    if "extensions" in description:
        changes["extensions"] = [own | {"classes": renamed(own["classes"])} for own in description["extensions"]]
    copy_with_description(source, target, changes)
