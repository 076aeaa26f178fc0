"""Fill the manual's tables from results/reference: `make docs`. Each stands between two comments."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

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
HEADLINE = ("finetune", "generative_replay", "distillation", "matched_replay", "experience_replay", "joint")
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
        # guided_replay has the models of another row.
        names = [name for name in [*scores.ranked, FLOOR] if name != "guided_replay"]
    columns = {scores.catalogue[metric].title: metric_column(scores, metric) for metric in metrics}
    if scores.lacking_seeds.intersection(names):
        columns["seeds"] = seed_counts(scores)
    return by_strategy(names, columns)


def equal_time() -> Table:
    """Make the table of experts beside joint training, on each data set."""
    rows = {}
    for run, title in EQUAL_TIME.items():
        table = final_scores(run, ("fd", "recall", *COST), ["tuned_experts", "tuned_joint"])
        rows |= {f"{title}, `{name.removeprefix('tuned_')}`": cells for name, cells in table.rows.items()}
    return Table("", table.columns, rows)


def thesis(run: str) -> Table:
    """Make the table of the thesis's last accuracies beside ours, with our paired gains over generative replay."""
    scores = scores_of(run)
    source = Run(REFERENCE / run).study.data.source
    published = published_figures().query(f"dataset == '{source}' and metric == 'reward_accuracy' and after_task == 5")
    theirs = {name: Cell(f"{value:.2f}") for name, value in zip(published["strategy"], published["value"], strict=True)}
    rows = {}
    for name in scores.best_first("accuracy", scores.entries):
        ours = [Cell(f"{scores.means(metric)[name]:.2f}") for metric in ("reward_accuracy", "accuracy")]
        gain = paired(scores.final("accuracy"), name, "generative_replay")
        shown_gain = Cell(NO_VALUE if name == "generative_replay" else f"{gain.mean:+.2f} ±{gain.high - gain.mean:.2f}")
        others = [Cell(f"{scores.means('fd')[name]:.0f}"), Cell(printed_mean(scores, "train_seconds", name))]
        rows[name] = [theirs.get(name, Cell(NO_VALUE)), *ours, shown_gain, *others]
    return Table("", ["thesis", "ours", "judge ↑", "gain", "fd ↓", "minutes"], rows)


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
    names = [name for name in best_first if name in columns["FashionMNIST"].values]
    return by_strategy(names, columns)


def memories() -> Table:
    scores = pd.read_csv(REFERENCE / "memories.csv", index_col=["strategy", "seed"]).drop(columns="commit")
    columns = {}
    for title in scores:
        decimals = 1 if title.startswith("fd") else 0
        columns[title] = Column(scores[title], decimals)
    return by_strategy(scores.index.unique("strategy"), columns)


def measurements(benchmark: str) -> Table:
    """Make a table with a row for each figure of a benchmark, whose CSV file has them in one line."""
    figures = pd.read_csv(REFERENCE / f"{benchmark}.csv").drop(columns="commit").iloc[0]
    rows = {str(name): [Cell(f"{value:,g}")] for name, value in figures.items()}
    return Table("", ["measured"], rows)


def clothes() -> Table:
    """Make the table of the five lessons on clothes."""
    scores = pd.read_csv(REFERENCE / "clothes.csv").fillna({"class": "all"})
    values = scores.set_index(["lesson", "class", "metric"])["value"]

    def row(lesson: int) -> list[Cell]:
        decimals = {"accuracy": 2, "kd": 0, "recall": 2}
        return [Cell(f"{values[lesson, 'all', metric]:.{places}f}") for metric, places in decimals.items()]

    # The file has the scores of real photographs as lesson 0.
    return Table("", ["accuracy ↑", "kd ↓", "recall ↑"], {"real photographs": row(0), "after lesson 5": row(5)})


TABLES: dict[str, Callable[[], Table]] = {
    "headline": lambda: final_scores("mnist", ("fd", "recall", *COST), HEADLINE),
    "equal time": equal_time,
    "mnist": lambda: final_scores("mnist", ("fd", "recall", *COST)),
    "fashion": lambda: final_scores("fashion_mnist", ("fd", "recall")),
    "twenty lessons": lambda: measurements("twenty_lessons"),
    "rewards": rewards,
    "thesis on mnist": lambda: thesis("thesis_small"),
    "thesis on fashion": lambda: thesis("thesis_small_fashion"),
    "accuracies": accuracies,
    "clothes": clothes,
    "classifying": lambda: measurements("classifying"),
    "small text to image": small_text_to_image,
    "streams": lambda: final_scores("streams", ("fd", "recall")),
    "memories": memories,
}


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
        make_table = TABLES[match["name"]]
        return match["opening"] + markdown(make_table())

    return TABLE_IN_A_PAGE.sub(with_new_table, page)


def main() -> None:
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
