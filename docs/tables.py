"""Fill the manual's tables from results/reference: `make docs`. Each stands between two comments."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from diffreplay.report.cells import NO_VALUE, Cell, Column, Table, by_strategy, metric_column
from diffreplay.report.names import FLOOR
from diffreplay.report.ranking import FROZEN_FEATURES, seed_counts
from diffreplay.report.run import Run
from diffreplay.report.scores import Scores
from diffreplay.report.significance import paired
from diffreplay.report.thesis import published_figures
from diffreplay.report.verdict import printed_mean

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PAGES = [ROOT / "README.md", ROOT / "docs" / "results.md"]
DATA_SETS = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST", "cifar10": "CIFAR-10"}
COST = ("train_seconds", "memory_bytes")
# Each row of the README's table, with the run that has it.
HEADLINE = {
    "finetune": "mnist",
    "generative_replay": "mnist_additions",
    "cl_rl_ts": "mnist_additions",
    "distillation": "mnist",
    "matched_replay": "mnist",
    "experts": "mnist_additions",
    "joint": "mnist",
}
# The first has the models of another row, and the second has DDPO's defaults only in mnist_additions.
NOT_SHOWN = ("guided_replay", "cl_rl_ts")
EQUAL_TIME = {"equal_time": "MNIST", "equal_time_fashion": "FashionMNIST", "equal_time_ten_tasks": "ten tasks"}
# A table's place in a page: the comment that names it, and all that follows up to the closing comment.
TABLE_IN_A_PAGE = re.compile(r"(?P<opening><!-- table: (?P<name>[\w ]+) -->\n).*?(?=<!-- end -->)", re.DOTALL)


@cache
def scores_of(run: str) -> Scores:
    return Run(REFERENCE / run).scores


def final_scores(run: str, metrics: Sequence[str], names: Sequence[str] | None = None) -> Table:
    """Make the table of a reference run's scores. By default it has all strategies, in the order of the ranking."""
    scores = scores_of(run)
    if names is None:
        names = [name for name in [*scores.ranked, FLOOR] if name not in NOT_SHOWN]
    columns = {scores.catalogue[metric].title: metric_column(scores, metric) for metric in metrics}
    if scores.lacking_seeds.intersection(names):
        columns["seeds"] = seed_counts(scores)
    return by_strategy(names, columns)


def headline() -> Table:
    """Make the README's table. Its runs were on two machines, so it has no times."""
    tables = {name: final_scores(run, ("fd", "recall", "memory_bytes"), [name]) for name, run in HEADLINE.items()}
    return Table("", tables["joint"].columns, {name: table.rows[name] for name, table in tables.items()})


def equal_time() -> Table:
    """Make the table of experts beside joint training, on each data set."""
    rows: dict[str, list[Cell]] = {}
    for run, title in EQUAL_TIME.items():
        table = final_scores(run, ("fd", "recall", *COST), ["tuned_experts", "tuned_joint"])
        rows |= {f"{title}, `{name.removeprefix('tuned_')}`": cells for name, cells in table.rows.items()}
    return Table("", table.columns, rows)


def thesis_cells(run: str, name: str) -> list[Cell]:
    """Give a strategy's last accuracy in the thesis and here, and its paired gain over generative replay."""
    scores = scores_of(run)
    source = Run(REFERENCE / run).study.data.source
    published = published_figures().query(f"dataset == '{source}' and metric == 'reward_accuracy' and after_task == 5")
    theirs = published.set_index("strategy")["value"]
    gain = paired(scores.final("accuracy"), name, "generative_replay")
    return [
        Cell(f"{theirs[name]:.2f}" if name in theirs else NO_VALUE),
        Cell(f"{scores.means('reward_accuracy')[name]:.2f}"),
        Cell(NO_VALUE if name == "generative_replay" else f"{gain.mean:+.2f} ±{gain.high - gain.mean:.2f}"),
    ]


def thesis() -> Table:
    """Make the table of the thesis's regime, on both of its data sets."""
    scores = scores_of("thesis_small")
    rows = {}
    for name in scores.best_first("accuracy", scores.entries):
        minutes = Cell(printed_mean(scores, "train_seconds", name))
        rows[name] = [*thesis_cells("thesis_small", name), minutes, *thesis_cells("thesis_small_fashion", name)]
    columns = ["MNIST: thesis", "ours", "gain", "minutes", "FashionMNIST: thesis", "ours", "gain"]
    return Table("", columns, rows)


def rewards() -> Table:
    """Make the table of where each refiner ends on each reward, as the range over seeds."""
    ends = pd.read_csv(REFERENCE / "rewards.csv").groupby(["reward", "trial", "seed"], sort=False).last()
    rows = {}
    for (reward, refiner), seeds in ends.groupby(["reward", "trial"], sort=False):
        gain = Cell(f"{seeds['gain'].min():.1f} to {seeds['gain'].max():.1f}")
        accuracy = Cell(f"{seeds['accuracy'].min():.2f} to {seeds['accuracy'].max():.2f}")
        rows[f"{reward}, `{refiner}`"] = [gain, accuracy, Cell(f"{seeds['seconds'].mean():.0f}")]
    return Table("", ["gain ↑", "accuracy ↑", "seconds"], rows)


def small_text_to_image() -> Table:
    """Make the table of each class's accuracy and status after the last lesson on the small base."""
    last = pd.read_csv(REFERENCE / "small_text_to_image.csv").query("lesson == lesson.max()")
    rows = {
        str(strategy): [Cell(f"{row.accuracy:.2f}, {row.status}") for row in classes.itertuples()]
        for strategy, classes in last.groupby("strategy", sort=False)
    }
    return Table("", list(last["class"].unique()), rows)


def accuracies() -> Table:
    """Make the table of the classifiers' accuracy on each data set, in the order of MNIST's."""
    row_titles = {
        FLOOR: FROZEN_FEATURES,
        "generative_replay@classification.noise=0": "generative_replay, without noise",
    }
    columns = {}
    for run, title in DATA_SETS.items():
        scores = scores_of(run)
        values = pd.concat([scores.final("incremental_accuracy"), scores.final("frozen_accuracy")])
        columns[title] = Column(values.rename(row_titles), decimals=3)
    best_first = columns["MNIST"].values.groupby("strategy").mean().sort_values(ascending=False).index
    names = [name for name in best_first if name in columns["FashionMNIST"].values and name != "cl_rl_ts"]
    return by_strategy(names, columns)


def classifying() -> Table:
    """Make the table of each classifier's accuracy on three data sets, and its speed."""
    figures = pd.read_csv(REFERENCE / "classifying.csv", index_col="classifier")
    decimals = {"clothing": 3, "cifar100": 3, "flowers": 3, "pictures a second": 1}
    rows = {}
    for name, row in figures.iterrows():
        rows[str(name)] = [Cell(f"{row[title]:.{places}f}") for title, places in decimals.items()]
    return Table("", list(decimals), rows)


def clothes() -> Table:
    """Make the table of the five lessons on clothes."""
    scores = pd.read_csv(REFERENCE / "clothes.csv").fillna({"class": "all"})
    values = scores.set_index(["lesson", "class", "metric"])["value"]

    def row(lesson: int) -> list[Cell]:
        decimals = {"accuracy": 2, "kd": 0, "recall": 2}
        return [Cell(f"{values[lesson, 'all', metric]:.{places}f}") for metric, places in decimals.items()]

    # The file has the scores of real photographs as lesson 0.
    return Table("", ["accuracy ↑", "kd ↓", "recall ↑"], {"real photographs": row(0), "after lesson 5": row(5)})


class Entry(NamedTuple):
    """How a table is made, and from which runs or benchmarks of results/reference."""

    make: Callable[[], Table]
    sources: Sequence[str]


TABLES = {
    "headline": Entry(headline, ["mnist", "mnist_additions"]),
    "equal time": Entry(equal_time, list(EQUAL_TIME)),
    "mnist": Entry(lambda: final_scores("mnist", ("fd", "recall", *COST)), ["mnist"]),
    "rewards": Entry(rewards, ["rewards"]),
    "thesis": Entry(thesis, ["thesis_small", "thesis_small_fashion"]),
    "clothes": Entry(clothes, ["clothes"]),
    "small text to image": Entry(small_text_to_image, ["small_text_to_image"]),
    "classifying": Entry(classifying, ["classifying"]),
    "accuracies": Entry(accuracies, list(DATA_SETS)),
    "streams": Entry(lambda: final_scores("streams", ("fd", "recall")), ["streams"]),
}


def commit_of(source: str) -> str:
    if (REFERENCE / source).is_dir():
        return str(Run(REFERENCE / source).provenance["commit"])
    return str(pd.read_csv(REFERENCE / f"{source}.csv", dtype=str)["commit"].iloc[0])


def origin(sources: Sequence[str]) -> str:
    commits = dict.fromkeys(commit_of(source)[:7] for source in sources)
    return f"<sub>Made by {' and '.join(commits)}.</sub>"


def markdown(table: Table) -> str:
    alignments = ["--:"] * len(table.columns)
    rows = [["", *table.columns], ["---", *alignments]]
    for name, cells in table.rows.items():
        title = f"`{name}`" if name.isidentifier() else name
        texts = [f"{cell.text} {cell.aside}".strip() for cell in cells]
        rows.append([title, *texts])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def filled(page: str) -> str:
    """Return a page's text with each of its tables made anew."""

    def with_new_table(match: re.Match[str]) -> str:
        entry = TABLES[match["name"]]
        return f"{match['opening']}{markdown(entry.make())}\n{origin(entry.sources)}\n"

    return TABLE_IN_A_PAGE.sub(with_new_table, page)


def main() -> None:
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
