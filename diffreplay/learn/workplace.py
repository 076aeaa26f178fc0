"""The folder in which a model is made. It keeps training through a stop, and never a picture."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from diffreplay.errors import DiffreplayError
from diffreplay.files import locked, write_text, writing
from diffreplay.lesson_folder import MANIFEST

UNFINISHED = ".unfinished"
_PLAN, _LOCK = "plan.json", "lesson.lock"

logger = logging.getLogger(__name__)


class Workplace:
    """Beside `out`; or within it if that exists, since it may be a mount point and the only place that lasts."""

    def __init__(self, out: Path) -> None:
        self.out, beside = out, out.resolve().with_name(out.resolve().name + UNFINISHED)
        self.folder = out.resolve() / UNFINISHED if out.is_dir() and not beside.exists() else beside
        self.work, self.model = self.folder / "work", self.folder / "model"

    @property
    def is_finished(self) -> bool:
        return (self.out / MANIFEST).is_file()

    @property
    def has_training(self) -> bool:
        return any(self.folder.rglob("*.resume")) or any(self.folder.rglob("*history.parquet"))

    def check(self, *read: Path) -> None:
        out = self.out
        # A kill while the files were being moved leaves some of them there.
        is_taken = out.is_dir() and any(out.iterdir()) and not (self._is_ours and not self.is_finished)
        if out.is_symlink() or out.is_file() or is_taken or (out.exists() and out.samefile(Path.cwd())):
            raise DiffreplayError(f"{out} exists already, and a model is never overwritten. Name a new folder.")
        for each in (each for each in read if out.resolve().is_relative_to(each.resolve())):
            raise DiffreplayError(f"{out} lies within {each}, which is only read. Name a folder beside it.")
        if self.folder.exists() and any(self.folder.iterdir()) and not self._is_ours:
            raise DiffreplayError(f"{self.folder} is needed to work in, but holds something else. Move it away.")

    def tidy(self) -> None:
        """Removes what a killed lesson left, but for training that can go on."""
        if self._is_ours:
            with self.held():
                pass

    @contextmanager
    def held(self) -> Iterator[None]:
        busy = f"Another process is working on {self.out}. Wait for it, or name another folder."
        with writing(self.out), locked(self.folder / _LOCK, busy):
            # It marks the folder as a lesson's. The lock's own file may go with the lock.
            (self.folder / _PLAN).touch()
            try:
                yield
            finally:
                for pictures in ("prepare_data", "encode_images", "shared/data"):
                    shutil.rmtree(self.work / pictures, ignore_errors=True)
                if self.is_finished or not self.has_training:
                    shutil.rmtree(self.folder)

    @contextmanager
    def nameless(self, path: Path) -> Iterator[None]:
        """Makes `path` a link to a file without a name, which ends with this process however that dies.

        Only Linux lets other processes open such a file. Elsewhere it stays an ordinary one, which `held` removes.
        """
        shutil.rmtree(path.parent, ignore_errors=True)
        path.parent.mkdir(parents=True)
        with tempfile.TemporaryFile() as file:
            if (handle := Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")).exists():
                path.symlink_to(handle)
            yield

    def saved_steps(self, facts: Mapping[str, Any], force: bool) -> int | None:
        """Those of the lesson that is saved here, if it is the same one. Another's training is kept unless `force`."""
        saved = json.loads((self.folder / _PLAN).read_bytes() or "{}")
        then = saved.get("facts", {"the release of diffreplay": None})
        if not (changed := [key for key in {**facts, **then} if facts.get(key) != then.get(key)]):
            logger.info("Going on with the unfinished lesson in %s", self.folder)
            return int(saved["steps"])
        if self.has_training and not force:
            named = [f"{key} (it was {then[key]})" if "." in key and key in then else key for key in changed]
            raise DiffreplayError(
                f"{self.folder} holds the training of a lesson that differs from this one in "
                f"{', '.join(named[:8]) if 'facts' in saved else 'the release of diffreplay'}. Give the command as it "
                "was to go on with that, or --force to delete it and start afresh."
            )
        shutil.rmtree(self.work, ignore_errors=True)
        return None

    def save_plan(self, facts: Mapping[str, Any], steps: int) -> None:
        write_text(self.folder / _PLAN, json.dumps({"facts": facts, "steps": steps}))

    def deliver(self) -> None:
        if not self.out.exists():
            self.model.rename(self.out)
            return
        # The manifest comes last, and without it the folder counts as no model.
        for file in sorted(self.model.iterdir(), key=lambda file: file.name == MANIFEST):
            shutil.move(file, self.out / file.name)

    @property
    def _is_ours(self) -> bool:
        return (self.folder / _PLAN).exists() or (self.folder / _LOCK).exists()
