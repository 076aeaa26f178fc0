"""The tables of a stream's memories, and of the learners that grow. All are empty for a run of tasks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from diffreplay.records import Record
from diffreplay.report.gathering.lineage import Lineage, output_table, owner


def memory_name(record: Record) -> str:
    return Path(record["job"]).name + owner(record).removeprefix("shared")


def truth_of(record: Record, records: list[Record]) -> pa.Table:
    """The true labels and tasks of the stream that this job read."""
    (order,) = [each for each in records if [each["outputs"].get("stream")] == record["inputs"]["stream"]]
    return output_table(order, "truth")


def memories_table(records: list[Record]) -> pa.Table:
    """A row for each memory, seed and batch. `task` is the mean of the true tasks of the batch's images."""
    traces = []
    for record in (record for record in records if record["stage"] == "fill_memory"):
        tasks, settings = truth_of(record, records)["task"].to_pandas(), record["settings"]
        mean_task = tasks.groupby(np.arange(len(tasks)) // settings["batch_size"]).mean()
        trace = output_table(record, "trace").to_pandas()
        traces.append(
            trace.assign(memory=memory_name(record), kind=settings["kind"], seed=settings["seed"], task=mean_task)
        )
    return _stacked(traces)


def trials_table(records: list[Record]) -> pa.Table:
    studies = [record for record in records if record["stage"] == "study_memory"]
    return _stacked(
        [output_table(r, "study").to_pandas().assign(study=memory_name(r), seed=r["settings"]["seed"]) for r in studies]
    )


def growth_table(records: list[Record]) -> pa.Table:
    """How many components each learner has had, at its first and last step and wherever that changes."""
    growths = []
    for (strategy, seed), jobs in Lineage(records).by_strategy().items():
        histories = [output_table(job, "history").to_pandas() for job in jobs if job["stage"] == "train_stream"]
        if histories and "components" in histories[0]:
            steps = pd.concat(histories)[["images", "components"]].astype(int)
            shown = (steps["components"].diff() != 0) | (steps["components"].diff(-1) != 0)
            growths.append(steps[shown].assign(strategy=strategy, seed=seed))
    return _stacked(growths)


def _stacked(frames: list[pd.DataFrame]) -> pa.Table:
    frame = pd.concat(frames) if frames else pd.DataFrame()
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
