"""Every job of a study."""

from functools import cached_property
from pathlib import Path

from diffreplay.config.data import Data
from diffreplay.config.running import Execution
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.data.tasks import form_tasks
from diffreplay.fingerprint import PACKAGE, digest, file_digest
from diffreplay.pipeline.plan.checks import check_capacity, check_extras, check_rare_classes
from diffreplay.pipeline.plan.groundwork import Groundwork
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.plan.start import start_of, with_network_of_start
from diffreplay.pipeline.plan.sweeps import PointJobs
from diffreplay.stages import Aggregate, CheckData, Report, TaskData, TryMetrics, TryPlugins

# Starting a stage costs about as much as this many passes through the default network.
OVERHEAD_PASSES = 2000


class Plan:
    def __init__(self, study: Study) -> None:
        asked, study = study.model, with_network_of_start(study)
        self.study, self.folder = study, f"results/{study.run}"
        self._tasks: dict[tuple[Data, str | None], list[TaskData]] = {}
        jobs = PointJobs(study, self._groundwork)
        points = [*(Point(name, {}) for name in study.strategies), *study.points]
        self.jobs: dict[str, Job] = {
            job.stem: job
            for point in points
            for seed in study.seeds_of(point.strategy)
            for job in jobs.of(point, seed).values()
        }
        """By stem, each after all that it reads from. A job that strategies share appears once."""
        self.caveats: dict[str, tuple[str, ...]] = {}
        """Each with the strategies that it concerns."""
        if taken := [f"model.{key}" for key in ("widths", "prediction") if dict(asked)[key] != dict(study.model)[key]]:
            text = f"{' and '.join(taken)}: taken from start_from. Another network needs training from scratch."
            self.caveats[text] = study.strategies
        for point in points:
            for text in jobs.caveats(point):
                self.caveats[text] = (*self.caveats.get(text, ()), point.name)

        settings = Aggregate(study=study.model_copy(update={"execution": Execution()}), caveats=self.caveats)
        records = {"records": [job.record for job in self.jobs.values()]}
        aggregate = Job(settings, records, self.folder, place="metrics")
        report = Job(
            Report(),
            {"metrics": [aggregate.output], "gathered": [aggregate.record]},
            self.folder,
            place="report",
            outside=_page_assets,
        )
        self.jobs |= {job.stem: job for job in (aggregate, report)}

    def _groundwork(self, study: Study) -> Groundwork:
        start, key = start_of(study, Path(self.folder)), (study.data, study.start_from)
        if key not in self._tasks:
            self._tasks[key] = form_tasks(study.data, start.classes if start else {})
        tasks = self._tasks[key]
        check_capacity(study, tasks)
        check_rare_classes(study, tasks)
        check_extras(study)
        return Groundwork(study, tasks, self.folder, start)

    def read_files(self) -> list[dict[str, str]]:
        """Takes every fingerprint now, so that code or data that cannot be read is named before any job starts."""
        return [job.fingerprint for job in self.jobs.values()]

    def work(self, stem: str) -> int:
        return OVERHEAD_PASSES + (self.jobs[stem].passes if stem in self.jobs else 0)

    @cached_property
    def urgency(self) -> dict[str, int]:
        """The work in the longest chain that starts at each job. Starting those first keeps all cores busy.

        The checks of the data and of the user's code come before all.
        """
        makers = {path: job.stem for job in self.jobs.values() for path in job.outputs.values()}
        longest = dict.fromkeys(self.jobs, 0)
        for stem, job in reversed(self.jobs.items()):
            longest[stem] += self.work(stem)
            for maker in (makers[path] for paths in job.inputs.values() for path in paths if path in makers):
                longest[maker] = max(longest[maker], longest[stem])
        checks = [
            stem for stem, job in self.jobs.items() if isinstance(job.settings, CheckData | TryPlugins | TryMetrics)
        ]
        return longest | dict.fromkeys(checks, max(longest.values()) + 1)


def _page_assets() -> str:
    return digest(file_digest(path) for path in sorted((PACKAGE / "report" / "assets").glob("[!.]*")))
