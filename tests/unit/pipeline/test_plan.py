import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import ROOT, jobs_of, plan_of
from toys import TINY, tiny_model

from diffreplay.config import strategies
from diffreplay.config.data import Data, Split
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.preparing import split_class
from diffreplay.data.tasks import form_tasks
from diffreplay.training.checkpoints import save_denoiser

LEARNING = ("train_task", "train_gan", "end_task", "ddpo_refine", "generate_replay")
BEFORE_REFINING = ("train_classifier", "keep_statistics")
BUILT_IN = [name for name, strategy in strategies.BUILT_IN.items() if not strategy.memory]


def jobs(*names, **config):
    return jobs_of({"strategies": names, **config})


@pytest.fixture(scope="module")
def everything():
    return plan_of({"strategies": BUILT_IN, "train": {"steps": 7}})


def jobs_in(plan, strategy):
    return {planned.job.name: planned.job for planned in plan.chains[strategy, 0].jobs.values()}


def inputs(job):
    return {path.removeprefix("results/default/") for paths in job.inputs.values() for path in paths}


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_a_strategy_is_given_no_real_image_that_it_may_not_have(everything, strategy):
    planned = jobs_in(everything, strategy)
    learning = {name: job for name, job in planned.items() if job.stage in (*LEARNING, *BEFORE_REFINING)}
    del learning["shared/classifier"]
    made_by_learning = {
        path.removeprefix("results/default/") for job in learning.values() for path in job.files_written
    }
    assert not planned.get("shared/encoder") or not inputs(planned["shared/encoder"])
    made_by_learning.add("shared/encoder.safetensors")
    for name, job in learning.items():
        task = int(re.search(r"task(\d)", name)[1])
        real = {f"shared/data/task{k}/train.parquet" for k in range(1 if strategy == "joint" else task, task + 1)}
        assert inputs(job) - made_by_learning == (set() if job.stage in ("ddpo_refine", "generate_replay") else real)
    assert any("stored" in job.outputs for job in learning.values()) == (strategy in ("experience_replay", "agem"))
    for classifier in ("shared/classifier", "shared/judge"):
        assert all(path.endswith("/train.parquet") for path in inputs(planned[classifier]))


def test_the_shared_reward_model_scores_every_strategy_and_teaches_none(everything):
    readers = [job for job in everything.jobs if "shared/classifier.safetensors" in inputs(job)]
    assert {job.stage for job in readers} == {"evaluate", "evaluate_real"}
    assert {job.name for job in readers} > {job.name for job in everything.jobs if job.stage == "evaluate"}


def test_a_users_rule_can_ask_for_a_reward_model_from_which_nothing_learns(tmp_path):
    (tmp_path / "mine.smk").touch()
    last = "cl_rl_ts/seed0/task5/classifier"
    assert last not in jobs("cl_rl_ts")
    assert last in jobs("cl_rl_ts", rules=[str(tmp_path / "mine.smk")])


@pytest.mark.parametrize("strategy", [name for name in BUILT_IN if "mergan" not in name])
def test_every_final_model_has_had_the_same_steps(everything, strategy):
    by_output = {job.output: job for job in everything.jobs}
    steps = 0
    models = jobs_in(everything, strategy)[f"{strategy}/seed0/task5/samples"].inputs["model"]
    while models:
        job = by_output[models[0]]
        if job.stage == "train_task":
            steps += job.settings["train"]["steps"]
        models = job.inputs.get("trained", job.inputs["start"])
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
    assert first == [*shared, "matched_replay/seed0/task1/model", "eager/seed0/task1/teacher"]
    assert planned["eager/seed0/task1/teacher"].settings["refiner"]["epochs"] == 99


# guided_replay takes the generator of generative_replay where both run.
@pytest.mark.parametrize("strategy", [name for name in BUILT_IN if name != "guided_replay"])
def test_a_strategys_jobs_do_not_depend_on_its_company(everything, strategy):
    together = {job.name: job for job in everything.jobs}
    for name, job in jobs(strategy, train={"steps": 7}).items():
        if job.stage != "aggregate":
            assert job.settings == together[name].settings
            assert job.inputs == together[name].inputs


def test_two_strategies_that_are_the_same_are_trained_once_and_both_scored():
    custom = {"spelled_out": {"replay": "generated", "refinement": "teacher", "settings": {"ewc": {"samples": 9}}}}
    plan = plan_of({"strategies": ["cl_rl_ts", "spelled_out"], "custom_strategies": custom})
    own = [job for job in plan.jobs if job.name.startswith("spelled_out")]
    assert [job.stage for job in own] == ["evaluate"] * 5
    assert own[2].inputs["model"] == ["results/default/cl_rl_ts/seed0/task3/model.safetensors"]
    assert plan.warnings == {"It is the same as cl_rl_ts, whose models are scored for it.": ("spelled_out",)}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("def loss(self, step): pass", {"trial", "1/model", "1/replay", "2/model"}),
        ("acts_in_first_task = False\n def loss(self, step): pass", {"trial", "2/model"}),
        ("def end_task(self, task): pass", {"trial", "1/model", "1/replay", "2/trained", "2/model"}),
        ("def make_replay(self, task): pass", {"trial", "1/replay", "2/model"}),
    ],
)
def test_a_users_method_shares_what_it_has_no_part_in(in_tmp, body, expected):
    (in_tmp / "base.py").write_text(f"from diffreplay.api import Method\nclass Base(Method):\n {body}\n")
    (in_tmp / "mine.py").write_text("from base import Base as Theirs\nclass Mine(Theirs): pass\n")
    own = {"methods": {"m": "mine.py:Mine"}, "custom_strategies": {"a": {"replay": "generated", "methods": ["m"]}}}
    planned = jobs("a", data={"tasks": [[0], [1]]}, **own)
    names = {name.removeprefix("a/").removeprefix("seed0/task") for name in planned if name.startswith("a/")}
    assert names - {"1/samples", "2/samples"} == expected


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("uses_sampler = 1 > 0", "write True or False"),
        ("act_in_first_task = False", "Did you mean 'acts_in_first_task'"),
    ],
)
def test_a_switch_that_the_plan_cannot_read_is_refused(in_tmp, body, message):
    (in_tmp / "mine.py").write_text(f"from diffreplay.api import Method\nclass Mine(Method):\n {body}\n")
    with pytest.raises(DiffreplayError, match=message):
        jobs("a", methods={"m": "mine.py:Mine"}, custom_strategies={"a": {"methods": ["m"]}})


def test_a_misspelt_class_and_a_method_in_place_of_a_strategy_are_named():
    methods = {"si": f"{ROOT}/examples/synaptic_intelligence.py:Synaptic_Intelligence"}
    with pytest.raises(DiffreplayError, match="Did you mean 'SynapticIntelligence'"):
        jobs("a", methods=methods, custom_strategies={"a": {"methods": ["si"]}})
    with pytest.raises(DiffreplayError, match=r"'si' is a method\. Add custom_strategies"):
        jobs("si", methods=methods)


def test_a_reservoir_without_a_size_is_refused():
    with pytest.raises(DiffreplayError, match=r"a reservoir needs its size\. Set replay\.stored_total"):
        jobs("experience_replay", replay={"stored_selection": "reservoir"})


def test_joint_can_skip_the_earlier_tasks():
    assert [name for name in jobs("joint", joint={"every_task": False}) if "seed" in name] == [
        "joint/seed0/task5/model",
        "joint/seed0/task5/samples",
    ]


@pytest.mark.parametrize("strategy", ["faithful_replay", "joint", "mergan"])
def test_scoring_only_the_last_model_changes_no_other_job(strategy):
    every, last = (jobs(strategy, evaluation={"every_task": each}) for each in (True, False))
    assert [job.settings["task"] for job in last.values() if job.stage == "evaluate"] == [5]
    assert [job.stage for name, job in every.items() if name not in last] == ["evaluate"] * 4
    for name, job in last.items():
        assert job.stage == "aggregate" or (job.settings, job.inputs) == (every[name].settings, every[name].inputs)


def test_only_fashion_mnist_gets_the_artifact_class():
    shares = [
        jobs("finetune", data={"source": s})["shared/classifier"].settings["classifier"]["artifact_share"]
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
        jobs("finetune", model={"norm_groups": 2, "max_classes": 20}, **config)
    planned = jobs("generative_replay", "finetune", model=TINY.model_dump(), **config)
    assert {each["name"]: each["label"] for each in planned["shared/data/task1/train"].settings["task"]["classes"]} == {
        "0": 2,
        "3": 1,
    }
    assert {"old.safetensors", "shared/seed0/task0/replay.parquet"} < inputs(
        planned["shared/seed0/task1/model_with_replay"]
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
    ((text, names),) = plan_of(config | {"strategies": alone}).warnings.items()
    assert "has no stored images" in text and names == ("experience_replay",)


def test_the_plan_warns_of_a_setting_that_a_built_in_strategy_has_its_own_value_for():
    custom = {
        "inherits": {"base": "faithful_replay", "correction": "none"},
        "chooses": {"base": "faithful_replay", "settings": {"distillation": {"weight": 3}}},
    }
    config = {"strategies": ["distillation", "faithful_replay", *custom], "custom_strategies": custom}
    assert plan_of(config | {"replay": {"batch_share": 0.4}}).warnings == {}
    ((text, names),) = plan_of(config | {"distillation": {"weight": 1}}).warnings.items()
    assert text.startswith("distillation.weight stays 2.0") and names == ("faithful_replay", "inherits")


def test_the_plan_warns_of_a_sweep_over_a_method_that_a_strategy_lacks():
    config = {
        "strategies": ["finetune"],
        "methods": {"si": f"{ROOT}/examples/synaptic_intelligence.py:SynapticIntelligence"},
        "sweeps": [{"values": {"methods.si.a": [1]}}],
    }
    assert plan_of(config).warnings == {"It does not use the method 'si' that is swept.": ("finetune@methods.si.a=1",)}


def refined_by(folder, source, **parts):
    file = folder / "mine.py"
    file.write_text(source)
    strategy = {part: code | {"use": f"{file}:{code['use']}"} for part, code in parts.items()}
    return jobs("mine", custom_strategies={"mine": {"refinement": "direct", **strategy}})


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"reward": {"use": "inks"}}, "has no 'inks'. Did you mean 'ink'"),
        ({"reward": {"use": "ink", "mots": 2}}, "has no setting 'mots'. Did you mean 'most'"),
        ({"refiner": {"use": "Polsh"}}, "has no 'Polsh'. Did you mean 'Polish'"),
    ],
)
def test_a_misspelt_reward_or_refiner_is_refused_before_any_training(tmp_path, parts, message):
    with pytest.raises(DiffreplayError, match=message):
        refined_by(tmp_path, "def ink(images, labels, context, most=1): ...\nclass Polish: ...", **parts)


@pytest.mark.parametrize(
    "source",
    [
        "def ink(images, labels, context, *, most): ...",
        "def ink(images, labels, context, **settings): ...",
        "@limited\ndef ink(images, labels, context): ...",
        "def ink(images, labels, context): ...\nink = limited(ink)",
        "from elsewhere import ink",
    ],
)
def test_a_setting_that_a_reward_may_take_is_passed_on(tmp_path, source):
    planned = refined_by(tmp_path, source, reward={"use": "ink", "most": 2})
    settings = {job.settings["reward"]["most"] for job in planned.values() if job.stage == "ddpo_refine"}
    assert settings == {2}
