"""Which jobs each strategy's results came from, traced through the records that stages leave."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from diffreplay.config.sweeps import MARK
from diffreplay.data.tables import read_table
from diffreplay.records import Record

EVALUATING = ("evaluate", "evaluate_stream")


def output_table(record: Record, name: str) -> pa.Table:
    return read_table(Path(record["outputs"][name]))


def owner(record: Record) -> str:
    """A strategy, `shared` or `real`, followed by the changes of a sweep that touch the job."""
    return record["job"].partition("/")[0]


def serves_whole_study(record: Record) -> bool:
    """The data, the two shared classifiers, the floor and the trials are charged to no strategy."""
    return "/seed" not in record["job"] or owner(record).partition(MARK)[0] == "real"


class Lineage:
    def __init__(self, records: list[Record]) -> None:
        self.makers = {path: record for record in records for path in record["outputs"].values()}
        self.evaluations = [record for record in records if record["stage"] in EVALUATING and record["inputs"]["model"]]
        self._order = {record["job"]: place for place, record in enumerate(records)}

    def leading_to(self, paths: Iterable[str]) -> list[Record]:
        """The jobs of strategies that these files came from, each after those that it read from."""
        found: dict[str, Record] = {}
        pending = list(paths)
        while pending:
            record = self.makers.get(pending.pop())
            if record and not serves_whole_study(record) and record["job"] not in found:
                found[record["job"]] = record
                pending += [path for inputs in record["inputs"].values() for path in inputs]
        return sorted(found.values(), key=lambda record: self._order[record["job"]])

    def by_strategy(self) -> dict[tuple[str, int], list[Record]]:
        """For each strategy and seed, its evaluations and all that led to them. A shared job is listed under each."""
        scores = defaultdict(list)
        for record in self.evaluations:
            scores[record["settings"]["strategy"], record["settings"]["seed"]].append(record["outputs"]["scores"])
        return {run: self.leading_to(paths) for run, paths in scores.items()}
