"""What must not stay behind: copies of pictures, their names, the pictures themselves, and a withdrawn class."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from project import Project, wait_for
from safetensors.numpy import load_file
from searching import holds_any, pictures_in
from sklearn.neighbors import KNeighborsClassifier
from teaching import QUICK, command, contents, latest, new_scorer, started, statuses, write_config, write_lesson
from toys import digits

from diffreplay import api, cli
from diffreplay.config.sections import Ewc
from diffreplay.data.image_files import read_images
from diffreplay.data.image_set import ImageSet

PATIENT = "Jane_Doe_1971"
LEARN = "learn pictures --out m --configfile quick.yaml"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def naming(folder, name):
    return [path for path in files_in(folder) if name in path.name or name.encode() in path.read_bytes()]


def test_neither_a_single_copy_nor_a_copied_class_is_shown_by_any_lesson(tmp_path):
    scorer = new_scorer(tmp_path)
    real = digits([0, 2], 200)
    samples = ImageSet.join([digits([0], 1), digits([0], 63, skip=200), digits([2], 20), digits([2], 44, skip=200)])
    scorer.score(1, samples, real)
    scorer.score(2, ImageSet.join([samples, digits([3], 64, skip=99)]), digits([3], 99))
    zeros = scorer.records[0]
    twos = scorer.records[2]
    assert twos.shown_then is None and twos.shown_now is None
    for shown in (zeros.shown_then, zeros.shown_now):
        assert len(shown) == 8 and not holds_any(shown.numpy(), real.pixels[:1])


def test_a_model_that_copies_is_written_only_when_allowed_and_says_so_ever_after(in_tmp, capsys):
    write_lesson(in_tmp / "pictures", {"two": (2, 5)})
    write_config(
        in_tmp / "quick.yaml",
        train={"steps": 400, "stop_at_copies": False},
        model={"widths": [16, 32]},
        sampler={"steps": 4},
    )
    assert "near copies of real pictures" in command(LEARN) and not (in_tmp / "m").exists()
    capsys.readouterr()
    assert not command(f"{LEARN} --allow-copies") and "Training" not in capsys.readouterr().err

    later = api.learn(write_lesson(in_tmp / "next", {"one": (1, 12)}), "n", start="m", config=QUICK | {"model": {}})
    assert not command("rename n two deux --out o") and not command("export o exported")
    assert any("near copies of the real pictures of 'two'" in text for text in later.warnings)
    for card in ("o/README.md", "exported/README.md"):
        assert "near copies of the real pictures of 'deux'" in (in_tmp / card).read_text()
    assert "No real picture is stored" not in (in_tmp / "o/README.md").read_text()
    assert [len(pictures_in(in_tmp / name / "report.html")) for name in "mno"] == [0, 8, 8]

    study = Project(
        in_tmp / "study", strategies=["generative_replay"], start_from=str(in_tmp / "o"), model={"widths": [16, 32]}
    )
    study.run(data={"tasks": [["5"], ["6"]]})
    rows = pd.read_parquet(study.result("examples.parquet")).query("strategy != 'real'")["classes"]
    assert {name for names in rows for name in names} == {"one", "5", "6"}

    capsys.readouterr()
    assert not command("sample --out grid.png", shutil.copy("o/model.safetensors", "alone.safetensors"))
    assert "near copies" in capsys.readouterr().err


@pytest.fixture
def clinic(in_tmp):
    """With a copy, a video and a stray picture, each of which gets a warning."""
    pictures = write_lesson(in_tmp / "pictures", {"two": (2, 15)})
    for name in (f"two/{PATIENT}.png", f"two/{PATIENT}.mov", f"{PATIENT}.png"):
        shutil.copy(pictures / "two/0.png", pictures / name)
    write_config(in_tmp / "quick.yaml")
    return pictures


def test_only_the_terminal_gets_the_names_of_files(clinic, in_tmp, capsys):
    assert not command(LEARN) and capsys.readouterr().err.count(PATIENT) == 3
    assert sum("Left out" in text for text in api.Lesson(in_tmp / "m").warnings) == 3
    assert not naming(in_tmp / "m", PATIENT)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the next command removes the pictures")
@pytest.mark.parametrize(
    ("stop", "phase"),
    [
        (signal.SIGHUP, "train_task"),
        (signal.SIGTERM, "score_lesson"),
        (signal.SIGKILL, "prepare_data"),
        (signal.SIGKILL, "end_task"),
    ],
)
def test_a_stopped_lesson_leaves_no_picture_and_no_name(clinic, in_tmp, stop, phase):
    temporary = in_tmp / "tmp"
    temporary.mkdir()
    with started(LEARN, env=os.environ | {"TMPDIR": str(temporary)}, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: any(in_tmp.glob(f"m.unfinished/work/{phase}/*.log")), process)
        finally:
            os.killpg(process.pid, stop)
    shutil.rmtree(clinic)
    found = [picture for path in files_in(in_tmp) for picture in pictures_in(path)]
    assert not holds_any(found, digits([2], 15).pixels) and not naming(in_tmp, PATIENT)


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    home = tmp_path_factory.mktemp("customers")
    pictures = write_lesson(home / "pictures", {"ones": (1, 60), "withdrawn": (0, 60)})
    return api.learn(pictures, home / "model", config=[QUICK, {"train": {"steps": 200, "batch_size": 16}}])


def test_a_forgotten_class_is_neither_described_nor_drawn(customers, in_tmp):
    before = contents(customers.folder)
    real = digits([0, 1], 100)
    left = api.forget(customers.folder, ["withdrawn"], "less", steps=60)
    assert statuses(left) == {"ones": "kept"} and contents(customers.folder) == before
    assert naming(customers.folder, "withdrawn") and not naming(left.folder, "withdrawn")
    for file in ("moments", "yardstick"):
        assert {key.rpartition(".")[2] for key in load_file(f"less/{file}.safetensors")} == {"0"}

    def share_of_zeros(folder):
        model = api.load(folder)
        model.module.classes[1] = "its label"
        drawn = model.sample(32, classes=["its label"]).pixels.reshape(32, -1)
        return (KNeighborsClassifier().fit(real.pixels.reshape(200, -1), real.labels).predict(drawn) == 0).mean()

    assert share_of_zeros(customers.folder) > 0.8 and share_of_zeros(left.folder) < 0.1
    later = api.learn(write_lesson(in_tmp / "next", {"seven": (7, 12)}), "next model", start="less", config=QUICK)
    assert latest(later, "pictures") == {"ones": 60, "seven": 12}


def test_forgetting_and_renaming_reach_stored_pictures(in_tmp):
    pictures = write_lesson(in_tmp / "pictures", {"a": (1, 8), "b": (0, 8)})
    api.learn(pictures, "m", strategy="experience_replay", config=QUICK)
    api.forget(api.rename("m", "a", "c", "n").folder, ["b"], "o", steps=2)
    kept = read_images(in_tmp / "o/replay.parquet")
    assert kept.names == {0: "c"} and len(kept) == 8 and not holds_any(kept.pixels, digits([0], 8).pixels)


def test_a_mistyped_class_is_pointed_out_before_it_is_learned(customers, in_tmp, capsys):
    write_lesson(in_tmp / "more", {"withdarwn": (0, 6), "ones": (1, 6)})
    assert not command("check --lesson more --from", customers.folder)
    said = capsys.readouterr().err
    assert "known classes: ones" in said and "'withdarwn'. If you meant the known class 'withdrawn'" in said


def test_a_renamed_class_is_drawn_and_scored_as_before(customers, in_tmp):
    renamed = api.rename(customers.folder, "withdrawn", "zeros", "renamed")
    assert renamed.classes["zeros"] == customers.classes["withdrawn"] and not naming(renamed.folder, "withdrawn")
    assert api.rename(customers.folder, "withdrawn", "zeros", "renamed") == renamed
    assert "exists already" in command(f"rename {customers.folder} withdrawn noughts --out renamed")
    np.testing.assert_array_equal(*(api.load(each.folder).sample(2).pixels for each in (renamed, customers)))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forget {} one", "Did you mean 'ones'"),
        ("forget {} ones withdrawn", "No class would be left"),
        ("rename {} withdrawn Ones", "nearly the name of the class"),
        ("rename . a b", "is no model folder"),
    ],
)
def test_an_edit_that_makes_no_sense_is_refused(customers, in_tmp, line, message):
    assert message in command(f"{line.format(customers.folder)} --out m") and not list(in_tmp.iterdir())


@pytest.mark.parametrize(
    ("strategy", "file"), [("distillation_rank1_ewc", "fisher.safetensors"), ("mas", "model.state.safetensors")]
)
def test_forgetting_makes_the_importances_anew(in_tmp, monkeypatch, strategy, file):
    monkeypatch.setattr("diffreplay.lessons.forgetting.EwcSettings", lambda: Ewc(samples=4))
    pictures = write_lesson(in_tmp / "pictures", {"a": (1, 8), "b": (0, 8)})
    api.learn(pictures, "m", strategy=strategy, config=[QUICK, {"train": {"steps": 4}, "ewc": {"samples": 4}}])
    api.forget("m", ["b"], "n", steps=2, device="cpu")
    before, after = (load_file(in_tmp / folder / file) for folder in "mn")
    assert before.keys() == after.keys()
    assert all(after[key].shape == before[key].shape and not np.allclose(after[key], before[key]) for key in before)


def test_forgetting_never_copies_a_picture_of_the_class_and_a_stop_leaves_nothing(in_tmp, monkeypatch):
    pictures = write_lesson(in_tmp / "pictures", {"a": (1, 8), "b": (0, 8)})
    api.learn(pictures, "m", strategy="experience_replay", config=[QUICK, {"train": {"steps": 4}}])

    def stopped(*_):
        held = [picture for path in files_in(in_tmp / "n.unfinished") for picture in pictures_in(path)]
        assert holds_any(held, digits([1], 8).pixels) and not holds_any(held, digits([0], 8).pixels)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("diffreplay.lessons.forgetting.unlearn", stopped)
    monkeypatch.setattr("sys.argv", ["diffreplay", "forget", "m", "b", "--out", "n"])
    monkeypatch.setattr(logging.getLogger("diffreplay"), "handlers", [])
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with pytest.raises(SystemExit, match="130"):
            cli.main()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert not list(in_tmp.glob("n*"))


def test_renaming_reaches_the_base_and_changes_only_the_name_in_a_warning(in_tmp):
    config = [QUICK, {"train": {"steps": 4}}]
    api.learn(write_lesson(in_tmp / "first", {PATIENT: (1, 8)}), "m", strategy="adapters", config=config)
    api.learn(write_lesson(in_tmp / "next", {"a": (1, 8)}, skip=8), "n", start="m", config=config)
    manifest = json.loads((in_tmp / "n/lesson.json").read_bytes())
    manifest["warnings"] = [f"Of a, {PATIENT}, only a mean is kept.", "Left out 1 video: a is no class here."]
    (in_tmp / "n/lesson.json").write_text(json.dumps(manifest))

    renamed = api.rename(api.rename("n", PATIENT, "x", "o").folder, "a", "b", "p")
    assert (in_tmp / "p/expert-1.safetensors").exists() and not naming(renamed.folder, PATIENT)
    assert renamed.warnings == ["Of b, x, only a mean is kept.", "Left out 1 video: a is no class here."]
    np.testing.assert_array_equal(api.load("n").sample(2).pixels, api.load("p").sample(2).pixels)
