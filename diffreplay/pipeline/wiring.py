"""The plan, in the forms that Snakemake's rules take."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from snakemake.io import directory

from diffreplay.config.loading import load_study
from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError
from diffreplay.fingerprint import PACKAGE
from diffreplay.pipeline.estimate import announce_time_left
from diffreplay.pipeline.gpus import offer_seats, visible_gpus
from diffreplay.pipeline.launch import IMPORTS_TORCH
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.pipeline.plan.job import Job, flag
from diffreplay.pipeline.warm import start_server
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

    def _job(self, stage: type[Stage], wildcards: Wildcards) -> Job:
        return self._by_wildcard[stage.rule, wildcards.get("job", "")]

    def _pattern(self, stage: type[Stage]) -> str:
        if not (name := stage.fixed_name()):
            return "{job}"
        return name if stage in _OF_THE_RUN else f"{{job}}/{name}"

    def _command(self, job: Job) -> str:
        stage = type(job.settings)
        options = ["--name", job.name, "--settings", job.settings.model_dump_json(), "--record", job.record]
        if changed := self.study.execution.model_dump_json(exclude_defaults=True).strip("{}"):
            options += ["--execution", f"{{{changed}}}", "--tensorboard", f"{self.folder}/tensorboard"]
        for name in (name for name in stage.inputs if job.inputs.get(name)):
            # argparse would take a path that starts with a dash for an option.
            options += [flag(name), *(f"./{path}" if path.startswith("-") else path for path in job.inputs[name])]
        options += [part for name, path in job.outputs.items() for part in (flag(name), path)]
        launcher = ["python", "-P", "-m", "diffreplay.pipeline.launch", *[IMPORTS_TORCH][: stage.imports_torch]]
        return shlex.join([*launcher, job.stage, *options])


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
