"""Signs that a folder's subfolders are not its classes. A clear one is a refusal, and a weak one a warning."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from diffreplay.config.data import Source
from diffreplay.data.sources.base import Note, noted
from diffreplay.data.sources.file_kinds import GENERIC
from diffreplay.data.sources.label_table import LabelTable
from diffreplay.errors import DiffreplayError

HOW_TO_LABEL = "Give each class a subfolder, or set data.labels to a table of file names and classes"
_OVERRULE = "If the subfolders are the classes, set data.subfolders_are_classes: true."
# Planning a study waits for this.
_MOST_TABLES, _MOST_PICTURES = 20, 2000

Held = Mapping[Path, Sequence[Path]]
"""The pictures in each supposed class's folder."""


def refuse_labels_beside(companions: Sequence[Path]) -> None:
    if labels := [path for path in companions if path.suffix.lower() == ".cls"]:
        raise DiffreplayError(
            f"data.path: each picture's class is in a file beside it, as in WebDataset, such as {labels[0]}. Those are "
            f"not read. {HOW_TO_LABEL}. {_OVERRULE}"
        )


def about_tables(root: Path, held: Held, tables: Sequence[Path], settings: Source) -> list[Note]:
    """Refuses a table that sorts the pictures into other classes than their folders do."""
    folders = {path: folder.name.casefold() for folder, pictures in held.items() for path in pictures}
    sample, unclear = list(folders)[:: len(folders) // _MOST_PICTURES + 1], []
    for path in tables[:_MOST_TABLES]:
        try:
            classes = LabelTable(path, root, sample, settings, is_named=True).classes
        except DiffreplayError:
            unclear += [path] * (path.suffix.lower() not in (".txt", ".json"))
            continue
        names, pairs = set(classes.values()), {(name, folders[picture]) for picture, name in classes.items()}
        # Captions hardly repeat, and a list of splits is no list of classes.
        are_classes = 1 < len(names) <= len(classes) / 2 and "train" not in names
        if are_classes and len(pairs) > min(len(names), len({folder for _, folder in pairs})):
            raise DiffreplayError(
                f"data.path: {path} sorts the pictures into other classes than the subfolders of {root} do. To follow "
                f"it, set data.labels to it. {_OVERRULE}"
            )
    return noted("The classes are the subfolders, beside {}. If one gives them, set data.labels.", unclear, "table")


def about_depth(held: Held) -> list[Note]:
    """Refuses folders that only wrap the classes."""
    below = {folder: {path.parent for path in pictures} - {folder} for folder, pictures in held.items()}
    filled = [folder for folder, pictures in held.items() if pictures]
    for folder in filled:
        is_nested = 2 * sum(path.parent != folder for path in held[folder]) > len(held[folder])
        is_wrapper = len(filled) == 1 and is_nested and len(below[folder]) > 1
        if is_wrapper or (folder.name.lower() in GENERIC and (is_nested or len(held) > 1)):
            level = Path(os.path.commonpath([each.parent for each in below[folder]] or [folder]))
            names = sorted({each.relative_to(level).parts[0] for each in below[folder]})
            advice = f"If the classes are {', '.join(names[:5])}, give {level} as the path" if names else HOW_TO_LABEL
            raise DiffreplayError(f"data.path: all of {folder} would be one class. {advice}. {_OVERRULE}")
    places = [{str(each.relative_to(folder)) for each in below[folder]} for folder in filled]
    if len(places) > 1 and len(shared := sorted(set.intersection(*places))) > 1:
        text = "Each class has the same subfolders, and all are learned. If those are the classes, regroup them."
        return [Note(text, f"Among them are {', '.join(shared[:3])}.")]
    return []
