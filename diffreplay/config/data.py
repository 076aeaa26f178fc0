"""Where the images come from, and how they become tasks."""

import re
from itertools import chain
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from diffreplay.config.base import ClassNames, Name, Seed, Settings, Share, distinct
from diffreplay.core.errors import DiffreplayError

SourceName = Literal[
    "mnist_5k",
    "mnist",
    "fashion_mnist",
    "kmnist",
    "emnist_digits",
    "emnist_mnist",
    "emnist_letters",
    "emnist_balanced",
    "emnist_bymerge",
    "emnist_byclass",
    "cifar10",
    "svhn",
    "folder",
    "parquet",
    "npz",
    "hub",
]
OWN_FILES = ("folder", "parquet", "npz", "hub")
# The limits on the sides of a study's images. A model that learns in latents can have larger ones.
SHORTEST_SIDE = 16
LEAST_LONG_SIDE = 28
LONGEST_IN_PIXELS = 256
LONGEST_IN_LATENTS = 1024


class Source(Settings):
    """Where a data set is, and how its files are read."""

    source: SourceName = "mnist_5k"
    """folder, parquet, npz, hub, or a standard set: mnist_5k, mnist, fashion_mnist, cifar10 and more (docs/data.md)."""
    path: str | None = Field(default=None, min_length=1)
    """The source's files, or for hub an id such as ylecun/mnist. Without it, a standard set is downloaded."""
    configuration: str | None = Field(default=None, pattern=r"^\w[\w .=+-]*$")
    """Which one, of a parquet or hub data set that has several."""
    labels: str | None = Field(default=None, min_length=1)
    """A table of file names and classes (CSV, TSV, text, XLSX or JSON), for a folder that is not sorted by class."""
    image_column: str = "image"
    """The column of a parquet source or a label table that holds the images or their names."""
    label_column: str = "label"
    """The column that holds the classes."""
    subfolders_are_classes: bool = False
    """Take the subfolders for the classes even where a table, or their names and depth, suggest otherwise."""
    class_names: dict[str, Annotated[str, Field(min_length=1)] | None] = {}
    """New names for the source's classes, such as {0: fox, Cat: cat}. One name is one class; null leaves it out."""
    learn_masks: bool = False
    """Also learn pictures that are named as the masks of others, such as 1_mask.png beside 1.png."""
    skip_unreadable: bool = False
    """Go on without the files that cannot be decoded. The terminal names them all."""
    fit: Literal["crop", "pad"] = "crop"
    """For a picture of another shape: crop keeps its centre; pad keeps all of it, and the padding is not learned."""
    background: str = Field(default="white", pattern=r"^(white|black|gr[ae]y|#[0-9a-fA-F]{6})$")
    """What shows through transparency, and pads: white, black, grey or '#rrggbb'."""
    white_level: PositiveFloat | None = None
    """What is white in grey files of over 8 bits, such as 4095 for a camera's 12. By default 65535, or 1.0."""

    def __hash__(self) -> int:
        # pydantic's own hash cannot hash a dict.
        return hash((self.source, self.path))

    @model_validator(mode="after")
    def _path_fits_source(self) -> Self:
        if self.source in OWN_FILES and self.path is None:
            raise ValueError(f"source '{self.source}' needs a path")
        if self.source == "mnist_5k" and self.path is not None:
            raise ValueError("source 'mnist_5k' reads no path; set source to the kind of files that are there")
        if self.labels and self.source not in ("folder", "hub"):
            raise ValueError("labels names the pictures of a folder, so it needs source: folder")
        if self.configuration and self.source not in ("parquet", "hub"):
            raise ValueError("only the sources parquet and hub have a configuration")
        return self


class Domain(Source):
    """One data set of a sequence, in which each is a task."""

    name: str | None = None
    """What its classes are called: '<name>/<class>'. By default the last part of the path, or the source."""
    classes: ClassNames | None = None
    """The classes to use. By default all."""


class Split(Settings):
    validation: Share = 0.2
    """Share of each class's images kept for tuning, unless the source has its own validation set."""
    test: Share = 0.2
    """Share of each class's images kept for reported scores, unless the source has its own test set."""
    seed: Seed = 0
    """Decides which images those are."""

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together must be below 1")
        return self


class Limits(Settings):
    max_pixels: PositiveInt = 210_000_000
    """An image with more pixels is refused."""
    max_file_bytes: PositiveInt = 100_000_000
    """An image with more bytes is refused."""
    max_total_bytes: PositiveInt | None = None
    """A data set is refused if its resized pixels take more bytes. By default only the disk limits it."""


class Rectangle(Settings):
    width: int = Field(gt=0, le=4096)
    height: int = Field(gt=0, le=4096)


# Such as 64, 96x128 or 96 * 128.
_TYPED_SIZE = re.compile(r"\s*(?P<width>\d+)\s*(?:[x*\u00d7]\s*(?P<height>\d+)\s*)?")


def _side_or_rectangle(value: object, _: object) -> int | Rectangle | None:
    """Read a size. A square is always its side, so that there is one way to write each size."""
    if value is None:
        return None
    typed = _TYPED_SIZE.fullmatch(value.lower()) if isinstance(value, str) else None
    if typed:
        value = {"width": typed["width"], "height": typed["height"] or typed["width"]}
    elif isinstance(value, int | float) and not isinstance(value, bool):
        value = {"width": value, "height": value}
    elif not isinstance(value, dict | Rectangle):
        raise ValueError("must be a side such as 64, or both sides, as in 96x128 or {width: 96, height: 128}")
    size = Rectangle.model_validate(value)
    return size.width if size.width == size.height else size


class ImageShape(Settings):
    """The channels and the size of an image, or of its latents."""

    channels: int = Field(default=1, gt=0, le=64)
    size: Annotated[int | Rectangle, WrapValidator(_side_or_rectangle)] = 28

    @classmethod
    def of(cls, channels: int, height: int, width: int) -> Self:
        return cls(channels=channels, size=Rectangle(width=width, height=height))

    @property
    def height(self) -> int:
        return self.size if isinstance(self.size, int) else self.size.height

    @property
    def width(self) -> int:
        return self.size if isinstance(self.size, int) else self.size.width

    @property
    def side(self) -> int:
        """The side of a square that has about as many pixels."""
        return round((self.height * self.width) ** 0.5)

    @property
    def sides(self) -> int | tuple[int, int]:
        """The size as torch's layers take it: one side, or the height and the width."""
        return self.size if isinstance(self.size, int) else (self.height, self.width)

    @property
    def dimensions(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @property
    def in_words(self) -> str:
        return f"{self.width} x {self.height}"

    def require_multiple_of(self, step: int, needed_by: str) -> None:
        if self.width % step or self.height % step:
            nearest = f"{_nearest_multiple(self.width, step)}x{_nearest_multiple(self.height, step)}"
            raise DiffreplayError(
                f"The size is {self.in_words}, but {needed_by} needs sides in multiples of {step}. Take {nearest}."
            )


def _nearest_multiple(side: int, step: int) -> int:
    return max(round(side / step), 1) * step


class ImageClass(Settings):
    label: int
    name: str


# The next two validators choose one side of a union. Left to pydantic, a bad list would get a complaint from each side.


def _read_orders(value: object, _: object) -> object:
    if value in (None, "shuffled"):
        return value
    if isinstance(value, str):
        raise ValueError(f"must be shuffled, or a list such as [{value}]")
    are_several = isinstance(value, list | tuple) and any(isinstance(item, list | tuple) for item in value)
    expected_type = tuple[ClassNames, ...] if are_several else ClassNames
    return TypeAdapter(expected_type, config=ConfigDict(coerce_numbers_to_str=True)).validate_python(value)


def _read_task_sizes(value: object, _: object) -> object:
    if isinstance(value, list | tuple):
        return TypeAdapter(Annotated[tuple[PositiveInt, ...], Field(min_length=1)]).validate_python(value)
    return TypeAdapter(PositiveInt).validate_python(value)


def _read_whole_number(value: object) -> object:
    # `--config` gives numbers as text, which pydantic does not convert for a Literal.
    return int(value) if isinstance(value, str) else value


Orders = Annotated[ClassNames | tuple[ClassNames, ...] | Literal["shuffled"] | None, WrapValidator(_read_orders)]


class Data(Source):
    classes_per_task: Annotated[int | tuple[int, ...], WrapValidator(_read_task_sizes)] = 2
    """One number, or a list such as [6, 1, 1, 1, 1], whose last number repeats. The last task takes what is left."""
    class_order: Orders = None
    """The classes to use, in order of arrival; by default all. shuffled, or several lists, give each seed its own."""
    tasks: tuple[ClassNames, ...] | None = Field(default=None, min_length=1)
    """The classes of each task, such as [[cat, dog], [fox]]. Replaces classes_per_task and class_order."""
    sequence: tuple[Domain, ...] | None = Field(default=None, min_length=1)
    """One data set for each task, such as [{source: mnist}, {source: svhn}]. Replaces source and tasks."""
    image_size: Annotated[int | Rectangle | None, WrapValidator(_side_or_rectangle)] = None
    """In pixels: a side, or such as {width: 96, height: 128}. By default 28 for the MNIST family, else 32."""
    channels: Annotated[Literal[1, 3], BeforeValidator(_read_whole_number)] | None = None
    """1 for grey, 3 for colour. By default 1 for the MNIST family and 3 for the rest."""
    prompts: dict[Name, Annotated[str, Field(min_length=1)]] = {}
    """For Stable Diffusion, such as {hat: a photo of a sks hat}. By default, a prompt is 'a photo of' and the class."""
    split: Split = Split()
    """Train, validation and test images never overlap."""
    limits: Limits = Limits()
    """Input past these is refused before it is decoded."""

    @model_validator(mode="after")
    def _one_way_to_form_tasks(self) -> Self:
        given = [key for key in ("class_order", "tasks", "sequence") if getattr(self, key) is not None]
        shuffles_given_tasks = self.is_shuffled and given == ["class_order", "tasks"]
        if len(given) > 1 and not shuffles_given_tasks:
            raise ValueError(f"{' and '.join(given)} each define the tasks; keep one")
        if self.tasks:
            distinct(chain.from_iterable(self.tasks))
        return self

    @property
    def is_shuffled(self) -> bool:
        return self.class_order == "shuffled"

    @property
    def named_orders(self) -> list[tuple[str, ...]]:
        """The orders of classes that `class_order` spells out, which may be none, one or several."""
        if not isinstance(self.class_order, tuple) or not self.class_order:
            return []
        several = [order for order in self.class_order if isinstance(order, tuple)]
        if several:
            return several
        return [tuple(map(str, self.class_order))]

    @property
    def has_several_orders(self) -> bool:
        return self.is_shuffled or len(self.named_orders) > 1

    @property
    def shape(self) -> ImageShape:
        sources = self.sequence or (self,)
        is_mnist_family = all("mnist" in source.source for source in sources)
        default = ImageShape(channels=1, size=28) if is_mnist_family else ImageShape(channels=3, size=32)
        return ImageShape(channels=self.channels or default.channels, size=self.image_size or default.size)
