"""Lessons by frozen experts, in which nothing that has been learned ever changes."""

import signal
import time
from unittest import mock

import numpy as np
import pytest
from teaching import QUICK, latest, started, statuses, write_config, write_lesson

from diffreplay import api
from diffreplay.config.base import merged
from diffreplay.lessons import scoring
from diffreplay.lessons.recipes import DEFAULT_STRATEGY
from diffreplay.training import checkpoints

BRIEF = merged(QUICK, {"train": {"steps": 6}})


def learn(home, number, sizes, start=None, strategy=None, config=BRIEF):
    pictures = write_lesson(home / f"pictures{number}", sizes)
    with mock.patch("diffreplay.lessons.choice.DEFAULT_STRATEGY", DEFAULT_STRATEGY):
        return api.learn(pictures, home / f"model{number}", start=start, strategy=strategy, config=config)


def drawn(lesson, name):
    return api.load(lesson.folder).sample(3, classes=[name], seed=5).pixels


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    """Ten lessons, of one digit each."""
    home = tmp_path_factory.mktemp("year")
    lessons = []
    for digit in range(10):
        start = lessons[-1].folder if lessons else None
        lessons.append(learn(home, digit + 1, {f"d{digit}": (digit, 12)}, start))
    return lessons


def test_after_ten_lessons_each_class_draws_the_bits_of_its_own(year):
    for digit, lesson in enumerate(year):
        np.testing.assert_array_equal(drawn(year[-1], f"d{digit}"), drawn(lesson, f"d{digit}"))
    assert not np.array_equal(drawn(year[-1], "d0"), drawn(year[-1], "d1"))
    assert set(latest(year[-1], "drift").values()) == {0} and not year[-1].slipped


def test_the_folders_of_a_year_share_every_file_that_never_changes(year):
    for name in ("expert-1.safetensors", "features.safetensors"):
        assert len({(lesson.folder / name).stat().st_ino for lesson in year}) == 1


def test_only_the_experts_that_are_asked_for_are_loaded(year):
    with mock.patch.object(checkpoints, "load_network", wraps=checkpoints.load_network) as load_network:
        drawn(year[-1], "d3")
    loaded = [call.args[0].path.name for call in load_network.call_args_list]
    assert loaded == ["expert-10.safetensors", "expert-4.safetensors"]


def test_renaming_and_forgetting_move_no_bit_and_rescore_nothing(year, tmp_path):
    renamed = api.rename(year[-1].folder, "d2", "two", tmp_path / "renamed")
    with mock.patch.object(scoring, "generate", wraps=scoring.generate) as generate:
        forgotten = api.forget(renamed.folder, ["d7"], tmp_path / "forgotten")
    assert generate.call_args.args[1] == {}

    np.testing.assert_array_equal(drawn(forgotten, "two"), drawn(year[2], "d2"))
    for digit in (0, 6, 8, 9):
        np.testing.assert_array_equal(drawn(forgotten, f"d{digit}"), drawn(year[digit], f"d{digit}"))
    assert not (forgotten.folder / "expert-8.safetensors").exists()
    with_traces = [text.split()[0] for text in forgotten.warnings if "trace" in text]
    assert with_traces == ["expert-9.safetensors", "expert-10.safetensors"]
    assert "trace" in (forgotten.folder / "README.md").read_text()


def test_a_lesson_that_is_stopped_and_resumed_gives_the_same_bits(year, in_tmp):
    settings = {"train": {"steps": 300}, "execution": {"save_every_seconds": 0}}
    whole = learn(in_tmp, 3, {"new": (5, 12)}, year[1].folder, config=merged(QUICK, settings))

    write_config(in_tmp / "long.yaml", **settings)
    line = f"learn pictures3 --from {year[1].folder} --out resumed --configfile long.yaml --strategy experts"
    process = started(line)
    while not list(in_tmp.glob("resumed.unfinished/**/*.resume")):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    assert process.wait() != 0
    resumed = api.learn("pictures3", "resumed", start=year[1].folder, config="long.yaml")

    np.testing.assert_array_equal(drawn(resumed, "new"), drawn(whole, "new"))
    np.testing.assert_array_equal(drawn(resumed, "d0"), drawn(year[0], "d0"))


def test_more_pictures_of_a_class_are_drawn_beside_the_old_in_proportion(year, tmp_path):
    grown = learn(tmp_path, 3, {"d0": (4, 36)}, year[1].folder)
    before = api.load(year[1].folder).sample(200, classes=["d0"]).pixels.astype(int)
    after = api.load(grown.folder).sample(200, classes=["d0"]).pixels
    # The old expert now draws smaller batches, which may be rounded otherwise.
    of_the_old_kind = (np.abs(before - after) <= 1).all(axis=(1, 2, 3))
    assert of_the_old_kind.sum() == pytest.approx(200 * 12 / 48, abs=3)


def test_another_sampler_has_frozen_classes_scored_again(year, tmp_path):
    lesson = learn(tmp_path, 3, {"new": (5, 12)}, year[1].folder, config=merged(BRIEF, {"sampler": {"steps": 4}}))
    assert latest(lesson, "drift")["d0"] > 0


def test_a_model_of_one_network_becomes_the_first_expert_and_can_be_distilled_again(tmp_path):
    first = learn(tmp_path, 1, {"zero": (0, 40)}, strategy="finetune", config=QUICK)
    second = learn(tmp_path, 2, {"one": (1, 40)}, first.folder, "experts", QUICK)
    np.testing.assert_array_equal(drawn(second, "zero"), drawn(first, "zero"))
    assert statuses(second)["zero"] in ("kept", "not_learned")

    third = learn(tmp_path, 3, {"two": (2, 40)}, second.folder, "distillation", QUICK)
    assert not list(third.folder.glob("expert-*"))
    means = {name: api.load(second.folder).sample(16, classes=[name]).pixels.mean(0) for name in ("zero", "one")}
    for name in means:
        mean = api.load(third.folder).sample(16, classes=[name]).pixels.mean(0)
        assert min(means, key=lambda known: np.abs(means[known] - mean).mean()) == name
