"""The files in examples/, through the real DAG."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from project import ROOT, Project, wait_for
from safetensors.numpy import load_file

from diffreplay import api
from diffreplay.checkpoints import describe_checkpoint
from diffreplay.data.image_set import read_images
from diffreplay.report.run import Run
from diffreplay.training.resume import KIND

SI = "examples/synaptic_intelligence.py"
STUDY = {
    "strategies": ["finetune", "si", "hardest", "adapted", "bright", "mlp"],
    "data": {"tasks": [[0], [1]]},
    "methods": {
        "si": {"use": f"{SI}:SynapticIntelligence", "strength": 5},
        "buffer": {"use": "examples.hardest_images:HardestImages", "per_class": 3},
        "adapters": {"use": "examples/class_adapters.py:ClassAdapters", "width": 2},
    },
    "custom_strategies": {
        "si": {"base": "finetune", "methods": ["si"]},
        "hardest": {"base": "finetune", "methods": ["buffer"]},
        "adapted": {"base": "cl_rl", "replay_loss": "distil", "methods": ["adapters"]},
        "bright": {"replay": "stored", "settings": {"replay": {"stored_selection": "examples/brightest.py:brightest"}}},
        "mlp": {
            "base": "distillation",
            "settings": {
                "model": {
                    "backbone": {"use": "examples/residual_mlp.py:ResidualMlp", "width": 16},
                    "objective": {"use": "examples/clean_image.py:CleanImage"},
                }
            },
        },
    },
    "sweeps": [{"strategies": ["si"], "values": {"methods.si.strength": [0]}}],
    "evaluation": {"custom_metrics": {"ink": {"use": "examples/ink.py:ink_error", "better": "lower"}}},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("examples"), **STUDY)
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    project.everything = project.planned()
    project.run()
    return project


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_is_short_uses_only_the_api_and_is_in_the_manual(file):
    source = file.read_text()
    imported = {node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)}
    assert {name for name in imported if "diffreplay" in name} <= {"diffreplay.api"}
    assert len(source.splitlines()) <= 60 and source in (ROOT / "docs/extending.md").read_text(encoding="utf-8")


def test_a_methods_setting_acts_is_swept_and_is_recorded(study):
    plain, held, swept = (
        load_file(study.result(f"{name}/seed0/task2/model.safetensors"))["unet.conv_out.weight"].tobytes()
        for name in ("finetune", "si", "si@methods.si.strength=0")
    )
    assert plain == swept != held
    assert yaml.safe_load(study.result("config.yaml").read_bytes())["methods"] == STUDY["methods"]
    assert json.loads(study.result("provenance.json").read_bytes())["warnings"] == {}
    assert [name for name, entry in Run(study.result("")).scores.entries.items() if entry.stores_images] == [
        "hardest",
        "bright",
    ]


def test_state_and_added_parameters_are_counted(study):
    weights = sum(each.nbytes for each in load_file(study.result("shared/seed0/task1/model.safetensors")).values())
    kept = study.metrics().query("metric == 'memory_bytes' and after_task == 2").set_index("strategy")["value"]
    assert (kept["si"], kept["hardest"], kept["finetune"]) == (weights, 3 * 784, 0)
    reward_model = 4 * (785 * 256 + 257 * 64 + 65 * 2)
    assert kept["adapted"] == reward_model + 4 * (2 * 2 + 2 * 25 * 2 + 2 + 25 * 2 + 1)


def test_the_selection_rule_decides_what_is_stored(study):
    real, stored = (
        read_images(study.result(name)).pixels.mean((1, 2, 3))
        for name in ("shared/data/task1/train.parquet", "bright/seed0/task1/replay.parquet")
    )
    assert list(stored) == sorted(real, reverse=True)[:8]


def test_a_metric_gets_the_scored_images_and_a_place_in_the_report(study):
    samples, real = (
        read_images(study.result(name))
        for name in ("mlp/seed0/task2/samples.parquet", "shared/data/task1/test.parquet")
    )
    ink = study.metrics().query("strategy == 'mlp' and after_task == 2 and task == 1").set_index("metric")["value"]
    assert ink["ink"] == pytest.approx(abs(samples.pixels[:8].mean() - real.pixels[:20].mean()) / 255)
    earlier = study.metrics().query("strategy == 'mlp' and after_task == 1 and task == 1 and metric == 'ink'")
    assert ink["forgetting_ink"] == pytest.approx(ink["ink"] - earlier["value"].item())
    assert (
        pd.read_csv(study.result("paper/ranking.csv"))["ink"].notna().all() and study.result("paper/ink.pdf").exists()
    )


@pytest.mark.parametrize(
    ("file", "starts"),
    [(SI, ("si/", "si@")), ("examples/hardest_images.py", "hardest/"), ("examples/clean_image.py", "mlp/")],
)
def test_an_edit_reruns_only_its_strategy(study, file, starts):
    with study.edited(file):
        assert study.planned().keys() == {job for job in study.everything if job.startswith(starts)} | {
            "metrics",
            "report",
        }


def test_an_edit_to_a_metric_trains_nothing(study):
    with study.edited("examples/ink.py"):
        assert set(study.planned().values()) == {"try_metrics", "evaluate_real", "evaluate", "aggregate", "report"}


def test_a_kill_within_a_method_resumes_to_the_same_bits(study):
    longer, job = {"strategies": ["si"], "sweeps": [], "train": {"steps": 60}}, "si/seed0/task2/model"
    state = study.result(f"{job}.resume", "killed")
    target = f"results/killed/{job}.safetensors"
    process = study.start("--", target, run="killed", execution={"save_every_seconds": 0}, **longer)
    try:
        wait_for(lambda: state.exists() and describe_checkpoint(state, KIND)["done"] >= 3, process)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for run in ("killed", "whole"):
        study.run("--", f"results/{run}/{job}.safetensors", run=run, **longer)
    assert 3 <= json.loads(study.result(f"{job}.json", "killed").read_text())["resumed_at"] < 60
    for suffix in ("safetensors", "state.safetensors"):
        assert len({study.result(f"{job}.{suffix}", run).read_bytes() for run in ("killed", "whole")}) == 1


def test_a_mistake_at_the_end_of_a_task_shows_before_its_training(in_tmp):
    (in_tmp / "mine.py").write_text(
        "from diffreplay.api import Method\nclass Late(Method):\n    def end_task(self, task):\n        task.imgaes\n"
    )
    config = {
        "strategies": ["mine"],
        "methods": {"late": {"use": in_tmp.joinpath("mine.py:Late")}},
        "custom_strategies": {"mine": {"methods": ["late"]}},
        "data": {"tasks": [[0]]},
        "train": {"steps": 10**6},
    }
    with pytest.raises(api.DiffreplayError, match=r"^The method .*mine\.py:Late' raised AttributeError at line 4"):
        api.run(config, cores=1)
    assert not list(in_tmp.rglob("results/**/model*"))


def test_the_notebook_runs_a_study_and_plots_it(in_tmp):
    (in_tmp / "config.yaml").write_text("something: else")
    done = subprocess.run([sys.executable, ROOT / "examples/notebook.py", "2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    last = pd.read_parquet("results/notebook/metrics.parquet").query("metric == 'fd' and task == 1 and after_task == 3")
    assert list(map(float, done.stdout.split()[-3:])) == pytest.approx(list(last["value"]), rel=1e-4)
    assert (in_tmp / "first_task.png").stat().st_size > 5000
