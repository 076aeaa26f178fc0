"""What commit 9b9ea28 offered still works. Its stored model and run are in test_model_out and test_report."""

import json
import runpy
import subprocess
import sys

import pytest
import yaml
from project import ROOT, Project
from safetensors.numpy import load_file
from toys import digits

from diffreplay import api
from diffreplay.config.strategies import BUILT_IN
from diffreplay.config.study import load_study
from diffreplay.data.image_set import write_images
from diffreplay.pipeline.plan.all_jobs import Plan
from diffreplay.stages import STAGES

STORED = ROOT / "tests/stored/format1"
SURFACE = yaml.safe_load((STORED / "surface.yaml").read_bytes())


@pytest.mark.parametrize("stage", SURFACE["stages"])
def test_a_script_has_its_flags_and_settings(stage, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [stage, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / f"pipeline_steps/{stage}.py"), run_name="__main__")
    common = ["--settings", "--execution", "--name", "--log", "--record", "--tensorboard"]
    assert {*SURFACE["stages"][stage]["flags"], *common} <= set(capsys.readouterr().out.split())
    assert set(SURFACE["stages"][stage]["settings"]) <= STAGES[stage].model_fields.keys()


def test_rules_keep_their_names_and_the_last_two_can_be_targets(tmp_path):
    project = Project(tmp_path, strategies=["finetune"])
    listed = {line.split()[0] for line in project.run("--list-rules").splitlines() if line.strip()}
    assert {*SURFACE["stages"], "all"} <= listed
    assert "report" not in project.planned("--", "aggregate") and "report" in project.planned("--", "report")


def test_a_stored_config_plans_with_every_strategy_and_keeps_its_values():
    config = yaml.safe_load((STORED / "run/config.yaml").read_bytes())

    def within(old, new):
        return all(within(old[key], new[key]) for key in old) if isinstance(old, dict) else old == new

    assert within(config, load_study(config).model_dump(mode="json"))
    for name in SURFACE["strategies"]:
        jobs = Plan(load_study(config | {"strategies": [name], "seeds_by_strategy": {}})).jobs.values()
        assert any(job.owner == name and job.stage.startswith("evaluate") for job in jobs), BUILT_IN[name]


def test_the_training_script_takes_stored_state_and_a_loss_term_under_the_same_flags(in_tmp):
    write_images(in_tmp / "own.parquet", digits([2], 8))
    write_images(in_tmp / "replay.parquet", digits([0, 1], 130, skip=200))
    (in_tmp / "mine.py").write_text(
        "def term(step):\n"
        "    assert step.images.shape == step.noisy.shape == step.target.shape and step.model is not step.previous\n"
        "    before = step.previous(step.noisy, step.timesteps, step.labels)\n"
        "    return (step.prediction - before)[step.is_replay].abs().mean()\n"
    )

    def trained(*flags, **settings):
        settings = {"train": {"steps": 3, "batch_size": 4}, "distillation": {}, **settings}
        command = [sys.executable, ROOT / "pipeline_steps/train_task.py", "--settings", json.dumps(settings), *flags]
        command += ["--images", "own.parquet", "--replay", "replay.parquet", "--start", STORED / "model.safetensors"]
        subprocess.run([*command, "--model", "model.safetensors", "--history", "history.parquet"], check=True)
        return load_file("model.safetensors")["unet.conv_out.weight"].tobytes()

    moments, fisher = (("--" + name, STORED / f"{name}.safetensors") for name in ("moments", "fisher"))
    results = [trained(*moments, *fisher, ewc_weight=100, penalty="mine.py:term"), trained(*fisher, ewc_weight=0)]
    assert results[0] != results[1]
    assert api.load("model.safetensors").classes == {0: "zéro", 1: "one", 2: "2"}
