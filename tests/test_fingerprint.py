"""Which jobs' code an edit is a part of."""

import re
import shutil

import pytest
from project import ROOT

from diffreplay import fingerprint
from diffreplay.config.study import load_study
from diffreplay.pipeline.plan import job
from diffreplay.pipeline.plan.all_jobs import Plan

STRATEGIES = ["finetune", "experience_replay", "distillation_ewc", "faithful_replay", "cl_rl"]
ADDED = (r"\Z", "\nEDITED = True\n")
DIFFUSION = {"train_task", "estimate_fisher", "store_moments", "generate_replay", "ddpo_refine", "evaluate"}


@pytest.fixture
def touched_by(tmp_path, monkeypatch):
    for name in ("diffreplay", "pipeline_steps"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    jobs = Plan(load_study({"strategies": STRATEGIES, "data": {"tasks": [[0], [1]]}})).jobs.values()

    def moved(path):
        return tmp_path / path.relative_to(ROOT)

    monkeypatch.setattr(job, "source_file", lambda reference, find=job.source_file: moved(find(reference)))
    for name in ("PACKAGE", "WORKFLOW_ROOT", "_INERT", "_BY_DEFINITION"):
        old = getattr(fingerprint, name)
        monkeypatch.setattr(fingerprint, name, [*map(moved, old)] if isinstance(old, list) else moved(old))

    def fingerprints():
        for function in (*vars(fingerprint).values(), job._code_of):
            getattr(function, "cache_clear", lambda: None)()
        return {each: job.stage_code(each.settings, [k for k, v in each.inputs.items() if v]) for each in jobs}

    def edit(file, pattern, replacement):
        before, path = fingerprints(), tmp_path / "diffreplay" / file
        path.write_text(edited := re.sub(pattern, replacement, text := path.read_text(), count=1))
        assert edited != text
        return [each for each, value in fingerprints().items() if value != before[each]]

    yield edit
    fingerprint.code_digest.cache_clear()
    job._code_of.cache_clear()


def test_a_constant_in_the_config_counts_for_the_stages_that_use_it(touched_by):
    scoring = {each.stage for each in touched_by("config/metrics.py", "NEIGHBOURS = 3", "NEIGHBOURS = 5")}
    assert {"evaluate", "evaluate_real"} <= scoring and not scoring & {"train_task", "train_judge", "prepare_data"}
    noising = {each.stage for each in touched_by("config/learning.py", "NOISE_LEVELS = 1000", "NOISE_LEVELS = 500")}
    assert noising == DIFFUSION


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("methods/ewc.py", {f"distillation_ewc/seed0/task{name}" for name in ("1/fisher", "2/fisher", "2/model")}),
        ("methods/moments.py", {f"faithful_replay/seed0/task{name}" for name in ("1/moments", "2/moments", "2/model")}),
        ("methods/filtered_replay.py", set()),
        ("streams/generators.py", set()),
        ("methods/rewards/classifier.py", {"shared/seed0/task1/model_refined_classifier", "cl_rl/seed0/task2/model"}),
    ],
)
def test_a_method_counts_only_where_it_is_loaded(touched_by, file, expected):
    assert {each.name for each in touched_by(file, *ADDED)} == expected


def test_words_and_defaults_count_for_no_training(touched_by):
    assert touched_by("config/learning.py", "= 300", "= 301") == []
    assert touched_by("stages/tasks.py", "files to learn", "files") == []
    assert {each.stage for each in touched_by("config/metrics.py", "KB kept", "kB")} == {"aggregate", "report"}


def test_a_packages_own_imports_are_followed(tmp_path):
    files = {"pack/__init__.py": "", "pack/sub/mine.py": "from pack.a import x\nfrom .. import b\nimport other"}
    for name, source in (files | dict.fromkeys(("pack/a.py", "pack/b.py", "other.py"), "x = 1")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    reached = {
        path.relative_to(tmp_path).as_posix() for path, _ in fingerprint._module(tmp_path / "pack/sub/mine.py")[1]
    }
    assert reached == {"pack/__init__.py", "pack/a.py", "pack/b.py"}


@pytest.mark.parametrize("strategy", ["mergan", "lts"])
def test_scoring_another_learner_counts_its_code(strategy):
    jobs = Plan(load_study({"strategies": [strategy], "data": {"tasks": [[0], [1]]}})).jobs.values()
    scoring = [each for each in jobs if each.name.startswith(strategy) and each.stage.startswith("evaluate")]
    assert scoring
    assert all("diffreplay.streams.spec:load_learner" in each.settings.references_with(()) for each in scoring)
