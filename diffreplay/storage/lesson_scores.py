"""The table of a model folder's scores, which has a row for each lesson, class and metric."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from diffreplay.storage.model_folder import SCORES
from diffreplay.storage.tables import read_table

SCHEMA = pa.schema({"lesson": pa.int64(), "class": pa.string(), "metric": pa.string(), "value": pa.float64()})
_COMBINED: dict[str, Callable[[list[float]], float]] = {
    "pictures": sum,
    "taught_in": max,
    "near_copies": max,
    "near_copies_now": max,
}


def scores_table(lesson: int, metrics_by_class: Mapping[str, Mapping[str, float]]) -> pa.Table:
    rows = [
        {"lesson": lesson, "class": name, "metric": metric, "value": float(value)}
        for name, metrics in metrics_by_class.items()
        for metric, value in metrics.items()
    ]
    return pa.Table.from_pylist(rows, SCHEMA)


def merged_metrics(kinds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Sum up a class that was merged from several. Its scores are those of a kind that failed, or of the largest."""
    worst = max(kinds, key=lambda own: (own.get("slipped", 0), own.get("not_learned", 0), own.get("pictures", 0)))
    merged = dict(worst)
    for metric, combine in _COMBINED.items():
        values = [own[metric] for own in kinds if metric in own]
        if values:
            merged[metric] = combine(values)
    return merged


def with_names(scores: pa.Table, names: Mapping[str, str]) -> pa.Table:
    """Keep only the classes in `names`, each under its new name. Two that get one name are merged."""
    metrics = defaultdict[tuple[int, str], dict[str, float]](dict)
    for row in scores.to_pylist():
        if row["class"] in names:
            metrics[row["lesson"], row["class"]][row["metric"]] = row["value"]
    kinds = defaultdict[tuple[int, str], list[dict[str, float]]](list)
    for (lesson, name), own in metrics.items():
        kinds[lesson, names[name]].append(own)

    tables = []
    merged_names = {new for new, count in Counter(names.values()).items() if count > 1}
    for (lesson, name), own_kinds in kinds.items():
        merged = merged_metrics(own_kinds)
        if name in merged_names:
            # Its kinds were also told apart from each other, which no longer counts.
            merged.pop("told_apart", None)
        tables.append(scores_table(lesson, {name: merged}))
    return pa.concat_tables(tables)


def taught_classes(folder: Path) -> list[str]:
    """Name the classes that a model folder knows."""
    return read_table(folder / SCORES)["class"].unique().to_pylist()
