"""The plan, in the forms that Snakemake's rules take."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from diffreplay.config.loading import load_study
from diffreplay.config.stages import TorchStage
from diffreplay.config.study import Study
from diffreplay.engine.estimate import announce_time_left
from diffreplay.engine.gpus import offer_seats, visible_gpus
from diffreplay.engine.warm import start_server
from diffreplay.errors import DiffreplayError
from diffreplay.fingerprint import PACKAGE
from diffreplay.plan.job import Job
from diffreplay.plan.study import Plan

STUDY_VARIABLE = "DIFFREPLAY_STUDY"

Wildcards = Mapping[str, str]


class Wiring:
    """A rule has one wildcard: `job`, the job's stem within the run's folder, or `folder` if the job fills one."""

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
        self.study, self.folder = self.plan.study, self.plan.folder
        self._by_folder = {(job.stage, self._folder(job)): job for job in self.plan.jobs.values()}
        computes = [job.settings.compute for job in self.plan.jobs.values() if isinstance(job.settings, TorchStage)]
        self.threads = max(compute.threads for compute in computes)
        self.gpus = int(any(compute.device == "cuda" for compute in computes))
        # Stages then find this Python and this copy of the library, whether or not an environment is activated.
        _prepend("PATH", Path(sys.executable).parent)
        _prepend("PYTHONPATH", PACKAGE.parent)

    def results(self) -> list[str]:
        """Every job's main file, so that one that was deleted is made again."""
        return [job.output for job in self.plan.jobs.values() if job.stage != "report"]

    def jobs_of(self, stage: str) -> str:
        """A constraint for the `job` wildcard. Stages differ in which names they make, not in how these look."""
        return "|".join(re.escape(self._name(job)) for job in self.plan.jobs.values() if job.stage == stage) or "(?!)"

    def folders_of(self, stage: str) -> str:
        return "|".join(re.escape(folder) for own_stage, folder in self._by_folder if own_stage == stage)

    def inputs(self, stage: str) -> Callable[[Wildcards], Mapping[str, list[str]]]:
        return lambda wildcards: self._job(stage, wildcards).inputs

    def urgency(self, stage: str) -> Callable[[Wildcards], int]:
        return lambda wildcards: self.plan.urgency[self._job(stage, wildcards).stem]

    def params(self, stage: str) -> dict[str, Callable[..., str]]:
        """A change in `settings` or `fingerprint` reruns a job; one in `command` does not.

        Snakemake leaves a function untracked if it takes more than the wildcards, which is all that `threads` is for.
        """
        return {
            "settings": lambda wildcards: self._job(stage, wildcards).settings.model_dump_json(),
            "fingerprint": lambda wildcards: self._job(stage, wildcards).fingerprint(),
            "command": lambda wildcards, threads: self._command(self._job(stage, wildcards)),
        }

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
                start_server()
        work = {job: self.plan.work(str(job.output.get("record", "")).removesuffix(".json")) for job in pending}
        announce_time_left(work, workflow.dag.finished, execution.progress_every_seconds)

    def _job(self, stage: str, wildcards: Wildcards) -> Job:
        if name := wildcards.get("job"):
            return self.plan.jobs[f"{self.folder}/{name}"]
        return self._by_folder[stage, wildcards.get("folder", "")]

    def _name(self, job: Job) -> str:
        return job.stem.removeprefix(f"{self.folder}/")

    def _folder(self, job: Job) -> str:
        return self._name(job).rpartition("/")[0]

    def _command(self, job: Job) -> str:
        options = ["--name", self._name(job), "--settings", job.settings.model_dump_json(), "--record", job.record]
        if changed := self.study.execution.model_dump_json(exclude_defaults=True).strip("{}"):
            options += ["--execution", f"{{{changed}}}", "--tensorboard", f"{self.folder}/tensorboard"]
        return shlex.join(["python", "-P", "-m", "diffreplay.engine.launch", job.stage, *options])


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
