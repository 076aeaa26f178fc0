"""One run of one script, and the one judge of whether its work is done: for rules, scripts and lessons alike."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from diffreplay.config.base import flattened
from diffreplay.config.execution import Execution
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.fingerprint import code_digest, digest, named_references, stage_script, syntax_digest
from diffreplay.core.plugins import is_built_in, source_file, split_reference
from diffreplay.pipeline.run.launch import TAKES_GPU
from diffreplay.storage.records import Record, read_record
from diffreplay.storage.sampler_note import digest_without_note

Files = Mapping[str, Sequence[str]]
"""The files of each input, by its role."""

NO_DATA = "none"
_CODE_CHANGED = "the code has changed, by an upgrade of diffreplay or an edit"
_DATA_CHANGED = "the data has changed"
_MOST_KEYS_NAMED = 3
# `Stage.hardware` calls this, so a script's own imports need not lead to it.
_HARDWARE_CODE = "diffreplay.models.hardware:claim_process"


def stage_code(stage: str, *references: str) -> str:
    """Digest a stage's script, the code that it loads by these names, and all that those import."""
    return code_digest(stage_script(stage), *map(source_file, references))


@dataclass(frozen=True, eq=False)
class Job:
    stage: str
    """The name of its rule, and of its script in pipeline_steps/."""
    name: str
    settings: Mapping[str, Any]
    """Its settings, as JSON has them. It reruns when they change, so they hold nothing that it does not use."""
    inputs: Files
    outputs: Mapping[str, str]
    """The file of each output, by its role. The first is the main one."""
    record: str
    data_digest: Callable[[], str] = lambda: NO_DATA
    """A function that digests the files that it reads from outside the run. That may be slow, and is seldom needed."""
    network_evaluations: int = 0

    @property
    def output(self) -> str:
        """The main output."""
        return next(iter(self.outputs.values()))

    @property
    def files_read(self) -> list[str]:
        return [path for paths in self.inputs.values() for path in paths]

    @property
    def files_written(self) -> list[str]:
        return [*self.outputs.values(), self.record]

    @property
    def references(self) -> tuple[str, ...]:
        """The code that its settings name."""
        return tuple(dict.fromkeys(named_references(self.settings)))

    @property
    def uses_hardware(self) -> bool:
        return "compute" in self.settings

    def fingerprint(self, code_of: Callable[..., str] = stage_code) -> dict[str, str]:
        """Digest all that affects the result and is not an input file. A caller with many jobs caches `code_of`."""
        references = [*self.references, _HARDWARE_CODE] if self.uses_hardware else self.references
        return {
            "settings": digest([json.dumps(self.settings)]),
            "code": code_of(self.stage, *references),
            "data": self._data_digest,
            **self.own_code,
        }

    @property
    def own_code(self) -> dict[str, str]:
        """A digest of each file of the user's that its settings name, by which an edit can be traced to its file."""
        own = [reference for reference in self.references if not is_built_in(reference)]
        return {split_reference(reference)[0]: syntax_digest(source_file(reference)) for reference in own}

    def flags(self, execution: Execution, tensorboard: str) -> list[str]:
        """Give the arguments with which the launcher runs the job's script."""
        flags = [TAKES_GPU] if self.uses_hardware else []
        flags += ["--name", self.name, "--record", self.record]
        flags += ["--settings", json.dumps(self.settings), "--data-digest", self._data_digest]
        unusual_execution = execution.model_dump(exclude_defaults=True)
        if unusual_execution:
            flags += ["--execution", json.dumps(unusual_execution), "--tensorboard", tensorboard]
        for role, paths in self.inputs.items():
            if paths:
                flags += [flag_of(role), *map(_as_argument, paths)]
        for role, path in self.outputs.items():
            flags += [flag_of(role), _as_argument(path)]
        return flags

    @cached_property
    def _data_digest(self) -> str:
        return self.data_digest()


def flag_of(role: str) -> str:
    return "--" + role.replace("_", "-")


def _as_argument(path: str) -> str:
    # argparse would take such a path for an option, or for a file of options.
    return f"./{path}" if path.startswith(("-", "@")) else path


def files_by_role(inputs: Files, outputs: Mapping[str, str]) -> dict[str, Path]:
    """Key a job's files as its record keys their digests, as in "input images 0". A role outlasts a move."""
    files = {}
    for role, paths in inputs.items():
        for number, path in enumerate(paths):
            files[f"input {role} {number}"] = Path(path)
    for role, path in outputs.items():
        files[f"output {role}"] = Path(path)
    return files


class Staleness(NamedTuple):
    """Why a job must run."""

    reason: str | None
    """The reason to tell the user, if there is one to tell."""
    is_whole: bool = False
    """Whether its files are still those that it wrote."""


NEVER_DONE = Staleness(reason=None)
NEW_INPUT = Staleness("an input file has changed", is_whole=True)


def is_current(job: Job) -> bool:
    return staleness(job, job.fingerprint()) is None


def staleness(
    job: Job, fingerprint: Mapping[str, str], digest_of: Callable[[Path], str] = digest_without_note
) -> Staleness | None:
    """Compare the job's record with what the job would now be made of. Return None if its work still stands."""
    if not Path(job.record).exists():
        return NEVER_DONE
    try:
        record = read_record(Path(job.record))
    except DiffreplayError:
        return Staleness(f"{job.record} is damaged")
    if "fingerprint" not in record:
        return Staleness(_CODE_CHANGED, is_whole=True)

    files = _FileComparison(job, record, digest_of)
    is_whole = True
    for role, file in files_by_role({}, job.outputs).items():
        if files.is_as_recorded(role):
            continue
        # The record may be another stage's, or from when this job had fewer outputs. Then nothing was lost.
        was_written = role in files.recorded and record["stage"] == job.stage
        if was_written:
            return Staleness(f"{file} is {'damaged' if file.exists() else 'missing'}")
        is_whole = False

    reason = _changed_fingerprint(job, record, fingerprint)
    if reason:
        return Staleness(reason, is_whole)
    if all(files.is_as_recorded(role) for role in files.planned | files.recorded):
        return None
    return NEW_INPUT._replace(is_whole=is_whole)


class _FileComparison:
    """The files that a job is to have, beside those that its record names."""

    def __init__(self, job: Job, record: Record, digest_of: Callable[[Path], str]) -> None:
        self.planned = files_by_role(job.inputs, job.outputs)
        self.recorded = files_by_role(record["inputs"], record["outputs"])
        self._digests = record["digests"]
        self._digest_of = digest_of

    def is_as_recorded(self, role: str) -> bool:
        file = self.planned.get(role)
        if file is None or file != self.recorded.get(role):
            return False
        # A folder has no digest, and is not looked into.
        if role not in self._digests:
            return file.exists()
        return file.is_file() and self._digest_of(file) == self._digests[role]


def _changed_fingerprint(job: Job, record: Record, fingerprint: Mapping[str, str]) -> str | None:
    """Say which of the settings, the code and the data is the first to differ from the record."""
    changed = {part for part, value in fingerprint.items() if record["fingerprint"].get(part) != value}
    if "settings" in changed:
        # Other code may word the same settings in another way.
        has_lost_keys = bool(record["settings"].keys() - job.settings.keys())
        is_reworded = "code" in changed and has_lost_keys and record["stage"] == job.stage
        return _CODE_CHANGED if is_reworded else _changed_settings(record["settings"], job.settings)
    if "code" in changed:
        edited = sorted(changed & job.own_code.keys() & record["fingerprint"].keys())
        return f"{' and '.join(edited)} changed" if edited else _CODE_CHANGED
    if "data" in changed:
        return _DATA_CHANGED
    return None


def _changed_settings(recorded: Mapping[str, Any], planned: Mapping[str, Any]) -> str:
    old = flattened(recorded)
    new = flattened(planned)
    changed = [key for key in new | old if new.get(key) != old.get(key)]
    # The plan derives the keys that are left out here, so they would mean nothing to a user.
    keys = [key for key in changed if not key.startswith(("trusted", "planned_"))]
    if not keys:
        return "the settings have changed (in their order or their code)"
    if len(keys) > _MOST_KEYS_NAMED:
        keys = [*keys[:_MOST_KEYS_NAMED], "..."]
    return f"the settings have changed ({', '.join(keys)})"
