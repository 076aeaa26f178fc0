"""What each scored model cost: the time that it took to learn, and the bytes that were carried into its last task."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from diffreplay.checkpoints import DIFFUSION_MODEL, describe_checkpoint, tensor_bytes
from diffreplay.data.image_set import pixel_bytes
from diffreplay.records import Record
from diffreplay.report.gathering.lineage import Lineage


def upkeep(records: list[Record]) -> pd.DataFrame:
    """Rows `train_seconds` and `memory_bytes`, for the table of metrics."""
    lineage, rows = Lineage(records), []
    for evaluation in lineage.evaluations:
        settings, jobs = evaluation["settings"], lineage.leading_to(evaluation["inputs"]["model"])
        figures = {"train_seconds": sum(job["seconds"] for job in jobs)}
        # On a stream the memory changes with each batch, so its size is among the scores of each point.
        if evaluation["stage"] == "evaluate":
            figures["memory_bytes"] = sum(_carried(jobs, lineage))
        key = {"strategy": settings["strategy"], "seed": settings["seed"], "after_task": settings["task"]}
        rows += [key | {"metric": metric, "value": value} for metric, value in figures.items()]
    return pd.DataFrame(rows)


def _carried(jobs: list[Record], lineage: Lineage) -> Iterator[int]:
    """Generated images and teachers are free, since they can be made again from the model and the reward model."""
    last = [job for job in jobs if job["stage"] in ("train_task", "train_gan")][-1]
    yield from (pixel_bytes(Path(path)) for path in last["inputs"]["images"][:-1])
    if last["stage"] == "train_gan":
        return
    inputs, classifiers = last["inputs"], [path for job in jobs for path in job["inputs"].get("classifier", [])]
    stored = [path for path in inputs["replay"] if lineage.makers.get(path, {}).get("stage") != "generate_replay"]
    for path in stored:
        yield pixel_bytes(Path(path))
    for path in [*inputs["fisher"], *inputs["moments"], *inputs.get("kept", ()), *classifiers[-1:]]:
        yield tensor_bytes(Path(path))
    yield describe_checkpoint(Path(last["outputs"]["model"]), DIFFUSION_MODEL).get("added_bytes", 0)
