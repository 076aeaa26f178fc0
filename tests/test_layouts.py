"""Data sets as they are published. Picture n is a fern if n is even, and the last 10 of 40 are for testing."""

import io
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from reading import as_set, prepare, survey

from diffreplay import cli
from diffreplay.errors import DiffreplayError

PICTURES = np.random.default_rng(0).integers(256, size=(60, 32, 32), dtype=np.uint8)
NAMES = ("fern", "mossé")
TRAIN, TEST = range(30), range(30, 40)
SPLITS = {"train": TRAIN, "test": TEST}


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def lay_out(root, pattern, splits=SPLITS, pixels=lambda n: PICTURES[n]):
    for split, numbers in splits.items():
        for n in numbers:
            save(root / pattern.format(split=split, name=NAMES[n % 2], n=n), pixels(n))
    return root


def shard(path, numbers, cell=lambda n, png: {"bytes": png, "path": f"{n}.png"}):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = []
    for n in numbers:
        Image.fromarray(PICTURES[n]).save(file := io.BytesIO(), "PNG")
        cells.append(cell(n, file.getvalue()))
    pq.write_table(pa.table({"image": cells, "label": [NAMES[n % 2] for n in numbers]}), path)


def assert_as_published(*source, train=TRAIN, **settings):
    splits = prepare(*source, channels=1, **settings)
    for label, name in enumerate(NAMES):
        own = {split: as_set(images.pixels[images.labels == label]) for split, images in splits.items()}
        assert splits["train"].names[label] == name and own["test"] == as_set(PICTURES[TEST][label::2])
        assert own["train"] | own["validation"] == as_set(PICTURES[[n for n in train if n % 2 == label]])


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}/{n}.png",
        "archive/data/{split}/{name}/{n}.png",
        "seg_{split}/{name}/{n}.png",
        "seg_{split}/seg_{split}/{name}/{n}.png",
        "{split}ing set/{name}/images/{n}.png",
        "{split}set/{name}/{n}.png",
        "Plant_{split}Data/{name}/{n}.png",
        "{name}/{split}/{n}.png",
    ],
)
def test_folders_of_splits(tmp_path, pattern):
    assert_as_published(lay_out(tmp_path, pattern))
    assert survey(tmp_path).warnings == []


@pytest.mark.parametrize("pattern", ["{split}/{name}/{n}.png", "{name}/{split}/{n}.png", "a/b/{name}/{n}{split}.png"])
def test_subfolders_that_may_be_the_classes_or_masks_are_pointed_out(tmp_path, pattern):
    lay_out(tmp_path, pattern, {"images": range(30), "masks": range(30, 60)})
    assert "is taken for one class, with its subfolders" in survey(tmp_path).warnings[0]


def test_a_tables_split_is_followed_and_a_missing_value_is_no_class(tmp_path):
    lay_out(tmp_path, "{n}.png", {"": range(43)})
    rows = [f"{n},{NAMES[n % 2]},{split}" for split in SPLITS for n in SPLITS[split]]
    rows += ["40,#N/A,train", "41,fern,extra", "42,ivy,test"]
    (table := tmp_path / "labels.csv").write_text("\n".join(["id,plant,split", *rows]), encoding="utf-8")
    assert_as_published(tmp_path, labels=str(table))
    assert [text[:18] for text in survey(tmp_path, labels=str(table)).warnings] == ["Left out 1 picture"] * 3


def test_classes_that_only_sound_like_splits(tmp_path):
    lay_out(tmp_path, "{split}/{n}.png", {"toy train": range(20), "test tube": range(20, 40), "bus": range(40, 60)})
    assert [row["name"] for row in survey(tmp_path).rows] == ["bus", "test tube", "toy train"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_an_image_folder_with_metadata(tmp_path, suffix):
    for split, numbers in SPLITS.items():
        lay_out(tmp_path, "{split}/{n}.png", {split: numbers})
        rows = pd.DataFrame([{"file_name": f"{n}.png", "text": "a, b", "label": NAMES[n % 2]} for n in numbers])
        text = rows.to_csv(index=False) if suffix == "csv" else rows.to_json(orient="records", lines=True)
        (tmp_path / split / f"metadata.{suffix}").write_text(text, encoding="utf-8")
    assert_as_published(tmp_path)


def test_metadata_of_captions_alone_leaves_the_classes_to_the_folders(tmp_path):
    lay_out(tmp_path, "{split}/{name}/{n}.png")
    (tmp_path / "train/metadata.jsonl").write_text(json.dumps({"file_name": "fern/0.png", "text": "a fern"}))
    assert_as_published(tmp_path)


@pytest.mark.parametrize(
    ("head", "row", "encoding"),
    [
        ("id,plant\n", "{n},{name}\n", "utf-8"),
        ("", "{n},{name}\n", "utf-8"),
        ("plant;file\r\n", "{name};{n:03}.PNG\r\n", "cp1252"),
        ("sep=,\nMy plants,,\n,,\nID, Label ,note\n", '{n}, {name} ,"a; b"\n,,\n', "utf-8-sig"),
        ("image\tlabel\r\n", "{split}\\{n:03}.png\t{name}\r\n", "utf-16"),
    ],
)
def test_a_label_table_as_spreadsheets_save_it(tmp_path, head, row, encoding):
    lay_out(tmp_path, "{split}/{n:03}.png")
    rows = [row.format(n=n, name=NAMES[n % 2], split=split) for split in SPLITS for n in SPLITS[split]]
    (table := tmp_path / "labels.csv").write_bytes((head + "".join(rows)).encode(encoding))
    assert_as_published(tmp_path, labels=str(table))
    assert survey(tmp_path, labels=str(table)).warnings == []
    with pytest.raises(DiffreplayError, match=r"set data\.labels .* such as .*labels\.csv"):
        survey(tmp_path)


def test_a_workbook_whose_rows_and_pictures_do_not_all_match(tmp_path):
    lay_out(tmp_path, "{split}/{n}.png", SPLITS | {"test": range(30, 42)})
    table = pd.DataFrame({"id": [*range(40), 99], "plant": [*NAMES * 20, "fern"]})
    table.to_excel(path := tmp_path / "labels.xlsx", index=False)
    assert_as_published(tmp_path, labels=str(path))
    unlabelled, unmatched = survey(tmp_path, labels=str(path)).warnings
    assert "2 pictures, such as" in unlabelled and "1 name, '99'" in unmatched


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\n1,x,y\n", "has no column 'label'"),
        ("id,a\n1,x\n1,y\n", "two classes, 'x' and 'y'"),
        ("id,a\n0,x\n", "'0' may be .*test.* or .*train"),
        ("id,a\nq,x\n", "no column of .* names the pictures"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    lay_out(tmp_path, "{split}/{n}.png", {"train": [0, 1], "test": [0]})
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(DiffreplayError, match=message):
        survey(tmp_path, labels=str(tmp_path / "labels.csv"))


@pytest.mark.parametrize("place", ["val/{n}.png", "val/images/{n}.png", "pred/fern/{n}.png", "{n}.png"])
def test_pictures_of_no_known_class_or_split_are_counted(tmp_path, place):
    lay_out(lay_out(tmp_path, "{split}/{name}/{n}.png"), place, {"": range(40, 47)})
    assert_as_published(tmp_path)
    (warning,) = survey(tmp_path).warnings
    assert warning.startswith("Left out 7 pictures, such as")


def test_a_video_beside_the_pictures_is_counted(tmp_path):
    (lay_out(tmp_path, "{split}/{name}/{n}.png") / "train/fern/IMG_1.MOV").write_bytes(b"moov")
    assert survey(tmp_path).warnings == [f"Left out 1 video, {tmp_path}/train/fern/IMG_1.MOV: not pictures."]


def test_a_test_picture_is_never_also_learned(tmp_path):
    lay_out(tmp_path, "{split}/{name}/{n}.png", pixels=lambda n: PICTURES[n + 30 if n < 4 else n])
    assert_as_published(tmp_path, train=range(4, 30))
    assert survey(tmp_path).warnings[0].startswith(f"Left out 4 images, such as {tmp_path}/train/fern/0.png: copies")


def test_copies_change_no_split(tmp_path):
    once = prepare(lay_out(tmp_path, "{name}/{n}.png"))
    for split, images in prepare(lay_out(tmp_path, "{name}/{n} (1).bmp")).items():
        np.testing.assert_array_equal(images.pixels, once[split].pixels)


def test_twelve_bits_in_files_of_sixteen(tmp_path):
    lay_out(tmp_path, "{split}/{name}/{n}.tif", pixels=lambda n: np.rint(PICTURES[n] / 255 * 4095).astype(np.uint16))
    assert "brightest pixel of all is 16" in (warning := survey(tmp_path).warnings[0]) and "data.white_level" in warning
    assert_as_published(tmp_path, white_level=4095)


def test_white_shapes_on_transparency(tmp_path):
    lay_out(
        tmp_path,
        "{split}/{name}/{n}.png",
        pixels=lambda n: np.dstack([np.full((32, 32, 3), 255, np.uint8), PICTURES[n]]),
    )
    with pytest.raises(DiffreplayError, match=r"one plain colour.*data\.background"):
        survey(tmp_path)
    assert_as_published(tmp_path, background="black")


def test_parquet_splits_by_their_names(tmp_path):
    for split, numbers in {"train": range(20), "dev": range(20, 30), "eval": TEST, "extra": range(40, 50)}.items():
        shard(tmp_path / f"{split}-00000-of-00001.parquet", numbers)
    assert_as_published(tmp_path, "parquet")
    assert as_set(prepare(tmp_path, "parquet", channels=1)["validation"].pixels) == as_set(PICTURES[20:30])
    assert "extra-00000" in survey(tmp_path, "parquet").warnings[0]
    (tmp_path / "train-00000-of-00001.parquet").rename(shard_of_two := tmp_path / "train-00000-of-00002.parquet")
    assert "Only 1 of the 2 files of 'train'" in survey(tmp_path, "parquet").warnings[0]
    shard_of_two.unlink()
    with pytest.raises(DiffreplayError, match="has 'train' in its name"):
        survey(tmp_path, "parquet")


@pytest.mark.parametrize("cell", [lambda n, _: {"bytes": None, "path": f"/elsewhere/{n}.png"}, lambda n, _: f"{n}.png"])
def test_parquet_of_paths(tmp_path, cell):
    for split, numbers in SPLITS.items():
        shard(lay_out(tmp_path, "{n}.png") / f"{split}.parquet", numbers, cell)
    assert_as_published(tmp_path, "parquet")


def test_a_hub_id_with_two_configurations_is_downloaded_once(in_tmp, monkeypatch):
    shard(in_tmp / "hub/small/train-00000-of-00001.parquet", range(30, 60))
    for split, numbers in SPLITS.items():
        shard(in_tmp / f"hub/large/{split}-00000-of-00001.parquet", numbers)
    asked = []

    def snapshot_download(name, repo_type, local_dir, **_):
        asked.append((name, repo_type))
        shutil.copytree(in_tmp / "hub", local_dir)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    for _ in range(2):
        assert_as_published("someone/plants", "hub", configuration="large")
    assert asked == [("someone/plants", "dataset")]
    with pytest.raises(DiffreplayError, match=r"data\.configuration: .* one of: large, small"):
        survey("someone/plants", "hub")


def test_medmnist(tmp_path):
    arrays = {}
    for prefix, numbers in {"train": range(20), "val": range(20, 30), "test": TEST}.items():
        arrays |= {f"{prefix}_images": PICTURES[numbers], f"{prefix}_labels": np.uint8(numbers)[:, None] % 2}
    np.savez_compressed(path := tmp_path / "plantmnist.npz", **arrays)
    test = prepare(path, "npz", channels=1)["test"]
    assert as_set(test.pixels[test.labels == 1]) == as_set(PICTURES[31:40:2])
    for change, message in [
        (np.array([{}] * 20), "allow_pickle=False"),
        (np.zeros((20, 14), int), "one label for each"),
    ]:
        np.savez(path, **arrays | {"train_labels": change})
        with pytest.raises(DiffreplayError, match=message):
            survey(path, "npz")


def test_check_prints_what_was_understood_and_draws_it(in_tmp, monkeypatch, capsys):
    lay_out(lay_out(in_tmp / "plants", "{split}/{name}/{n}.png"), "val/{n}.png", {"": range(40, 43)})
    monkeypatch.setattr(sys, "argv", ["diffreplay", "check", "plants"])
    cli.main()
    head, fern, _, warning, _ = capsys.readouterr().out.splitlines()
    assert dict(zip(head.split(), fern.split(), strict=True)) == {
        "task": "1",
        "train": "12",
        "validation": "3",
        "test": "5",
        "class": "fern",
    }
    assert warning.startswith("Warning: Left out 3 pictures")
    sheet = np.asarray(Image.open("check.png").convert("L"))
    assert sheet[:64:2, 160:224:2].tobytes() in as_set(PICTURES[::2]) and sheet[:64, :160].min() < 100
