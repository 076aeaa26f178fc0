"""The classifier in service: loaded once, through every interface, and as an ONNX file."""

import io
import json
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image
from project import ROOT
from teaching import QUICK, command, contents, started, write_config, write_lesson
from toys import write_class, write_photographs

from diffreplay import api
from diffreplay.classify.calibration import HeldOut
from diffreplay.classify.prefetching import in_batches_as_ready
from diffreplay.classify.summaries import Summaries
from diffreplay.core.errors import DiffreplayError
from diffreplay.export.model import export_model
from diffreplay.storage.checkpoints import CLASS_SUMMARIES, load_checkpoint, save_checkpoint

NO_DOWNLOAD = {"judge": {"network": "small"}}
COLOURS = {"red": (150, 100, 100), "rust": (150, 110, 100), "blue": (100, 100, 150)}


def tiny_dinov2(folder):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(folder)
    return {"judge": {"weights": str(folder)}}


@pytest.fixture(scope="module", params=["dinov2", "random", pytest.param("published", marks=pytest.mark.system)])
def home(request, tmp_path_factory):
    """A model, and an inbox of several shapes and formats, with a large JPEG that its EXIF turns."""
    home = tmp_path_factory.mktemp(request.param)
    config = {"dinov2": tiny_dinov2(home / "weights"), "random": NO_DOWNLOAD, "published": {}}[request.param]
    api.learn(write_photographs(home / "train", COLOURS, 30), home / "model", classify_only=True, config=config)
    write_photographs(home / "inbox", COLOURS, 2, size=(70, 30))
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.open(home / "train/rust/0.png").resize((1400, 2100)).save(home / "inbox/large.jpg", exif=turned)
    # At these proportions the rounding leaves over 224 x 224 pixels. Only real weights notice a second resizing.
    for number in range(4):
        Image.open(home / f"train/rust/{number}.png").resize((50, 70)).save(home / f"inbox/five_by_seven{number}.png")
    Image.open(home / "train/red/0.png").convert("P").save(home / "inbox/palette.gif")
    return home


def files_of(home):
    return sorted(path for path in (home / "inbox").rglob("*") if path.is_file())


def test_every_interface_gives_the_same_chances(home, in_tmp, capsys):
    from PIL import ImageOps

    files = files_of(home)
    classifier = api.Classifier(home / "model")
    expected = classifier.probabilities(files)
    assert list(expected.columns) == sorted(COLOURS) and np.allclose(expected.sum(axis=1), 1)
    images = [Image.open(file) for file in files]
    arrays = [np.asarray(ImageOps.exif_transpose(image).convert("RGB")) for image in images]
    others = [classifier.probabilities(form) for form in (images, arrays, [file.read_bytes() for file in files])]
    others.append(pd.concat([classifier.probabilities(str(file)) for file in files], ignore_index=True))
    assert len(classifier.probabilities(io.BytesIO(files[0].read_bytes()))) == 1
    assert not next(classifier.answers(np.zeros((9, 9), np.uint8))).familiar
    assert images[0].getpixel((0, 0)) is not None

    assert command(f"classify {home / 'model'} --json --top 9", *files) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    others.append(pd.DataFrame([{guess["class"]: guess["confidence"] for guess in line["top"]} for line in lines]))

    assert command(f"export {home / 'model'} model.onnx --classifier") == 0
    code = re.search(r"```python\n(.*)```", (in_tmp / "model.README.md").read_text(), re.DOTALL)[1]
    alone = "import sys; sys.modules.update(torch=None, diffreplay=None)"
    script = f"{alone}\n{code}\nprint(json.dumps([chances(file) for file in sys.argv[1:]]))"
    others.append(pd.DataFrame(json.loads(subprocess.check_output([sys.executable, "-c", script, *files]))))
    assert str(ROOT).encode() not in (in_tmp / "model.onnx").read_bytes()

    for other in others:
        assert (other - expected).abs().max().max() < 0.01
    table = api.classify(home / "model", files, top=2).table
    assert list(table["class"]) == list(expected.idxmax(axis=1))
    assert np.allclose(table["confidence_2"], np.sort(expected)[:, -2], atol=0.01)


def test_threads_get_the_answers_of_one(home):
    classifier = api.Classifier(home / "model")
    files = files_of(home) * 3
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(classifier.probabilities, files))
    for file, chances in zip(files, together, strict=True):
        pd.testing.assert_frame_equal(chances, classifier.probabilities(file))


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (np.zeros((8, 8, 3)), "must hold uint8"),
        (np.zeros((3, 8, 8), np.uint8), r"this one is \[3, 8, 8\]"),
        (b"no picture", "picture 1: damaged"),
        (7, "of the type int"),
    ],
)
def test_what_is_no_picture_is_named(home, picture, message):
    with pytest.raises(DiffreplayError, match=message):
        api.Classifier(home / "model").probabilities(picture)


@pytest.fixture(scope="module")
def digits_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("digits")
    write_lesson(home / "train", {"zero": (0, 100), "one": (1, 100), "seven": (7, 100)})
    write_lesson(home / "test", {"zero": (0, 50), "one": (1, 50), "seven": (7, 50)}, skip=300)
    api.learn(home / "train", home / "model", classify_only=True, config=NO_DOWNLOAD)
    return home


def test_each_name_on_standard_input_is_answered_before_the_next_comes(digits_home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started(f"classify {digits_home / 'model'} - --json", **pipes) as process:
        answers = []
        for line in (f"\ufeff{digits_home}/test/zero/0.png\r\n\n", "gone.png\n"):
            print(line, end="", file=process.stdin, flush=True)
            answers.append(json.loads(process.stdout.readline()))
        process.stdin.close()
    assert answers[0]["class"] == "zero" and "gone.png" in answers[1]["problem"] and process.returncode == 0


def test_the_manuals_service_answers(digits_home):
    code = (ROOT / "examples/service.py").read_text()
    assert code in (ROOT / "docs/classifier.md").read_text() and len(code.splitlines()) < 20
    with socket.socket() as free:
        free.bind(("localhost", 0))
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([sys.executable, "-c", code, digits_home / "model", str(port)]) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.1)
            picture = (digits_home / "test/seven/0.png").read_bytes()
            assert next(iter(json.load(opener.open(f"http://localhost:{port}", picture))["chances"])) == "seven"
            with pytest.raises(urllib.error.HTTPError, match="400"):
                opener.open(f"http://localhost:{port}", b"text")
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("localhost", port)) == 0


def test_an_abandoned_reader_ends_and_an_error_reaches_the_caller():
    before = threading.active_count()
    batches = in_batches_as_ready(iter(range(1000)), 4)
    assert next(batches)[0] == 0
    batches.close()
    time.sleep(0.2)
    assert threading.active_count() == before
    with pytest.raises(ZeroDivisionError):
        list(in_batches_as_ready((1 / number for number in (1, 0)), 4))


def test_swapped_labels_are_listed_on_the_terminal_and_never_in_the_folder(digits_home, in_tmp, capfd):
    shutil.copytree(digits_home / "train", "train")
    swaps = {"zero": "one", "one": "seven", "seven": "zero"}
    for name, wrong in swaps.items():
        for number in range(5):
            shutil.move(f"train/{name}/{number}.png", f"train/{wrong}/swapped-{name}-{number}.png")
    Image.open("train/zero/50.png").save("train/one/doubled.jpg", quality=95)
    write_config(in_tmp / "quick.yaml", **NO_DOWNLOAD)

    for line in ("check --lesson train", "learn train --out model --classify-only"):
        assert command(f"{line} --configfile quick.yaml") == 0
        terminal = "".join(capfd.readouterr())
        listed = re.findall(r"(\S+) is in '\w+', and looks like", terminal)
        found = [name for name in listed if "swapped" in name]
        assert len(found) >= 0.8 * 15 and len(found) >= 0.5 * len(listed)
        assert re.search(r"50\.png is in 'zero', and as \S*doubled\.jpg also in 'one'", terminal)
    assert not any(b"swapped" in content for content in contents(in_tmp / "model").values())


def test_a_lesson_with_a_third_of_its_labels_wrong_says_so(digits_home, in_tmp):
    shutil.copytree(digits_home / "train", "train")
    for name, wrongs in {"zero": ("one", "seven"), "one": ("seven", "zero"), "seven": ("zero", "one")}.items():
        for number in range(33):
            shutil.move(f"train/{name}/{number}.png", f"train/{wrongs[number % 2]}/{name}{number}.png")
    lesson = api.learn("train", "model", classify_only=True, config=NO_DOWNLOAD)
    assert any("many labels may be wrong" in text for text in lesson.warnings)
    assert not api.Lesson(digits_home / "model").warnings


def test_thresholds_match_a_case_worked_by_hand():
    margins = np.linspace(5, 0.1, 100)
    is_wrong = np.isin(np.arange(100), [60, 90, 91, 92, 93, 94, 95, 96])
    logits = np.stack([margins, np.zeros(100)], axis=1)
    held_out = HeldOut(["a", "b"], is_wrong.astype(int), np.arange(100), logits, logits)
    at_95, at_99 = held_out.thresholds(temperature=1)
    # 89.5 of 94 is the last that reaches 95%, and 60.5 of 61 the last that reaches 99%.
    assert (at_95.share, at_99.share) == (0.93, 0.6)
    assert at_99.confidence == pytest.approx(1 / (1 + np.exp(-margins[59])), abs=1e-3)


def test_a_merged_class_answers_as_one_that_was_taught_as_one(digits_home, in_tmp):
    shutil.copytree(digits_home / "train", "train")
    (in_tmp / "train/nought").mkdir()
    for number in range(50):
        shutil.move(f"train/zero/{number}.png", f"train/nought/{number}.png")
    split = api.learn("train", "split", classify_only=True, config=NO_DOWNLOAD)
    assert any("hardly distinct" in text for text in split.warnings)

    merged = api.rename("split", "nought", "zero", "merged")
    assert merged.classes["zero"]["pictures"] == 100 and "nought" not in merged.classes and not merged.warnings
    files = sorted((digits_home / "test").rglob("*.png"))
    ours, as_one = (api.Classifier(folder).probabilities(files) for folder in (merged.folder, digits_home / "model"))
    assert ours.idxmax(axis=1).equals(as_one.idxmax(axis=1))
    assert (ours - as_one).abs().mean().max() < 0.01


def test_a_merged_class_is_drawn_in_both_kinds_and_learns_on(in_tmp):
    from diffusers import DiffusionPipeline

    write_lesson(in_tmp / "first", {"ring": (0, 12)})
    write_lesson(in_tmp / "second", {"bar": (1, 36), "hook": (7, 12)})
    api.learn("first", "a", strategy="experts", config=QUICK)
    before = api.load(api.learn("second", "b", start="a", config=QUICK).folder)
    merged = api.load(api.rename("b", "ring", "bar", "c").folder).sample(8, classes=["bar"])
    kinds = before.sample(8, classes=["ring", "bar"]).pixels.astype(int)
    sources = [np.abs(kinds - picture).mean((1, 2, 3)).argmin() for picture in merged.pixels]
    assert sorted(sources) == [0, 1, 8, 9, 10, 11, 12, 13] and list(merged.names.values()) == ["bar"]

    export_model(in_tmp / "c", in_tmp / "export")
    exported = DiffusionPipeline.from_pretrained("export", trust_remote_code=True)("bar", 8, seed=0, output_type="pt")
    assert np.abs(255 * exported.images.numpy() - merged.pixels).max() < 1.5

    write_class(in_tmp / "third/bar", 1, 12, skip=50)
    assert api.learn("third", "d", start="c", config=QUICK).classes["bar"]["pictures"] == 60
    assert list(api.load(api.forget("d", ["bar"], "e", steps=2).folder).classes.values()) == ["hook"]


def test_a_stored_model_keeps_the_size_that_it_was_made_with(digits_home, tmp_path):
    arrays, description = load_checkpoint(digits_home / "model/classifier.safetensors", CLASS_SUMMARIES, "numpy")
    del description["side"], description["thresholds"]
    save_checkpoint(tmp_path / "stored", CLASS_SUMMARIES, arrays, description)
    Summaries.load(tmp_path / "stored").save(tmp_path / "again")
    assert Summaries.load(tmp_path / "again").side == 224


def test_the_first_lesson_fixes_the_size_at_which_pictures_are_seen(in_tmp):
    config = tiny_dinov2(in_tmp / "weights")
    config["judge"]["classifier_side"] = 154
    write_photographs(in_tmp / "train", COLOURS, 6)
    api.learn("train", "first", classify_only=True, config=config)
    api.learn("train", "second", start="first")
    assert api.Classifier("second").view.square.side == 154
    with pytest.raises(api.DiffreplayError, match="fixed it at 154"):
        api.learn("train", "third", start="second", config={"judge": {"classifier_side": 224}})


def test_info_and_rename_and_mistakes_need_no_torch(digits_home, in_tmp):
    def without_torch(line):
        watch = "import atexit, sys; atexit.register(lambda: 'torch' in sys.modules and print('has torch'))"
        main = f"{watch}; from diffreplay.cli import main; main()"
        done = subprocess.run([sys.executable, "-c", main, *line.split()], capture_output=True, text=True)
        assert "has torch" not in done.stdout
        return done

    write_lesson(in_tmp / "pictures", {"ring": (0, 12), "bar": (1, 15)})
    api.learn("pictures", "drawing", strategy="experience_replay", config=QUICK)
    assert without_torch("rename drawing ring loop --out renamed").returncode == 0
    facts = json.loads(without_torch("info renamed --json").stdout)
    assert {name: own["pictures"] for name, own in facts["classes"].items()} == {"bar": 15, "loop": 12}
    assert facts["lessons"] == {"1": ["bar", "loop"]} and facts["draws"]["width"] == 28
    assert facts["bytes"]["model.safetensors"] == (in_tmp / "renamed/model.safetensors").stat().st_size
    assert "95% of the classifier's answers" in without_torch(f"info {digits_home / 'model'}").stdout
    for line in (
        "classify renamed gone.png",
        "sample gone --out a.png",
        "forget renamed none --out b",
        "export gone c",
    ):
        assert without_torch(line).stderr.startswith("Error: ")
