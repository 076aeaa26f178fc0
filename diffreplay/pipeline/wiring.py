"""The plan, in the forms that Snakemake's rules take."""

import atexit
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from snakemake.io import directory

from diffreplay.config.loading import load_study
from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError
from diffreplay.fingerprint import PACKAGE
from diffreplay.pipeline.estimate import announce_time_left, seconds_on_a_core
from diffreplay.pipeline.gpus import offer_seats, visible_gpus
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.warm import warm_server
from diffreplay.progress import duration
from diffreplay.stages import STAGES, Aggregate, Download, Report, Stage, TorchStage

STUDY_VARIABLE = "DIFFREPLAY_STUDY"
# Their rules have no wildcard, so that they can be named as targets.
_OF_THE_RUN = (Aggregate, Report)

Wildcards = Mapping[str, str]


class Wiring:
    """A rule has one wildcard, `job`: the job's name, or its folder if the stage's files have fixed names."""

    def __init__(self, config: Mapping[str, Any], is_cluster_job: bool) -> None:
        # A cluster job parses the Snakefile again when it starts, by which time the config may have been edited.
        frozen = os.environ.get(STUDY_VARIABLE) if is_cluster_job else None
        try:
            self.plan = Plan(Study.model_validate_json(frozen) if frozen else load_study(config))
            # Inside a rule, Snakemake would wrap an unreadable file's message in a traceback.
            for job in () if is_cluster_job else self.plan.jobs.values():
                job.fingerprint()
        except (DiffreplayError, OSError) as error:
            print(error, file=sys.stderr)
            sys.exit(1)
        self._cleanup = ExitStack()
        self.study, self.folder = self.plan.study, self.plan.folder
        self._by_wildcard = {
            (job.stage, job.name.rpartition("/")[0] if job.settings.fixed_name() else job.name): job
            for job in self.plan.jobs.values()
        }
        for text, strategies in () if is_cluster_job else self.plan.caveats.items():
            print(f"Warning: {', '.join(strategies)}: {text}", file=sys.stderr)
        computes = [job.settings.compute for job in self.plan.jobs.values() if isinstance(job.settings, TorchStage)]
        self._threads = max(compute.threads for compute in computes)
        self._gpus = int(any(compute.device == "cuda" for compute in computes))
        # Stages then find this Python and this copy of the library, whether or not an environment is activated.
        _prepend("PATH", Path(sys.executable).parent)
        _prepend("PYTHONPATH", PACKAGE.parent)

    @property
    def stages(self) -> list[type[Stage]]:
        """Downloads serve every run, so their rule has a form of its own."""
        return [stage for stage in STAGES.values() if stage is not Download]

    def results(self) -> list[str]:
        """Every job's main file, so that one that was deleted is made again."""
        return [job.output for job in self.plan.jobs.values()]

    def constraints(self, stage: type[Stage]) -> dict[str, str]:
        """Stages differ in which names they make, not in how these look."""
        names = [re.escape(name) for rule, name in self._by_wildcard if rule == stage.rule]
        return {} if stage in _OF_THE_RUN else {"job": "|".join(names) or "(?!)"}

    def inputs(self, stage: type[Stage]) -> Callable[[Wildcards], Mapping[str, list[str]]]:
        return lambda wildcards: self._job(stage, wildcards).inputs

    def outputs(self, stage: type[Stage]) -> dict[str, str]:
        stem = f"{self.folder}/{self._pattern(stage)}"
        files = {name: output.beside(stem) for name, output in stage.outputs.items()} | {"record": f"{stem}.json"}
        return {name: directory(path.rstrip("/")) if path.endswith("/") else path for name, path in files.items()}

    def log(self, stage: type[Stage]) -> str:
        return f"{self.folder}/logs/{self._pattern(stage)}.log"

    def resources(self, stage: type[Stage]) -> dict[str, int]:
        return stage.resources | ({} if stage.is_local else {"gpu": self._gpus})

    def threads(self, stage: type[Stage]) -> int:
        return 1 if stage.is_local else self._threads

    def urgency(self, stage: type[Stage]) -> Callable[[Wildcards], int]:
        return lambda wildcards: self.plan.urgency[self._job(stage, wildcards).stem]

    def params(self, stage: type[Stage]) -> dict[str, Callable[..., str]]:
        """A change in `settings` or `fingerprint` reruns a job; one in `command` does not.

        Snakemake leaves a function untracked if it takes more than the wildcards, which is all that `threads` is for.
        """
        return {
            "settings": lambda wildcards: self._job(stage, wildcards).settings.model_dump_json(),
            "fingerprint": lambda wildcards: self._job(stage, wildcards).fingerprint(),
            "command": lambda wildcards, threads: shlex.join(
                ["python", *self._job(stage, wildcards).arguments(self.study.execution)]
            ),
        }

    def estimate_dry_run(self, workflow: Any) -> None:
        """Snakemake calls no handler in a dry run, so this speaks when the process ends."""

        def say() -> None:
            pending = workflow.dag.needrun_jobs(exclude_finished=False) if workflow.dryrun and workflow.dag else ()
            jobs = [self.plan.jobs[stem] for stem in map(_stem, pending) if stem in self.plan.jobs]
            if seconds := sum(seconds_on_a_core(job, self.study) for job in jobs):
                print(
                    f"That takes about {duration(seconds)} on one core of an older CPU. Cores share the work; a newer "
                    "CPU may take a third of the time, and a GPU far less."
                )

        atexit.register(say)

    def start(self, workflow: Any) -> None:
        """Called once, when Snakemake is about to run jobs."""
        execution = self.study.execution
        # This takes the place of Snakemake's lock, which stays behind after a kill.
        self._lock = FileLock(Path(self.folder, "logs", "study.lock"), thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            print(f"Another process is working on {self.folder}. Wait for it, or choose another run.", file=sys.stderr)
            sys.exit(1)
        os.environ[STUDY_VARIABLE] = self.study.model_dump_json()
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(Path(".snakemake/diffreplay/compiled").resolve()))

        pending = list(workflow.dag.needrun_jobs())
        if not workflow.non_local_exec:
            # The limit is there to spare a cluster. With it, each job that ends leaves a timer that wakes the
            # scheduler every second for the rest of the run, which soon takes a tenth of a core.
            workflow.scheduler.job_rate_limiter = None
            gpus = visible_gpus()
            if gpus and self.study.compute.device != "cpu":
                offer_seats(gpus, execution.jobs_per_gpu)
            # Neither CUDA nor macOS's frameworks survive a fork.
            elif execution.warm_start and sys.platform == "linux" and not gpus:
                os.environ.update(self._cleanup.enter_context(warm_server()))
                atexit.register(self._cleanup.close)
        work = {job: self.plan.work(_stem(job)) for job in pending}
        announce_time_left(work, workflow.dag.finished, execution.progress_every_seconds)

    def _job(self, stage: type[Stage], wildcards: Wildcards) -> Job:
        return self._by_wildcard[stage.rule, wildcards.get("job", "")]

    def _pattern(self, stage: type[Stage]) -> str:
        if not (name := stage.fixed_name()):
            return "{job}"
        return name if stage in _OF_THE_RUN else f"{{job}}/{name}"


def _stem(snakemake_job: Any) -> str:
    return str(snakemake_job.output.get("record", "")).removesuffix(".json")


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
