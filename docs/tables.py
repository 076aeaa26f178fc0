"""Fill the manual's tables from results/reference: `make docs`. Each stands between two comments."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from diffreplay.report.cells import Cell, Column, Table, by_strategy
from diffreplay.report.run import Run
from diffreplay.report.scores import Scores
from diffreplay.report.tables import FROZEN, column, differences, seed_counts

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PAGES = [ROOT / "README.md", ROOT / "docs" / "results.md"]
DATA_SETS = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST", "cifar10": "CIFAR-10"}
COST = ("train_seconds", "memory_bytes")
HEADLINE = (
    "finetune",
    "generative_replay",
    "cl_rl_ts",
    "distillation",
    "faithful_replay",
    "matched_replay",
    "experience_replay",
    "joint",
    "longer_joint",
)
PAIRS = [
    *(("matched_replay", name) for name in ("generative_replay", "experience_replay", "joint", "longer_joint")),
    *((name, "distillation") for name in ("matched_replay", "faithful_replay")),
    ("cl_rl_ts", "generative_replay"),
]


@cache
def scores_of(run: str) -> Scores:
    return Run(REFERENCE / run).scores


def table_of(run: str, metrics: Sequence[str], names: Iterable[str] = ()) -> Table:
    """By default in the order of the ranking. guided_replay has the models of another row."""
    scores = scores_of(run)
    names = [*(names or (name for name in [*scores.ranked, "real"] if name != "guided_replay"))]
    columns = {scores.catalogue[name].title: column(scores, name) for name in metrics}
    return by_strategy(names, columns | ({"seeds": seed_counts(scores)} if scores.apart & {*names} else {}))


def leads() -> Table:
    rows: dict[str, list[Cell]] = {}
    for run in ("mnist", "fashion_mnist"):
        table = differences(scores_of(run), (pair for pair in PAIRS if {*pair} <= {*scores_of(run).entries}))
        table = table.only(["Δ fd\xa0↓", "Δ recall\xa0↑"], table.rows)
        rows |= {f"{DATA_SETS[run]}: {name}": cells for name, cells in table.rows.items()}
    return table._replace(rows=rows)


def accuracies() -> Table:
    columns, titles = (
        {},
        {"real": FROZEN, "generative_replay@classification.noise=0": "generative_replay, without noise"},
    )
    for run, title in DATA_SETS.items():
        values = pd.concat([scores_of(run).final(f"{kind}_accuracy") for kind in ("incremental", "frozen")])
        columns[title] = Column(values.rename(titles), 3)
    order = columns["MNIST"].values.groupby("strategy").mean().sort_values(ascending=False).index
    return by_strategy([name for name in order if name in columns["FashionMNIST"].values], columns)


def memories() -> Table:
    scores = pd.read_csv(REFERENCE / "memories.csv", index_col=["strategy", "seed"]).drop(columns="commit")
    columns = {name: Column(scores[name], int(name.startswith("fd"))) for name in scores}
    return by_strategy(scores.index.unique("strategy"), columns)


def figures(name: str) -> Table:
    row = pd.read_csv(REFERENCE / f"{name}.csv").drop(columns="commit").iloc[0]
    return Table("", ["measured"], {str(key): [Cell(f"{value:,g}")] for key, value in row.items()})


def clothes() -> Table:
    """Lesson 0 is real photographs."""
    scores = (
        pd.read_csv(REFERENCE / "clothes.csv")
        .fillna({"class": "all"})
        .set_index(["lesson", "class", "metric"])["value"]
    )
    first = [name for name in scores[1].index.unique("class") if name != "all"]
    rows = {
        title: [
            Cell(f"{scores[lesson].xs(name, level='metric')[classes].mean():.{digits}f}")
            for name, digits in (("accuracy", 2), ("kd", 0), ("recall", 2))
        ]
        for title, lesson, classes in [
            ("real photographs", 0, ["all"]),
            ("all classes after lesson 5", 5, ["all"]),
            ("the first two after lesson 1", 1, first),
            ("the first two after lesson 5", 5, first),
        ]
    }
    return Table("", ["accuracy ↑", "kd ↓", "recall ↑"], rows)


TABLES: dict[str, Callable[[], Table]] = {
    "headline": lambda: table_of("mnist", ("fd", "recall", "incremental_accuracy", *COST), HEADLINE),
    "mnist": lambda: table_of("mnist", ("fd", "old_fd", "accuracy", "recall", *COST)),
    "fashion": lambda: table_of("fashion_mnist", ("fd", "old_fd", "accuracy", "recall")),
    "ten tasks": lambda: table_of("ten_tasks", ("fd", "old_fd", "accuracy", "recall", *COST)),
    "leads": leads,
    "accuracies": accuracies,
    "clothes": clothes,
    "recognising": lambda: figures("recognising"),
    "classifying": lambda: figures("classifying"),
    "streams": lambda: table_of("streams", ("fd", "recall", "effective_classes", "components", "train_seconds")),
    "memories": memories,
}


def markdown(table: Table) -> str:
    rows = [["", *table.columns], ["---", *["--:"] * len(table.columns)]]
    for name, cells in table.rows.items():
        rows.append([f"`{name}`" if name.isidentifier() else name, *(f"{c.text} {c.aside}".strip() for c in cells)])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def filled(page: str) -> str:
    pattern = r"(<!-- table: ([\w ]+) -->\n).*?(?=<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{markdown(TABLES[found[2]]())}", page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
