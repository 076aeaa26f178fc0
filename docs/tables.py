"""Fill the manual from results/reference and examples/: `make docs`. Each part stands between two comments."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pandas as pd

from diffreplay.config.metrics import METRICS
from diffreplay.report.cells import Cell, Column, Table, by_strategy
from diffreplay.report.run import Run
from diffreplay.report.scores import Scores, rows_of
from diffreplay.report.tables import differences, final_columns, ratio_to_joint, seed_counts
from diffreplay.report.thesis import published_figures

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PAGES = [ROOT / "README.md", ROOT / "docs" / "results.md", ROOT / "docs" / "speed.md", ROOT / "docs" / "extending.md"]
DATA_SETS = {"mnist": "MNIST", "fashion_mnist": "Fashion"}

HEADLINE = (
    *("joint", "experience_replay", "experience_replay_20", "faithful_replay", "distillation_rank1_ewc"),
    *("distillation", "generative_replay", "cl_rl_ts", "finetune"),
)
REFINED = ("filtered_replay", "cl_rl_ts", "cl_rl_ts_mixed", "cl_rl_ts_kl", "cl_rl", "cl_rl_mixed")
ABLATIONS = ("faithful_without_moments", "faithful_at_all_timesteps", "faithful_with_usual_share")
DISTANCES, COST = ("fd", "old_fd", "new_fd"), ("train_seconds", "memory_bytes")
QUALITY = (*DISTANCES, "accuracy", "precision", "recall")
STREAM_COST = ("stored_images", "components", "parameters", "train_seconds")
OWN_LEARNERS = {
    **dict.fromkeys(("lts", "mergan_stream", "cgkd_gan"), "wgan"),
    **dict.fromkeys(("lgm", "cndpm", "cgkd_vae"), "vae"),
    "cgkd_wae": "wae",
}
# Wang et al. 2025, Table 1: FID on MNIST and on FashionMNIST.
WANG = {
    "joint": (2.6, 5.7),
    "distillation": (10.1, 19.1),
    "distillation_ewc": (14.3, 27.7),
    "distillation_rank1_ewc": (7.6, 15.4),
}


@cache
def scores_of(run: str) -> Scores:
    return Run(REFERENCE / run).scores


def table_of(scores: Scores, names: Sequence[str], metrics: Sequence[str]) -> Table:
    every = final_columns(scores)
    first, *rest = [(METRICS[metric].title, every[METRICS[metric].title]) for metric in metrics]
    return by_strategy(names, dict([first, *ratio_to_joint(scores).items(), *rest]))


def ranking(run: str, metrics: Sequence[str] = (*QUALITY, *COST), only: Sequence[str] | None = None) -> Table:
    scores = scores_of(run)
    names = [name for name in scores.ranked if name in (only or scores.ranked) and name not in ABLATIONS]
    table, seeds = table_of(scores, [*names, "real"], metrics), rows_of(seed_counts(scores).values, *names)
    return table.with_column("seeds", seeds.astype(str).to_dict()) if seeds.nunique() > 1 else table


def gains(run: str, prefix: str = "") -> Table:
    """Each strategy less generative_replay with the same seed. No replay set is made after the last task."""
    scores, columns = scores_of(run), {}
    if prefix:
        scores = replace(scores, metrics=scores.metrics[scores.metrics["after_task"] < scores.last_task])
    for name in ("reward_accuracy", "accuracy", "reward_gap", "fd", "recall", "train_seconds"):
        if len(values := scores.final(prefix + name) / METRICS[name].unit):
            differences = values.sub(values["generative_replay"], level="seed")
            columns[f"Δ {METRICS[name].title}"] = Column(differences, METRICS[name].decimals)
    return by_strategy(REFINED, columns)


def against_stored() -> Table:
    pairs = [("faithful_replay", other) for other in ("experience_replay", "experience_replay_20", "distillation")]
    return differences(scores_of("mnist"), pairs)


def ablation() -> Table:
    scores = scores_of("mnist")
    scores = replace(scores, metrics=scores.metrics.query("seed == 1"))
    return table_of(scores, ["joint", "faithful_replay", *ABLATIONS, "distillation"], QUALITY)


def weight_search() -> Table:
    scores = scores_of("weight_search")
    return table_of(scores, list(scores.entries), ("fd", "accuracy", "recall"))


def family_search() -> Table:
    scores = scores_of("family_search")
    return table_of(scores, list(scores.entries), (*DISTANCES, "accuracy", "recall"))


def beside_thesis(run: str) -> Table:
    theirs, columns = published_figures().query("after_task == 5 and dataset == @run"), {}
    for their_title, their_metric, metric in (("accuracy", "reward_accuracy", "reward_accuracy"), ("FID", "fid", "fd")):
        ours = scores_of(run).per_task(metric).query("after_task == 5").groupby("strategy")["value"].mean()
        published = theirs[theirs["metric"] == their_metric].set_index("strategy")["value"]
        columns[f"our {METRICS[metric].title}"] = Column(ours, METRICS[metric].decimals)
        columns[f"the thesis's {their_title}"] = Column(published, METRICS[metric].decimals)
    return by_strategy(theirs["strategy"].unique(), columns)


def beside_wang() -> Table:
    columns = {}
    published = pd.DataFrame(WANG, list(DATA_SETS)).T.rename_axis("strategy")
    for run, title in DATA_SETS.items():
        (columns[f"{title}, ours"],) = ratio_to_joint(scores_of(run)).values()
        columns[f"{title}, Wang et al."] = Column(published[run] / published.loc["joint", run], 2)
    return by_strategy([*list(WANG)[1:], "faithful_replay"], columns)


def rivals() -> Table:
    table = ranking("rivals", ("fd", "recall", "effective_classes", *STREAM_COST))
    pairs = {name: (name, "dcm_se") for name in scores_of("rivals").ranked if name != "dcm_se"}
    return table.with_column("fd less dcm_se's", _paired_distances("rivals", pairs))


def rivals_and_their_learners() -> Table:
    pairs = {name: (name, f"no_memory_{learner}") for name, learner in OWN_LEARNERS.items()}
    leads = _paired_distances("rivals", pairs)
    return Table("", ["against", "Δ fd"], {name: [Cell(f"`{b}`"), Cell(leads[name])] for name, (_, b) in pairs.items()})


def _paired_distances(run: str, pairs: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    cells = differences(scores_of(run), list(pairs.values())).rows.values()
    return {name: f"{cell.text} {cell.note}" for name, (cell, *_) in zip(pairs, cells, strict=True)}


def other_streams() -> Table:
    columns: dict[str, Column] = {}
    for run, stream in (("rivals_fashion", "Fashion"), ("domains", "colour")):
        every = final_columns(scores_of(run))
        titles = [METRICS[name].title for name in ("fd", "stored_images", "components", "train_seconds")]
        columns |= {f"{stream}: {title}": every[title] for title in titles}
    return by_strategy([*scores_of("rivals_fashion").ranked, "real"], columns)


def stream_classifiers() -> Table:
    scores = scores_of("stream")
    return table_of(scores, scores.classifiers, ("accuracy", "components", "stored_images", *COST))


def speed(file: str) -> Table:
    texts = {
        "plain, s": "{plain_seconds:.2f}",
        "ours, s": "{tuned_seconds:.2f}",
        "ratio": "{ratio:.2f}",
        "plain, MB": "{plain_peak_memory_mb:.0f}",
        "ours, MB": "{tuned_peak_memory_mb:.0f}",
    }
    jobs = json.loads((REFERENCE / file).read_bytes())
    rows = {"{network} {job}".format(**job): [Cell(text.format(**job)) for text in texts.values()] for job in jobs}
    return Table("", list(texts), rows)


def scale() -> Table:
    jobs = pd.read_parquet(REFERENCE / "bench_scale.parquet")
    rows = {
        str(stage): [Cell(f"{job.seconds:.1f} s, {job.peak_memory_mb:.0f} MB") for job in sizes.itertuples()]
        for stage, sizes in jobs.groupby("stage")
    }
    return Table("", list(jobs["size"].unique()), rows)


def trials(*files: str) -> Table:
    """With several files, each row is named after its own."""
    parts = {name: pd.read_csv(REFERENCE / f"bench_{name}.csv") for name in files}
    rows = pd.concat(parts, names=["file"]).reset_index("file")
    rows["strategy"] = rows["recipe"] if len(files) == 1 else rows["file"].str.partition("_")[2] + ": " + rows["recipe"]
    rows = rows.set_index(["strategy", "seed"])
    columns = {"seconds": Column(rows["seconds"], 0)}
    columns |= {
        METRICS[name].title: Column(rows[name], METRICS[name].decimals) for name in ("fd", "recall", "accuracy")
    }
    columns["seeds"] = Column(rows.groupby("strategy").size(), 0)
    return by_strategy(rows.index.unique("strategy"), columns)


def beyond_memory() -> Table:
    peaks = json.loads((REFERENCE / "bench_beyond_memory.json").read_bytes())
    return Table("", ["MB"], {stage: [Cell(str(peak))] for stage, peak in peaks.items()})


def memories() -> Table:
    fills = pd.read_parquet(REFERENCE / "bench_memories.parquet").itertuples()
    rows = {str(fill.kind): [Cell(f"{fill.seconds:.1f}"), Cell(str(fill.stored))] for fill in fills}
    return Table("", ["seconds", "images stored"], rows)


TABLES: dict[str, Callable[[], Table]] = {
    "headline": partial(ranking, "mnist", (*DISTANCES, "accuracy", "recall", *COST), HEADLINE),
    **{run: partial(ranking, run) for run in DATA_SETS},
    **{f"{run} gains": partial(gains, run) for run in DATA_SETS},
    **{f"{run} replay gains": partial(gains, run, "replay_") for run in DATA_SETS},
    **{f"{run} thesis": partial(beside_thesis, run) for run in DATA_SETS},
    "against stored": against_stored,
    "ablation": ablation,
    "weight search": weight_search,
    "family search": family_search,
    "wang": beside_wang,
    "rivals": rivals,
    "rivals and their learners": rivals_and_their_learners,
    "other streams": other_streams,
    "stream classifiers": stream_classifiers,
    "rare classes": partial(
        ranking, "rare_classes", ("fd", "rare_recall", "recall", "effective_classes", "stored_images")
    ),
    "default": partial(ranking, "default", QUALITY),
    "speed": partial(speed, "bench.json"),
    "recipes": partial(trials, "recipes"),
    "quality": partial(trials, "quality_mnist", "quality_fashion"),
    "beyond memory": beyond_memory,
    "scale": scale,
    "memories": memories,
}


def markdown(table: Table) -> str:
    rows = [["", *table.columns], ["---", *["--:"] * len(table.columns)]]
    rows += [
        [f"`{name}`", *(f"{cell.text} {cell.note}".strip() for cell in cells)] for name, cells in table.rows.items()
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def example(name: str) -> str:
    return f"```python\n{(ROOT / 'examples' / name).read_text(encoding='utf-8')}```\n"


def filled(page: str) -> str:
    examples = r"(<!-- example: ([\w.]+) -->\n).*?(?=<!-- end -->)"
    page = re.sub(examples, lambda found: f"{found[1]}{example(found[2])}", page, flags=re.DOTALL)
    pattern = r"(<!-- table: ([\w ]+) -->\n).*?(?=<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{markdown(TABLES[found[2]]())}", page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
