"""What is done around a study's jobs: finding the stale ones, holding the run's folder, and sharing the machine."""

import atexit
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from diffreplay.config.compute import GPU_SHARERS_VARIABLE
from diffreplay.core.files import locked, remove_backups
from diffreplay.pipeline.plan.estimate import announce_time_left, time_in_words
from diffreplay.pipeline.plan.finished import note_samplers, require_same_study, set_aside
from diffreplay.pipeline.plan.graph import Plan
from diffreplay.pipeline.plan.memory import require_memory
from diffreplay.pipeline.plan.stale import reasons_in_words, stale_jobs
from diffreplay.pipeline.run.forkserver import SOCKET_VARIABLE, warm_server
from diffreplay.pipeline.run.gpus import has_usable_gpu, visible_gpus
from diffreplay.pipeline.run.jobs import Job, is_current
from diffreplay.pipeline.run.launch import offer_seats
from diffreplay.pipeline.snakemake import fixes
from diffreplay.storage.records import note_command

# It holds the study's settings for a cluster's jobs.
STUDY_VARIABLE = "DIFFREPLAY_STUDY"
# Starting a stage costs about as much as this many evaluations of the default network.
WORK_OF_STARTING = 2000


def work_of(job: Job) -> int:
    return WORK_OF_STARTING + job.network_evaluations


class Supervisor:
    """The part of a study that lasts as long as the Snakemake process that runs it."""

    def __init__(self, plan: Plan, workflow: Any) -> None:
        self._plan = plan
        self._workflow = workflow
        self._cleanup = ExitStack()

    @cached_property
    def stale_records(self) -> set[str]:
        """The records of the jobs that must run again. The first look at them prints the reasons."""
        options = self._workflow.dag_settings
        if not (options.forcetargets or options.forceall):
            require_same_study(self._plan)
        # Leaving this trigger out is Snakemake's way to accept results whose settings or code have changed.
        accepts_whole = not any(trigger.name == "PARAMS" for trigger in self._workflow.rerun_triggers)
        stale = stale_jobs(self._plan, accepts_whole)
        reasons = reasons_in_words(stale)
        if reasons:
            if accepts_whole:
                outcome = "Warning: by --rerun-triggers, those that are whole are taken as they are."
            else:
                outcome = "Each keeps its files until its successor is whole."
            print(*reasons, outcome, sep="\n", file=sys.stderr)
        return {job.record for job, found in stale.items() if not (accepts_whole and found.is_whole)}

    def estimate_time(self) -> None:
        """Print how long the jobs of a dry run would take."""
        planned = self._plan.planned
        pending = [planned[record] for record in fixes.pending_jobs(self._workflow) if record in planned]
        if pending:
            print(time_in_words(pending), file=sys.stderr)

    def start(self) -> None:
        """Get the run's folder and the machine ready for the jobs that Snakemake is about to run."""
        workflow = self._workflow
        study = self._plan.study
        if not workflow.non_local_exec:
            require_memory(study)
        self._hold_folder()
        os.environ[STUDY_VARIABLE] = study.model_dump_json()
        note_command(["snakemake", *sys.argv[1:]])
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(Path(".snakemake/diffreplay/compiled").resolve()))
        for line in set_aside(self._plan):
            print(line, file=sys.stderr)

        pending = fixes.pending_jobs(workflow)
        if not workflow.touch:
            self._delete_records_of_forced(pending)
        stopped = fixes.stop_cleanly(workflow)
        if workflow.non_local_exec:
            fixes.end_waits_on_dead_jobs(self._is_done)
            os.environ.pop(SOCKET_VARIABLE, None)
        else:
            fixes.lift_rate_limit(workflow)
            self._share_this_machine()
        work = {job: self._work_by_record(record) for record, job in pending.items()}
        announce_time_left(work, workflow.dag.finished, study.execution.progress_every_seconds, stopped)

    def _hold_folder(self) -> None:
        """Lock the run's folder until this process ends, and tidy it then."""
        folder = Path(self._plan.folder)
        # This takes the place of Snakemake's lock, which stays behind after a kill.
        busy = f"Another process is working on {folder}. Wait for it, or choose another run."
        self._cleanup.enter_context(locked(folder / "logs" / "study.lock", busy))
        self._cleanup.callback(remove_backups, folder)
        self._cleanup.callback(note_samplers, self._plan)
        atexit.register(self._cleanup.close)

    def _delete_records_of_forced(self, pending: Mapping[str, Any]) -> None:
        """Delete the record of each job that the user forces, by which it would find its work done."""
        for record, job in pending.items():
            is_current_job = record in self._plan.planned and record not in self.stale_records
            if is_current_job and fixes.is_forced(self._workflow, job):
                Path(record).unlink(missing_ok=True)

    def _share_this_machine(self) -> None:
        """Give the jobs their seats on the GPUs, and a process to fork from."""
        study = self._plan.study
        if has_usable_gpu(study.compute):
            offer_seats(visible_gpus(), study.execution.jobs_per_gpu)
            os.environ[GPU_SHARERS_VARIABLE] = str(study.execution.jobs_per_gpu)
        else:
            # Apple's GPU has no seats, so every job that is running may be on it.
            os.environ[GPU_SHARERS_VARIABLE] = str(self._workflow.cores)
        # The frameworks of macOS do not survive a fork.
        if study.execution.warm_start and sys.platform == "linux":
            os.environ.update(self._cleanup.enter_context(warm_server()))

    def _is_done(self, outputs: Sequence[str]) -> bool:
        """Say whether the job with these outputs has succeeded, as its record shows. A user's rule has none."""
        planned = self._plan.planned
        return any(is_current(planned[path].job) for path in outputs if path in planned)

    def _work_by_record(self, record: str) -> int:
        planned = self._plan.planned.get(record)
        return work_of(planned.job) if planned else WORK_OF_STARTING
