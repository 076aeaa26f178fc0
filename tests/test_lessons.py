"""`diffreplay learn`, month after month."""

import base64
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from project import ROOT, Project, wait_for
from searching import holds_any, pictures_in
from toys import digits, stored, write_class

from diffreplay import api, cli
from diffreplay.checkpoints import describe_checkpoint
from diffreplay.config.learning import Train
from diffreplay.data.image_set import ImageSet, read_images
from diffreplay.evaluation.lessons import FixedFeatures, Standard, Summary, _metrics, score_lesson
from diffreplay.training.batches import TaskBatches
from diffreplay.training.resume import KIND

CPU = torch.device("cpu")
QUICK = {
    "model": {"widths": [8, 16], "norm_groups": 4},
    "train": {"steps": 40, "batch_size": 8},
    "sampler": {"steps": 2},
    "compute": {"threads": 1},
}
ODD_NAME = "=<b>two & 'all'"


def write_lesson(folder, sizes, skip=0):
    for name, (digit, count) in sizes.items():
        write_class(folder / name, digit, count, skip)
    return folder


def latest(lesson, metric):
    rows = lesson.scores[
        (lesson.scores["lesson"] == lesson.scores["lesson"].max()) & (lesson.scores["metric"] == metric)
    ]
    return dict(zip(rows["class"], rows["value"], strict=True))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def months(tmp_path_factory):
    """Very unequal classes; then one class; then more of a known one. Each folder is gone before the next lesson."""
    home, lessons = tmp_path_factory.mktemp("months"), []
    plan = [{"zero": (0, 150), "one": (1, 5)}, {ODD_NAME: (2, 15)}, {"one": (1, 20)}]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("TMPDIR", str(home))
        for number, sizes in enumerate(plan, 1):
            pictures = write_lesson(home / "pictures", sizes, skip=5 * (number == 3))
            before = contents(lessons[-1].folder) if lessons else None
            start = lessons[-1].folder if lessons else None
            lessons.append(api.learn(pictures, f"model-{number}", start=start, config=QUICK))
            assert not start or contents(start) == before
            shutil.rmtree(pictures)
    return lessons


@pytest.fixture
def command(in_tmp, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["diffreplay", *map(str, arguments)])
        cli.main()

    (in_tmp / "quick.yaml").write_text(yaml.safe_dump(QUICK))
    write_lesson(in_tmp / "new", {"seven": (7, 12)})
    return run


def test_every_picture_is_learned_and_a_tiny_class_is_marked_unscored(months):
    assert latest(months[0], "pictures") == {"one": 5, "zero": 150}
    assert list(latest(months[0], "distance")) == ["zero"] and re.search(r"one .* unscored", str(months[0]))
    assert any("keep a mean and variances" in text for text in months[0].warnings)


def test_each_lesson_scores_every_class_so_far(months):
    scores = months[2].scores
    assert list(scores.columns) == ["lesson", "class", "metric", "value"]
    assert scores.groupby("lesson")["class"].nunique().to_dict() == {1: 2, 2: 3, 3: 3}
    assert latest(months[2], "distance_then")["zero"] == latest(months[0], "distance")["zero"]
    assert ODD_NAME not in months[2].report.read_text() and "=&lt;b&gt;two" in months[2].report.read_text()


def test_more_pictures_of_a_known_class_add_to_it(months):
    assert api.load(months[2].folder).classes == {0: "one", 1: "zero", 2: ODD_NAME}
    assert latest(months[2], "pictures")["one"] == 25 and "one" in latest(months[2], "distance")


def test_old_and_new_pictures_of_a_class_weigh_by_their_numbers():
    old, new, other = digits([1], 30), digits([1], 10, skip=30), digits([0], 30)
    batches = TaskBatches(new, ImageSet.join([other, old]), Train(batch_size=4000), 0.4, CPU, {1: 0.25})
    torch.manual_seed(0)
    _, labels, is_replay = batches.draw(0)
    assert (~is_replay[labels == 1]).float().mean() == pytest.approx(0.25, abs=0.02)
    store = stored([old, new], per_class=20)
    assert len(store) == 20 and sum(holds_any([image], new.pixels) for image in store.pixels) == 5


def test_no_picture_is_left_in_any_file(months):
    home, real = months[0].folder.parent, ImageSet.join([digits([0], 150), digits([1, 2], 25)]).pixels
    assert {"model-1", "model-2", "model-3"} == {path.name for path in home.glob("*") if any(path.rglob("*"))}
    found = [picture for path in home.rglob("*") if path.is_file() for picture in pictures_in(path)]
    assert len(found) > 100 and not holds_any(found, real)
    assert not any(image.tobytes() in path.read_bytes() for path in home.glob("model-*/*") for image in real[::10])
    assert "No real picture is stored here" in (months[2].folder / "README.md").read_text()


def test_the_search_finds_a_picture_in_a_page(tmp_path):
    real, file = digits([0], 5).pixels, io.BytesIO()
    Image.fromarray(np.hstack([np.pad(each[0], ((0, 0), (0, 2))) for each in real[3:]])).save(file, "WEBP", quality=75)
    (tmp_path / "page.html").write_text(
        f'<img src="data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}">'
    )
    assert holds_any(pictures_in(tmp_path / "page.html"), real[4:])
    assert not holds_any(pictures_in(tmp_path / "page.html"), real[:3])


def test_a_format_1_checkpoint_goes_on_and_a_strategy_that_stores_pictures_says_so(command, in_tmp, capsys):
    start = ROOT / "tests/stored/format1/model.safetensors"
    (in_tmp / "quick.yaml").write_text(yaml.safe_dump(QUICK | {"model": {}}))
    command(
        "learn", "new", "--from", start, "--out", "m", "--strategy", "experience_replay", "--configfile", "quick.yaml"
    )
    assert latest(api.Lesson(in_tmp / "m"), "taught_in") == {"zéro": 0, "one": 0, "seven": 1}
    assert holds_any(read_images(in_tmp / "m/replay.parquet").pixels, digits([7], 1).pixels)
    assert (
        "stores real pictures" in capsys.readouterr().out
        and "stores real pictures" in (in_tmp / "m/README.md").read_text()
    )


def test_finetuning_is_found_to_slip_and_can_fail_a_pipeline(command, in_tmp, capsys):
    (in_tmp / "quick.yaml").write_text(yaml.safe_dump(QUICK | {"train": {"steps": 150, "batch_size": 16}}))
    options = ["--strategy", "finetune", "--configfile", "quick.yaml", "--fail-on-slip"]
    command("learn", write_lesson(in_tmp / "ones", {"one": (1, 100)}), "--out", "first", *options)
    with pytest.raises(SystemExit, match=str(cli.SLIPPED)):
        command("learn", write_lesson(in_tmp / "zeros", {"zero": (0, 100)}), "--from", "first", "--out", "m", *options)
    assert "Slipped: one." in capsys.readouterr().out and api.Lesson(in_tmp / "m").slipped == ["one"]


def test_other_real_pictures_have_not_slipped_and_copies_are_named_and_hidden(tmp_path, caplog):
    features, standards = FixedFeatures(None, tmp_path / "features", 1, CPU), {}
    copies = digits([1], 12).take(np.arange(64) % 12)
    pictures = ImageSet.join([digits([0], 100), digits([1], 12)])
    _, shown = score_lesson(1, ImageSet.join([digits([0], 64, skip=100), copies]), pictures, standards, features)
    assert "100% of the samples of '1' are near copies" in caplog.text and "'0'" not in caplog.text
    assert set(shown.labels) == {0} and not len(standards[1].shown_then)
    later = ImageSet.join([digits([0], 64, skip=200), copies, digits([2], 64, skip=100)])
    scores, shown = score_lesson(2, later, digits([2], 100), standards, features)
    assert scores.to_pandas().query("metric == 'slipped'")["value"].tolist() == [0, 0, 0] and set(shown.labels) == {
        0,
        2,
    }


def test_a_poorly_drawn_class_slips_when_it_turns_into_another():
    """Its distance grows only from 17 to 20, but it is then at 16 from the other class."""

    def at(x, y):
        return Summary(torch.tensor([x, y]) * 2**0.5, torch.ones(2))

    standards = {k: Standard(str(k), 1, 50, at(2.0 * k, 0), at(2.0 * k - 1, 4), None, 0) for k in (0, 1)}
    assert [_metrics(0, at(x, 4), standards)["slipped"] for x in (-2.0, 2.0)] == [False, True]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_lesson_resumes_to_the_same_model(months, in_tmp, stop):
    write_lesson(in_tmp / "pictures", {ODD_NAME: (2, 15)})
    shutil.copytree(months[0].folder, in_tmp / "copied")
    (in_tmp / "quick.yaml").write_text(yaml.safe_dump(QUICK | {"execution": {"save_every_seconds": 0}}))
    arguments = ["learn", "pictures", "--from", "copied", "--out", "m", "--configfile", "quick.yaml"]
    command = [sys.executable, "-c", "from diffreplay.cli import main; main()", *arguments]
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            wait_for(
                lambda: any(describe_checkpoint(each, KIND)["done"] > 2 for each in in_tmp.rglob("*.resume")), process
            )
        finally:
            os.killpg(process.pid, stop)
    assert not (in_tmp / "m").exists() and (stop == signal.SIGKILL or not list(in_tmp.rglob("train.parquet")))
    assert "Resuming after step" in subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True).stderr
    assert (in_tmp / "m/model.safetensors").read_bytes() == (months[1].folder / "model.safetensors").read_bytes()
    assert not (in_tmp / "m.unfinished").exists()


def test_lessons_end_with_the_weights_of_one_study(in_tmp):
    """The files are named so that a lesson's own shuffle gives the study's order."""
    (in_tmp / "study").mkdir()
    project = Project(in_tmp / "study", strategies=["faithful_replay"], data={"tasks": [[0, 1], [2]]}, **QUICK)
    model = project.result("faithful_replay/seed0/task2/model.safetensors")
    project.run(str(model.relative_to(project.folder)), replay={"generated_per_class": 200})
    for number in (1, 2):
        images = read_images(project.result(f"shared/data/task{number}/train.parquet"))
        for label, name in images.names.items():
            (folder := in_tmp / f"pictures{number}" / name).mkdir(parents=True)
            for place, pixels in zip(
                np.random.default_rng(0).permutation(300), images.pixels[images.labels == label], strict=True
            ):
                Image.fromarray(pixels[0]).save(folder / f"{place}.png")
        api.learn(f"pictures{number}", f"m{number}", start="m1" if number > 1 else None, config=QUICK)
    assert (in_tmp / "m2/model.safetensors").read_bytes() == model.read_bytes()


def newer(path):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 99}))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("model.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-9] + bytes(9)), "has changed"),
        ("moments.safetensors", lambda path: path.unlink(), "moments.safetensors is missing"),
        ("lesson.json", lambda path: path.write_text("{"), "is damaged: cannot read"),
        ("lesson.json", lambda path: path.unlink(), "is damaged: cannot read"),
        ("lesson.json", newer, "format version 99; upgrade"),
    ],
)
def test_a_damaged_or_newer_start_is_refused(months, command, in_tmp, file, change, message):
    change(shutil.copytree(months[0].folder, in_tmp / "start") / file)
    with pytest.raises(SystemExit, match=message):
        command("learn", "new", "--from", "start", "--out", "m")
    assert not list(in_tmp.glob("m*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("new --out quick.yaml", "exists already"),
        ("new/seven --out new", "exists already"),
        ("new --out new/m", "lies within new"),
        ("new/seven --out m", "has no subfolders"),
        ("gone --out m", "gone is not a folder"),
        ("new --out m --from gone", "does not exist"),
        ("new --out m --minutes 0", "above 0"),
        ("new --out m --strategy joint", "needs every earlier picture"),
        ("new --out m --strategy finetun", "Did you mean 'finetune'"),
        ("few --out m --configfile quick.yaml", "has 4 of the 5 pictures"),
    ],
)
def test_bad_arguments_get_a_message_and_leave_nothing(command, in_tmp, arguments, message):
    write_lesson(in_tmp / "few", {"four": (4, 4)})
    with pytest.raises(SystemExit, match=message):
        command("learn", *arguments.split())
    assert sorted(path.name for path in in_tmp.iterdir()) == ["few", "new", "quick.yaml"]


def test_a_model_folder_serves_wherever_a_checkpoint_does(months, command, in_tmp):
    command("sample", months[2].folder, "--out", "grid.png", "--per-class", "2")
    command("export", months[2].folder, "exported")
    assert Image.open("grid.png").size == (58, 88) and (in_tmp / "exported/model_index.json").exists()
