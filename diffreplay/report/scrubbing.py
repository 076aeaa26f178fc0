"""Removing every real image from a finished run and its report."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from diffreplay.config.stream import CLASSIFIERS
from diffreplay.config.sweeps import MARK
from diffreplay.data.tables import write_table
from diffreplay.files import remove_backups
from diffreplay.migration import migrated_record
from diffreplay.records import files_beside
from diffreplay.report.page import write_report
from diffreplay.report.provenance import keeps_pictures
from diffreplay.report.run import Run

# The outputs of each stage that are real images, or features of single ones.
_REAL = {
    "prepare_data": ("train", "validation", "test"),
    "evaluate_real": ("samples", "reference"),
    "end_task": ("stored", "replay"),
    "order_stream": ("stream",),
}


def remove_real_images(run: Run) -> list[Path]:
    """Returns the files that were deleted. Jobs that the study no longer has are covered too, by their records."""
    examples, study = run.table("examples"), run.study

    def is_real(strategy: str, kind: str) -> bool:
        name = strategy.partition(MARK)[0]
        if name == "real" or kind == "memory":
            return True
        parts = study.strategy(name)
        stores = parts.replay == "stored" or strategy in run.provenance.get("keep_pictures", ())
        return parts.learner in CLASSIFIERS or (kind == "replay" and stores)

    generated = examples[[not is_real(*row) for row in zip(examples["strategy"], examples["kind"], strict=True)]]
    write_table(run.folder / "examples.parquet", pa.Table.from_pandas(generated, preserve_index=False))
    write_report(run, run.folder / "report.html", run.folder / "paper")

    # An unfinished job has no record to say what its files hold.
    doomed = {*_recorded(run.folder), *run.folder.rglob("*.resume"), *run.folder.rglob(".*.partial")}
    doomed |= set(run.folder.glob("shared*/data/**/task*/*.parquet"))
    removed = sorted(path for path in doomed if path.is_file())
    for path in removed:
        path.unlink()
    remove_backups(run.folder)
    return removed


def _recorded(folder: Path) -> Iterator[Path]:
    for path in folder.glob("*/**/*.json"):
        record = migrated_record({"stage": "", "inputs": {}, "outputs": {}} | json.loads(path.read_bytes()))
        outputs, stage, inputs = files_beside(path, record), record["stage"], record["inputs"]
        yield from (outputs[name] for name in _REAL.get(stage, ()) if name in outputs)
        if stage == "evaluate_stream" and (not inputs["model"] or record["settings"]["learner"] in CLASSIFIERS):
            yield outputs["samples"]
        # A method that makes the replay set from what it kept may have put real images into it.
        if stage == "generate_replay" and inputs.get("kept"):
            yield outputs["replay"]
        if "state" in outputs and outputs["state"].exists() and keeps_pictures(outputs):
            yield outputs["state"]
