"""Lessons and studies on a tiny text-to-image pipeline."""

import json
import re
import shutil

import numpy as np
import pytest
from project import Project
from teaching import command, latest, write_config
from tiny_pipelines import SIDE, stock_pipeline, write_pipeline
from toys import encoder_weights, write_photographs

from diffreplay import api
from diffreplay.config.base import merged
from diffreplay.core.errors import DiffreplayError
from diffreplay.export.model import export_model

BRIEF = {
    "train": {"steps": 4, "learning_rate": 0.01},
    "sampler": {"steps": 3},
    "replay": {"generated_per_class": 4},
    "judge": {"network": "small"},
    "compute": {"threads": 1},
}
COLOURS = {"red_hat": (200, 0, 0), "shoe": (0, 200, 0), "vest": (0, 0, 200), "tie": (200, 200, 0)}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("text_to_image")
    write_pipeline(home / "base")
    for name, colour in COLOURS.items():
        write_photographs(home / name, {name: colour}, 12, size=(SIDE, SIDE))
    return home


@pytest.fixture(scope="module")
def months(home):
    config = merged(BRIEF, {"data": {"prompts": {"shoe": "a sks shoe"}}})
    first = api.learn(home / "red_hat", home / "first", pretrained=home / "base", strategy="experts", config=config)
    return first, api.learn(home / "shoe", home / "second", start=first.folder, config=config)


def drawn(lesson, name, **options):
    return api.load(lesson.folder).sample(2, classes=[name], **options).pixels


def test_experts_keep_each_class_to_the_bit_and_no_folder_holds_the_base(home, months):
    first, second = months
    np.testing.assert_array_equal(drawn(first, "red_hat"), drawn(second, "red_hat"))
    assert latest(second, "drift")["red_hat"] == 0
    assert api.load(second.folder).module.prompts == {0: "a photo of red hat", 1: "a sks shoe"}
    base_bytes = (home / "base/unet/diffusion_pytorch_model.safetensors").stat().st_size
    networks = ["base", "autoencoder", "model", "expert-1", "expert-2"]
    assert sum((second.folder / f"{name}.safetensors").stat().st_size for name in networks) < base_bytes
    assert set(api.classify(second.folder, home / "shoe").table["class"]) == {"shoe"}


def test_a_prompt_is_drawn_by_the_expert_of_the_class_that_it_names(months):
    model = api.load(months[1].folder)
    at_sea = model.sample(2, prompt="A red hat at sea")
    assert at_sea.names == {0: "red_hat"} and not np.array_equal(at_sea.pixels, drawn(months[1], "red_hat"))
    np.testing.assert_array_equal(model.sample(2, prompt="a sks shoe").pixels, model.sample(2, classes="shoe").pixels)
    with pytest.raises(DiffreplayError, match="names no class"):
        model.sample(1, prompt="a horseshoe")
    with pytest.raises(DiffreplayError, match="tokens"):
        model.sample(1, prompt="a shoe " * 20)


def test_the_code_in_an_exports_readme_draws_what_sample_draws(home, months, tmp_path, monkeypatch):
    export_model(months[1].folder, tmp_path / "export")
    card = (tmp_path / "export/README.md").read_text()
    assert "| `expert-2` | shoe | a sks shoe |" in card and str(home) not in card
    code = re.search(r"```python\n(.*)```", card, re.DOTALL)[1]
    code = code.replace("FOLDER_OF_THE_BASE", str(home / "base")).replace("THIS_FOLDER", str(tmp_path / "export"))
    names = {}
    exec(f"import torch; torch.manual_seed(0)\n{code}", names)
    expected = api.load(months[1].folder, precision="fp32").sample(1, classes="red_hat").pixels[0]
    names["torch"].manual_seed(0)
    picture = names["pipeline"]("a photo of red hat", **names["settings"]).images[0]
    assert np.abs(np.asarray(picture).transpose(2, 0, 1).astype(int) - expected).max() <= 1


def test_forgetting_takes_the_prompt_too_and_renaming_keeps_it(months, tmp_path):
    renamed = api.rename(months[1].folder, "red_hat", "cap", tmp_path / "renamed")
    forgotten = api.forget(renamed.folder, ["shoe"], tmp_path / "forgotten")
    np.testing.assert_array_equal(drawn(forgotten, "cap"), drawn(months[0], "red_hat"))
    assert api.load(renamed.folder).sample(1, prompt="two red hats").names == {0: "cap"}
    assert not [file for file in forgotten.folder.iterdir() if b"sks shoe" in file.read_bytes()]


def test_a_taught_prompt_cannot_change_and_a_mistyped_class_is_caught(home, months, tmp_path):
    for prompts, message in (({"shoe": "a boot"}, "cannot change"), ({"shoes": "a boot"}, "no class 'shoes'")):
        with pytest.raises(DiffreplayError, match=message):
            config = merged(BRIEF, {"data": {"prompts": prompts}})
            api.learn(home / "shoe", tmp_path / message, start=months[1].folder, config=config)


def test_one_lora_goes_on_from_somebodys_file_and_forgets(home, months, in_tmp):
    export_model(months[0].folder, in_tmp / "theirs")
    write_config(in_tmp / "brief.yaml").write_text(json.dumps(BRIEF))
    line = (
        f"learn {home / 'shoe'} --from theirs/kohya.safetensors --out a --configfile brief.yaml --strategy distillation"
    )
    assert "--pretrained" in command(line)
    assert command(line, "--pretrained", home / "base") == 0
    assert "theirs" not in (in_tmp / "a/lesson.json").read_text()
    both = api.learn(home / "vest", "b", start="a", config=BRIEF)
    export_model(both.folder, in_tmp / "export")
    stock_pipeline(home / "base").load_lora_weights("export")
    assert list(api.forget("b", ["shoe"], "c", steps=2).classes) == ["vest"]


def test_check_says_what_a_lesson_needs_from_the_configs_alone(home, in_tmp, capsys):
    shutil.copytree(home / "base", "configs", ignore=shutil.ignore_patterns("*.safetensors"))
    assert command(f"check --lesson {home / 'shoe'} --pretrained configs") == 0
    assert re.search(r"needs about [\d.]+ GB of memory and roughly .* still to be downloaded", capsys.readouterr().out)


def test_another_family_is_refused_by_name(home, in_tmp):
    (in_tmp / "flux").mkdir()
    index = {"_class_name": "FluxPipeline", "transformer": ["diffusers", "FluxTransformer2DModel"]}
    (in_tmp / "flux/model_index.json").write_text(json.dumps(index))
    with pytest.raises(DiffreplayError, match="FluxPipeline"):
        api.learn(home / "shoe", "out", pretrained="flux", config=BRIEF)


def test_the_remedies_run_in_a_study(home, tmp_path):
    write_photographs(tmp_path / "pictures", COLOURS, 20, size=(SIDE, SIDE))
    strategies = ["finetune", "generative_replay", "experience_replay", "distillation", "c_lora", "adapters", "experts"]
    strategies += ["joint", "cl_rl", "matched_replay", "distillation_ewc", "refined_experts", "weighted_experts"]
    project = Project(
        tmp_path,
        strategies=strategies,
        custom_strategies={
            "refined_experts": {"base": "experts", "refinement": "direct"},
            "weighted_experts": {"base": "experts", "refiner": "awm"},
        },
        awm={"steps": 1, "groups": 2},
        data={"source": "folder", "path": "pictures", "image_size": SIDE, "tasks": [["red_hat"], ["shoe"]]},
        model={"pretrained": str(home / "base")},
        sampler={"steps": 3, "guidance": 2},
        train={"steps": 2, "batch_size": 4, "optimizer": "adamw", "learning_rate": 0.002},
        replay={"generated_per_class": 4, "stored_per_class": 4},
        ddpo={"epochs": 1, "batches_per_epoch": 1, "batch_size": 4},
        backprop={"steps": 1, "batch_size": 4},
        ewc={"samples": 2},
        encoder={"weights": encoder_weights(tmp_path / "weights")},
        evaluation={"samples_per_class": 6, "downstream_steps": 0, "every_task": False},
        judge={"steps": 2},
    )
    project.run()
    distances = project.metrics().query("metric == 'fd' and after_task == 2 and task.isna()")
    assert set(distances["strategy"]) == {*strategies, "real"} and np.isfinite(distances["value"]).all()
