"""One run of one stage."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from diffreplay.config.running import Execution
from diffreplay.fingerprint import code_digest, digest, stage_script
from diffreplay.pipeline.launch import IMPORTS_TORCH
from diffreplay.plugins import source_file
from diffreplay.stages import Stage


@dataclass(frozen=True, eq=False)
class Job:
    settings: Stage
    inputs: Mapping[str, list[str]] = field(default_factory=dict)
    folder: str = ""
    """The run's."""
    owner: str = ""
    """A strategy, `shared` or `real`, followed by the changes of a sweep that touch the job."""
    place: str = ""
    """Within the owner's folder, and without a suffix."""
    outside: Callable[[], str] | None = None
    """Gives a digest of the files that it reads from outside the run. Called only when needed, as it may be slow."""
    passes: int = 0
    """Roughly how many images go through the U-Net, a backward pass counting twice: the measure of its work."""

    @property
    def stage(self) -> str:
        return self.settings.rule

    @property
    def name(self) -> str:
        return f"{self.owner}/{self.place}" if self.owner else self.place

    @property
    def stem(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def outputs(self) -> dict[str, str]:
        return {name: output.beside(self.stem).rstrip("/") for name, output in self.settings.outputs.items()}

    @property
    def output(self) -> str:
        return next(iter(self.outputs.values()))

    @property
    def record(self) -> str:
        return f"{self.stem}.json"

    def arguments(self, execution: Execution) -> list[str]:
        """Those with which Python runs it."""
        options = ["--name", self.name, "--settings", self.settings.model_dump_json(), "--record", self.record]
        options += ["--data-digest", self.fingerprint["data"]]
        if changed := execution.model_dump_json(exclude_defaults=True).strip("{}"):
            options += ["--execution", f"{{{changed}}}", "--tensorboard", f"{self.folder}/tensorboard"]
        for name in (name for name in self.settings.inputs if self.inputs.get(name)):
            # argparse would take such a path for an option, or for a file of options.
            options += [
                flag(name),
                *(f"./{path}" if path.startswith(("-", "@")) else path for path in self.inputs[name]),
            ]
        options += [part for name, path in self.outputs.items() for part in (flag(name), path)]
        launcher = ["-P", "-m", "diffreplay.pipeline.launch", *[IMPORTS_TORCH][: self.settings.imports_torch]]
        return [*launcher, self.stage, *options]

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        """Digests of all that affects the result and is not an input file."""
        return {
            "settings": digest([self.settings.model_dump_json()]),
            "code": stage_code(self.settings, [name for name, paths in self.inputs.items() if paths]),
            "data": self.outside() if self.outside else "none",
        }


def stage_code(settings: Stage, given: Collection[str]) -> str:
    """A digest of the code that a stage loads at these settings, when it is given these inputs."""
    return _code_of(settings.rule, *sorted({*settings.references_with(given)}), within=Path.cwd())


@cache
def _code_of(rule: str, *references: str, within: Path) -> str:
    """`within` is what the references are relative to."""
    return code_digest(stage_script(rule), *map(source_file, references))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
