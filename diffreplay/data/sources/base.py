"""What every source of images offers."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
from natsort import natsort_keygen, ns
from numpy.typing import NDArray

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
# Those that Hugging Face's datasets knows, and Pascal VOC's trainval.
_SPLIT_WORDS: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_FILLERS = ("set", "data", "images", "split")
_natural = natsort_keygen(alg=ns.IGNORECASE | ns.PATH)


class Entry(NamedTuple):
    """One image, not yet decoded."""

    where: str
    """How a message names it."""
    key: str
    """Its class, as the source calls it."""
    split: SplitName
    content: Path | bytes | NDArray[np.uint8]


class Note(NamedTuple):
    """A warning about the data, in the two parts that `warn` takes."""

    text: str
    private: str = ""
    """All names of files and of folders that are no classes go here, as they may name people."""

    def __str__(self) -> str:
        return f"{self.text} {self.private}".rstrip()


class ImageSource(Protocol):
    own_indices: bool
    """Whether the source numbers its classes itself."""
    numbers_are_names: bool
    """Whether someone chose to call a class 3, as with a digit or a folder. If not, 3 is just a place in a list."""

    @property
    def left_out(self) -> Sequence[Note]:
        """One for each kind of thing in it that is not used, or perhaps not as it was meant."""

    def classes(self) -> dict[int, str]:
        """The key of each class by its index, without reading any image."""

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        """The files that hold these classes, in reading order, each with the role that its location gives it."""

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        """The images of these classes, in the source's order."""


def natural_order(name: str | Path) -> tuple[object, str]:
    """Sorts 1, 2, 10, and never leaves a tie (1 and 01) to the file system."""
    return _natural(name), str(name)


def split_named(name: str) -> tuple[SplitName | None, str]:
    """The last split that a name mentions, as 'seg_train' does, and the name's other words."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?=set\b|data\b)", " ", name).lower())
    splits = [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]
    return splits[-1] if splits else None, " ".join(word for word in words if word not in (*_SPLIT_WORDS, *_FILLERS))


def noted(sentence: str, things: Sequence[object], noun: str) -> list[Note]:
    """Nothing, if there are no things. Else the sentence has their count in place of {}, and the first is named."""
    if len(things) > 1:
        return [Note(sentence.format(f"{len(things):,} {noun}s"), f"The first is {things[0]}.")]
    return [Note(sentence.format(f"1 {noun}"), f"It is {each}.") for each in things]


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that an operating system or a tool leaves behind."""
    is_hidden = name.startswith(".") or name.endswith("Zone.Identifier")
    return is_hidden or name.lower() in ("__macosx", "desktop.ini", "thumbs.db", "@eadir", "icon\r")
