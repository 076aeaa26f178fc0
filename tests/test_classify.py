"""Recognising the classes by frozen features."""

import shutil

import numpy as np
import pandas as pd
import pytest
from project import ROOT
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from teaching import command, write_lesson

from diffreplay import api
from diffreplay.classify.discriminant import Discriminant, Summary

NO_DOWNLOAD = {"judge": {"network": "small"}}


def gaussians(count, seed):
    mixing, means = np.random.default_rng(0).normal(size=(2, 6, 6))
    return {
        name: means[k] + np.random.default_rng([seed, k]).normal(size=(count, 6)) @ mixing
        for k, name in enumerate("abc")
    }


def test_summaries_give_the_discriminant_of_all_pictures_and_its_true_confidence():
    train, test = gaussians(2000, 1), np.concatenate(list(gaussians(2000, 2).values()))
    fitted = Discriminant(Summary.of(name, part) for name, each in train.items() for part in np.split(each, [300]))
    expected = LinearDiscriminantAnalysis().fit(np.concatenate(list(train.values())), np.repeat([0, 1, 2], 2000))
    assert (fitted.logits(test).argmax(1) == expected.predict(test)).mean() > 0.97
    assert fitted.temperature() == pytest.approx(1, abs=0.15)
    assert fitted.is_familiar(test).mean() > 0.95


def test_a_summary_does_not_span_its_pictures():
    features = np.random.default_rng(0).normal(size=(12, 100))
    summary = Summary.of("a", features)
    span = np.linalg.qr(np.vstack([summary.axes, summary.mean]).T)[0]
    assert (np.linalg.norm(features @ span, axis=1) < 0.95 * np.linalg.norm(features, axis=1)).all()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("classify")
    write_lesson(home / "first", {"zero": (0, 60), "=one": (1, 60)})
    write_lesson(home / "second", {"seven": (7, 60)})
    write_lesson(home / "test", {"zero": (0, 20), "=one": (1, 20), "seven": (7, 20)}, skip=100)
    for order, (a, b) in enumerate([("first", "second"), ("second", "first")]):
        api.learn(home / a, home / f"start{order}", classify_only=True, config=NO_DOWNLOAD)
        api.learn(home / b, home / f"model{order}", start=home / f"start{order}")
    return home


def test_the_order_of_the_lessons_changes_no_answer(home):
    answers = [api.classify(home / f"model{order}", home / "test") for order in (0, 1)]
    pd.testing.assert_frame_equal(*(each.table for each in answers))
    assert len(answers[0].accuracy) == 3 and answers[0].accuracy.min() >= 0.9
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
    api.forget(api.rename(home / "model0", "seven", "7th", tmp_path / "renamed").folder, ["7th"], tmp_path / "without")
    assert api.classify(tmp_path / "renamed", home / "test/seven").table["class"].mode()[0] == "7th"
    tables = (api.classify(folder, home / "test").table for folder in (tmp_path / "without", home / "start0"))
    pd.testing.assert_frame_equal(*tables)


def test_a_class_that_is_an_old_one_under_another_name_is_warned_of(home, tmp_path):
    lesson = api.learn(
        write_lesson(tmp_path / "again", {"nought": (0, 60)}, 200), tmp_path / "out", start=home / "model0"
    )
    assert any("'nought' is hardly distinct from 'zero'" in text for text in lesson.warnings)


def test_a_stored_model_folder_classifies_from_its_yardstick(home, caplog):
    folder = next((ROOT / "tests/stored").rglob("lesson.json")).parent
    answers = api.classify(folder, home / "test")
    assert set(answers.table["class"]) <= set(api.Lesson(folder).classes) and "coarser" in caplog.text
