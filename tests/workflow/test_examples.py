"""The files in examples/, through the real DAG."""

import ast
import json
import re
import shutil
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from project import ROOT, Project, stopped_after
from safetensors.numpy import load_file
from searching import holds_any, pictures_in

from diffreplay import api
from diffreplay.cli.scrub import remove_real_images
from diffreplay.core.seeds import derive_seed
from diffreplay.data.image_files import read_images
from diffreplay.report.run import Run
from diffreplay.storage.sampler_note import digest_without_note

SI = "examples/synaptic_intelligence.py"
STUDY = {
    "strategies": ["finetune", "si", "hardest", "adapted", "bright", "mlp", "unusual", "steered", "generative_replay"],
    "rules": ["examples/contact_sheet.smk"],
    "data": {"tasks": [[0], [1]]},
    # A reward model of one class could steer nothing.
    "protocol": {"leak_free": False},
    "methods": {
        "si": {"use": f"{SI}:SynapticIntelligence", "strength": 5},
        "buffer": {"use": "kit.hardest_images:HardestImages", "per_class": 3},
        "adapters": {"use": "examples/class_adapters.py:ClassAdapters", "width": 2},
        "unusual": {"use": "examples/unusual_replay.py:UnusualReplay", "candidates": 3},
        "steered": {"use": "examples/steered_replay.py:SteeredReplay", "strength": 5},
    },
    "custom_strategies": {
        "si": {"base": "finetune", "methods": ["si"]},
        **{name: {"base": "generative_replay", "methods": [name]} for name in ("unusual", "steered")},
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
    "sweeps": [{"strategies": [name], "values": {f"methods.{name}.strength": [0]}} for name in ("si", "steered")],
    "evaluation": {"custom_metrics": {"ink": {"use": "examples/ink.py:ink_error", "better": "lower"}}},
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("examples"), **STUDY)
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    shutil.copytree(ROOT / "examples", project.folder / "kit")
    project.everything = project.planned()
    project.run()
    return project


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_is_short_uses_only_the_api_and_is_in_the_manual(file):
    source = file.read_text()
    imported = {node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)}
    assert {name for name in imported if "diffreplay" in name} <= {"diffreplay.api"}
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert len(source.splitlines()) <= 60 and f"(../examples/{file.name})" in manual


def test_a_methods_setting_acts_is_swept_and_is_recorded(study):
    plain, held, swept = (
        load_file(study.result(f"{name}/seed0/task2/model.safetensors"))["unet.conv_out.weight"].tobytes()
        for name in ("finetune", "si", "si@methods.si.strength=0")
    )
    assert plain == swept != held
    assert yaml.safe_load(study.result("config.yaml").read_bytes())["methods"] == STUDY["methods"]
    assert json.loads(study.result("provenance.json").read_bytes())["warnings"] == {}
    entries = Run(study.result("")).scores.entries
    assert [name for name, entry in entries.items() if entry.stores_images] == ["hardest", "bright"]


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
    [(SI, ("si/", "si@")), ("kit/hardest_images.py", "hardest/"), ("examples/clean_image.py", "mlp/")],
)
def test_an_edit_reruns_only_its_strategy(study, file, starts):
    of_the_strategy = {job for job in study.everything if job.startswith(starts)}
    with study.edited(file):
        assert study.planned().keys() == of_the_strategy | {"metrics", "report"}


def test_an_edit_to_a_metric_trains_nothing(study):
    with study.edited("examples/ink.py"):
        assert set(study.planned().values()) == {"try_metrics", "evaluate_real", "evaluate", "aggregate", "report"}


def test_a_method_selects_among_the_studys_own_samples_and_that_set_is_rehearsed_and_scored(study):
    kept = read_images(study.result("unusual/seed0/task1/replay.parquet"))
    model = study.result("unusual/seed0/task1")
    drawn = api.load(model, precision="auto").sample(24, seed=derive_seed(0, "replay", 1), steps=4).pixels
    assert len(kept) == 8 and len({each.tobytes() for each in kept.pixels} & {each.tobytes() for each in drawn}) == 8
    values = (
        study.metrics().query("strategy == 'unusual' and after_task == 1 and task.isna()").set_index("metric")["value"]
    )
    assert values["method.gain_in_spread"] == pytest.approx(kept.pixels.std(0).mean() / drawn.std(0).mean())
    assert "replay_fd" in values and "method.gain_in_spread" in pd.read_csv(study.result("paper/ranking.csv"))
    rehearsed = json.loads(study.result("unusual/seed0/task2/model.json").read_bytes())["inputs"]["replay"]
    assert rehearsed == ["results/smoke/unusual/seed0/task1/replay.parquet"]


def test_steering_of_no_strength_is_generative_replay_and_the_report_says_that_it_sees_the_reward_model(study):
    folders = ("generative_replay", "steered@methods.steered.strength=0", "steered")
    plain, unsteered, steered = (study.result(f"{name}/seed0/task2/model.safetensors").read_bytes() for name in folders)
    assert plain == unsteered != steered
    protocols = pd.read_csv(study.result("paper/ranking.csv"), index_col="name")["reward model sees"].fillna("")
    assert list(protocols[["steered", "unusual"]]) == ["all classes", ""]


def test_the_run_keeps_the_source_of_its_methods(study):
    with ZipFile(study.result("code.zip")) as archive:
        assert archive.read(SI) == (ROOT / SI).read_bytes() and "examples/ink.py" in archive.namelist()
        assert all(name.startswith(("examples/", "kit/")) for name in archive.namelist())


def test_a_rule_file_adds_a_stage(study):
    sheet = "results/smoke/finetune/seed0/task1/sheet.png"
    assert re.search(r"contact_sheet +22\n", study.snakemake("--dry-run", "--quiet", "rules"))
    study.snakemake("--", sheet)
    drawn = api.load(study.result("shared/seed0/task1/model.safetensors")).sample(6).pixels
    assert np.abs(np.asarray(Image.open(study.folder / sheet))[2:30, 2:30, 0].astype(int) - drawn[0, 0]).max() <= 1


def test_a_users_rule_gets_no_replay_set_after_the_last_task_and_needs_a_tasks_wildcards(tmp_path):
    rule = "rule mine:\n input: {}\n output: '<results>/{}/mine.txt'\n shell: 'echo'\n"
    project = Project(tmp_path, strategies=["generative_replay"], data={"tasks": [[0], [1]]}, rules=["mine.smk"])
    (tmp_path / "mine.smk").write_text(rule.format("replay_set", "{strategy}/seed{seed}/task{task}"))
    planned = [project.planned(f"results/smoke/generative_replay/seed0/task{task}/mine.txt") for task in (1, 2)]
    assert "generate_replay" in planned[0].values() and planned[1] == {}
    (tmp_path / "mine.smk").write_text(rule.format("model", "{strategy}"))
    with pytest.raises(Exception, match=r"needs the wildcards \['seed', 'task'\]"):
        project.planned("results/smoke/generative_replay/mine.txt")


def test_a_stop_within_a_method_resumes_to_the_same_bits(study):
    only = {"strategies": ["si"], "sweeps": []}
    job = "si/seed0/task2"
    study.run("results/stopped/si/seed0/task1/model.safetensors", run="stopped", **only)
    with stopped_after(3):
        study.run(f"results/stopped/{job}/model.safetensors", run="stopped", succeeds=False, **only)
    study.run(f"results/stopped/{job}/model.safetensors", run="stopped", **only)
    assert json.loads(study.result(f"{job}/trained.json", "stopped").read_text())["resumed_at"] == 3
    for file in ("model.safetensors", "model.state.safetensors"):
        assert len({digest_without_note(study.result(f"{job}/{file}", run)) for run in ("stopped", "smoke")}) == 1


def own_method(folder, body, **parts):
    (folder / "mine.py").write_text(f"import torch\nfrom diffreplay.api import *\nclass Mine(Method):\n{body}")
    own = {"methods": {"m": "mine.py:Mine"}, "custom_strategies": {"a": {"methods": ["m"], **parts}}}
    return Project(folder, strategies=["a"], data={"tasks": [[0], [1]]}, **own)


def test_a_task_ends_after_refinement_and_what_a_method_prints_is_in_the_log(tmp_path):
    body = " def end_task(self, task): print('bias', task.model.unet.conv_out.bias[0].item())"
    project = own_method(tmp_path, body, refinement="direct")
    project.run("results/smoke/a/seed0/task1/model.safetensors")
    refined = load_file(project.result("shared/seed0/task1/model_refined_classifier.safetensors"))
    assert (
        f"bias {refined['unet.conv_out.bias'][0].item()}\n"
        in project.result("logs/a/seed0/task1/model.log").read_text()
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            " seen = 0\n def after_update(self, step): self.seen += 1\n"
            " def end_task(self, task): self.kept = self.seen\n"
            " def state_dict(self): return {'kept': torch.tensor(getattr(self, 'kept', 0))}\n"
            " def load_state_dict(self, state): pass",
            "end_task depends on something that changes during training and is not in state_dict",
        ),
        (" def loss(self, step): return 0\nMine.end_task = print", "so define end_task in its class"),
        (" def make_replay(self, task): pass", "its strategy needs replay: generated"),
    ],
)
def test_the_trial_refuses_a_method_that_a_study_would_run_wrongly(tmp_path, body, message):
    assert message in own_method(tmp_path, body).run("results/smoke/a/trial.txt", succeeds=False)


def test_scrubbing_finds_real_images_that_a_method_has_put_into_its_replay_set(tmp_path):
    body = (
        " def end_task(self, task): self.kept = torch.tensor(task.images.pixels[:4])\n"
        " def state_dict(self): return {'kept': self.kept} if hasattr(self, 'kept') else {}\n"
        " def load_state_dict(self, state): self.kept = state['kept']\n"
        " def make_replay(self, task): return ImageSet(self.kept.numpy(), torch.zeros(4).long().numpy(), {})"
    )
    project = own_method(tmp_path, body, replay="generated")
    project.run()
    assert project.metrics().query("metric == 'memory_bytes' and after_task == 2")["value"].item() == 4 * 784
    real = read_images(project.result("a/seed0/task1/replay.parquet")).pixels
    remove_real_images(project.result(""))
    assert not any(holds_any(pictures_in(path), real) for path in project.result("").rglob("*.*") if path.is_file())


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


@pytest.mark.system
def test_the_notebook_runs_a_study_and_plots_it(in_tmp):
    (in_tmp / "config.yaml").write_text("something: else")
    done = subprocess.run([sys.executable, ROOT / "examples/notebook.py", "2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    last = pd.read_parquet("results/notebook/metrics.parquet").query("metric == 'fd' and task == 1 and after_task == 3")
    assert list(map(float, done.stdout.split()[-3:])) == pytest.approx(list(last["value"]), rel=1e-4)
    assert (in_tmp / "first_task.png").stat().st_size > 5000
