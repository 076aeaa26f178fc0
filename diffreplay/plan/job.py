"""One run of one stage."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from diffreplay.config.base import Settings
from diffreplay.fingerprint import code_digest, stage_script

_SUFFIXES = dict.fromkeys(
    (
        "train_classifier",
        "train_judge",
        "evaluate_real",
        "train_task",
        "train_stream",
        "ddpo_refine",
        "estimate_fisher",
        "store_moments",
    ),
    ".safetensors",
)


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    stem: str
    """Its main output without the suffix. Its other files are named after this."""
    settings: Settings
    inputs: Mapping[str, list[str]] = field(default_factory=dict)
    code: tuple[Path, ...] = ()
    """Files that it loads by name, which its imports do not reveal."""
    outside: Callable[[], object] | None = None
    """Gives a digest of the files that it reads from outside the run. Called only when needed, as it may be slow."""
    passes: int = 0
    """Roughly how many images go through the U-Net, a backward pass counting twice: the measure of its work."""
    also_writes: tuple[str, ...] = ()
    """Files besides its main output that other jobs read."""

    @property
    def output(self) -> str:
        return self.stem + _SUFFIXES.get(self.stage, ".parquet")

    @property
    def record(self) -> str:
        return f"{self.stem}.json"

    def fingerprint(self) -> str:
        """Changes with whatever affects the result and is neither a setting nor an input file."""
        code = code_digest(stage_script(self.stage), *self.code)
        return f"code {code}, data {self.outside()}" if self.outside else f"code {code}"
