"""The plan, in the forms that Snakemake's rules take."""

import atexit
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from snakemake.exceptions import WorkflowError
from snakemake.io import directory
from snakemake.ioflags import update

from diffreplay.config.base import read_config_file
from diffreplay.config.study import Study, load_study
from diffreplay.config.sweeps import MARK
from diffreplay.errors import DiffreplayError
from diffreplay.files import remove_backups, write_text
from diffreplay.fingerprint import PACKAGE, digest
from diffreplay.pipeline.estimate import announce_time_left, seconds_on_a_core
from diffreplay.pipeline.finished import in_words, set_aside, stale_jobs
from diffreplay.pipeline.gpus import offer_seats, visible_gpus
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.pipeline.plan.job import Job
from diffreplay.pipeline.slurm import end_waits_on_dead_jobs
from diffreplay.pipeline.stopping import stop_cleanly
from diffreplay.pipeline.warm import SOCKET_VARIABLE, warm_server
from diffreplay.progress import duration
from diffreplay.stages import STAGES, Aggregate, Download, Report, Stage, TorchStage

STUDY_VARIABLE = "DIFFREPLAY_STUDY"
# Their rules have no wildcard, so that they can be named as targets.
_OF_THE_RUN = (Aggregate, Report)
# Linux allows a shell's command 128 KB.
LONGEST_COMMAND = 50_000

Wildcards = Mapping[str, str]


class Wiring:
    """A rule has one wildcard, `job`: the job's name, or its folder if the stage's files have fixed names."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow, is_cluster_job = workflow, workflow.remote_exec
        # A cluster job parses the Snakefile again when it starts, by which time the config may have been edited.
        frozen = os.environ.get(STUDY_VARIABLE) if is_cluster_job else None
        try:
            if not is_cluster_job:
                _check_config_files(workflow.configfiles)
            self.plan = Plan(Study.model_validate_json(frozen) if frozen else load_study(config))
            # Inside a rule, Snakemake would wrap an unreadable file's message in a traceback.
            if not is_cluster_job:
                self.plan.read_files()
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
        self._needs_gpu = any(compute.device == "cuda" for compute in computes)
        # Stages then find this Python and this copy of the library, whether or not an environment is activated.
        _prepend("PATH", Path(sys.executable).parent)
        _prepend("PYTHONPATH", PACKAGE.parent)
        # Snakemake calls no handler in a dry run.
        atexit.register(self._estimate_dry_run)

    @property
    def stages(self) -> list[type[Stage]]:
        """Downloads serve every run, so their rule has a form of its own."""
        return [stage for stage in STAGES.values() if stage is not Download]

    def results(self) -> list[str]:
        """Every job's main file, so that one that was deleted is made again."""
        return [job.output for job in self.plan.jobs.values()]

    def constraints(self, stage: type[Stage]) -> dict[str, str]:
        """Stages differ in which names they make, not in how these look."""
        names = dict.fromkeys(_any_point_seed_or_task(name) for rule, name in self._by_wildcard if rule == stage.rule)
        return {} if stage in _OF_THE_RUN else {"job": "|".join(names) or "(?!)"}

    def inputs(self, stage: type[Stage]) -> Callable[[Wildcards], Mapping[str, list[str]]]:
        """Snakemake calls this as it builds its DAG, which is when it can be told what must run."""

        def of_job(wildcards: Wildcards) -> Mapping[str, list[str]]:
            job = self._job(stage, wildcards)
            if job.stem in self._stale:
                self._workflow.dag.forcefiles.add(job.record)
            return job.inputs

        return of_job

    def outputs(self, stage: type[Stage]) -> dict[str, str]:
        """Unless told to update them, Snakemake deletes a job's files before it knows that the job succeeds."""
        stem = f"{self.folder}/{self._pattern(stage)}"
        files = {name: output.beside(stem) for name, output in stage.outputs.items()} | {"record": f"{stem}.json"}
        return {
            name: directory(path.rstrip("/")) if path.endswith("/") else update(path) for name, path in files.items()
        }

    def log(self, stage: type[Stage]) -> str:
        return f"{self.folder}/logs/{self._pattern(stage)}.log"

    def resources(self, stage: type[Stage]) -> dict[str, int]:
        return stage.resources | ({"gpu": 1} if self._needs_gpu and not stage.is_local else {})

    def threads(self, stage: type[Stage]) -> int:
        return 1 if stage.is_local else self._threads

    def urgency(self, stage: type[Stage]) -> Callable[[Wildcards], int]:
        return lambda wildcards: self.plan.urgency[self._job(stage, wildcards).stem]

    def command(self, stage: type[Stage]) -> Callable[..., str]:
        """Snakemake leaves a function untracked if it takes more than the wildcards. That is all `threads` is for."""
        return lambda wildcards, threads: _command(self._job(stage, wildcards).arguments(self.study.execution))

    def start(self) -> None:
        """Called once, when Snakemake is about to run jobs."""
        workflow = self._workflow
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
        self._tidy_up(pending)
        stopped = stop_cleanly(workflow)
        if workflow.non_local_exec:
            end_waits_on_dead_jobs()
            os.environ.pop(SOCKET_VARIABLE, None)
        else:
            # The limit is there to spare a cluster. With it, each job that ends leaves a timer that wakes the
            # scheduler every second for the rest of the run: a fifth of a core in a study of 230 jobs.
            workflow.scheduler.job_rate_limiter = None
            gpus = visible_gpus()
            if gpus and self.study.compute.device != "cpu":
                offer_seats(gpus, execution.jobs_per_gpu)
            # Neither CUDA nor macOS's frameworks survive a fork.
            elif execution.warm_start and sys.platform == "linux" and not gpus:
                os.environ.update(self._cleanup.enter_context(warm_server()))
        work = {job: self.plan.work(_stem(job)) for job in pending}
        announce_time_left(work, workflow.dag.finished, execution.progress_every_seconds, stopped)

    @cached_property
    def _stale(self) -> Collection[str]:
        if self._workflow.remote_exec:
            return ()
        # Leaving this trigger out is Snakemake's way to accept results whose settings or code have changed.
        accepts_whole = not any(trigger.name == "PARAMS" for trigger in self._workflow.rerun_triggers)
        lines = list(in_words(stale := stale_jobs(self.plan, accepts_whole)))
        if accepts_whole:
            stale = {stem: each for stem, each in stale.items() if not each.is_whole}
            lines += ["Warning: by --rerun-triggers, those that are whole are taken as they are."] * bool(lines)
        elif lines:
            lines.append("Each keeps its files until its successor is whole.")
        for line in lines:
            print(line, file=sys.stderr)
        return stale

    def _tidy_up(self, pending: list[Any]) -> None:
        for line in set_aside(self.plan):
            print(line, file=sys.stderr)
        self._cleanup.callback(remove_backups, Path(self.folder))
        atexit.register(self._cleanup.close)
        dag = self._workflow.dag
        # With its record, a job that the user forces would find its work done.
        for job in pending:
            is_forced = job.rule in dag.forcerules or (dag.reason(job).forced and _stem(job) not in self._stale)
            if is_forced and _stem(job) and not self._workflow.touch:
                Path(f"{_stem(job)}.json").unlink(missing_ok=True)

    def _estimate_dry_run(self) -> None:
        if self._workflow.dryrun and self._workflow.dag:
            stems = map(_stem, self._workflow.dag.needrun_jobs(exclude_finished=False))
            if seconds := sum(seconds_on_a_core(self.plan.jobs[stem], self.study) for stem in stems if stem):
                print(
                    f"That takes about {duration(seconds)} on one core of an ordinary CPU. Cores share the work; a CPU "
                    "with bf16 may take half the time, and a GPU far less."
                )

    def _job(self, stage: type[Stage], wildcards: Wildcards) -> Job:
        if not (job := self._by_wildcard.get((stage.rule, name := wildcards.get("job", "")))):
            raise WorkflowError(f"The study has no job {name}.")
        return job

    def _pattern(self, stage: type[Stage]) -> str:
        if not (name := stage.fixed_name()):
            return "{job}"
        return name if stage in _OF_THE_RUN else f"{{job}}/{name}"


def _check_config_files(paths: Collection[str]) -> None:
    if sum(argument.startswith("--configfile") for argument in sys.argv) > 1:
        raise DiffreplayError("Snakemake drops all but the last --configfile. Name all the files after one.")
    for path in paths:
        read_config_file(path)


def _any_point_seed_or_task(name: str) -> str:
    """One pattern for each kind of job. With one for each job, planning would grow with their square."""
    owner, slash, place = name.partition("/")
    kind = re.sub(r"\b(seed|task|order)\d+", r"\1[0-9]+", re.escape(slash + place))
    return f"{re.escape(owner.partition(MARK)[0])}(?:{MARK}[^/]+)?{kind}"


def _command(arguments: list[str]) -> str:
    if len((command := shlex.join(["python", *arguments])).encode()) <= LONGEST_COMMAND:
        return command
    first = arguments.index("--name")
    file = Path(".snakemake/diffreplay/arguments", digest(arguments))
    write_text(file, "\n".join(map(json.dumps, arguments[first:])))
    return shlex.join(["python", *arguments[:first], f"@{file}"])


def _stem(snakemake_job: Any) -> str:
    return str(snakemake_job.output.get("record", "")).removesuffix(".json")


def _prepend(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))
