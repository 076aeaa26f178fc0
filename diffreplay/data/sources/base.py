"""What every source of images offers."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
from natsort import natsort_keygen, ns
from numpy.typing import NDArray

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
SPLIT_WORDS: dict[str, SplitName] = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}

_natural = natsort_keygen(alg=ns.IGNORECASE | ns.PATH)


class Entry(NamedTuple):
    """One image, not yet decoded."""

    where: str
    """How a message names it."""
    key: str
    """Its class, as the source calls it."""
    split: SplitName
    content: Path | bytes | NDArray[np.uint8]


class ImageSource(Protocol):
    own_indices: bool
    """Whether the source numbers its classes itself."""

    def classes(self) -> dict[int, str]:
        """The key of each class by its index, without reading any image."""

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        """The files that hold these classes, in reading order, each with the role that its location gives it."""

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        """The images of these classes, in the source's order."""


def natural_order(name: str | Path) -> tuple[object, str]:
    """Sorts 1, 2, 10, and never leaves a tie (1 and 01) to the file system."""
    return _natural(name), str(name)


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that an operating system or a tool leaves behind."""
    return name.startswith(".") or name.lower() in ("__macosx", "desktop.ini", "thumbs.db", "@eadir", "icon\r")
