"""Calling a function from a user's own file, and holding it to its contract."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from diffreplay.errors import DiffreplayError, suggest


class CheckedFunction:
    """A function that must return finite numbers of a given shape. Any failure is reported under its name."""

    def __init__(self, title: str, file: Path, name: str) -> None:
        self.title, self._folder = title, file.resolve().parent
        spec = importlib.util.spec_from_file_location(f"diffreplay_user_{file.stem}", file)
        if spec is None or spec.loader is None or not file.is_file():
            raise DiffreplayError(f"{title}: {file} is not a Python file.")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        # As when the file is run as a script, it can import its neighbours.
        sys.path.append(str(self._folder))
        with self._blamed():
            spec.loader.exec_module(module)
        functions = {key: value for key, value in vars(module).items() if callable(value)}
        if name not in functions:
            raise DiffreplayError(f"{title}: {file} has no function '{name}'. {suggest(name, functions)}")
        self._function = functions[name]

    def __call__(self, shape: tuple[int, ...], *arguments: Any, **options: Any) -> Tensor:
        with self._blamed():
            returned = self._function(*arguments, **options)
        try:
            values = torch.as_tensor(returned).float()
        except (TypeError, ValueError, RuntimeError):
            raise DiffreplayError(f"{self.title} returned {type(returned).__name__}, not a tensor.") from None
        if values.shape != shape:
            raise DiffreplayError(f"{self.title} returned shape {list(values.shape)}; it must be {list(shape)}.")
        if not values.isfinite().all():
            raise DiffreplayError(f"{self.title} returned NaN or infinity.")
        return values

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).resolve().parent == self._folder]
            where = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
            raise DiffreplayError(f"{self.title} raised {type(error).__name__}{where}: {error}") from error
