"""What a report says of sweeps and of any two strategies, from scores that are made up here."""

import json
import re
import shutil
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from project import ROOT
from scipy import stats

from diffreplay.config.metrics import METRICS, Metric
from diffreplay.config.study import load_study
from diffreplay.report.comparison import Comparison
from diffreplay.report.entries import entry_of
from diffreplay.report.page import write_report
from diffreplay.report.pairs import comparisons
from diffreplay.report.ranking import column_groups, whole_table
from diffreplay.report.refinement import Refinement
from diffreplay.report.run import Run
from diffreplay.report.scores import Scores
from diffreplay.report.verdict import lead, verdicts
from diffreplay.storage.tables import write_table

STORED = ROOT / "tests/stored/format1/run"
LONGER = "finetune@train.steps=900"


def scores_of(values, **more):
    """Make scores from each name's figure for each seed. All metrics have that same figure."""
    rows = [
        {"strategy": name, "seed": seed, "after_task": 1, "task": None, "metric": metric, "value": value, "images": 999}
        for name, own in ({"real": [0.5] * 3} | values).items()
        for seed, value in enumerate(own)
        for metric in ("fd", "train_seconds", "memory_bytes", "reward_gap")
    ]
    study = load_study({})
    entries = {name: entry_of(study, name, False) for name in values if "@" not in name}
    return Scores(pd.DataFrame(rows), entries, False, METRICS, **more)


def leaders(scores):
    return {answer.heading: answer.names for answer in verdicts(scores) if answer.names}


def cells(scores, first, second):
    """Map each metric's title to the seeds, both means, their difference, and any interval with its side of 0."""
    found = comparisons(scores, [first, second])
    titles = [metric["title"].split("\xa0")[0] for metric in found["metrics"]]
    return {title: [*map(float, row.split())] for title, row in zip(titles, found["pairs"]["0 1"], strict=True)}


@pytest.mark.parametrize("seeds", [2, 3, 8])
@pytest.mark.parametrize("gap", [-30, 0, 30])
def test_any_two_are_compared_as_scipy_compares_them(seeds, gap):
    first, second = np.random.default_rng(seeds).normal([[50 + gap], [50]], 1, (2, seeds))
    # The first has a further seed, which must not count.
    found = cells(scores_of({"finetune": [*first, 999], "l2": second}), "finetune", "l2")
    expected = stats.ttest_rel(first, second)
    side = np.sign(expected.statistic) if expected.pvalue < 0.05 else 0
    figures = [seeds, first.mean(), second.mean(), (first - second).mean(), *expected.confidence_interval(), side]
    assert found["reward gap"] == pytest.approx(figures, abs=0.0011)


def test_one_seed_gives_no_interval_and_no_verdict_in_any_metric():
    found = cells(scores_of({"finetune": [6000], "l2": [12000]}), "finetune", "l2")
    assert found == {
        "fd": [1, 6000, 12000, -6000],
        "reward gap": [1, 6000, 12000, -6000],
        "minutes": [1, 100, 200, -100],
        "KB kept": [1, 6, 12, -6],
    }


@pytest.mark.parametrize("better", [7.00, 7.04])
def test_an_interval_holds_its_own_difference_however_the_means_are_rounded(better):
    scores = scores_of({"finetune": [better + 0.019, better + 0.02, better + 0.021], "l2": [better] * 3})
    *_, difference, low, high, side = cells(scores, "finetune", "l2")["fd"]
    assert low <= difference == 0.02 <= high and side == 1
    assert "l2 leads finetune by 0.02 " in lead(scores, "fd", "l2", "finetune")


def test_the_pairs_of_a_large_sweep_grow_only_with_its_points():
    points = [f"finetune@train.steps={steps}" for steps in range(200)]
    scores = scores_of({name: [1, 2, 3] for name in ["finetune", *points]})
    pairs = comparisons(scores, ["finetune", *points])["pairs"]
    assert len(pairs) <= 200 + 500
    assert {f"0 {later}" for later in range(1, 201)} <= pairs.keys()
    assert {f"{earlier} {later}" for later in range(33) for earlier in range(later)} <= pairs.keys()


def test_only_those_that_are_scored_alike_are_compared():
    fewer = "@evaluation.samples_per_class=5"
    names = ["finetune", f"finetune{fewer}", f"l2{fewer}", "l2", "l2@classifier.epochs=2"]
    scores = scores_of({name: [1, 2, 3] for name in [*names, f"real{fewer}", "real@classifier.epochs=2"]})
    assert comparisons(scores, names)["pairs"].keys() == {"1 2", "0 3", "0 4", "3 4"}


STRATEGIES = {"finetune": [60, 61, 63], "generative_replay": [20, 22, 21], "experience_replay": [10, 11, 13]}


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ({LONGER: [5, 6, 5], "finetune@train.steps=800": [5, 6, 6]}, LONGER),
        (
            {f"{LONGER}@evaluation.draw=0": [5, 6, 5], f"{LONGER}@evaluation.draw=1": [3] * 3},
            f"{LONGER}@evaluation.draw=0",
        ),
        ({"generative_replay@replay.guidance=1": STRATEGIES["generative_replay"]}, "generative_replay"),
        ({"finetune@evaluation.draw=1": [5, 6, 5]}, "generative_replay"),
        ({"finetune@judge.steps=1": [5, 6, 5], "real@judge.steps=1": [0.1] * 3}, "generative_replay"),
    ],
    ids=["better", "its first draw", "the same", "a lucky draw", "another judge"],
)
def test_the_answer_names_a_point_that_is_better_on_equal_scoring(points, expected):
    assert leaders(scores_of(STRATEGIES | points)) == {
        "Without stored images": [expected],
        "With stored images": ["experience_replay"],
    }


def test_with_one_seed_the_answer_says_who_is_ahead_and_then_that_it_is_unconfirmed():
    scores = scores_of({"finetune": [62], "generative_replay": [17], "distillation": [8]})
    assert verdicts(scores)[0].sentences[0] == "distillation is ahead, but one seed cannot confirm that."


@pytest.mark.parametrize(("accuracy", "opening"), [(0.12, "None has learned"), (0.8, "generative_replay is the best")])
def test_models_at_chance_have_no_best(accuracy, opening):
    scores = scores_of({"finetune": [60, 61, 62], "generative_replay": [20, 21, 23]})
    of_fd = scores.metrics.query("metric == 'fd'")
    further = {"recall": 0.0, "accuracy": accuracy} | {f"class_{label}_accuracy": accuracy for label in range(10)}
    rows = [of_fd.assign(metric=metric, value=value) for metric, value in further.items()]
    scores = Scores(pd.concat([scores.metrics, *rows]), scores.entries, False, METRICS)
    assert verdicts(scores)[0].sentences[0].startswith(opening)


def test_beside_experts_that_win_the_answer_names_the_best_of_fixed_size():
    answers = leaders(scores_of(STRATEGIES | {"experts": [1, 2, 3]}))
    assert answers["Without stored images"] == ["experts"]
    assert answers["In one network of fixed size"] == ["generative_replay"]


def test_a_point_that_keeps_pictures_competes_with_those_that_do():
    scores = scores_of(STRATEGIES | {LONGER: [5, 6, 7]}, storing_points=[LONGER])
    assert leaders(scores) == {"Without stored images": ["generative_replay"], "With stored images": [LONGER]}


def test_a_sweeps_best_point_is_in_the_answer_the_refinement_plots_and_a_comparison(tmp_path, monkeypatch):
    point = "cl_rl_ts@ddpo.epochs=9"
    folder = shutil.copytree(STORED, tmp_path / "run")
    for name in ("metrics", "ddpo"):
        rows = Run(folder).table(name)
        swept = rows.query("strategy == 'cl_rl_ts'").assign(strategy=point)
        if name == "metrics":
            swept["value"] = swept["value"].mask(swept["metric"] == "fd", 2.0).mask(swept["metric"] == "recall", 0.5)
        write_table(folder / f"{name}.parquet", pa.Table.from_pandas(pd.concat([rows, swept])))
    sweeps = [{"strategies": ["cl_rl_ts"], "values": {"ddpo.epochs": [9]}}]
    (folder / "config.yaml").write_text(yaml.safe_dump(Run(STORED).config | {"sweeps": sweeps}))
    monkeypatch.setattr("vl_convert.vegalite_to_pdf", lambda *_, **__: b"")
    write_report(Run(folder), tmp_path / "report.html", tmp_path / "paper")

    page = (tmp_path / "report.html").read_text()
    assert f"In fd, {point} leads" in re.search("<dt>Without stored images</dt><dd>(.*?)</dd>", page)[1]
    assert re.search(r"<b>cl_rl_ts</b>: Its reward went from [\d.]+ to [\d.]+, as a mean", page)
    for plot in ("ddpo_reward_cl_rl_ts", "ddpo_kl"):
        chart = json.loads(unescape(re.search(rf"""aria-label="{plot}" data-chart='(.*?)'""", page)[1]))
        drawn = {(row["strategy"], row["line"]) for row in chart["data"]["values"]}
        assert drawn == {("cl_rl_ts", "cl_rl_ts"), ("cl_rl_ts", point)}
    (group,) = Comparison([Run(STORED), Run(folder)]).groups
    assert leaders(group.scores)["Without stored images"][0] == f"cl_rl_ts ({folder})@ddpo.epochs=9"


@pytest.mark.parametrize("name", ["background", "new_colours"])
def test_a_users_metric_is_not_grouped_by_how_its_name_begins(name):
    scores = scores_of(STRATEGIES)
    metrics = scores.metrics.replace({"metric": {"reward_gap": name}})
    scores = replace(scores, metrics=metrics, catalogue=METRICS | {name: Metric(name, None, 1, "Your own.")})
    groups = column_groups(scores, whole_table(scores, scores.ranked))
    assert [heading for heading, titles in groups.items() if name in titles] == ["More scores"]


def test_a_reward_is_followed_from_its_first_epoch_and_lost_accuracy_is_a_price(tmp_path):
    folder = shutil.copytree(STORED.with_name("mnist"), tmp_path / "run")
    rewards = [0.1] + 19 * [0.5]
    epochs = Run(STORED).table("ddpo").query("strategy == 'cl_rl_ts'").iloc[20 * [0]]
    epochs = epochs.assign(epoch=range(1, 21), reward=rewards, reward_std=0.1)
    write_table(folder / "ddpo.parquet", pa.Table.from_pandas(epochs))
    metrics = Run(folder).table("metrics")
    metrics["value"] = metrics["value"].mask(metrics["metric"].isin(["fd", "kd", "accuracy"]), 0.9)
    is_refined_accuracy = (metrics["metric"] == "accuracy") & (metrics["strategy"] == "cl_rl_ts")
    metrics["value"] = metrics["value"].mask(is_refined_accuracy, 0.7)
    write_table(folder / "metrics.parquet", pa.Table.from_pandas(metrics))

    findings = Refinement(Run(folder)).findings("cl_rl_ts")
    assert "from 0.1 to 0.5" in findings
    assert "The pictures paid" in findings and "accuracy is 0.700 against 0.900" in findings
