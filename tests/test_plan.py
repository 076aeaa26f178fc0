import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import ROOT
from toys import TINY, tiny_model

from diffreplay.config import strategies
from diffreplay.config.data import Data, Split
from diffreplay.config.study import load_study
from diffreplay.data.preparing import split_class
from diffreplay.data.tasks import form_tasks
from diffreplay.errors import DiffreplayError
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.training.state import save_denoiser

LEARNING = ("train_task", "ddpo_refine", "generate_replay", "store_replay", "store_moments", "estimate_fisher")
LEARNING += ("train_gan",)
BUILT_IN = [name for name, parts in strategies.BUILT_IN.items() if not parts.memory]


def jobs(*names, **config):
    plan = Plan(load_study({"strategies": names, **config}))
    return {stem.removeprefix("results/default/"): job for stem, job in plan.jobs.items()}


def inputs(job):
    return {path.removeprefix("results/default/") for paths in job.inputs.values() for path in paths}


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_a_strategy_is_given_no_real_image_that_it_may_not_have(strategy):
    planned = jobs(strategy)
    learning = {name: job for name, job in planned.items() if job.stage in LEARNING}
    made_by_learning = {
        path.removeprefix("results/default/") for job in learning.values() for path in job.outputs.values()
    }
    for name, job in learning.items():
        task = int(re.search(r"task(\d)", name)[1])
        allowed = {
            "train_task": {
                f"shared/data/task{k}/train.parquet" for k in range(1 if strategy == "joint" else task, task + 1)
            },
            **{stage: {f"shared/data/task{task}/train.parquet"} for stage in LEARNING[3:]},
            "ddpo_refine": {"shared/classifier.safetensors"},
            "generate_replay": {"shared/classifier.safetensors"} if strategy == "filtered_replay" else set(),
        }
        assert inputs(job) - made_by_learning == allowed[job.stage]
    assert any(job.stage == "store_replay" for job in learning.values()) == (strategy == "experience_replay")
    for classifier in ("shared/classifier", "shared/judge"):
        assert all(path.endswith("/train.parquet") for path in inputs(planned[classifier]))


@pytest.mark.parametrize("strategy", [name for name in BUILT_IN if "mergan" not in name])
def test_every_final_model_has_had_the_same_steps(strategy):
    planned = jobs(strategy, train={"steps": 7})
    by_output = {job.output: job for job in planned.values()}
    steps, models = 0, planned[f"{strategy}/seed0/task5/samples"].inputs["model"]
    while models:
        job = by_output[models[0]]
        steps, models = steps + (job.settings.train.steps if job.stage == "train_task" else 0), job.inputs["start"]
    assert steps == 35


def test_the_refined_model_goes_on_only_without_a_student():
    planned = jobs("cl_rl", "cl_rl_ts")
    assert planned["cl_rl/seed0/task2/model"].stage == "ddpo_refine"
    assert planned["cl_rl_ts/seed0/task2/model"].stage == "train_task"
    assert inputs(planned["cl_rl_ts/seed0/task2/replay"]) == {"cl_rl_ts/seed0/task2/teacher.safetensors"}
    assert "cl_rl_ts/seed0/task2/model.safetensors" in inputs(planned["cl_rl_ts/seed0/task3/model"])
    assert "cl_rl_ts/seed0/task5/teacher" not in planned


def test_task_one_is_shared_until_a_strategy_differs():
    custom = {"eager": {"base": "cl_rl_ts", "settings": {"ddpo": {"epochs": 99}}}}
    planned = jobs(*BUILT_IN, "eager", custom_strategies=custom)
    first = [
        name for name, job in planned.items() if "seed0/task1" in name and job.stage in ("train_task", "ddpo_refine")
    ]
    shared = [
        f"shared/seed0/task1/model{suffix}"
        for suffix in ("", "_refined_classifier", "_refined_mixed", "_anchored_classifier")
    ]
    assert first == [*shared, "eager/seed0/task1/teacher"]
    assert planned["eager/seed0/task1/teacher"].settings.ddpo.epochs == 99


@given(st.lists(st.sampled_from(list(BUILT_IN)), min_size=1, unique=True))
def test_a_strategys_jobs_do_not_depend_on_its_company(names):
    together = jobs(*names)
    for name, job in jobs(names[0]).items():
        if job.stage != "aggregate":
            assert (job.settings, job.inputs) == (together[name].settings, together[name].inputs)


def test_joint_can_skip_the_earlier_tasks():
    assert [name for name in jobs("joint", joint={"every_task": False}) if "seed" in name] == [
        "joint/seed0/task5/model",
        "joint/seed0/task5/samples",
    ]


@pytest.mark.parametrize("strategy", ["faithful_replay", "joint", "mergan"])
def test_scoring_only_the_last_model_changes_no_other_job(strategy):
    every, last = (jobs(strategy, evaluation={"every_task": each}) for each in (True, False))
    assert [job.settings.task for job in last.values() if job.stage == "evaluate"] == [5]
    assert [job.stage for name, job in every.items() if name not in last] == ["evaluate"] * 4
    for name, job in last.items():
        assert job.stage == "aggregate" or (job.settings, job.inputs) == (every[name].settings, every[name].inputs)


def test_only_fashion_mnist_gets_the_artifact_class():
    shares = [
        jobs("finetune", data={"source": s})["shared/classifier"].settings.classifier.artifact_share
        for s in ("mnist", "fashion_mnist")
    ]
    assert shares == [0, 0.1]


def test_too_small_a_class_capacity_is_refused():
    with pytest.raises(DiffreplayError, match=r"model\.max_classes: is 9, but the data needs at least 10"):
        jobs("finetune", model={"max_classes": 9})


def test_a_study_that_starts_from_a_checkpoint_replays_its_classes_and_keeps_their_labels(in_tmp):
    save_denoiser(in_tmp / "old.safetensors", tiny_model(classes=("cat", "3")))
    config = {"start_from": "old.safetensors", "data": {"tasks": [[0, 3], [5]]}}
    with pytest.raises(DiffreplayError, match=r"set model\.norm_groups: 4; model\.max_classes: 10"):
        jobs("finetune", **config)
    planned = jobs("generative_replay", "finetune", model=TINY.model_dump(), **config)
    assert {each.name: each.label for each in planned["shared/data/task1/train"].settings.task.classes} == {
        "0": 2,
        "3": 1,
    }
    assert {"old.safetensors", "shared/seed0/task0/replay.parquet"} < inputs(
        planned["shared/seed0/task1/model_with_replay_denoise"]
    )
    assert planned["shared/seed0/task1/model"].inputs["replay"] == []


@given(st.permutations(range(10)), st.integers(1, 10), st.integers(1, 12))
def test_tasks_partition_the_class_order(order, used, size):
    tasks = form_tasks(Data(source="fashion_mnist", class_order=order[:used], classes_per_task=size), {})
    assert [each.label for task in tasks for each in task.classes] == order[:used]
    assert all(len(task.classes) == size for task in tasks[:-1]) and 1 <= len(tasks[-1].classes) <= size


def test_each_data_set_of_a_sequence_is_a_task_with_classes_of_its_own():
    data = Data(sequence=[{"source": "mnist", "classes": [1, 2]}, {"source": "svhn", "classes": [1]}])
    tasks = [[(each.label, each.name) for each in task.classes] for task in form_tasks(data, {})]
    assert tasks == [[(0, "mnist/1"), (1, "mnist/2")], [(2, "svhn/1")]]
    assert data.shape.dimensions == (3, 32, 32)


@given(st.lists(st.sampled_from(["train"] * 8 + ["test", "validation"]), max_size=80), st.integers(0, 99))
def test_splits_partition_the_images_and_respect_the_source(given_splits, seed):
    parts = split_class(given_splits, range(len(given_splits)), Split(seed=seed))
    assert sorted(index for part in parts.values() for index in part) == list(range(len(given_splits)))
    for split in {"test", "validation"} & set(given_splits):
        assert set(parts[split]) == {index for index, each in enumerate(given_splits) if each == split}


def test_splits_have_their_shares_and_follow_the_seed():
    first, second = (
        split_class(["train"] * 100, range(100), Split(validation=0.1, test=0.3, seed=seed)) for seed in (0, 1)
    )
    assert {split: len(part) for split, part in first.items()} == {"train": 60, "validation": 10, "test": 30}
    assert set(first["test"]) != set(second["test"])


def test_the_plan_warns_of_state_that_a_checkpoint_came_without():
    config = {"start_from": str(ROOT / "tests/stored/format1/model.safetensors"), "model": TINY.model_dump()}
    config["data"] = {"tasks": [[2]]}
    alone = ["experience_replay", "generative_replay", "faithful_replay"]
    ((text, names),) = Plan(load_study(config | {"strategies": alone})).caveats.items()
    assert "has no stored images" in text and names == ("experience_replay",)


def test_the_plan_warns_of_a_setting_that_a_built_in_strategy_has_its_own_value_for():
    custom = {
        "inherits": {"base": "faithful_replay"},
        "chooses": {"base": "faithful_replay", "settings": {"distillation": {"weight": 3}}},
    }
    config = {"strategies": ["distillation", "faithful_replay", *custom], "custom_strategies": custom}
    assert Plan(load_study(config | {"replay": {"batch_share": 0.4}})).caveats == {}
    ((text, names),) = Plan(load_study(config | {"distillation": {"weight": 1}})).caveats.items()
    assert text.startswith("distillation.weight stays 2.0") and names == ("faithful_replay", "inherits")


def test_the_plan_warns_of_a_sweep_over_a_method_that_a_strategy_lacks():
    config = {"strategies": ["finetune"], "methods": {"si": "si.py:Si"}, "sweeps": [{"values": {"methods.si.a": [1]}}]}
    assert Plan(load_study(config)).caveats == {
        "It does not use the method 'si' that is swept.": ("finetune@methods.si.a=1",)
    }
