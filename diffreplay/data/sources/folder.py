"""A subfolder for each class, with or without train and test folders above them."""

import logging
import os
import unicodedata
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path

from diffreplay.data.sources.base import SPLIT_WORDS, Entry, SplitName, is_clutter, natural_order
from diffreplay.errors import DiffreplayError

# Files that people keep beside their images. Anything else must decode, so that no image is dropped unseen.
_SIDECARS = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".html", ".log")

logger = logging.getLogger(__name__)


class FolderSource:
    own_indices = False

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise DiffreplayError(f"data.path: {root} is not a folder.")
        self.root = root

    def classes(self) -> dict[int, str]:
        return dict(enumerate(sorted({key for key, _, _ in self._class_folders}, key=natural_order)))

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        return [(f"{key}/{split}", path) for key, split, path in self._listing(keys) if not _is_sidecar(path)]

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        for key, split, path in self._listing(keys):
            if _is_sidecar(path):
                logger.debug("Not an image, so left out: %s", path)
            else:
                yield Entry(str(path), key, split, path)

    def _listing(self, keys: Collection[str]) -> Iterator[tuple[str, SplitName, Path]]:
        for key, split, folder in self._class_folders:
            if key in keys:
                yield from ((key, split, folder / name) for name in sorted(_walk(folder), key=natural_order))

    @cached_property
    def _class_folders(self) -> list[tuple[str, SplitName, Path]]:
        top = _subfolders(self.root)
        parents: list[tuple[SplitName, Path]] = [("train", self.root)]
        if any(SPLIT_WORDS.get(folder.name.lower()) == "train" and _subfolders(folder) for folder in top):
            if others := [folder.name for folder in top if folder.name.lower() not in SPLIT_WORDS]:
                raise DiffreplayError(
                    f"data.path: {self.root} has a train folder of classes, so beside it only validation and test "
                    f"may stand. Move away: {', '.join(others)}."
                )
            parents = [(SPLIT_WORDS[folder.name.lower()], folder) for folder in top]
        # macOS stores accents apart from their letters; a config file has them joined.
        found = [
            (unicodedata.normalize("NFC", os.fsencode(folder.name).decode(errors="replace")), split, folder)
            for split, parent in parents
            for folder in _subfolders(parent)
        ]
        if not found:
            raise DiffreplayError(f"data.path: {self.root} has no subfolders. Give each class one of its own.")
        return found


def _is_sidecar(path: Path) -> bool:
    return path.suffix.lower() in _SIDECARS


def _subfolders(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if path.is_dir() and not is_clutter(path.name)), key=natural_order)


def _walk(folder: Path) -> Iterator[str]:
    """Paths of all files below a folder, relative to it."""
    with os.scandir(folder) as listing:
        children = [child for child in listing if not is_clutter(child.name)]
    for child in children:
        if not child.is_dir():
            yield child.name
        elif not folder.resolve().is_relative_to(Path(child).resolve()):  # a link to a parent would never end
            yield from (f"{child.name}/{name}" for name in _walk(Path(child)))
