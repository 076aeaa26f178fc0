"""What every source of images offers."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")


class Entry(NamedTuple):
    """One image, not yet decoded."""

    where: str
    """How a message names it."""
    key: str
    """Its class, as the source calls it."""
    split: SplitName
    content: Path | bytes | NDArray[np.uint8] | Image.Image


class Note(NamedTuple):
    """A warning about the data, in the two parts that `warn` takes."""

    text: str
    private: str = ""
    """All names of files and of folders that are no classes go here, as they may name people."""

    def __str__(self) -> str:
        return f"{self.text} {self.private}".rstrip()


class ImageSource(Protocol):
    """A reader of labelled images. A class's *key* is what the source itself calls it."""

    has_own_indices: bool
    """Whether the source numbers its classes itself."""
    numbers_are_names: bool
    """Whether someone chose to call a class 3, as with a digit or a folder. If not, 3 is just a place in a list."""

    @property
    def left_out(self) -> Sequence[Note]:
        """A note for each kind of thing in the source that is not used, or perhaps not as it was meant."""

    def classes(self) -> dict[int, str]:
        """Return the key of each class by its index, without reading any image."""

    def files(self, keys: Collection[str]) -> list[tuple[str, Path]]:
        """List the files that hold these classes, in reading order, each with the role that its location gives it."""

    def entries(self, keys: Collection[str]) -> Iterator[Entry]:
        """Yield the images of these classes, in the source's order."""


def notes_on(sentence: str, things: Sequence[object], noun: str) -> list[Note]:
    """Return one note that counts the things and names the first, or no note if there are none.

    The count takes the place of {} in the sentence, so that 'Left out {}.' becomes 'Left out 3 videos.'
    """
    if not things:
        return []
    if len(things) == 1:
        return [Note(sentence.format(f"1 {noun}"), f"It is {things[0]}.")]
    return [Note(sentence.format(f"{len(things):,} {noun}s"), f"The first is {things[0]}.")]
