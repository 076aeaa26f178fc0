"""All that is needed to tell where a run's figures came from."""

from pathlib import Path
from typing import Any

from diffreplay.fingerprint import digest, file_digest
from diffreplay.runtime.provenance import git_commit
from diffreplay.summary.lineage import Record, owner


def provenance(records: list[Record]) -> dict[str, Any]:
    """Versions and devices are lists, since cached stages may have run under different ones."""
    prepared = {
        Path(record["job"]).parent.name + owner(record).removeprefix("shared"): record["outputs"].values()
        for record in records
        if record["stage"] == "prepare_data"
    }
    judge = next(record for record in records if record["stage"] == "train_judge")
    hardware = ("device", "device_name", "precision", "threads")
    return {
        "commit": git_commit(),
        "code": {
            stage: sorted({r["code"] for r in records if r["stage"] == stage}) for stage in _each(records, "stage")
        },
        "versions": _distinct([record["versions"] for record in records]),
        "devices": _distinct([{key: record[key] for key in hardware} for record in records if "device" in record]),
        "judge": digest([file_digest(Path(judge["outputs"]["model"]))]),
        "data": {task: digest(file_digest(Path(path)) for path in paths) for task, paths in prepared.items()},
    }


def _each(records: list[Record], key: str) -> list[str]:
    return list(dict.fromkeys(record[key] for record in records))


def _distinct(items: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({repr(item): item for item in items}.values())
