"""The jobs of a strategy at one point of a sweep, which shares with the study all that its changes do not touch.

A job that some of the changes touch goes to a folder that is named after just those, such as
`cl_rl@ddpo.epochs=5` or `shared@train.steps=100`. Points that agree on them then share it too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pydantic import ValidationError

from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.errors import DiffreplayError
from diffreplay.pipeline.plan.caveats import caveats_of, overruled
from diffreplay.pipeline.plan.gans import GanJobs
from diffreplay.pipeline.plan.groundwork import Groundwork
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.streams import StreamJobs
from diffreplay.pipeline.plan.tasks import StrategyJobs
from diffreplay.stages import Evaluate

Identity = tuple[str, str, str]


class PointJobs:
    def __init__(self, study: Study, groundwork_of: Callable[[Study], Groundwork]) -> None:
        self._study, self._groundwork_of = study, groundwork_of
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
            moved |= zip(job.outputs.values(), home.outputs.values(), strict=True)
            placed[identity] = home
        return placed

    def caveats(self, point: Point) -> list[str]:
        jobs = self._strategy(point, seed=0)
        swept = {key.split(".")[1] for key in point.changes if key.startswith("methods.")}
        idle = [f"It does not use the method '{name}' that is swept." for name in swept.difference(jobs.parts.methods)]
        # A sweep's values win over a strategy's own.
        ignored = () if point.changes else overruled(self._study, point.strategy)
        return [*sorted(idle), *ignored, *(caveats_of(jobs) if isinstance(jobs, StrategyJobs) else ())]

    def _as_a_study_of_its_own(self, point: Point, seed: int) -> list[Job]:
        jobs = self._strategy(point, seed)
        return [*jobs.groundwork.jobs, *jobs]

    def _strategy(self, point: Point, seed: int) -> StrategyJobs | StreamJobs:
        if point.suffix not in self._groundworks:
            self._groundworks[point.suffix] = self._groundwork_of(self._study.at(point))
        groundwork, own = self._groundworks[point.suffix], self._as_seen_by(point.strategy)
        on_tasks = StrategyJobs if own.strategy(point.strategy).learner == "diffusion" else GanJobs
        jobs_of = StreamJobs if own.is_stream else on_tasks
        return jobs_of(groundwork.for_seed(seed), point.strategy, seed, own.at(point) if point.changes else own)

    def _renamed(self, job: Job, suffix: str) -> Job:
        settings = job.settings
        if isinstance(settings, Evaluate):
            settings = settings.model_copy(update={"strategy": settings.strategy + suffix})
        return replace(job, owner=job.owner + suffix, settings=settings)
