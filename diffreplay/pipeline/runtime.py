"""What every stage script shares: its settings, its log, its record of time and memory, and plain errors."""

import argparse
import json
import logging
import platform
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import yaml
from filelock import FileLock, Timeout

from diffreplay.config.base import validate
from diffreplay.config.running import Execution
from diffreplay.errors import WARNINGS, DiffreplayError
from diffreplay.files import write_text
from diffreplay.fingerprint import digest, file_digest, stage_script
from diffreplay.pipeline.plan.job import flag, stage_code
from diffreplay.progress import Progress, duration
from diffreplay.records import changed_files, digests_of, files_of, read_record
from diffreplay.stages import Stage, TorchStage

if TYPE_CHECKING:
    from diffreplay.hardware import Hardware
    from diffreplay.training.resume import Resumable

S = TypeVar("S", bound=Stage)
_LIBRARIES = (
    "diffreplay",
    "torch",
    "torchvision",
    "diffusers",
    "peft",
    "torchmetrics",
    "numpy",
    "pillow",
    "pyarrow",
    "snakemake",
)

logger = logging.getLogger("diffreplay")


class Runtime(Generic[S]):
    """A stage's script does its work inside `with stage.running()`."""

    def __init__(self, declaration: type[S], description: str | None) -> None:
        self._declaration, self._script = declaration, stage_script(declaration.rule)
        self._resumable: Resumable | None = None
        self._hardware: dict[str, str | int] = {}
        self._caveats = _Caveats()
        self._cleanup, self._digest = ExitStack(), cache(file_digest)
        defaults = f"Default settings: {declaration().model_dump_json()}"
        self._parser = _Parser(self._script.name, description=description, epilog=defaults, fromfile_prefix_chars="@")
        for name, (text, count) in declaration.inputs.items():
            self._parser.add_argument(flag(name), type=Path, nargs=count, required=count != "?", help=text)
        for name, (_, text, required) in declaration.outputs.items():
            self._parser.add_argument(flag(name), type=Path, required=required, help=f"output: {text}")
        common = self._parser.add_argument_group("every stage")
        common.add_argument("--settings", default="{}", help="JSON or YAML text: what differs from the defaults below")
        common.add_argument("--execution", default="{}", help="JSON or YAML text: the config's execution section")
        common.add_argument("--name", default=declaration.rule, help="what messages call this job")
        common.add_argument("--log", type=Path, help="default: beside the first output, ending in .log")
        common.add_argument("--record", type=Path, help="time, peak memory and versions; default: the log's .json twin")
        common.add_argument("--data-digest", help="of what it reads unnamed; with this, finished work is not redone")
        common.add_argument("--tensorboard", type=Path, default="tensorboard", help="folder for event files, if on")

    @contextmanager
    def running(self) -> Iterator[tuple[argparse.Namespace, S]]:
        files = self._files = self._parser.parse_args()
        first_output = self._first_output = getattr(files, next(iter(self._declaration.outputs)))
        for name, output in self._declaration.outputs.items():
            setattr(files, name, getattr(files, name) or first_output.with_suffix(output.file))
        log = self._log = files.log or first_output.with_suffix(".log")
        with _plain_errors(), self._cleanup:
            _start_logging(files.name, log)
            logging.getLogger(WARNINGS).addFilter(self._caveats)
            self._settings = validate(self._declaration, _parse(files.settings))
            self._execution = validate(Execution, _parse(files.execution))
            self._code = stage_code(self._settings, [name for name, paths in self._inputs().items() if paths])
            Progress.every_seconds = self._execution.progress_every_seconds
            logger.debug("Settings: %s", self._settings.model_dump_json())
            self._wait_for_turn(log.with_suffix(".lock"))
            record, started = files.record or log.with_suffix(".json"), time.monotonic()
            if files.data_digest is not None and self._is_done(record):
                logger.info("Kept as it is: it was made from the same settings, code and files")
                raise SystemExit(0)
            yield files, self._settings
            self._write_record(record, time.monotonic() - started)
            if self._resumable and self._resumable.state_file:
                self._resumable.state_file.unlink(missing_ok=True)

    def hardware(self) -> "Hardware":
        from diffreplay.hardware import claim_process

        assert isinstance(self._settings, TorchStage)
        hardware = claim_process(self._settings.compute)
        self._hardware = hardware.describe()
        return hardware

    def resumable(self) -> "Resumable":
        """Its state lies beside the first output, and is valid for this very work on this kind of hardware."""
        from diffreplay.pipeline.previews import Previews
        from diffreplay.training.resume import Resumable

        on_step, on_preview = self._tensorboard() if self._execution.tensorboard else (None, None)
        inputs = [[*map(self._digest, paths)] for paths in self._inputs().values()]
        arithmetic = {name: value for name, value in self._hardware.items() if name != "device_name"}
        self._resumable = Resumable(
            state_file=self._first_output.with_suffix(".resume"),
            key=digest([self._settings.model_dump_json(), inputs, self._code, arithmetic]),
            save_every_seconds=self._execution.save_every_seconds,
            on_step=on_step,
            preview=Previews(self._log.with_suffix(".png"), self._execution.preview_every_seconds, on_preview),
        )
        return self._resumable

    def _inputs(self) -> dict[str, list[Path]]:
        return {name: _listed(getattr(self._files, name)) for name in self._declaration.inputs}

    def _outputs(self) -> dict[str, Path]:
        return {name: getattr(self._files, name) for name in self._declaration.outputs}

    def _fingerprint(self) -> dict[str, str]:
        return {"settings": digest([self._files.settings]), "code": self._code, "data": self._files.data_digest}

    def _wait_for_turn(self, path: Path) -> None:
        """A job that outlived a killed workflow must end before its successor writes the same files."""
        lock = FileLock(path)
        try:
            self._cleanup.enter_context(lock.acquire(blocking=False))
        except Timeout:
            logger.warning("Waiting for the process of an earlier run that is still at this job. Its work will be kept")
            self._cleanup.enter_context(lock)

    def _is_done(self, path: Path) -> bool:
        with suppress(DiffreplayError):
            record, files = read_record(path), files_of(self._inputs(), self._outputs())
            return record.get("fingerprint") == self._fingerprint() and not changed_files(record, files, file_digest)
        return False

    def _tensorboard(self) -> tuple[Callable[[int, dict[str, float]], None], Callable[[int, Any], None]]:
        from torch.utils.tensorboard import SummaryWriter

        writer = self._cleanup.enter_context(SummaryWriter(self._files.tensorboard / self._files.name, flush_secs=10))

        def write(step: int, metrics: dict[str, float]) -> None:
            for name, value in metrics.items():
                writer.add_scalar(f"{self._script.stem}/{name}", value, step)

        return write, lambda step, grid: writer.add_image(f"{self._script.stem}/samples", grid, step)

    def _write_record(self, path: Path, seconds: float) -> None:
        peak_mb = peak_memory_mb()
        record = {
            "stage": self._script.stem,
            "job": self._files.name,
            "seconds": seconds + (self._resumable.earlier_seconds if self._resumable else 0),
            "peak_memory_mb": peak_mb,
            "resumed_at": self._resumable.resumed_at if self._resumable else 0,
            **self._hardware,
            "code": self._code,
            "warnings": self._caveats.said,
            "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
            "inputs": {name: [*map(str, paths)] for name, paths in self._inputs().items()},
            "outputs": {name: str(path) for name, path in self._outputs().items()},
            "digests": digests_of(files_of(self._inputs(), self._outputs()).items(), self._digest),
            "fingerprint": self._fingerprint(),
            "settings": self._settings.model_dump(mode="json"),
        }
        write_text(path, json.dumps(record, indent=2))
        logger.info("Done in %s, with at most %.0f MB", duration(seconds), peak_mb)


class _Parser(argparse.ArgumentParser):
    def convert_arg_line_to_args(self, arg_line: str) -> list[str]:
        """`@FILE` stands for more arguments than a command may have: one on each line, as JSON."""
        return [json.loads(arg_line)]


class _Caveats(logging.Filter):
    """Collects them for the record, and lets each through once."""

    def __init__(self) -> None:
        super().__init__()
        self.said: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if is_new := (text := vars(record)["caveat"]) not in self.said:
            self.said.append(text)
        return is_new


def peak_memory_mb() -> float:
    # Linux counts kibibytes, macOS bytes.
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _parse(text: str) -> Any:
    # YAML would read JSON's 1e-7 as text.
    with suppress(ValueError):
        return json.loads(text)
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
    except Exception as error:
        # torch has no class of its own for this on a CPU.
        if isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", str(error)):
            logger.error("Error: there is too little memory. Lower a batch size, model.widths or data.image_size.")
        else:
            logger.exception("Unexpected error")
        raise SystemExit(1) from None
