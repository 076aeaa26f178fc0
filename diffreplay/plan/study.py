"""Every job of a study."""

from functools import cached_property
from pathlib import Path

from diffreplay.config.data import Data
from diffreplay.config.running import Execution
from diffreplay.config.stages import Aggregate, NoSettings, Task
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Point
from diffreplay.data.tasks import form_tasks
from diffreplay.fingerprint import PACKAGE, digest, file_digest
from diffreplay.plan.checks import check_capacity, check_extras, check_rare_classes, inherited_classes
from diffreplay.plan.groundwork import Groundwork
from diffreplay.plan.job import Job
from diffreplay.plan.sweeps import PointJobs

# Starting a stage costs about as much as this many passes through the default network.
OVERHEAD_PASSES = 2000


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self.folder = study, f"results/{study.run}"
        self._tasks: dict[tuple[Data, str | None], list[Task]] = {}
        jobs = PointJobs(study, self.folder, self._groundwork)
        self.jobs: dict[str, Job] = {
            job.stem: job
            for point in [*(Point(name, {}) for name in study.strategies), *study.points]
            for seed in study.seeds_of(point.strategy)
            for job in jobs.of(point, seed).values()
        }
        """By stem, each after all that it reads from. A job that strategies share appears once."""

        settings = Aggregate(study=study.model_copy(update={"execution": Execution()}))
        records = {"records": [job.record for job in self.jobs.values()]}
        aggregate = Job("aggregate", f"{self.folder}/metrics", settings, records)
        report = Job(
            "report", f"{self.folder}/report", NoSettings(), {"metrics": [aggregate.output]}, outside=_page_assets
        )
        self.jobs |= {job.stem: job for job in (aggregate, report)}

    def _groundwork(self, study: Study) -> Groundwork:
        inherited, key = inherited_classes(study, Path(self.folder)), (study.data, study.start_from)
        if key not in self._tasks:
            self._tasks[key] = form_tasks(study.data, inherited)
        tasks = self._tasks[key]
        check_capacity(study, tasks)
        check_rare_classes(study, tasks)
        check_extras(study)
        return Groundwork(study, tasks, self.folder)

    def work(self, stem: str) -> int:
        return OVERHEAD_PASSES + (self.jobs[stem].passes if stem in self.jobs else 0)

    @cached_property
    def urgency(self) -> dict[str, int]:
        """The work in the longest chain that starts at each job. Starting those first keeps all cores busy.

        The check of the data comes before all.
        """
        makers = {job.output: job.stem for job in self.jobs.values()}
        longest = dict.fromkeys(self.jobs, 0)
        for stem, job in reversed(self.jobs.items()):
            longest[stem] += self.work(stem)
            for maker in (makers[path] for paths in job.inputs.values() for path in paths if path in makers):
                longest[maker] = max(longest[maker], longest[stem])
        checks = [stem for stem, job in self.jobs.items() if job.stage == "check_data"]
        return longest | dict.fromkeys(checks, max(longest.values()) + 1)


def _page_assets() -> str:
    return digest(file_digest(path) for path in sorted((PACKAGE / "report" / "assets").glob("[!.]*")))
