"""What every stage script shares: its settings, its log, its record of time and memory, and plain errors."""

import argparse
import json
import logging
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import yaml
from filelock import FileLock

from diffreplay.config.base import Settings
from diffreplay.config.loading import validate
from diffreplay.config.running import Execution
from diffreplay.errors import DiffreplayError
from diffreplay.files import write_text
from diffreplay.fingerprint import code_digest, digest, file_digest
from diffreplay.runtime.progress import Progress, duration
from diffreplay.runtime.provenance import library_versions

if TYPE_CHECKING:
    from diffreplay.runtime.hardware import Hardware
    from diffreplay.runtime.loop import Loop

S = TypeVar("S", bound=Settings)

logger = logging.getLogger("diffreplay")


class Stage(Generic[S]):
    """Declare the files with `input` and `output`, then do the work inside `with stage.running()`."""

    def __init__(self, script: str, description: str | None, settings: type[S]) -> None:
        self._script, self._settings_type = Path(script), settings
        self._inputs: list[str] = []
        self._outputs: list[str] = []
        self._loop: Loop | None = None
        self._hardware: dict[str, str | int] = {}
        self._cleanup = ExitStack()
        self._parser = argparse.ArgumentParser(
            prog=self._script.name, description=description, epilog=f"Default settings: {settings().model_dump_json()}"
        )
        common = self._parser.add_argument_group("every stage")
        common.add_argument("--settings", default="{}", help="JSON or YAML text: what differs from the defaults below")
        common.add_argument("--execution", default="{}", help="JSON or YAML text: the config's execution section")
        common.add_argument("--name", default=self._script.stem, help="what messages call this job")
        common.add_argument("--log", type=Path, help="default: beside the first output, ending in .log")
        common.add_argument("--record", type=Path, help="time, peak memory and versions; default: the log's .json twin")
        common.add_argument("--tensorboard", type=Path, default="tensorboard", help="folder for event files, if on")

    def input(self, flag: str, help: str, nargs: str | None = None) -> None:
        default: Any = [] if nargs == "*" else None
        required = nargs in (None, "+")
        action = self._parser.add_argument(flag, type=Path, nargs=nargs, default=default, required=required, help=help)
        self._inputs.append(action.dest)

    def output(self, flag: str, help: str) -> None:
        self._outputs.append(self._parser.add_argument(flag, type=Path, required=True, help=f"output: {help}").dest)

    @contextmanager
    def running(self) -> Iterator[tuple[argparse.Namespace, S]]:
        started = time.monotonic()
        files = self._files = self._parser.parse_args()
        first_output: Path = getattr(files, self._outputs[0])
        log: Path = files.log or first_output.with_suffix(".log")
        with _plain_errors(), self._cleanup:
            _start_logging(files.name, log)
            self._settings = validate(self._settings_type, _parse(files.settings))
            self._execution = validate(Execution, _parse(files.execution))
            Progress.every_seconds = self._execution.progress_every_seconds
            logger.debug("Settings: %s", self._settings.model_dump_json())
            # A job that outlived a killed workflow must end before its successor writes the same files.
            self._cleanup.enter_context(FileLock(log.with_suffix(".lock")))
            yield files, self._settings
            self._write_record(files.record or log.with_suffix(".json"), time.monotonic() - started)
            if self._loop and self._loop.state_file:
                self._loop.state_file.unlink(missing_ok=True)

    def on(self, hardware: "Hardware") -> "Hardware":
        """Note the hardware in the record."""
        self._hardware = hardware.describe()
        return hardware

    def loop(self, *more_code: Path) -> "Loop":
        """A loop whose state lies beside the first output, valid for this very work on this kind of hardware."""
        from diffreplay.runtime.loop import Loop

        inputs = [[file_digest(path) for path in _listed(getattr(self._files, name))] for name in self._inputs]
        code = code_digest(self._script, *more_code)
        arithmetic = {name: value for name, value in self._hardware.items() if name != "device_name"}
        self._loop = Loop(
            state_file=getattr(self._files, self._outputs[0]).with_suffix(".resume"),
            key=digest([self._settings.model_dump_json(), inputs, code, arithmetic]),
            save_every_seconds=self._execution.save_every_seconds,
            on_step=self._tensorboard() if self._execution.tensorboard else None,
        )
        return self._loop

    def _tensorboard(self) -> Callable[[int, dict[str, float]], None]:
        from torch.utils.tensorboard import SummaryWriter

        writer = self._cleanup.enter_context(SummaryWriter(self._files.tensorboard / self._files.name, flush_secs=10))

        def write(step: int, figures: dict[str, float]) -> None:
            for name, value in figures.items():
                writer.add_scalar(f"{self._script.stem}/{name}", value, step)

        return write

    def _write_record(self, path: Path, seconds: float) -> None:
        peak_mb = peak_memory_mb()
        record = {
            "stage": self._script.stem,
            "job": self._files.name,
            "seconds": seconds + (self._loop.earlier_seconds if self._loop else 0),
            "peak_memory_mb": peak_mb,
            "resumed_at": self._loop.resumed_at if self._loop else 0,
            **self._hardware,
            "code": code_digest(self._script),
            "versions": library_versions(),
            "inputs": {name: [str(path) for path in _listed(getattr(self._files, name))] for name in self._inputs},
            "outputs": {name: str(getattr(self._files, name)) for name in self._outputs},
            "settings": self._settings.model_dump(mode="json"),
        }
        write_text(path, json.dumps(record, indent=2))
        logger.info("Done in %s, with at most %.0f MB", duration(seconds), peak_mb)


def peak_memory_mb() -> float:
    # Linux counts kibibytes, macOS bytes.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _parse(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise DiffreplayError(f"The settings are neither JSON nor YAML: {error}") from None


def _listed(paths: Path | list[Path] | None) -> list[Path]:
    return [paths] if isinstance(paths, Path) else paths or []


def _start_logging(name: str, log: Path) -> None:
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO)
    terminal.setFormatter(logging.Formatter("[%(job)s] %(message)s", defaults={"job": name}))
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    logger.addHandler(terminal)
    log.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(log, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.addHandler(file)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (DiffreplayError, OSError) as error:
        logger.error("Error: %s", error)
        raise SystemExit(1) from None
    except Exception:
        logger.exception("Unexpected error")
        raise SystemExit(1) from None
