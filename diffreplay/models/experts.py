"""Which network draws which class, in a model that keeps a frozen one for each task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from diffreplay.storage.references import FileReference

if TYPE_CHECKING:
    from diffreplay.models.denoiser import Denoiser

# Multiples of the golden ratio spread over [0, 1) more evenly than any others.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Expert:
    """The network of one task."""

    task: int
    pictures: Mapping[int, int]
    """How many pictures of each of its classes it was taught from."""
    file: FileReference | None = None
    """The checkpoint in which it is frozen. Until it has one, it is the model's own network, and may still learn."""
    started_from: int | None = None
    """The task of the expert with whose weights it began."""
    bits: int = 32
    """How many bits its file has for each weight."""
    holds_trace: bool = False
    """Whether it descends from an expert that knew a class which the model has since forgotten."""


@dataclass
class Experts:
    """A model's experts, oldest first. Each is loaded when it is first asked for."""

    members: Sequence[Expert] = ()
    load: Callable[[FileReference], "Denoiser"] | None = None
    """Builds the network that a file holds."""
    _loaded: dict[FileReference, "Denoiser"] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.members)

    @property
    def learning(self) -> Expert | None:
        """The expert that is not yet frozen, if there is one."""
        return next((expert for expert in self.members if expert.file is None), None)

    def newest_of(self, label: int) -> Expert | None:
        return next((expert for expert in reversed(self.members) if label in expert.pictures), None)

    def for_sample(self, label: int, seed: int) -> Expert | None:
        """Pick the expert that draws this sample. Those of one class take turns in proportion to their pictures."""
        candidates = [expert for expert in self.members if label in expert.pictures]
        place = (seed * _GOLDEN_RATIO) % 1 * sum(expert.pictures[label] for expert in candidates)
        for expert in candidates:
            place -= expert.pictures[label]
            if place < 0:
                return expert
        return None

    def network_in(self, file: FileReference) -> "Denoiser":
        assert self.load
        if file not in self._loaded:
            self._loaded[file] = self.load(file)
        return self._loaded[file]

    def __deepcopy__(self, memo: object) -> Self:
        # Frozen networks never change, so all copies of a model share them.
        return type(self)(self.members, self.load, self._loaded)
