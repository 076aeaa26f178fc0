"""The record that each job leaves beside its files. It alone says what they were made from."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from diffreplay.errors import DiffreplayError

Record = dict[str, Any]


def read_record(path: Path) -> Record:
    """With the paths that its files have now, though the run's folder may have been renamed."""
    try:
        record = json.loads(path.read_bytes())
        depth = record["job"].count("/")
        then = Path(next(iter(record["outputs"].values()))).parents[depth]
        if then.parent.name != "results" or not path.as_posix().endswith(f"/{record['job']}.json"):
            return record

        def moved(file: str) -> str:
            return str(path.parents[depth] / file.removeprefix(f"{then}/")) if file.startswith(f"{then}/") else file

        inputs = {name: [*map(moved, files)] for name, files in record["inputs"].items()}
        return record | {"inputs": inputs, "outputs": {name: moved(file) for name, file in record["outputs"].items()}}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration) as error:
        raise DiffreplayError(f"Cannot read {path} as a job's record: {error!r}") from None


def files_of(inputs: Mapping[str, Sequence[object]], outputs: Mapping[str, object]) -> dict[str, Path]:
    """A job's files by their roles, which outlast a move."""
    read = {f"input {name} {place}": file for name, files in inputs.items() for place, file in enumerate(files)}
    return {role: Path(str(file)) for role, file in (read | {f"output {k}": v for k, v in outputs.items()}).items()}


def changed_files(record: Record, files: Mapping[str, Path], digest_of: Callable[[Path], str]) -> list[str]:
    """The roles in which a file is not the one that the job read or wrote. A folder is not looked into."""
    then, digests = files_of(record["inputs"], record["outputs"]), record["digests"]
    return [
        role
        for role in dict.fromkeys([*files, *then])
        if (file := files.get(role)) is None
        or file != then.get(role)
        or (not (file.is_file() and digest_of(file) == digests[role]) if role in digests else _is_lost(role, file))
    ]


def digests_of(files: Iterable[tuple[str, Path]], digest_of: Callable[[Path], str]) -> dict[str, str]:
    return {role: digest_of(file) for role, file in files if file.is_file()}


def _is_lost(role: str, folder: Path) -> bool:
    return role.startswith("output") and not folder.exists()
