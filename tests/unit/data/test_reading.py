"""One picture is read, or refused, as the check of a whole data set would."""

import os

import numpy as np
import pytest
from PIL import Image
from reading import survey

from diffreplay.config.data import ImageShape, Limits, Source
from diffreplay.core.errors import DiffreplayError
from diffreplay.data.reading import UnreadablePicture, read_picture
from diffreplay.data.sources.base import Entry

GREYS = np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8)
WHITE_ICON = np.dstack([np.full((32, 32, 3), 255, np.uint8), GREYS[0]])


def read(path, limits=None, **settings):
    entry = Entry(path.name, "", "test", path)
    return read_picture(entry, ImageShape(channels=1, size=32), Source(**settings), limits or Limits())[0]


def saved(path, values):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(values).save(path)
    return path


def test_twelve_bits_are_refused_until_the_white_level_is_given(tmp_path):
    path = saved(tmp_path / "scan.png", np.rint(GREYS[0] / 255 * 4095).astype(np.uint16))
    with pytest.raises(UnreadablePicture, match=r"scan\.png: .* use only 12.*data\.white_level.*such as 4095"):
        read(path)
    np.testing.assert_array_equal(read(path, white_level=4095), GREYS[0])


def test_all_sixteen_bits_need_no_setting(tmp_path):
    path = saved(tmp_path / "scan.png", GREYS[0].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read(path), GREYS[0])


def test_a_dark_file_among_bright_ones_is_kept_and_counted(tmp_path):
    for number, grey in enumerate(GREYS):
        saved(tmp_path / f"ash/{number}.png", grey.astype(np.uint16) * 257)
    saved(tmp_path / "ash/night.png", GREYS[0].astype(np.uint16) * 16)
    (warning,) = survey(tmp_path).warnings
    assert warning.startswith("Far darker") and "night.png" in warning


@pytest.mark.parametrize("limit", ["max_pixels", "max_file_bytes"])
def test_a_picture_past_a_limit_is_refused(tmp_path, limit):
    with pytest.raises(UnreadablePicture, match=rf"large\.png: .*data\.limits\.{limit}"):
        read(saved(tmp_path / "large.png", GREYS[0]), Limits(**{limit: 100}))


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda path: path.write_text("words"), "damaged"),
        (os.mkfifo, "no regular file"),
        (lambda path: path.mkdir(), "no regular file"),
        (lambda path: path.symlink_to("nowhere"), "does not exist"),
        (lambda path: path.symlink_to(path), "symbolic links"),
    ],
)
def test_what_is_no_picture_is_refused_without_waiting(tmp_path, make, fault):
    make(tmp_path / "odd.png")
    with pytest.raises(UnreadablePicture, match=rf"odd\.png: .*{fault}"):
        read(tmp_path / "odd.png")


def test_one_white_icon_among_other_pictures_is_not_read_as_blank(tmp_path):
    for number, grey in enumerate(GREYS):
        saved(tmp_path / f"ash/{number}.png", grey)
    icon = saved(tmp_path / "ash/icon.png", WHITE_ICON)
    with pytest.raises(DiffreplayError, match=r"icon\.png: .*data\.background"):
        survey(tmp_path)
    with pytest.raises(UnreadablePicture, match=r"icon\.png: .*data\.background"):
        read(icon)
    np.testing.assert_array_equal(read(icon, background="black"), GREYS[0])


def test_a_blank_page_is_read_even_if_padded(tmp_path):
    path = saved(tmp_path / "blank.png", np.full((10, 32), 255, np.uint8))
    assert (read(path, fit="pad") == 255).all()
