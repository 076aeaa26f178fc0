"""What a stage declares."""

from collections.abc import Collection
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic.alias_generators import to_snake

from diffreplay.config.base import Reference, Settings
from diffreplay.config.running import Compute


class Input(NamedTuple):
    help: str
    nargs: Literal["?", "+"] | None = None
    """As in argparse: at most one file, or at least one. By default just one."""


class Output(NamedTuple):
    file: str
    """What follows the job's name, if it starts with a dot. Otherwise a name beside it; a folder's ends in /."""
    help: str
    required: bool = True
    """Whether the script insists on its flag. If not, the file goes beside the first output."""

    def beside(self, stem: str) -> str:
        return stem + self.file if self.file.startswith(".") else f"{stem.rpartition('/')[0]}/{self.file}"


class Stage(Settings):
    """A job reruns when its settings change, so a stage's hold nothing that it does not use."""

    inputs: ClassVar[dict[str, Input]] = {}
    outputs: ClassVar[dict[str, Output]] = {}
    """The first is the main one."""
    is_local: ClassVar[bool] = True
    """Whether it is short enough to run where Snakemake does, and not as a cluster job."""
    imports_torch: ClassVar[bool] = False
    resources: ClassVar[dict[str, int]] = {}
    purpose: ClassVar[str] = "other"
    """The column of the report's costs that its time counts towards."""
    rule: ClassVar[str]
    """Also the name of its script in pipeline_steps/."""

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        if "outputs" in vars(cls):
            cls.rule = to_snake(cls.__name__)
            STAGES[cls.rule] = cls

    @classmethod
    def fixed_name(cls) -> str:
        """What every job of it is called within its folder, if its files are not named after the job."""
        return next(iter(cls.outputs.values())).file.partition(".")[0]

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        """The code that it loads by name when it is given these inputs, which its imports do not reveal."""
        return ()


STAGES: dict[str, type[Stage]] = {}


class TorchStage(Stage):
    is_local = False
    imports_torch = True

    compute: Compute = Compute()


class ModelStage(TorchStage):
    trusted: tuple[Reference, ...] = ()
    """The code that a checkpoint may name. The config names it too, so the user has asked for it."""

    def references_with(self, given: Collection[str]) -> tuple[str, ...]:
        return self.trusted
