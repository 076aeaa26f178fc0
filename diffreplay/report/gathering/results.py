"""The tables that describe a whole run."""

import pandas as pd
import pyarrow as pa

from diffreplay.config.metrics import with_custom
from diffreplay.config.study import Study
from diffreplay.records import Record
from diffreplay.report.gathering.costs import upkeep
from diffreplay.report.gathering.forgetting import forgetting_and_transfer, old_and_new
from diffreplay.report.gathering.lineage import EVALUATING, Lineage, output_table, owner, serves_whole_study


def metrics_table(records: list[Record], study: Study) -> pa.Table:
    scores = pa.concat_tables([output_table(record, "scores") for record in records if record["stage"] in EVALUATING])
    parts = [scores.to_pandas(), upkeep(records)]
    # A stream's points are not tasks, so it has no forgetting; and its floor is scored point by point.
    if not study.is_stream:
        floors = []
        parts.append(forgetting_and_transfer(parts[0], with_custom(study.evaluation.custom_metrics)))
        for record in (record for record in records if record["stage"] == "evaluate_real"):
            floor = output_table(record, "scores").to_pandas().assign(strategy=owner(record))
            if record["settings"].get("seed") is not None:
                floors.append(floor)
            else:
                # It does not depend on the seed. It is listed under each, so that the table joins with itself on seed.
                floors += [floor.assign(seed=seed) for seed in study.all_seeds]
        # A seed's own order of classes comes later, and takes the place of the common one.
        own = pd.concat(floors, keys=range(len(floors)), names=["source"]).reset_index("source")
        parts.append(
            own[own["source"] == own.groupby(["strategy", "seed"])["source"].transform("max")].drop(columns="source")
        )
        parts.append(old_and_new(pd.concat([parts[0], parts[-1]])))
    table = pd.concat(parts)
    ordered = table.sort_values(["strategy", "seed", "after_task", "task", "metric"])
    return pa.Table.from_pandas(ordered, scores.schema, preserve_index=False).replace_schema_metadata()


def costs_table(records: list[Record]) -> pa.Table:
    owners: dict[tuple[str, int | None], list[Record]] = {
        ("shared", None): [record for record in records if serves_whole_study(record)]
    }
    columns = ("stage", "job", "seconds", "peak_memory_mb", "device", "device_name", "precision")
    return pa.Table.from_pylist(
        [
            {"strategy": strategy, "seed": seed} | {column: record.get(column) for column in columns}
            for (strategy, seed), jobs in (owners | Lineage(records).by_strategy()).items()
            for record in jobs
        ]
    )


def ddpo_table(records: list[Record]) -> pa.Table:
    figures = dict.fromkeys(
        ("reward", "reward_std", "loss", "kl", "clip_fraction", "anchor_kl", "gradient_norm"), pa.float32()
    )
    schema = pa.schema({"strategy": pa.string(), **dict.fromkeys(("seed", "task", "epoch"), pa.int64()), **figures})
    rows = [
        {"strategy": strategy, "seed": seed, "task": record["settings"]["task"], **epoch}
        for (strategy, seed), jobs in Lineage(records).by_strategy().items()
        for record in jobs
        if record["stage"] == "ddpo_refine"
        for epoch in output_table(record, "history").to_pylist()
    ]
    return pa.Table.from_pylist(rows, schema)
