"""The report's tables, as text and colours for the template."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from diffreplay.report.run import Run
from diffreplay.report.wording import METRICS, mean_and_spread

LEARNING_STAGES = {
    "training": ("train_task",),
    "DDPO": ("ddpo_refine",),
    "replay": ("generate_replay", "store_replay"),
    "other": ("train_classifier", "estimate_fisher", "store_moments"),
}
ALL_LEARNING = tuple(stage for stages in LEARNING_STAGES.values() for stage in stages)
# Beyond this many classes a confusion matrix is no use on a page; its parquet file still has it.
LARGEST_CONFUSION = 30


class Cell(NamedTuple):
    text: str
    background: str = ""
    colour: str = ""


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]


def ranked(run: Run) -> list[str]:
    return list(run.final("fd").groupby("strategy").mean().drop("real").sort_values().index)


def ranking(run: Run) -> Table:
    finals = {name: run.final(name) for name in METRICS}
    columns = {METRICS[name].title: (values, METRICS[name].decimals) for name, values in finals.items() if len(values)}
    if "joint" in run.strategies:
        first, *rest = columns.items()
        columns = dict([first, ("fd ÷ joint", (finals["fd"] / finals["fd"]["joint"].mean(), 2)), *rest])
    costs = {"minutes": (run.final("train_seconds") / 60, 1), "KB kept": (run.final("memory_bytes") / 1000, 0)}
    table = _by_strategy([*ranked(run), "real"], columns | costs)
    rows = {name: [*cells, Cell(_protocol(run, name))] for name, cells in table.rows.items()}
    return Table("", [*table.columns, "reward model sees"], rows)


def _protocol(run: Run, name: str) -> str:
    if name == "real" or not run.study.strategy(name).uses_reward_model:
        return "—"
    return "no future" if run.study.as_seen_by(name).protocol.leak_free else "all classes"


def costs(run: Run) -> Table:
    stages = LEARNING_STAGES | {"learning in all": ALL_LEARNING, "scoring": ("evaluate",)}
    columns = {f"{title}, min": (run.minutes(names), 1) for title, names in stages.items()}
    peak = run.costs.groupby(["strategy", "seed"])["peak_memory_mb"].max()
    return _by_strategy(ranked(run), columns | {"peak memory, MB": (peak, 0)})


def matrices(run: Run, metric: str) -> list[Table]:
    """Rows are the task that is scored, columns the task just learned. Darker is worse."""
    means = run.per_task(metric).astype({"task": int}).groupby(["strategy", "task", "after_task"])["value"].mean()
    # Ranks rather than values colour a distance, or one strategy that forgets all would leave the others white.
    badness = 1 - means if METRICS[metric].is_share else means.rank(pct=True) ** 2
    tasks, decimals = range(1, run.last_task + 1), 2 if METRICS[metric].is_share else 0

    def cell(*key: str | int) -> Cell:
        return _shaded(f"{means[key]:.{decimals}f}", badness[key], "Oranges") if key in means.index else Cell("")

    return [
        Table(name, [str(k) for k in tasks], {f"task {j}": [cell(name, j, k) for k in tasks] for j in tasks})
        for name in ranked(run)
    ]


def replay_beside_model(run: Run, strategy: str) -> Table:
    tasks, columns = range(1, run.last_task), {}
    for metric in ("accuracy", "reward_accuracy", "fd", "recall"):
        for who, prefix in (("student", ""), ("teacher", "replay_")):
            values = run.pooled(prefix + metric).query("strategy == @strategy").set_index("after_task")["value"]
            texts = [mean_and_spread(values[values.index == k], METRICS[metric].decimals) for k in tasks]
            columns[f"{METRICS[metric].title}, {who}"] = texts
    rows = {f"after task {k}": [Cell(texts[k - 1]) for texts in columns.values()] for k in tasks}
    return Table(strategy, list(columns), rows)


def beside_thesis(run: Run) -> list[Table]:
    """Empty unless the run has the thesis's data and tasks. Like the thesis's, our figures are means over tasks."""
    data = run.config["data"]
    thesis = pd.read_csv(Path(__file__).parent / "assets" / "thesis.csv")
    thesis = thesis[(thesis["dataset"] == data["source"].removesuffix("_5k")) & thesis["strategy"].isin(run.strategies)]
    same_tasks = len(run.classes) == 10 and (run.classes["label"] // 2 + 1 == run.classes["task"]).all()
    if thesis.empty or data["sequence"] or run.config["start_from"] or not same_tasks:
        return []
    theirs = thesis.set_index(["metric", "strategy", "after_task"])["value"].sort_index()
    names = [name for name in ranked(run) if name in set(thesis["strategy"])]

    def ours(metric: str) -> pd.Series:
        return run.per_task(metric).groupby(["strategy", "after_task"])["value"].mean()

    our_accuracy, tasks = ours("reward_accuracy"), range(1, 6)
    accuracy = {
        name: [Cell(f"{our_accuracy[name, k]:.2f} / {theirs['reward_accuracy', name, k]:.2f}") for k in tasks]
        for name in names
    }
    distances = {"our fd": ours("fd"), "our fid": ours("fid"), "the thesis's FID": theirs["fid"]}
    last = {title: each.xs(5, level="after_task")[names] for title, each in distances.items() if len(each)}
    places = {name: [Cell(f"{each[name]:.1f} (#{each.rank()[name]:.0f})") for each in last.values()] for name in names}
    return [
        Table("Reward accuracy: ours / the thesis's", [f"after task {k}" for k in tasks], accuracy),
        Table("Distance after task 5, and the rank that it gives", list(last), places),
    ]


def classifier_scores(run: Run) -> Table:
    scores = run.classifiers.pivot(index="model", columns="metric", values="value")
    scores = scores[["accuracy", "precision", "recall", "f1"]].rename(index={"classifier": "reward model"})
    return Table("", list(scores), {model: [Cell(f"{v:.4f}") for v in row] for model, row in scores.iterrows()})


def confusion(run: Run) -> list[Table]:
    tables = []
    for model, rows in run.confusion.groupby("model") if len(run.classes) <= LARGEST_CONFUSION else ():
        cells = {
            name: [_shaded(str(count), (count / row["count"].sum()) ** 0.5, "Blues") for count in row["count"]]
            for name, row in rows.groupby("label_name", sort=False)
        }
        guesses = list(rows.drop_duplicates("guess")["guess_name"])
        tables.append(Table("reward model" if model == "classifier" else model, guesses, cells))
    return tables


def _by_strategy(names: list[str], columns: dict[str, tuple[pd.Series, int]]) -> Table:
    def cell(name: str, values: pd.Series, decimals: int) -> Cell:
        own = values[values.index.get_level_values("strategy") == name]
        # The floor is measured once and listed under every seed, so it has no spread.
        return Cell(mean_and_spread(own[:1] if name == "real" else own, decimals))

    return Table("", list(columns), {name: [cell(name, *column) for column in columns.values()] for name in names})


def _shaded(text: str, depth: float, palette: str) -> Cell:
    return Cell(text, to_hex(colormaps[palette](0.85 * depth)), "#fff" if depth > 0.75 else "#111")
