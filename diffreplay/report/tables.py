"""The tables of every report: the ranking, the costs, the scores of each task, and the judge's own."""

import pandas as pd

from diffreplay.report.cells import Cell, Column, Table, by_strategy, number, shaded
from diffreplay.report.run import Run
from diffreplay.report.scores import Scores, rows_of
from diffreplay.stages import STAGES

PURPOSES = ("training", "DDPO", "replay", "memory", "other", "scoring")
# Beyond this many classes a confusion matrix is no use on a page; its parquet file still has it.
LARGEST_CONFUSION = 30


def final_columns(scores: Scores) -> dict[str, Column]:
    return {
        each.title: Column(scores.final(name) / each.unit, each.decimals) for name, each in scores.catalogue.items()
    }


def ranking(scores: Scores) -> Table:
    first, *rest = final_columns(scores).items()
    columns = dict([first, *ratio_to_joint(scores).items(), *rest, ("seeds", seed_counts(scores))])
    table = by_strategy([*scores.ranked, "real"], columns)
    return table.with_column("reward model sees", scores.protocols) if any(scores.protocols.values()) else table


def classifier_ranking(scores: Scores) -> Table:
    return by_strategy(scores.classifiers, final_columns(scores) | {"seeds": seed_counts(scores)})


def ratio_to_joint(scores: Scores) -> dict[str, Column]:
    distances = scores.final("fd")
    return {"fd ÷ joint": Column(distances / distances["joint"].mean(), 2)} if "joint" in scores.ranked else {}


def seed_counts(scores: Scores) -> Column:
    return Column(scores.final("train_seconds").groupby("strategy").size(), 0)


def costs(run: Run) -> Table:
    names, jobs = [*run.scores.ranked, *run.scores.classifiers], run.table("costs")
    runs, purposes = [jobs["strategy"], jobs["seed"]], jobs["stage"].map(lambda rule: STAGES[rule].purpose)
    columns = {
        f"{title}, min": Column(jobs["seconds"].where(own, 0).groupby(runs).sum() / 60, 1)
        for title in PURPOSES
        if (own := (purposes == title) & jobs["strategy"].isin(names)).any()
    }
    return by_strategy(names, columns | {"peak memory, MB": Column(jobs["peak_memory_mb"].groupby(runs).max(), 0)})


def matrices(scores: Scores, metric: str) -> list[Table]:
    """Rows are the task that is scored, columns the task just learned or the stream's point. Darker is worse."""
    names = [*scores.ranked, *scores.classifiers]
    means = scores.per_task(metric).astype({"task": int}).groupby(["strategy", "task", "after_task"])["value"].mean()
    means = rows_of(means, *names)
    # Ranks rather than values colour a distance, or one strategy that forgets all would leave the others white.
    entry = scores.catalogue[metric]
    badness = 1 - means if entry.scale == "share" else means.rank(pct=True, ascending=entry.better != "higher") ** 2
    tasks, points = sorted(means.index.unique("task")), range(1, scores.last_task + 1)

    def cell(*key: str | int) -> Cell:
        decimals = {"share": 2, "log": 0}.get(entry.scale, entry.decimals)
        return shaded(number(means[key], decimals), badness[key], "Oranges") if key in means.index else Cell("")

    return [
        Table(name, [str(k) for k in points], {f"task {j}": [cell(name, j, k) for k in points] for j in tasks})
        for name in names
        if name in means.index
    ]


def classifier_scores(run: Run) -> Table:
    scores = _shown(run, "real/classifiers").pivot(index="model", columns="metric", values="value")
    scores = scores[["accuracy", "precision", "recall", "f1"]]
    return Table("", list(scores), {model: [Cell(f"{v:.4f}", v) for v in row] for model, row in scores.iterrows()})


def confusion(run: Run) -> list[Table]:
    tables = []
    for model, rows in _shown(run, "real/confusion").groupby("model") if len(run.classes) <= LARGEST_CONFUSION else ():
        cells = {
            name: [shaded(str(count), (count / row["count"].sum()) ** 0.5, "Blues") for count in row["count"]]
            for name, row in rows.groupby("label_name", sort=False)
        }
        tables.append(Table(model, list(rows.drop_duplicates("guess")["guess_name"]), cells))
    return tables


def _shown(run: Run, name: str) -> pd.DataFrame:
    rows = run.table(name).replace({"model": {"classifier": "reward model"}})
    return rows[rows["model"] == "judge"] if run.study.is_stream else rows
