"""Recognising the classes by frozen features."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from project import ROOT
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from teaching import command, latest, write_lesson
from toys import digits

from diffreplay import api
from diffreplay.classify.calibration import cross_validate, temperature_of
from diffreplay.classify.discriminant import Discriminant
from diffreplay.classify.summaries import Summaries, Summary
from diffreplay.evaluation.fixed_features import FixedFeatures, keep_features

NO_DOWNLOAD = {"judge": {"network": "small"}}


def gaussians(count, seed):
    mixing, means = np.random.default_rng(0).normal(size=(2, 6, 6))
    return {
        name: means[label] + np.random.default_rng([seed, label]).normal(size=(count, 6)) @ mixing
        for label, name in enumerate("abc")
    }


def test_summaries_give_the_discriminant_of_all_pictures():
    train = gaussians(2000, 1)
    test = np.concatenate(list(gaussians(2000, 2).values()))
    first_lesson = [Summary.of(name, rows[:300]) for name, rows in train.items()]
    second_lesson = [Summary.of(name, rows[300:]) for name, rows in train.items()]
    fitted = Discriminant(first_lesson + second_lesson)
    expected = LinearDiscriminantAnalysis().fit(np.concatenate(list(train.values())), np.repeat([0, 1, 2], 2000))
    assert (fitted.logits(test).argmax(1) == expected.predict(test)).mean() > 0.97
    assert fitted.is_familiar(test).mean() > 0.95


@pytest.mark.parametrize("per_class", [5, 12, 120])
def test_mean_confidence_is_near_the_accuracy(tmp_path, per_class):
    keep_features(None, tmp_path / "features", channels=1)
    network = FixedFeatures(tmp_path / "features", torch.device("cpu"))
    features = {str(digit): network(digits([digit], 500).pixels).numpy() for digit in (3, 4, 5, 8, 9)}
    test = np.concatenate([rows[300:] for rows in features.values()])
    truth = np.repeat(range(5), 200)
    accuracies = []
    confidences = []
    for start in range(0, 300 - per_class, max(per_class, 20)):
        lesson = {name: rows[start : start + per_class] for name, rows in features.items()}
        temperature = cross_validate([], lesson).temperature
        summaries = [replace(Summary.of(name, rows), temperature=temperature) for name, rows in lesson.items()]
        chances = softmax(Discriminant(summaries).logits(test) / temperature_of(summaries), axis=1)
        accuracies.append(np.mean(chances.argmax(1) == truth))
        confidences.append(chances.max(1).mean())
    assert np.mean(confidences) == pytest.approx(np.mean(accuracies), abs=0.05)


def test_no_axis_gives_away_a_picture_of_a_small_class_or_an_odd_one(tmp_path):
    features = np.random.default_rng(0).normal(size=(60, 100))
    features[0] *= 5
    axes = Summary.of("a", features).axes
    cosines = axes @ features[0] / np.linalg.norm(features[0]) / np.linalg.norm(axes, axis=1)
    assert len(cosines) and np.abs(cosines).max() < 0.3

    small = Summary.of("b", features[1:6])
    assert not len(small.axes) and small.rest == pytest.approx(features[1:6].var(0))
    Summaries((replace(small, axes=features[:1]),)).save(tmp_path / "stored")
    assert not load_file(tmp_path / "stored")["axes.0"].size


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("classify")
    write_lesson(home / "first", {"zero": (0, 60), "=one": (1, 60)})
    write_lesson(home / "second", {"seven": (7, 60)})
    write_lesson(home / "test", {"zero": (0, 20), "=one": (1, 20), "seven": (7, 20)}, skip=100)
    for order, (earlier, later) in enumerate([("first", "second"), ("second", "first")]):
        api.learn(home / earlier, home / f"start{order}", classify_only=True, config=NO_DOWNLOAD)
        api.learn(home / later, home / f"model{order}", start=home / f"start{order}")
    return home


def test_the_order_of_the_lessons_changes_no_pictures_class(home):
    forwards = api.classify(home / "model0", home / "test")
    backwards = api.classify(home / "model1", home / "test")
    pd.testing.assert_frame_equal(forwards.table.drop(columns="confidence"), backwards.table.drop(columns="confidence"))
    assert len(forwards.accuracy) == 3 and forwards.accuracy.min() >= 0.9
    assert api.Lesson(home / "model0").classes["seven"]["told_apart"] > 0.8


def test_every_file_gets_a_row_that_a_spreadsheet_leaves_as_text(home, in_tmp, capsys):
    shutil.copytree(home / "test/=one", "inbox")
    (in_tmp / "inbox/broken.jpg").write_text("no picture")
    assert command("classify", home / "model0", "inbox", home / "test/zero/0.png", "--out", "answers.csv") == 0
    table = pd.read_csv("answers.csv", index_col="file")
    assert len(table) == 22 and table["class"].mode()[0] == "'=one" and table["class"].iloc[-1] == "zero"
    assert "damaged" in table["problem"]["inbox/broken.jpg"] and "Unreadable: 1." in capsys.readouterr().out
    assert "only classifies" in command("sample", home / "model0", "--out", "grid.png")


def test_forgetting_gives_the_classifier_that_never_had_the_class(home, tmp_path):
    renamed = api.rename(home / "model0", "seven", "7th", tmp_path / "renamed")
    api.forget(renamed.folder, ["7th"], tmp_path / "without")
    assert api.classify(tmp_path / "renamed", home / "test/seven").table["class"].mode()[0] == "7th"
    forgotten = api.classify(tmp_path / "without", home / "test")
    never_taught = api.classify(home / "start0", home / "test")
    pd.testing.assert_frame_equal(forgotten.table, never_taught.table)


def test_a_class_that_is_an_old_one_under_another_name_is_warned_of(home, tmp_path):
    pictures = write_lesson(tmp_path / "again", {"nought": (0, 60)}, 200)
    lesson = api.learn(pictures, tmp_path / "out", start=home / "model0")
    assert any("'nought' is hardly distinct from 'zero'" in text for text in lesson.warnings)


def test_a_stored_model_folder_classifies_from_its_yardstick(home, caplog):
    folder = ROOT / "tests/stored/format1/lessons/held"
    answers = api.classify(folder, home / "test")
    assert set(answers.table["class"]) <= set(api.Lesson(folder).classes) and "coarser" in caplog.text


def test_twelve_bits_are_a_problem_unless_the_lesson_knew_their_white(home, in_tmp):
    for name, digit in (("zero", 0), ("one", 1)):
        (in_tmp / "deep" / name).mkdir(parents=True)
        for number, pixels in enumerate(digits([digit], 8).pixels):
            Image.fromarray(pixels[0].astype(np.uint16) * 16).save(f"deep/{name}/{number}.png")
    table = api.classify(home / "model0", "deep").table
    assert table["class"].isna().all() and table["problem"].str.contains("data.white_level").all()
    api.learn("deep", "model", classify_only=True, config=NO_DOWNLOAD | {"data": {"white_level": 4095}})
    assert api.classify("model", "deep").accuracy.min() == 1


@pytest.mark.parametrize(("size", "corner"), [((112, 28), (0, 0)), ((28, 84), (0, 56))])
def test_a_subject_at_the_end_of_a_long_picture_is_seen(in_tmp, size, corner):
    for name, digit in (("zero", 0), ("one", 1)):
        for number, pixels in enumerate(digits([digit], 24).pixels):
            folder = in_tmp / ("lesson" if number % 2 else "inbox") / name
            folder.mkdir(parents=True, exist_ok=True)
            scene = Image.new("L", size)
            scene.paste(Image.fromarray(pixels[0]), corner)
            scene.save(folder / f"{number}.png")
    api.learn("lesson", "model", classify_only=True, config=NO_DOWNLOAD)
    assert api.classify("model", "inbox").accuracy.min() > 0.9


def test_odd_names_and_things_that_are_no_files_cost_no_other_answer(home, in_tmp):
    shutil.copytree(home / "test/zero", "inbox")
    for name in (os.fsdecode(b"caf\xe9.png"), "two\rlines.png"):
        shutil.copy("inbox/0.png", in_tmp / "inbox" / name)
    os.mkfifo("inbox/pipe.png")
    (in_tmp / "inbox/loop.png").symlink_to("loop.png")
    assert command("classify", home / "model0", "inbox", "inbox/pipe.png", "--out", "answers.csv") == 0
    table = pd.read_csv("answers.csv", index_col="file")
    assert table["class"].count() == 22 and table["problem"].dropna().index.tolist() == ["inbox/pipe.png"]
    assert table["class"][[r"inbox/caf\xe9.png", "inbox/two\rlines.png"]].tolist() == ["zero", "zero"]


def test_a_file_that_appears_at_out_meanwhile_is_kept(home, in_tmp, monkeypatch):
    def slowly(*arguments, **options):
        (in_tmp / "answers.csv").write_text("mine")
        return api.Classifier(*arguments, **options)

    monkeypatch.setattr("diffreplay.classify.classifier.Classifier", slowly)
    assert "exists already" in command("classify", home / "model0", home / "test/zero", "--out", "answers.csv")
    assert (in_tmp / "answers.csv").read_text() == "mine"


def test_a_finished_lesson_that_only_classifies_is_known_again(home):
    before = (home / "start0/lesson.json").stat().st_mtime_ns
    assert api.learn(home / "first", home / "start0", classify_only=True, config=NO_DOWNLOAD).classes["zero"]
    assert (home / "start0/lesson.json").stat().st_mtime_ns == before
    with pytest.raises(api.DiffreplayError, match="exists already"):
        api.learn(home / "second", home / "start0", classify_only=True, config=NO_DOWNLOAD)


def test_pictures_that_are_saved_twice_count_once(in_tmp):
    once = write_lesson(in_tmp / "once", {"three": (3, 12), "five": (5, 12), "eight": (8, 12)})
    for file in list(shutil.copytree(once, in_tmp / "twice").glob("*/*.png")):
        Image.open(file).save(file.with_name(f"twin {file.stem}.jpg"), quality=85)
    lessons = [api.learn(name, f"{name} model", classify_only=True, config=NO_DOWNLOAD) for name in ("once", "twice")]
    assert latest(lessons[0], "told_apart") == latest(lessons[1], "told_apart")
    assert any("leaves out 12 pictures of 'five'" in text for text in lessons[1].warnings)
