"""Which of a run's finished work still stands, judged by each job's own record and not by Snakemake's."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from diffreplay.config.base import flattened
from diffreplay.config.strategies import SET_ASIDE
from diffreplay.errors import DiffreplayError
from diffreplay.files import write_text
from diffreplay.fingerprint import file_digest
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.pipeline.plan.job import Job
from diffreplay.records import Record, changed_files, files_of, read_record
from diffreplay.stages import Aggregate, Report

_CHANGES = {
    "code": "the code that made them has changed, by an upgrade of diffreplay or an edit",
    "data": "the data has changed",
}


class Staleness(NamedTuple):
    reason: str | None
    """None for work that was never done, or that only follows from other work."""
    is_whole: bool = False
    """Whether its files are still those that it wrote."""


def stale_jobs(plan: Plan, accepts_whole: bool) -> dict[str, Staleness]:
    """By stem. Those below a stale job may be missing, as Snakemake runs them anyway.

    With `accepts_whole`, a stale job whose files are whole is listed, but is not expected to run.
    """
    digests, stale, redone = _Digests(Path(".snakemake/diffreplay", plan.folder, "digests.json")), {}, set[str]()
    for stem, job in plan.jobs.items():
        follows = any(path in redone for paths in job.inputs.values() for path in paths)
        if found := _staleness(job, digests, follows):
            stale[stem] = found
        if follows or (found and not (accepts_whole and found.is_whole)):
            redone |= {*job.outputs.values(), job.record}
        else:
            _date_after_inputs(job)
    digests.save()
    return stale


def in_words(stale: Mapping[str, Staleness]) -> Iterator[str]:
    for reason, count in Counter(each.reason for each in stale.values() if each.reason).items():
        yield f"Stale: {count} finished job{'s' * (count > 1)}, because {reason}."


def set_aside(plan: Plan) -> Iterator[str]:
    """Moves away the files of jobs that the plan no longer has, and brings back those that it has again."""
    folder, aside = Path(plan.folder), Path(plan.folder, SET_ASIDE)
    wanted = {Path(path) for job in plan.jobs.values() for path in (*job.outputs.values(), job.record)}
    for job in plan.jobs.values():
        if not Path(job.record).exists() and (aside / f"{job.name}.json").exists():
            for file in map(Path, (*job.outputs.values(), job.record)):
                _move(aside / file.relative_to(folder), file)
    gone = []
    for path in (path for path in folder.glob("*/**/*.json") if path not in wanted and aside not in path.parents):
        with suppress(DiffreplayError):
            record = read_record(path)
            for file in {path, *(path.with_name(Path(each).name) for each in record["outputs"].values())} - wanted:
                gone.append((file, record["job"]))
    for file, _ in gone:
        _move(file, aside / file.relative_to(folder))
    if jobs := sorted({job for _, job in gone}):
        yield f"Moved to {aside}: the files of {len(jobs)} jobs that the study no longer has, such as {jobs[0]}."


def _move(file: Path, target: Path) -> None:
    if file.exists():
        # This also removes the folders that it leaves empty.
        os.renames(file, target)


class _Digests:
    """Of files, read again only when their size or a time has changed."""

    def __init__(self, cache: Path) -> None:
        self._cache, self._before, self._now = cache, dict[str, list[Any]](), dict[str, list[Any]]()
        with suppress(OSError, ValueError):
            self._before = json.loads(cache.read_bytes())

    def __call__(self, path: Path) -> str:
        status, known = path.stat(), self._now.get(str(path)) or self._before.get(str(path), [])
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        self._now[str(path)] = known if known[:-1] == stamp else [*stamp, file_digest(path)]
        return self._now[str(path)][-1]

    def save(self) -> None:
        if self._now != self._before:
            with suppress(DiffreplayError):
                write_text(self._cache, json.dumps(self._before | self._now))


def _staleness(job: Job, digests: _Digests, follows: bool) -> Staleness | None:
    if not Path(job.record).exists():
        return Staleness(None)
    try:
        record = read_record(Path(job.record))
    except DiffreplayError:
        return Staleness(f"{job.record} is damaged")
    if "fingerprint" not in record:
        return Staleness(_CHANGES["code"], is_whole=True)
    files = files_of(job.inputs, job.outputs)
    changed = changed_files(record, files, digests)
    is_summary = isinstance(job.settings, Aggregate | Report)
    for role in (role for role in changed if role.startswith("output") and record["stage"] == job.stage):
        return Staleness(f"{files[role]} is {'damaged' if files[role].exists() else 'missing'}")
    for part in (part for part, value in job.fingerprint.items() if record["fingerprint"].get(part) != value):
        return Staleness(None if is_summary else _CHANGES.get(part) or _changed_settings(record, job), is_whole=True)
    if changed:
        return Staleness(None if follows or is_summary else "a file that they read has changed", is_whole=True)
    return None


def _changed_settings(record: Record, job: Job) -> str:
    then, now = flattened(record["settings"]), flattened(job.settings.model_dump(mode="json"))
    keys = [key for key in now | then if now.get(key) != then.get(key)]
    return f"their settings have changed ({', '.join(keys[:3]) or 'in order'}{', ...' * (len(keys) > 3)})"


def _date_after_inputs(job: Job) -> None:
    """Snakemake would run a job whose files are older than its inputs, as those of a copy often are."""
    outputs = [each for path in (*job.outputs.values(), job.record) if (each := _dated(path)).exists()]
    inputs = [each for paths in job.inputs.values() for path in paths if (each := _dated(path)).exists()]
    newest = max((path.stat().st_mtime_ns for path in inputs), default=0)
    if newest > min(path.stat().st_mtime_ns for path in outputs):
        for path in outputs:
            with suppress(OSError):
                os.utime(path, ns=(time.time_ns(), newest))


def _dated(path: str) -> Path:
    return stamp if (stamp := Path(path, ".snakemake_timestamp")).exists() else Path(path)
