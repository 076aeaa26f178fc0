"""Lessons on photographs, two classes at a time, scored by DINOv2 at full size against held-out photographs.

python -m benchmarks.photographs FOLDER --out latents: FOLDER has train/ and test/, with a subfolder for
each class. It writes the models, their scores, and the samples after the first lesson and the last. It can be resumed.
"""

import argparse
import json
import logging
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps

from diffreplay import api
from diffreplay.data.grids import contact_sheet
from diffreplay.data.image_files import read_images, write_images
from diffreplay.data.image_set import ImageSet, from_picture, to_picture
from diffreplay.evaluation import metrics
from diffreplay.evaluation.features import ImageFeatures
from diffreplay.evaluation.judge import Judge, PretrainedJudge, fit_head
from diffreplay.models.pixels import to_floats
from diffreplay.report.provenance import git_commit
from diffreplay.storage.model_folder import FEATURES

# These count the pictures of one class.
TAUGHT = 200
FITTED = 100
HELD_OUT = 80
SAMPLES = 24
SHOWN = 10
FULL_AREA = 96 * 128
# Real pictures are scored too, as the floor, and have this in place of a lesson's number.
FLOOR = 0

Row = dict[str, object]


class EncodingClock(logging.Handler):
    """A handler that adds up the time from each of a lesson's lines on encoding to its next line."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = 0.0
        self._encoding_since: float | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if self._encoding_since is not None:
            self.seconds += record.created - self._encoding_since
        self._encoding_since = record.created if record.getMessage().startswith("Encoding") else None


def give_lesson(
    number: int, classes: Sequence[Path], out: Path, steps: int | None, size: str | None
) -> dict[str, float]:
    """Teach these classes to the model of the lesson before, and return the seconds that it took."""
    pictures = out / "pictures"
    for source in classes:
        target = pictures / source.name
        target.mkdir(parents=True, exist_ok=True)
        for file in sorted(source.iterdir())[:TAUGHT]:
            shutil.copyfile(file, target / file.name)
    start = out / f"model{number - 1}" if number > 1 else None

    config = {"train": {"steps": steps}} if steps else {}
    encoding = EncodingClock()
    logging.getLogger("diffreplay").addHandler(encoding)
    started = time.monotonic()
    api.learn(pictures, out / f"model{number}", start=start, size=size, config=config, threads=1)
    seconds = time.monotonic() - started
    shutil.rmtree(pictures)
    return {"seconds": seconds - encoding.seconds, "encoding_seconds": encoding.seconds}


def teach(classes: Sequence[Path], out: Path, steps: int | None, size: str | None) -> Iterator[Row]:
    """Give the lessons that are not finished yet, and yield every lesson's times and its own scores."""
    for number in range(1, len(classes) // 2 + 1):
        times_file = out / f"times{number}.json"
        if not times_file.exists():
            pair = classes[2 * number - 2 : 2 * number]
            times_file.write_text(json.dumps(give_lesson(number, pair, out, steps, size)))
        for metric, seconds in json.loads(times_file.read_bytes()).items():
            yield {"lesson": number, "metric": metric, "value": seconds}
        for name, facts in api.Lesson(out / f"model{number}").classes.items():
            for metric in ("near_copies", "drift"):
                yield {"lesson": number, "class": name, "metric": metric, "value": facts[metric]}


def samples_of(model: Path) -> ImageSet:
    """Draw samples, or read those of an earlier run, and resize them to the area of the photographs."""
    file = model.with_suffix(".parquet")
    if not file.exists():
        write_images(file, api.load(model, precision="auto").sample(SAMPLES, seed=1))
    samples = read_images(file)
    shape = samples.shape
    width = round(shape.width * FULL_AREA**0.5 / shape.side)
    height = round(shape.height * FULL_AREA**0.5 / shape.side)
    pictures = [to_picture(pixels).resize((width, height), Image.Resampling.BICUBIC) for pixels in samples.pixels]
    return ImageSet(np.stack([from_picture(picture) for picture in pictures]), samples.labels, samples.names)


def read_photographs(files_by_label: Mapping[int, Sequence[Path]], like: ImageSet) -> ImageSet:
    """Read pictures at the size, and with the class names, of some samples."""
    size = (like.shape.width, like.shape.height)
    pixels = []
    labels = []
    for label, files in files_by_label.items():
        for file in files:
            picture = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
            pixels.append(from_picture(ImageOps.fit(picture, size, Image.Resampling.LANCZOS)))
            labels.append(label)
    return ImageSet(np.stack(pixels), np.array(labels), like.names)


def real_images(folder: Path, like: ImageSet) -> tuple[ImageSet, ImageSet]:
    """Return the photographs that the judge is fitted on, and those that no lesson has seen."""
    to_fit = {}
    held_out = {}
    for label, name in like.names.items():
        train = sorted((folder / "train" / name).iterdir())
        test = sorted((folder / "test" / name).iterdir())
        to_fit[label] = train[:FITTED]
        untaught = test + train[TAUGHT:]
        held_out[label] = untaught[:HELD_OUT]
    return read_photographs(to_fit, like), read_photographs(held_out, like)


@torch.no_grad()
def seen_by(judge: Judge, images: ImageSet) -> ImageFeatures:
    features = judge.features(to_floats(torch.from_numpy(images.pixels)))
    columns = {"fd": features, "judge": judge.head(features).argmax(1), "label": torch.from_numpy(images.labels)}
    return ImageFeatures(images.pixels, images.labels, images.names, columns)


def scores_by_class(lesson: int, samples: ImageFeatures, real: ImageFeatures) -> Iterator[Row]:
    """Yield the scores of each class, and then those of all classes together."""
    groups: dict[str | None, list[int]] = {name: [label] for label, name in samples.names.items()}
    groups[None] = list(samples.names)
    for name, labels in groups.items():
        group = samples.of_classes(labels)
        reference = real.of_classes(labels)
        # The floor's pictures are among those that the judge was fitted on.
        classified = reference if lesson == FLOOR else group
        values = {
            "kd": metrics.kd(group, reference),
            "recall": metrics.recall(group, reference),
            "accuracy": metrics.accuracy(classified, reference, "judge"),
        }
        for metric, value in values.items():
            yield {"lesson": lesson, "class": name, "metric": metric, "value": value}


def downstream_accuracy(weights: Path, samples: ImageSet, real: ImageFeatures) -> float:
    """Fit a classifier on samples, and return its mean accuracy over the classes of the real pictures."""
    classifier = fit_head(PretrainedJudge(weights, len(samples.names)), samples)
    is_right = classifier.head(real["fd"]).argmax(1) == real["label"]
    return pd.Series(is_right.numpy()).groupby(real.labels).mean().mean()


def scores(folder: Path, out: Path, last: int) -> Iterator[Row]:
    """Score the floor, the first lesson and the last, and save a sheet of each one's pictures."""
    samples = {lesson: samples_of(out / f"model{lesson}") for lesson in (1, last)}
    names = samples[last].names
    weights = out / f"model{last}" / FEATURES
    fitted, held_out = real_images(folder, like=samples[last])
    judge = fit_head(PretrainedJudge(weights, len(names)), fitted)
    real = seen_by(judge, held_out)
    floor = fitted.first(dict.fromkeys(names, SAMPLES))
    for lesson, images in {FLOOR: floor, **samples}.items():
        shown = images.first(dict.fromkeys(images.names, SHOWN))
        contact_sheet(shown).save(out / f"samples{lesson}.png")
        yield from scores_by_class(lesson, seen_by(judge, images), real)
        if len(images.names) == len(names):
            accuracy = downstream_accuracy(weights, images, real)
            yield {"lesson": lesson, "metric": "downstream_accuracy", "value": accuracy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, help="of each lesson; default: the recipe's")
    parser.add_argument("--lessons", type=int, default=5)
    parser.add_argument("--size", help="as for diffreplay learn; 32 gives the recipe photos")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("diffreplay").setLevel(logging.INFO)
    torch.set_num_threads(1)
    classes = sorted((arguments.folder / "train").iterdir())[: 2 * arguments.lessons]
    last = len(classes) // 2
    rows = list(teach(classes, arguments.out, arguments.steps, arguments.size))
    rows += scores(arguments.folder, arguments.out, last)
    table = pd.DataFrame(rows)[["lesson", "class", "metric", "value"]].round(4).assign(commit=git_commit())
    table.to_csv(arguments.out / f"scores{last}.csv", index=False)


if __name__ == "__main__":
    main()
