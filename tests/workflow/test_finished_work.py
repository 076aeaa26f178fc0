"""Results match their settings, and finished work is kept, whatever happens to a study's folder."""

import copy
import json
import os
import shutil
import subprocess
import sys
from subprocess import PIPE, STDOUT
from unittest import mock

import pytest
from project import SMOKE, Project, parsed
from snakemake.settings.types import RerunTrigger

from diffreplay.report.run import Run

FIRST = "shared/seed0/task1/model"
SECOND = "finetune/seed0/task2/model"
SCORING = {"finetune/seed0/task1/samples", "finetune/seed0/task2/samples", "metrics", "report"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"), strategies=["finetune"], data={"tasks": [[0], [1]]})
    project.run()
    return project


@pytest.fixture
def study(original, tmp_path):
    """A copy without .snakemake, in which each file is older than those that it was made from."""
    project = copy.copy(original)
    project.folder = shutil.copytree(original.folder, tmp_path / "copy", ignore=shutil.ignore_patterns(".snakemake"))
    for path in project.result("").rglob("*"):
        backwards = 2 * project.folder.stat().st_mtime - path.stat().st_mtime - 1e6
        os.utime(path, (backwards, backwards))
    return project


def made_at(study, job, run="smoke"):
    """The job's record differs each time that it runs, by its seconds."""
    return study.result(f"{job}.json", run).read_bytes()


def test_a_copy_reruns_just_what_is_stale(study):
    assert study.planned() == {}
    assert study.planned(train={"steps": 20}).keys() == {FIRST, SECOND} | SCORING
    assert "the settings have changed (train.steps)" in study.output


def test_a_renamed_run_trains_nothing_and_is_still_judged(study):
    study.result("").rename(study.result("", "renamed"))
    assert study.planned(run="renamed").keys() == {"metrics", "report"}
    assert FIRST in study.planned(run="renamed", train={"steps": 20})
    study.run(run="renamed")
    assert "diffreplay: renamed" in study.result("report.html", "renamed").read_text()


def test_what_the_plan_no_longer_has_is_moved_aside_and_can_come_back(study):
    before = made_at(study, SECOND)
    assert "Moved to results/smoke/set_aside: the files of 3 jobs" in study.run(data={"tasks": [[0]]})
    assert not study.result("finetune/seed0/task2").exists() and not study.result("shared/data/task2").exists()
    assert study.result(f"set_aside/{SECOND}.safetensors").exists()
    study.run()
    assert made_at(study, SECOND) == before and not study.result("set_aside").exists()


def test_a_setting_that_fails_costs_no_finished_model(study):
    before = study.result(f"{FIRST}.safetensors").read_bytes()
    output = study.snakemake(succeeds=False, train={"learning_rate": 1e30})
    assert "training has diverged" in output and "CalledProcessError" not in output
    assert study.result(f"{FIRST}.safetensors").read_bytes() == before and study.planned() == {}


def test_an_upgrade_says_why_and_keeps_the_models_until_their_successors_are_whole(study):
    record = study.result(f"{FIRST}.json")
    record.write_text(
        json.dumps({k: v for k, v in json.loads(record.read_bytes()).items() if k not in ("fingerprint", "digests")})
    )
    before = study.result(f"{FIRST}.safetensors").read_bytes()
    with mock.patch("diffreplay.training.tasks.train", side_effect=OSError("a bad release")):
        assert "the code has changed, by an upgrade" in study.run(succeeds=False)
    assert study.result(f"{FIRST}.safetensors").read_bytes() == before
    assert study.planned(options={"rerun_triggers": {RerunTrigger.MTIME}}).keys() <= {"metrics", "report"}


def test_what_is_damaged_or_missing_is_made_again_and_nothing_else(study):
    model = study.result(f"{FIRST}.safetensors")
    before = made_at(study, SECOND)
    whole = model.read_bytes()
    model.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    for name in ("config.yaml", "costs.parquet"):
        study.result(name).unlink()
    output = study.run()
    assert f"{FIRST}.safetensors is damaged" in output and "results/smoke/costs.parquet is missing" in output
    assert model.read_bytes() == whole and made_at(study, SECOND) == before and study.result("config.yaml").exists()


def test_a_forced_job_really_runs_and_until_stops_after_a_chain_of_one_rule(study):
    before = [made_at(study, job) for job in (FIRST, SECOND, "finetune/seed0/task2/samples")]
    study.snakemake("--forcerun", "train_task", "--until", "train_task")
    after = [made_at(study, job) for job in (FIRST, SECOND, "finetune/seed0/task2/samples")]
    assert [then == now for then, now in zip(before, after, strict=True)] == [False, False, True]


def test_a_long_command_goes_through_a_file(study, monkeypatch):
    monkeypatch.setattr("diffreplay.pipeline.snakemake.wiring.LONGEST_COMMAND", 0)
    study.run(f"results/smoke/{FIRST}.safetensors", train={"steps": 2})
    assert json.loads(made_at(study, FIRST))["settings"]["train"]["steps"] == 2
    assert any("--images" in file.read_text() for file in study.folder.glob(".snakemake/diffreplay/arguments/*"))


def test_what_a_strategy_no_longer_keeps_is_not_left_behind(study):
    for replay, is_there in (("stored", True), ("none", False)):
        study.run(
            "results/smoke/a/seed0/task2/model.safetensors",
            strategies=["a"],
            custom_strategies={"a": {"replay": replay}},
        )
        assert study.result("a/seed0/task2/replay.parquet").exists() == is_there


def test_two_config_files_both_apply_and_a_repeated_key_is_refused(study):
    def dry_run(*command):
        return subprocess.run([*command, "--dry-run"], cwd=study.folder, stdout=PIPE, stderr=STDOUT, text=True).stdout

    ours = [sys.executable, "-c", "from diffreplay.cli import main; main()", "run"]
    twice = ["--configfile", SMOKE, "--configfile", "test.yaml"]
    study.command()
    assert "Nothing to be done" in dry_run(*ours, *twice)
    assert "drops all but the last" in dry_run(study.command()[0], *twice)
    (study.folder / "test.yaml").write_text("train: {steps: 800}\nseeds: [1]\ntrain: {batch_size: 8}\n")
    assert "'train' is given twice, in lines 1 and 3" in dry_run(*ours, *twice)
    usage = dry_run(*ours, "--help").splitlines()
    assert len(usage) < 30 and "--configfile" in usage[0]


def test_the_rules_do_not_grow_with_a_sweep(in_tmp):
    def patterns(points):
        config = {"strategies": ["cl_rl"], "sweeps": [{"values": {"train.steps": [*range(1, points)]}}]}
        with parsed(config) as (_, flow):
            return [str(pattern) for rule in flow._workflow.rules for pattern in rule.output]

    assert patterns(2) == patterns(12)


def test_a_reward_gets_a_reward_model_only_by_its_context_and_an_edit_names_its_file(study):
    file = study.folder / "mine.py"
    file.write_text("def bright(images, labels, context):\n    return images.mean((1, 2, 3))\n")
    bright = {"refiner": "awm", "reward": "mine.py:bright", "settings": {"awm": {"steps": 2}}}
    config = {"strategies": ["bright"], "custom_strategies": {"bright": bright}}
    study.run(**config)
    assert not list(study.result("").glob("bright/*/*/classifier.*"))
    assert "Refinement leaves out" not in study.output
    assert Run(study.result("")).scores.entries["bright"].protocol is None

    file.write_text("def bright(images, labels, context):\n    return context.class_probabilities(images)[:, 0]\n")
    assert any(job.startswith("bright/") and job.endswith("classifier") for job in study.planned(**config))
    assert "because mine.py changed" in study.output
