"""A model folder's classifier, loaded once and asked often."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from diffreplay.classify.calibration import temperature_of
from diffreplay.classify.discriminant import Discriminant
from diffreplay.classify.inputs import Picture, as_pictures, entry_of
from diffreplay.classify.prefetching import in_batches_as_ready
from diffreplay.classify.summaries import Array, Summaries, Summary
from diffreplay.classify.viewing import View
from diffreplay.config.base import validate
from diffreplay.config.compute import Compute
from diffreplay.config.data import Source
from diffreplay.core.errors import DiffreplayError, printable, warn
from diffreplay.data.image_set import Pixels
from diffreplay.data.reading import UnreadablePicture, is_plain
from diffreplay.evaluation.fixed_features import FixedFeatures
from diffreplay.models.hardware import select_hardware, without_tf32
from diffreplay.storage.lesson_scores import taught_classes
from diffreplay.storage.model_folder import FEATURES, SUMMARIES, YARDSTICK, require_manifest
from diffreplay.storage.start import Start
from diffreplay.storage.yardstick import load_yardstick

PICTURES_AT_ONCE = 32
# The settings of TF32 belong to the whole process.
_GPU_LOCK = threading.Lock()


class Answer(NamedTuple):
    """What a classifier says of one picture. One that cannot be read has only its `problem`."""

    chances: dict[str, float]
    """Each class's chance, from the likeliest down."""
    familiar: bool | None = None
    problem: str | None = None


class Classifier:
    """Recognises the classes of a model folder. Several threads may ask one at once.

    A picture is a path, a file's bytes, an open file, a Pillow image, or an array of bytes as [height, width] or
    [height, width, RGB]. `device` is as under `compute` in the config.
    """

    def __init__(self, folder: str | Path, *, device: str = "auto") -> None:
        folder = Path(folder).expanduser()
        source = Source(**require_manifest(folder).config.get("data", {}))
        hardware = select_hardware(validate(Compute, {"device": device, "precision": "fp32"}))
        self._is_on_a_cpu = hardware.device.type == "cpu"
        self.features = FixedFeatures(folder / FEATURES, hardware.device)

        summaries = Summaries.load(folder / SUMMARIES) if (folder / SUMMARIES).exists() else Summaries()
        lacking = [name for name in taught_classes(folder) if name not in summaries.names]
        if lacking:
            summaries = _from_yardstick(folder, lacking)
            self.view = View(Start(folder).shape, step=1, is_whole=False, source=source)
        else:
            self.features = self.features.for_classifying()
            self.view = View.of(self.features, summaries, source)
        self.discriminant = Discriminant(summaries.by_lesson)
        self.temperature = temperature_of(summaries.by_lesson)

    @property
    def classes(self) -> list[str]:
        return list(self.discriminant.names)

    def probabilities(self, pictures: Picture | Iterable[Picture]) -> pd.DataFrame:
        """Give a row for each picture and a column for each class. A picture that cannot be read is an error."""
        rows = []
        for answer in self.answers(pictures):
            if answer.problem:
                raise UnreadablePicture(answer.problem)
            rows.append([answer.chances[name] for name in self.discriminant.names])
        return pd.DataFrame(rows, columns=self.classes, dtype=float)

    def answers(self, pictures: Picture | Iterable[Picture]) -> Iterator[Answer]:
        """Yield each picture's answer in turn, as soon as it is known. The next pictures are read meanwhile."""
        read = map(self._read, enumerate(as_pictures(pictures), 1))
        for batch in in_batches_as_ready(read, PICTURES_AT_ONCE):
            answers = {row: Answer({}, problem=item) for row, item in enumerate(batch) if isinstance(item, str)}
            by_shape = defaultdict[tuple[int, ...], dict[int, Pixels]](dict)
            for row, item in enumerate(batch):
                if not isinstance(item, str):
                    by_shape[item.shape][row] = item
            for alike in by_shape.values():
                answers |= zip(alike, self._answers_for(np.stack(list(alike.values()))), strict=True)
            yield from (answers[row] for row in range(len(batch)))

    def _read(self, numbered: tuple[int, Picture]) -> Pixels | str:
        """Return a picture's pixels, or what is wrong with it."""
        try:
            return self.view.read(entry_of(*numbered))
        except UnreadablePicture as error:
            return str(error)

    def _answers_for(self, pixels: Pixels) -> list[Answer]:
        with self._exactly():
            features = self.features(pixels).numpy()
        names = self.discriminant.names
        answers = []
        # No lesson's pictures are blank, whatever the features make of one.
        are_familiar = self.discriminant.is_familiar(features) & ~np.array([is_plain(picture) for picture in pixels])
        for chances, familiar in zip(self._chances(features), are_familiar, strict=True):
            likeliest_first = np.argsort(-chances, kind="stable")
            answers.append(Answer({names[place]: float(chances[place]) for place in likeliest_first}, bool(familiar)))
        return answers

    def _chances(self, features: Array) -> Array:
        return softmax(self.discriminant.logits(features) / self.temperature, axis=1)

    @contextmanager
    def _exactly(self) -> Iterator[None]:
        if self._is_on_a_cpu:
            yield
        else:
            with _GPU_LOCK, without_tf32():
                yield


def _from_yardstick(folder: Path, lacking: list[str]) -> Summaries:
    """Make coarse summaries, for a folder with classes of which no lesson has kept any."""
    start = Start(folder)
    named = printable(", ".join(lacking))
    if start.autoencoder:
        raise DiffreplayError(f"No lesson has brought pictures of {named}, so they cannot be recognised. Teach them.")
    warn(
        f"These answers are coarser than a new model's, and call every picture familiar. Of {named}, the folder has "
        f"only a mean and variances, from {start.shape.in_words} pixels. Teach those classes again to mend that."
    )
    summaries = []
    for record in load_yardstick(folder / YARDSTICK).values():
        mean, variance = record.real or record.then
        summary = Summary(
            name=record.name,
            pictures=max(record.pictures, 1),
            least_cosine=-1,
            mean=mean.numpy(),
            axes=np.empty((0, len(mean))),
            rest=variance.numpy(),
        )
        summaries.append(summary)
    return Summaries(tuple(summaries))
