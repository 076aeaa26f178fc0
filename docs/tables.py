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
from diffreplay.report.scores import Scores, paired, rows_of
from diffreplay.report.tables import differences, final_columns, ratio_to_joint, seed_counts
from diffreplay.report.thesis import published_figures
from docs.clothes import clothes_by_class, clothes_by_recipe

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "results" / "reference"
PAGES = [
    ROOT / "README.md",
    *(
        ROOT / "docs" / f"{name}.md"
        for name in ("results", "photographs", "tuning", "stream_results", "speed", "extending")
    ),
]
DATA_SETS = {"mnist": "MNIST", "fashion_mnist": "Fashion"}

HEADLINE = (
    *("joint", "experience_replay_tuned", "experience_replay_20", "faithful_replay", "distillation_tuned"),
    *("generative_replay", "cl_rl_ts", "finetune"),
)
REFINED = ("filtered_replay", "cl_rl_ts", "cl_rl_ts_mixed", "cl_rl", "cl_rl_mixed")
REFINEMENT_PAIRS = [
    *(("refined_replay", name) for name in ("generative_replay", "longer_replay")),
    *(("matched_replay", name) for name in ("joint", "longer_joint", "refined_joint")),
    *((name, "generative_replay") for name in ("ddpo_distribution", "ddpo_classifier")),
    *(("refined_replay", name) for name in ("ddpo_distribution", "ddpo_classifier")),
    ("matched_with_moments", "matched_replay"),
]
BASELINES = ("joint", "experience_replay_tuned", "experience_replay_20", "distillation_tuned", "generative_replay")
DISTANCES, COST = ("fd", "old_fd", "new_fd"), ("train_seconds", "memory_bytes")
QUALITY = (*DISTANCES, "accuracy", "precision", "recall")
STREAM_COST = ("stored_images", "components", "parameters", "train_seconds")
OWN_LEARNERS = {
    **dict.fromkeys(("lts", "mergan_stream", "cgkd_gan"), "wgan"),
    **dict.fromkeys(("lgm", "cndpm", "cgkd_vae"), "vae"),
    "cgkd_wae": "wae",
}
FAMILIES = {
    "stored replay": ("stored_200", "stored_20"),
    "generative replay": ("generated_200", "generated_600"),
    "distillation": ("distilled_light", "distilled_heavy"),
    "distillation with EWC": ("diagonal", "rank1"),
    "adapters": ("adapters_4", "adapters_16"),
    "faithful_replay": ("faithful_300", "faithful_100"),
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
    names = [name for name in scores.ranked if name in (only or scores.ranked)]
    table, seeds = table_of(scores, [*names, "real"], metrics), rows_of(seed_counts(scores).values, *names)
    return table.with_column("seeds", seeds.astype(str).to_dict()) if seeds.nunique() > 1 else table


def gains() -> Table:
    """No replay set is made after the last task."""
    final = scores_of("mnist")
    earlier = replace(final, metrics=final.metrics[final.metrics["after_task"] < final.last_task])
    table = differences(final, [(name, "generative_replay") for name in REFINED])
    table = table._replace(rows=dict(zip(REFINED, table.rows.values(), strict=True)))
    for metric in ("reward_accuracy", "accuracy"):
        values = earlier.final(f"replay_{metric}")
        means = {name: f"{paired(values, name, 'generative_replay').mean:.3f}" for name in REFINED}
        table = table.with_column(f"replay set: Δ {METRICS[metric].title}", means)
    return table


def against_rivals() -> Table:
    rows = {}
    for run, title in (DATA_SETS | {"ten_tasks": "ten tasks"}).items():
        seeds = seed_counts(scores_of(run)).values
        for baseline in (name for name in BASELINES if seeds.get(name, 0) > 1):
            table = differences(scores_of(run), [("faithful_replay", baseline)])
            (rows[f"{title}: {baseline}"],) = table.rows.values()
    return table._replace(rows=rows)


def refinement(run: str) -> Table:
    table = ranking(run, ("fd", "old_fd", "accuracy", "recall", "fd_encoder", *COST))
    second = by_strategy(table.rows, {"fd": Column(_by_second_judge(run), 0)})
    return table.with_column("fd by DINOv2", {name: cell.text for name, (cell,) in second.rows.items()})


def refinement_gains() -> Table:
    rows = {}
    for run, title in (DATA_SETS | {"ten_tasks": "ten tasks"}).items():
        scores = scores_of(f"refinement_{run}")
        pairs = [pair for pair in REFINEMENT_PAIRS if set(pair) <= set(scores.ranked)]
        for pair, (name, cells) in zip(pairs, (table := differences(scores, pairs)).rows.items(), strict=True):
            lead = paired(_by_second_judge(f"refinement_{run}"), *pair)
            second = f"{lead.mean:.0f} ({lead.low:.0f} to {lead.high:.0f})" if lead.seeds else "—"
            rows[f"{title}: {name}"] = [*cells[:-1], Cell(second)]
    return Table("", [*table.columns[:-1], "Δ fd by DINOv2"], rows)


def _by_second_judge(run: str) -> pd.Series:
    distances = scores_of(run).final("fd").reset_index()
    points = distances[distances["strategy"].str.contains("dinov2") & distances["strategy"].str.contains("samples")]
    return points.assign(strategy=points["strategy"].str.split("@").str[0]).set_index(["strategy", "seed"])["value"]


def ddpo_search() -> Table:
    """A column for each learning rate."""
    rows: dict[str, list[tuple[float, float]]] = {}
    for name, value in scores_of("ddpo_search").final("fd").droplevel("seed").items():
        reward, *changes = str(name).split("@")
        if own := dict(each.removeprefix("ddpo.").split("=") for each in changes):
            batches = f"{own.get('epochs', 8)} x {own.get('batches_per_epoch', 2)} x {own.get('batch_size', 40)}"
            rows.setdefault(f"{reward}, {batches}", []).append((float(own["learning_rate"]), value))
    rates = [f"{rate:.5f}".rstrip("0") for rate, _ in sorted(next(iter(rows.values())))]
    return Table("", rates, {name: [Cell(f"{fd:.1f}") for _, fd in sorted(own)] for name, own in sorted(rows.items())})


def on_top() -> Table:
    pairs = [(name, "faithful_replay") for name in ("faithful_rl", "faithful_filter")]
    return differences(scores_of("fashion_mnist"), pairs)


def other_terms() -> Table:
    columns = {}
    for run, title in {"mnist": "as above", "finer_sampler": "finer", "longer_training": "longer"}.items():
        for name in ("fd", "old_fd", "recall"):
            values = scores_of(run).final(name).xs(1, level="seed", drop_level=False)
            columns[f"{title}: {METRICS[name].title}"] = Column(values, METRICS[name].decimals)
    return by_strategy(scores_of("longer_training").ranked, columns)


def family_search() -> Table:
    distances = scores_of("family_search").final("fd").droplevel("seed").sort_values()
    rows = {
        family: [Cell(f"`{name}` {value:.1f}") for name, value in distances.items() if name.startswith(starts)]
        for family, starts in FAMILIES.items()
    }
    return Table("", ["best", "second", "third", "fourth"], rows)


def beside_thesis() -> Table:
    columns = {}
    for run, title in DATA_SETS.items():
        theirs = published_figures().query("after_task == 5 and dataset == @run")
        for name, their_metric, metric in (("accuracy", "reward_accuracy", "reward_accuracy"), ("FID", "fid", "fd")):
            ours = scores_of(run).per_task(metric).query("after_task == 5").groupby("strategy")["value"].mean()
            published = theirs[theirs["metric"] == their_metric].set_index("strategy")["value"]
            columns[f"{title}: our {metric.removeprefix('reward_')}"] = Column(ours, METRICS[metric].decimals)
            columns[f"{title}: its {name}"] = Column(published, METRICS[metric].decimals)
    return by_strategy(theirs["strategy"].unique(), columns)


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
    scores = scores_of("stream_classifiers")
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
    "ten tasks": partial(ranking, "ten_tasks"),
    "cifar10": partial(ranking, "cifar10_cpu", (*DISTANCES, "kd", "accuracy", "downstream_accuracy", "recall", *COST)),
    "gains": gains,
    **{f"refinement {run}": partial(refinement, f"refinement_{run}") for run in DATA_SETS},
    "refinement ten tasks": partial(
        ranking, "refinement_ten_tasks", ("fd", "old_fd", "accuracy", "recall", "fd_encoder", "memory_bytes")
    ),
    "ddpo search": ddpo_search,
    "clothes by class": clothes_by_class,
    "clothes by recipe": clothes_by_recipe,
    "refinement gains": refinement_gains,
    "thesis": beside_thesis,
    "against rivals": against_rivals,
    "on top": on_top,
    "other terms": other_terms,
    "family search": family_search,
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
    language = "snakemake" if name.endswith(".smk") else "python"
    return f"```{language}\n{(ROOT / 'examples' / name).read_text(encoding='utf-8')}```\n"


def filled(page: str) -> str:
    examples = r"(<!-- example: ([\w.]+) -->\n).*?(?=<!-- end -->)"
    page = re.sub(examples, lambda found: f"{found[1]}{example(found[2])}", page, flags=re.DOTALL)
    pattern = r"(<!-- table: ([\w ]+) -->\n).*?(?=<!-- end -->)"
    return re.sub(pattern, lambda found: f"{found[1]}{markdown(TABLES[found[2]]())}", page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
