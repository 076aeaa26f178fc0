"""Two states of a job that Snakemake's Slurm plugin takes for running, and so would wait on for ever."""

import sys
from typing import Any


def end_waits_on_dead_jobs() -> None:
    """The plugin has no setting for this, so its reading of `sacct` and `squeue` is wrapped."""
    import snakemake_executor_plugin_slurm as plugin

    if not (query := getattr(plugin, "query_job_status", None)):
        print("Warning: this version of the Slurm plugin may not notice a preempted job.", file=sys.stderr)
        return

    async def query_job_status(*arguments: Any, **more: Any) -> tuple[dict[str, str] | None, float | None]:
        states, seconds = await query(*arguments, **more)
        return states and {job: _as_failure(state) for job, state in states.items()}, seconds

    plugin.query_job_status = query_job_status


def _as_failure(state: str) -> str:
    """sacct says 'CANCELLED by 1000'. A preempted job that Slurm queues again is PENDING or REQUEUED instead."""
    return "CANCELLED" if state.startswith(("CANCELLED", "PREEMPTED")) else state
