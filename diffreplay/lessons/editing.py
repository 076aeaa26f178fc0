"""What `rename` and `forget` share: writing a model folder again, with other names or with fewer classes."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from diffreplay.classify.summaries import Summaries
from diffreplay.config.catalogue import state_files
from diffreplay.config.methods import STORED
from diffreplay.core.errors import DiffreplayError, suggest
from diffreplay.core.fingerprint import digest
from diffreplay.data.image_files import drawn_from, read_images, write_images
from diffreplay.lessons.jobs import MODEL
from diffreplay.lessons.lesson import Lesson
from diffreplay.lessons.workplace import Workplace
from diffreplay.storage.model_folder import SCORES, SUMMARIES, YARDSTICK, Manifest, require_manifest
from diffreplay.storage.standalone import is_model_file, link_or_copy
from diffreplay.storage.tables import read_table, write_table
from diffreplay.storage.yardstick import load_yardstick, save_yardstick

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
    def result(self) -> Lesson:
        return Lesson(self._workplace.out.resolve())

    def known(self, names: Iterable[str]) -> list[str]:
        """Give these names as the model spells them. One that it lacks is refused."""
        wanted = list(dict.fromkeys(unicodedata.normalize("NFC", str(name)) for name in names))
        if not wanted:
            raise DiffreplayError(f"Name at least one class. The model has: {', '.join(self.classes)}")
        for name in wanted:
            if name not in self.classes:
                raise DiffreplayError(f"The model has no class '{name}'. {suggest(name, self.classes)}")
        return wanted

    @contextmanager
    def new_folder(self, names: Mapping[str, str], without: Sequence[str] = ()) -> Iterator[Path]:
        """Yield a copy that has only the classes in `names`, each under its new name, and then deliver it.

        The generator and the files in `without` are the caller's to write. Nothing of a class that goes is copied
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
                elif name not in (MODEL, *without) and not is_model_file(name):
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
            if not mentioned or any(name in names for name in mentioned):
                warnings.append(mention.sub(lambda found: names.get(found[0], FORGOTTEN), text))
        return self.manifest.model_copy(update={"warnings": tuple(warnings)})


def _mention_of(classes: Iterable[str]) -> re.Pattern[str]:
    """Match a class's name in a warning: in quotes, or in a list such as 'Of hat, shoes, only a mean is kept'."""
    name = "|".join(re.escape(known) for known in sorted(classes, key=len, reverse=True))
    quoted = rf"(?<=')(?:{name})(?=')"
    listed = rf"(?:(?<=\b[Oo]f )|(?<=\bout )|(?<=, ))(?:{name})(?=[,.:](?:\s|$))"
    return re.compile(f"{quoted}|{listed}")


def _rewrite_scores(source: Path, target: Path, names: Mapping[str, str]) -> None:
    scores = read_table(source)
    rows = [row | {"class": names[row["class"]]} for row in scores.to_pylist() if row["class"] in names]
    write_table(target, pa.Table.from_pylist(rows, scores.schema))


def _rewrite_summaries(source: Path, target: Path, names: Mapping[str, str]) -> None:
    Summaries.load(source).renamed(names).save(target)


def _rewrite_yardstick(source: Path, target: Path, names: Mapping[str, str]) -> None:
    records = {label: record for label, record in load_yardstick(source).items() if record.name in names}
    save_yardstick(target, {label: replace(record, name=names[record.name]) for label, record in records.items()})


def _rewrite_stored_images(source: Path, target: Path, names: Mapping[str, str]) -> None:
    stored = read_images(source)
    by_label = {label: names[name] for label, name in stored.names.items() if name in names}
    kept = stored.take(np.flatnonzero(np.isin(stored.labels, list(by_label))))
    if len(kept):
        write_images(target, replace(kept, names=by_label), drawn_from(source) * len(kept) // len(stored))
