"""Pictures in folders. A picture's class is its subfolder or its row in a table, and its split a folder above."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from diffreplay.config.data import Source
from diffreplay.data.sources.base import Entry, SplitName, is_clutter, natural_order, some_of, split_named
from diffreplay.data.sources.label_table import TABLE_SUFFIXES, LabelTable
from diffreplay.errors import DiffreplayError

T = TypeVar("T")
# Files that people keep beside their images. Anything else must decode, so that no image is dropped unseen.
_SIDECARS = (*TABLE_SUFFIXES, ".txt", ".md", ".json", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".html", ".log", ".pdf")
_VIDEOS = (".mov", ".mp4", ".m4v", ".avi", ".mkv", ".webm", ".3gp")
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
_METADATA = ("metadata.jsonl", "metadata.csv")


class FolderSource:
    own_indices = False

    def __init__(self, root: Path, settings: Source) -> None:
        if not root.is_dir():
            raise DiffreplayError(f"data.path: {root} is not a folder. If it is an archive, unpack it.")
        self._settings, self._root, self.left_out = settings, _unwrapped(root), list[str]()
        self._pictures: dict[str, list[tuple[SplitName, Path]]] = {}
        files = {folder: _walk(folder) for folder in _subfolders(self._root)}
        loose = [path for path in self._root.iterdir() if not (path.is_dir() or is_clutter(path.name))]
        everything = [*sorted(loose, key=natural_order), *(path for paths in files.values() for path in paths)]
        self._leave_out([path for path in everything if path.suffix.lower() in _VIDEOS], "video", "not pictures")
        self._leave_out([path for path in everything if path.suffix.lower() in _ARCHIVES], "archive", "not unpacked")
        pictures = [path for path in everything if _is_picture(path)]
        if tables := self._tables(everything, pictures):
            self._from_tables(tables, pictures)
        else:
            self._from_subfolders(pictures, [path for path in everything if path.suffix.lower() in TABLE_SUFFIXES])

    def classes(self) -> dict[int, str]:
        return dict(enumerate(sorted(self._pictures, key=natural_order)))

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        return [(f"{key}/{split}", path) for key, split, path in self._listing(keys)]

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        return (Entry(str(path), key, split, path) for key, split, path in self._listing(keys))

    def _listing(self, keys: Collection[str]) -> Iterator[tuple[str, SplitName, Path]]:
        return ((key, *each) for key in sorted(keys, key=natural_order) for each in self._pictures[key])

    def _tables(self, files: list[Path], pictures: list[Path]) -> list[LabelTable]:
        """Hugging Face's metadata may hold captions alone, and then the subfolders are the classes."""
        settings = self._settings
        if settings.labels:
            return [LabelTable(Path(settings.labels).expanduser(), self._root, pictures, settings, is_named=True)]
        tables = [
            LabelTable(path, path.parent, [each for each in pictures if path.parent in each.parents], settings)
            for path in files
            if path.name in _METADATA
        ]
        return [table for table in tables if table.classes]

    def _from_tables(self, tables: list[LabelTable], pictures: list[Path]) -> None:
        classes = {path: key for table in tables for path, key in table.classes.items()}
        splits = {path: split for table in tables for path, split in table.splits.items()}
        folders, unknown = _split_folders(self._root, need_classes=False), []
        for path in (path for path in pictures if path in classes):
            by_folder: SplitName | None = _within(path, folders) if folders else "train"
            if split := splits.get(path, by_folder):
                self._pictures.setdefault(classes[path], []).append((split, path))
            else:
                unknown.append(path)
        untrained = [key for key, own in self._pictures.items() if all(split != "train" for split, _ in own)]
        strays = [path for key in untrained for _, path in self._pictures.pop(key)]
        self._leave_out(strays, "picture", "their class has no training images")
        self._leave_out(unknown, "picture", "of no known split")
        self._leave_out([path for path in pictures if path not in classes], "picture", "no class in the table")
        for table in tables:
            self._leave_out(table.unmatched, "name", f"in {table.path}, but no such picture")

    def _from_subfolders(self, pictures: list[Path], tables: list[Path]) -> None:
        splits = _split_folders(self._root, need_classes=True)
        parents: dict[Path, SplitName] = splits or {self._root: "train"}
        folders = {folder: split for parent, split in parents.items() for folder in _subfolders(parent)}
        self._pictures = {_class_name(folder): [] for folder, split in folders.items() if split == "train"}
        self._check_classes(list(folders), tables)
        inner = (
            {} if splits else {k: v for each in folders for k, v in _split_folders(each, need_classes=False).items()}
        )
        if not inner:
            self._doubt_classes([folder for folder, split in folders.items() if split == "train"], pictures)
        # Windows and macOS let test/Cat stand beside train/cat unnoticed.
        names = {name.casefold(): name for name in self._pictures} | {name: name for name in self._pictures}
        classes = {each: names.get(_class_name(each)) or names.get(_class_name(each).casefold()) for each in folders}
        strays = defaultdict(list)
        for path in pictures:
            if not (split := _within(path, inner) or _within(path, folders)):
                strays["in no class's folder" + " of a known split" * bool(splits)].append(path)
            elif name := _within(path, classes):
                self._pictures[name].append((split, path))
            else:
                strays["their folder is no class of the training images"].append(path)
        for reason, paths in strays.items():
            self._leave_out(paths, "picture", reason)

    def _check_classes(self, folders: list[Path], tables: list[Path]) -> None:
        advice = "Give each class a subfolder, or set data.labels to a table of file names and classes"
        advice += f", such as {tables[0]}." if tables else "."
        if not folders:
            raise DiffreplayError(f"data.path: {self._root} has no subfolders. {advice}")
        splits = _split_folders(self._root, need_classes=False)
        if len(splits) > 1 and set(folders) == set(splits):
            names = " and ".join(folder.name for folder in splits)
            raise DiffreplayError(f"data.path: in {self._root}, {names} are splits, but hold no classes. {advice}")
        for table in [table for table in tables if table.parent == self._root][:1]:
            self.left_out.append(
                f"The classes are the subfolders. If {table} gives them instead, set data.labels to it."
            )

    def _doubt_classes(self, folders: list[Path], pictures: list[Path]) -> None:
        """Subfolders that recur in each, or all under one, are more likely the classes, or masks."""
        places = {path.parent for path in pictures}
        below = [
            {str(each.relative_to(folder)) for each in places if folder in each.parents} for folder in folders[:20]
        ]
        if len(shared := sorted(set.intersection(*below))) > 1:
            self.left_out.append(
                f"All of {folders[0]} is taken for one class, with its subfolders {', '.join(shared[:3])}. If those "
                "are the classes, or masks, give another path or move them."
            )

    def _leave_out(self, things: list[Path] | list[str], noun: str, reason: str) -> None:
        if things:
            self.left_out.append(f"Left out {some_of(things, noun)}: {reason}.")


def _split_folders(root: Path, need_classes: bool) -> dict[Path, SplitName]:
    """Empty if the subfolders are classes. A split's name differs from the training folder's in just that word."""
    names = {folder: split_named(folder.name) for folder in _subfolders(root)}
    trains = [
        each for each, (split, _) in names.items() if split == "train" and (not need_classes or _subfolders(each))
    ]
    if not trains:
        return {}
    rest = min((names[each][1] for each in trains), key=len)
    splits = {folder: split for folder, (split, words) in names.items() if split and words == rest}
    if len(splits) == 1 and (others := [folder.name for folder in names if folder not in splits]):
        if rest or not need_classes:
            return {}
        raise DiffreplayError(
            f"data.path: {root} has a train folder of classes, so beside it only validation and test may stand. "
            f"Move away: {', '.join(others)}."
        )
    # An archive that is unpacked into a folder of its own name doubles that folder.
    return {_doubled(folder) if need_classes else folder: split for folder, split in splits.items()}


def _within(path: Path, folders: Mapping[Path, T]) -> T | None:
    return next((folders[each] for each in path.parents if each in folders), None)


def _doubled(folder: Path) -> Path:
    return folder / folder.name if _subfolders(folder) == [folder / folder.name] else folder


def _unwrapped(root: Path) -> Path:
    """Below any folders that hold nothing but the one with the splits."""
    inner = root
    while len(folders := _subfolders(inner)) == 1 and split_named(folders[0].name)[0] is None:
        if folders[0].resolve() in (inner.resolve(), *inner.resolve().parents):
            return root
        inner = folders[0]
    return (
        inner
        if any(split_named(each.name)[0] == "train" for each in folders) and _split_folders(inner, False)
        else root
    )


def _class_name(folder: Path) -> str:
    # macOS stores accents apart from their letters; a config file has them joined.
    return unicodedata.normalize("NFC", os.fsencode(folder.name).decode(errors="replace"))


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() not in (*_SIDECARS, *_VIDEOS, *_ARCHIVES)


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as listing:
        return sorted(
            (Path(each) for each in listing if each.is_dir() and not is_clutter(each.name)), key=natural_order
        )


def _walk(folder: Path) -> list[Path]:
    return [folder / name for name in sorted(_names_below(folder), key=natural_order)]


def _names_below(folder: Path) -> Iterator[str]:
    with os.scandir(folder) as listing:
        children = [child for child in listing if not is_clutter(child.name)]
    for child in children:
        if not child.is_dir():
            yield child.name
        elif not folder.resolve().is_relative_to(Path(child).resolve()):  # a link to a parent would never end
            yield from (f"{child.name}/{name}" for name in _names_below(Path(child)))
