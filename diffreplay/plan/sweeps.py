"""The jobs of a strategy at one point of a sweep, which shares with the study all that its changes do not touch.

A job that some of the changes touch goes to a folder that is named after just those, such as
`cl_rl@ddpo.epochs=5` or `shared@train.steps=100`. Points that agree on them then share it too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import ValidationError

from diffreplay.config.stages import Evaluate
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.errors import DiffreplayError
from diffreplay.plan.groundwork import Groundwork
from diffreplay.plan.job import Job
from diffreplay.plan.strategy import StrategyJobs
from diffreplay.plan.stream import StreamJobs

Identity = tuple[str, str, str]


class PointJobs:
    def __init__(self, study: Study, folder: str, groundwork_of: Callable[[Study], Groundwork]) -> None:
        self._study, self._folder, self._groundwork_of = study, folder, groundwork_of
        self._as_seen_by = cache(study.as_seen_by)
        self._groundworks: dict[str, Groundwork] = {}
        self._placed: dict[tuple[str, int], dict[Identity, Job]] = {}

    def of(self, point: Point, seed: int) -> dict[Identity, Job]:
        """Each job after all that it reads from. A point without changes is the strategy itself."""
        if (point.name, seed) not in self._placed:
            self._placed[point.name, seed] = self._place(point, seed)
        return self._placed[point.name, seed]

    def _place(self, point: Point, seed: int) -> dict[Identity, Job]:
        untouched: dict[Identity, Job] = {}
        for key in point.changes:
            # Some changes are valid only together.
            with suppress(ValidationError, DiffreplayError):
                untouched |= self.of(point.without(key), seed)
        placed: dict[Identity, Job] = {}
        moved: dict[str, str] = {}
        for job in self._as_a_study_of_its_own(point, seed):
            inputs = {name: [moved.get(path, path) for path in paths] for name, paths in job.inputs.items()}
            identity = (job.stem, job.settings.model_dump_json(), repr(inputs))
            # A point is always scored under its own name.
            is_score = isinstance(job.settings, Evaluate) and job.settings.strategy == point.strategy
            if is_score or identity not in untouched:
                home = self._renamed(replace(job, inputs=inputs), point.suffix)
            else:
                home = untouched[identity]
            moved |= zip([job.output, *job.also_writes], [home.output, *home.also_writes], strict=True)
            placed[identity] = home
        return placed

    def _as_a_study_of_its_own(self, point: Point, seed: int) -> list[Job]:
        if point.suffix not in self._groundworks:
            self._groundworks[point.suffix] = self._groundwork_of(self._study.at(point))
        groundwork, own = self._groundworks[point.suffix], self._as_seen_by(point.strategy)
        jobs_of = StreamJobs if own.is_stream else StrategyJobs
        return [*groundwork.jobs, *jobs_of(groundwork, point.strategy, seed, own.at(point) if point.changes else own)]

    def _renamed(self, job: Job, suffix: str) -> Job:
        def move(path: str) -> str:
            owner, _, rest = path.removeprefix(f"{self._folder}/").partition("/")
            return f"{self._folder}/{owner}{suffix}/{rest}"

        settings = job.settings
        if isinstance(settings, Evaluate):
            settings = settings.model_copy(update={"strategy": settings.strategy + suffix})
        return replace(job, stem=move(job.stem), settings=settings, also_writes=tuple(map(move, job.also_writes)))
