"""Which jobs each strategy's results came from, traced through the records that stages leave."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Data and classifiers serve the whole study, and are charged to no strategy.
STRATEGY_STAGES = ("train_task", "ddpo_refine", "generate_replay", "store_replay", "evaluate")


def read_records(paths: Iterable[Path]) -> list[Record]:
    return [json.loads(path.read_text(encoding="utf-8")) for path in paths]


def jobs_by_strategy(records: list[Record]) -> dict[tuple[str, int], list[Record]]:
    """For each strategy and seed, its evaluations and all that led to them. A shared job is listed under each."""
    maker = {path: record for record in records for path in record["outputs"].values()}
    found: dict[tuple[str, int], set[str]] = defaultdict(set)
    for evaluation in (record for record in records if record["stage"] == "evaluate"):
        jobs = found[evaluation["settings"]["strategy"], evaluation["settings"]["seed"]]
        pending = [evaluation]
        while pending:
            record = pending.pop()
            if record["stage"] in STRATEGY_STAGES and record["job"] not in jobs:
                jobs.add(record["job"])
                pending += [maker[path] for paths in record["inputs"].values() for path in paths if path in maker]
    return {run: [record for record in records if record["job"] in jobs] for run, jobs in found.items()}
