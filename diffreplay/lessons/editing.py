"""What `rename` and `forget` share: writing a model folder again, with other names or with fewer classes."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from diffreplay.classify.calibration import recalibrated
from diffreplay.classify.summaries import Summaries
from diffreplay.config.catalogue import state_files
from diffreplay.config.methods import STORED
from diffreplay.core.errors import DiffreplayError, suggest
from diffreplay.core.files import link_or_copy
from diffreplay.core.fingerprint import digest
from diffreplay.data.image_files import drawn_from, read_images, write_images
from diffreplay.lessons.jobs import MODEL
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.workplace import Workplace
from diffreplay.storage import checkpoints
from diffreplay.storage.header import is_model_file
from diffreplay.storage.lesson_scores import with_names
from diffreplay.storage.model_folder import SCORES, SUMMARIES, YARDSTICK, Manifest, require_manifest
from diffreplay.storage.tables import read_table, write_table

FORGOTTEN = "a forgotten class"


class Edit:
    """One edit of the model folder `source`, which is not changed. `request` says which edit it is."""

    def __init__(self, source: str | Path, out: str | Path, request: Sequence[object]) -> None:
        self.source = Path(source).expanduser()
        manifest = require_manifest(self.source)
        self.manifest = manifest.model_copy(update={"request": digest([*request, manifest.sha256])})
        self.classes = list(Lesson(self.source).classes)
        self._workplace = Workplace(Path(out).expanduser())
        self._workplace.tidy()
        self.is_done = self._workplace.has_finished(self.manifest.request)
        if not self.is_done:
            self._workplace.check(self.source)
        if self._workplace.has_training:
            raise DiffreplayError(
                f"{self._workplace.folder} holds the training of a lesson. Name another folder than {out}."
            )

    @property
    def draws(self) -> bool:
        return self.manifest.recipe != "classifier"

    @property
    def files_of_networks(self) -> list[str]:
        return [name for name in self.manifest.sha256 if is_model_file(name)]

    @property
    def result(self) -> Lesson:
        return Lesson(self._workplace.out.resolve())

    @contextmanager
    def new_folder(self, names: Mapping[str, str], without: Sequence[str] = ()) -> Iterator[Path]:
        """Yield a copy that has only the classes in `names`, each under its new name, and then deliver it.

        The model's own file and those in `without` are the caller's to write. Nothing of a class that goes is copied
        even for a moment, since a kill would leave it there.
        """
        rewriters = {
            SCORES: _rewrite_scores,
            SUMMARIES: _rewrite_summaries,
            YARDSTICK: _rewrite_yardstick,
            state_files()[STORED].name: _rewrite_stored_images,
        }
        with self._workplace.held_for_a_new_model():
            folder = self._workplace.new_model_folder()
            for listed in self.manifest.sha256:
                name = Path(listed).name
                if name in rewriters:
                    rewriters[name](self.source / name, folder / name, names)
                elif name not in (MODEL, *without):
                    link_or_copy(self.source / name, folder / name)
            yield folder
            self._workplace.deliver()

    def manifest_with(self, names: Mapping[str, str]) -> Manifest:
        """Give the manifest with each class's new name in its warnings, less those only about forgotten classes."""
        mention = _mention_of(self.classes)
        warnings = []
        for text in self.manifest.warnings:
            # The new folder's page says anew what is still true of its experts.
            if text.startswith("expert-"):
                continue
            mentioned = mention.findall(text)
            is_settled_by_a_merge = "hardly distinct" in text and len({names.get(name) for name in mentioned}) == 1
            is_of_the_forgotten = bool(mentioned) and not any(name in names for name in mentioned)
            if not (is_settled_by_a_merge or is_of_the_forgotten):
                warnings.append(mention.sub(lambda found: names.get(found[0], FORGOTTEN), text))
        folders = {"name": self._workplace.out.resolve().name, "made_from": self.source.resolve().name}
        return self.manifest.model_copy(update={"warnings": tuple(warnings), **folders})


def known_among(classes: Collection[str], names: Iterable[str]) -> list[str]:
    """Give these names as a model of these classes spells them. One that it lacks is refused."""
    wanted = list(dict.fromkeys(unicodedata.normalize("NFC", str(name)) for name in names))
    if not wanted:
        raise DiffreplayError(f"Name at least one class. The model has: {', '.join(classes)}")
    for name in wanted:
        if name not in classes:
            raise DiffreplayError(f"The model has no class '{name}'. {suggest(name, classes)}")
    return wanted


def _mention_of(classes: Iterable[str]) -> re.Pattern[str]:
    """Match a class's name in a warning: in quotes, or in a list such as 'Of hat, shoes, only a mean is kept'."""
    name = "|".join(re.escape(known) for known in sorted(classes, key=len, reverse=True))
    quoted = rf"(?<=')(?:{name})(?=')"
    listed = rf"(?:(?<=\b[Oo]f )|(?<=\bout )|(?<=, ))(?:{name})(?=[,.:](?:\s|$))"
    return re.compile(f"{quoted}|{listed}")


def _rewrite_scores(source: Path, target: Path, names: Mapping[str, str]) -> None:
    write_table(target, with_names(read_table(source), names))


def _rewrite_summaries(source: Path, target: Path, names: Mapping[str, str]) -> None:
    summaries = Summaries.load(source).renamed(names)
    if len(set(names.values())) < len(names):
        summaries = recalibrated(summaries)
    summaries.save(target)


def _rewrite_yardstick(source: Path, target: Path, names: Mapping[str, str]) -> None:
    arrays, description = checkpoints.load_checkpoint(source, checkpoints.YARDSTICK, "numpy")
    classes = [facts | {"name": names[facts["name"]]} for facts in description["classes"] if facts["name"] in names]
    labels = {str(facts["label"]) for facts in classes}
    kept = {key: array for key, array in arrays.items() if key.rpartition(".")[2] in labels}
    checkpoints.save_checkpoint(target, checkpoints.YARDSTICK, kept, {"classes": classes})


def _rewrite_stored_images(source: Path, target: Path, names: Mapping[str, str]) -> None:
    stored = read_images(source)
    by_label = {label: names[name] for label, name in stored.names.items() if name in names}
    kept = stored.take(np.flatnonzero(np.isin(stored.labels, list(by_label))))
    if len(kept):
        write_images(target, replace(kept, names=by_label), drawn_from(source) * len(kept) // len(stored))
