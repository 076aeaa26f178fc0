import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from project import ROOT
from safetensors.numpy import save_file
from toys import TINY, tiny_model

from diffreplay import api, cli
from diffreplay.config.network import Transformer
from diffreplay.data.image_files import read_images
from diffreplay.training.checkpoints import save_denoiser


@pytest.fixture
def command(in_tmp, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["diffreplay", *arguments])
        cli.main()

    save_denoiser(in_tmp / "model.safetensors", tiny_model(classes=("T-shirt/top", "..")))
    return run


@pytest.mark.parametrize(
    ("channels", "changes"),
    [
        (1, {}),
        (3, {"class_channels": 8, "patch_size": 1, "prediction": "noise"}),
        (1, {"prediction": "flow", "widths": (8,)}),
        (3, {"transformer": Transformer(width=32, layers=1), "patch_size": 4}),
    ],
)
def test_the_model_cards_snippet_gives_the_images_of_the_sample_command(command, in_tmp, channels, changes):
    model = tiny_model(TINY.model_copy(update=changes), channels, classes=("a|b", "```python <i>"))
    for weights in model.parameters():
        if not weights.any():
            weights.data.normal_(std=0.1)
    save_denoiser(in_tmp / "model.safetensors", model)
    command("sample", "model.safetensors", "--per-class", "4", "--out", "drawn.parquet")
    command("sample", "model.safetensors", "--per-class", "4", "--order", "1", "--out", "second.parquet")
    command("export", "model.safetensors", "my model")
    (snippet,) = re.findall(r"```python\n(.*?)```", (in_tmp / "my model/README.md").read_text(), re.DOTALL)
    assert set(re.findall(r"^(?:from|import) (\w+)", snippet, re.MULTILINE)) == {"torch", "diffusers"}
    environment = os.environ | {"HF_MODULES_CACHE": str(in_tmp / "modules")}
    # With None in its place, any import of diffreplay fails.
    script = f"import sys; sys.modules['diffreplay'] = None\n{snippet}\n"
    script += "both = torch.cat([pixels, pipeline(None, 4, 0, order=1, output_type='pt').images])\n"
    script += "(255 * both).round().byte().numpy().tofile('pixels')"
    subprocess.run([sys.executable, "-c", script], cwd=in_tmp / "my model", check=True, env=environment)
    expected = read_images(in_tmp / "drawn.parquet", in_tmp / "second.parquet").pixels
    assert np.abs(np.fromfile(in_tmp / "my model/pixels", np.uint8).astype(int) - expected.ravel()).max() <= 1


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_the_umask_decides_who_may_read_a_checkpoint_and_an_export(command, in_tmp, umask, mode):
    before = os.umask(umask)
    try:
        save_denoiser(in_tmp / "model.safetensors", tiny_model())
        command("export", "model.safetensors", "out")
    finally:
        os.umask(before)
    assert [path.stat().st_mode & 0o777 for path in in_tmp.rglob("*.safetensors")] == [mode, mode]


def test_a_grid_a_folder_and_the_api_give_the_same_images(command, in_tmp):
    for out in ("grid.PNG", "out"):
        command("sample", "model.safetensors", "--per-class", "3", "--seed", "5", "--out", out)
    expected = api.load("model.safetensors").sample(3, seed=5).pixels[-1, 0]
    assert sorted(path.name for path in (in_tmp / "out").iterdir()) == ["T-shirt_top", "_."]
    np.testing.assert_array_equal(Image.open("out/_./00002.png"), expected)
    np.testing.assert_array_equal(np.asarray(Image.open("grid.PNG"))[-28:, -28:], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sample missing --out a.png", "missing does not exist"),
        ("sample junk --out a.png", "Cannot read junk as a safetensors"),
        ("sample foreign --out a.png", "diffreplay did not write it"),
        ("sample future --out a.png", "format version 99; upgrade"),
        ("sample model.safetensors --out a.png --classes T-shirt", "Did you mean 'T-shirt/top'"),
        ("sample model.safetensors --out a.png --per-class 0", "at least one image"),
        ("sample model.safetensors --out .", "already holds something"),
        ("export model.safetensors .", "already holds something"),
    ],
)
def test_bad_input_gets_a_message(command, in_tmp, arguments, message):
    (in_tmp / "junk").write_bytes(b"\x80\x02 a pickle, perhaps")
    save_file({"w": np.zeros(1)}, in_tmp / "foreign")
    save_file({"w": np.zeros(1)}, in_tmp / "future", {"diffreplay": '{"format_version": 99}'})
    with pytest.raises(SystemExit, match=message):
        command(*arguments.split())


def test_init_never_overwrites(command, in_tmp):
    command("init", "study")
    (in_tmp / "study/config.yaml").write_text("run: mine")
    with pytest.raises(SystemExit, match="exist already"):
        command("init", "study")
    assert (in_tmp / "study/config.yaml").read_text() == "run: mine"


def test_a_new_study_has_every_config_file_that_the_manual_names(command, in_tmp):
    command("init", "study")
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    named = set(re.findall(r"workflow/\w+/\w+\.yaml", manual))
    assert "workflow/studies/tuned.yaml" in named and all((in_tmp / "study" / file).is_file() for file in named)


def test_run_names_a_config_file_that_is_missing(command, in_tmp):
    with pytest.raises(SystemExit, match="there is no config file tunde"):
        command("run", "--configfile", "tunde.yaml")


def test_a_stored_checkpoint_of_format_1_still_draws_its_stored_samples():
    folder = ROOT / "tests/stored/format1"
    stored = read_images(folder / "samples.parquet")
    drawn = api.load(folder / "model.safetensors", device="cpu").sample(2)
    assert drawn.names == stored.names == {0: "zéro", 1: "one"}
    assert np.abs(drawn.pixels.astype(int) - stored.pixels).max() <= 1
