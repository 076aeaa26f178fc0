"""Which of a folder's files are pictures to learn, and what the others are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from diffreplay.data.sources.base import Entry, Note, is_clutter, noted
from diffreplay.errors import DiffreplayError

PICTURES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".webp",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
    ".heif",
)
TABLES = (".csv", ".tsv", ".jsonl", ".xlsx", ".json", ".txt")
METADATA = ("metadata.jsonl", "metadata.csv")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
# Folders of these names hold pictures, but do not say what those show.
GENERIC = ("img", "imgs", "image", "images", "jpegimages", "data", "dataset")
_DOCUMENTS = (*TABLES, ".md", ".xml", ".xmp", ".aae", ".yaml", ".yml", ".html", ".log", ".pdf")
_VIDEOS = (".mov", ".mp4", ".m4v", ".avi", ".mkv", ".webm", ".3gp")
_MASK = re.compile(
    r"(?<![a-z])(mask[a-z]*|seg|segs|segmentations?|gt|(ground.?)?truth|labels?|annotations?|trimaps?|depth)(?![a-z])"
)


class Files(NamedTuple):
    pictures: list[Path]
    """All that is not known to be something else must decode, so that no picture is dropped unseen."""
    tables: list[Path]
    companions: list[Path]
    """Named after a picture beside them, as captions, boxes and cached latents are."""
    archives: list[Path]
    parquet: list[Path]
    videos: list[Path]

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        files = cls([], [], [], [], [], [])
        stems = {(path.parent, path.stem) for path in paths if path.suffix.lower() in PICTURES}
        for path in paths:
            suffix = path.suffix.lower()
            if suffix in PICTURES:
                files.pictures.append(path)
            elif suffix in _VIDEOS:
                files.videos.append(path)
            elif suffix in ARCHIVES:
                files.archives.append(path)
            elif suffix == ".parquet":
                files.parquet.append(path)
            elif _is_companion(path, stems):
                files.companions.append(path)
            elif suffix in TABLES:
                files.tables.append(path)
            elif suffix not in _DOCUMENTS:
                files.pictures.append(path)
        # A message proposes the first, and a .txt is the least likely to hold labels.
        files.tables.sort(key=lambda path: TABLES.index(path.suffix.lower()))
        return files

    @property
    def left_out(self) -> list[Note]:
        return [
            *noted("Left out {}: not pictures.", self.videos, "video"),
            *noted("Left out {}: not unpacked.", self.archives, "archive"),
            *noted("Left out {}: only data.source: parquet reads them.", self.parquet, "parquet file"),
            *noted("Left out {}: named after a picture, but not pictures.", self.companions, "file"),
        ]

    def refuse_containers(self, root: Path) -> None:
        if self.parquet and not self.pictures:
            raise DiffreplayError(f"data.path: {root} holds parquet files and no pictures. Set data.source: parquet.")
        if self.archives and not self.pictures:
            raise DiffreplayError(
                f"data.path: {root} holds no pictures, but {self.archives[0].suffix} archives, such as "
                f"{self.archives[0]}. Archives are not read: unpack them."
            )


def holds_only_parquet(folder: Path) -> bool:
    found = False
    for path in folder.rglob("*"):
        if not any(map(is_clutter, path.relative_to(folder).parts)):
            if path.suffix.lower() in PICTURES:
                return False
            found |= path.suffix.lower() == ".parquet"
    return found


def masks_among(classes: Mapping[Path, Sequence[Path]]) -> Iterator[Path]:
    """Pictures whose name or subfolder says mask, if most of those have the name or number of one that does not."""
    for folder, pictures in classes.items():
        # In a class of people with masks, the word says what a picture shows.
        if _MASK.search(_lowered(folder.name)):
            continue
        marked = dict.fromkeys(path for path in pictures if _MASK.search(_lowered(str(path)[len(str(folder)) :])))
        others = {_subject(path) for path in pictures if path not in marked} if marked else set()
        if 2 * sum(_subject(path) in others for path in marked) >= len(marked):
            yield from marked


def _subject(picture: Path) -> tuple[str, ...]:
    """What a picture shares with its mask: 7 in img_7 and mask_7, and in 7 and 7_mask_2."""
    name = _lowered(picture.stem)
    numbers = re.findall(r"\d+", _MASK.split(name)[0]) or re.findall(r"\d+", name)
    return tuple(numbers or re.findall(r"[^\W_]+", _MASK.sub("", name)))


def _lowered(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _is_companion(path: Path, stems: set[tuple[Path, str]]) -> bool:
    if not any((path.parent, path.name[: mark.start()]) in stems for mark in re.finditer(r"[._-]", path.name)):
        return False
    if path.suffix.lower() in _DOCUMENTS:
        return True
    # Imported here so that planning seldom waits for Pillow and Arrow.
    from diffreplay.data.decoding import DECODING_ERRORS, open_picture

    try:
        open_picture(Entry(str(path), "", "train", path)).close()
    except DECODING_ERRORS:
        return True
    return False
