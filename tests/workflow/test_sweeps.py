import pandas as pd
import pytest
import yaml
from project import ROOT, Project, jobs_of, plan_of

from diffreplay.config.study import load_study
from diffreplay.core.errors import DiffreplayError

TWO_TASKS = {"data": {"tasks": [[0], [1]]}}


def added(strategy, values):
    """The jobs that a sweep adds to a study. It must leave the others as they are."""
    config = {"strategies": [strategy], **TWO_TASKS}
    before = jobs_of(config)
    after = jobs_of(config | {"sweeps": [{"values": values}]})
    for stem, job in before.items():
        assert job.stage == "aggregate" or (job.settings, job.inputs) == (after[stem].settings, after[stem].inputs)
    return {stem.replace("/seed0", ""): after[stem] for stem in after.keys() - before}


def scored(*names):
    return {f"{name}/task{k}/samples" for name in names for k in (1, 2)}


def test_a_ddpo_setting_shares_the_first_training():
    name = "cl_rl_ts@ddpo.epochs=3"
    teacher = "shared@ddpo.epochs=3/task1/model_refined_classifier"
    expected = {teacher, f"{teacher}_replay", f"{name}/task2/model"} | scored(name)
    assert added("cl_rl_ts", {"ddpo.epochs": [3]}).keys() == expected


def test_a_scoring_setting_trains_nothing_and_has_its_own_floor():
    jobs = added("cl_rl", {"evaluation.samples_per_class": [7]})
    name = "cl_rl@evaluation.samples_per_class=7"
    floor = "real@evaluation.samples_per_class=7/reference"
    assert jobs.keys() == {floor} | scored(name)
    assert jobs[f"{name}/task2/samples"].inputs["reference"] == [jobs[floor].output]


def test_points_of_a_grid_share_what_they_agree_on():
    jobs = added("finetune", {"train.steps": [9, 300], "sampler.steps": [4, 5]})
    points = [f"finetune@train.steps={steps}@sampler.steps={n}" for steps in (9, 300) for n in (4, 5)]
    assert jobs.keys() == {"shared@train.steps=9/task1/model", "finetune@train.steps=9/task2/model"} | scored(*points)


def test_a_sweep_wins_over_a_strategys_own_setting():
    jobs = added("faithful_replay", {"replay.batch_share": [0.2]})
    assert jobs["faithful_replay@replay.batch_share=0.2/task2/trained"].settings["replay_share"] == 0.2


def test_settings_that_are_valid_only_together_can_be_swept():
    jobs = added("finetune", {"sampler.guidance": [2], "train.label_dropout": [0.1]})
    assert "finetune@train.label_dropout=0.1/task2/model" in jobs


def test_a_streams_memory_can_be_swept():
    jobs = added("reservoir", {"memory.budget": [50]})
    assert [job.settings["budget"] for job in jobs.values() if job.stage == "fill_memory"] == [50]
    assert not any(job.stage == "order_stream" or name.startswith("real") for name, job in jobs.items())


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"values": {"train.stepz": [1]}}, "train.stepz: unknown key. Did you mean 'steps'"),
        ({"values": {"train.steps": [5, -1]}}, "at finetune@train.steps=-1: train.steps: must be greater than 0"),
        ({"values": {"train.steps": 5}}, "must be a list"),
        ({"values": {"train.steps": [5, "5"]}}, "would share a folder"),
        ({"values": {"seeds": [[1]]}}, "seeds cannot be swept"),
        ({"values": {"train.steps": [1]}, "strategies": ["joint"]}, "'joint' is not among the strategies"),
        ({"values": {key: [*range(1, 200)] for key in ("train.steps", "ddpo.epochs")}}, "a sweep may have 1000"),
    ],
)
def test_a_bad_sweep_is_explained(sweep, message):
    with pytest.raises(DiffreplayError, match=message):
        load_study({"sweeps": [sweep]})


def test_annex_b_trains_one_model():
    plan = plan_of(yaml.safe_load((ROOT / "workflow/presets/annex_b.yaml").read_text()))
    assert [job.stage for job in plan.jobs].count("train_task") == 1


def test_a_point_scores_as_a_study_with_its_settings_does(tmp_path):
    sweeps = [
        {"values": {"train.steps": [4], "evaluation.draw": [0, 1]}},
        {"values": {"data.tasks": [[[0], [2], [3]]]}},
        {"values": {"replay.batch_share": [0.2]}},
        {"values": {"train.steps": [30]}},
    ]
    project = Project(tmp_path, strategies=["finetune"], **TWO_TASKS)
    said = project.run(sweeps=sweeps, seeds=[5], seeds_by_strategy={"finetune": [0]})
    project.run(run="direct", train={"steps": 4})
    swept = project.scores()
    first, second = (swept[swept["strategy"] == f"finetune@train.steps=4@evaluation.draw={n}"] for n in (0, 1))
    assert list(first["value"]) == list(project.scores("direct").query("strategy == 'finetune'")["value"])
    distances = [
        rows.query("metric == 'fd' and after_task == 2 and task.isna()")["value"].item() for rows in (first, second)
    ]
    table = pd.read_csv(project.result("paper/sweep1.csv"), index_col="name", dtype={"name": str})
    assert distances[0] != distances[1]
    # So few images are ranked by kd.
    by_task = pd.concat([first, second]).query("metric == 'kd' and after_task == 2").groupby("task")["value"].mean()
    assert list(table.loc["4", ["old kd", "newest kd"]]) == pytest.approx(list(by_task))
    assert table.loc["4", "fd"] == pytest.approx(sum(distances) / 2)

    last = swept.query("metric == 'fd' and after_task == 3 and task.isna()")["value"]
    assert list(pd.read_csv(project.result("paper/sweep2.csv")).iloc[1][["fd", "fd of real"]]) == pytest.approx(
        list(last)
    )
    assert list(pd.read_csv(project.result("paper/ranking.csv"))["name"]) == ["finetune", "real"]

    best = swept.query("metric == 'kd' and after_task == 2 and task.isna()").set_index("strategy")["value"]
    best = best[["finetune", "finetune@train.steps=4@evaluation.draw=0", "finetune@train.steps=30"]].idxmin()
    assert best == "finetune@train.steps=30" and f"{best} is ahead, but one seed cannot confirm that." in said

    page = project.result("report.html").read_text()
    kd = pd.read_csv(project.result("paper/sweep4.csv"), index_col=0)["kd"]
    assert list(kd.index) == ["10 (as set)", "30"]
    assert (
        f"In kd, train.steps={kd.idxmin()} leads train.steps={kd.idxmax()} by" in page
        and "it ignores this setting" in page
    )
