"""Digests of code and files, which tell when a stage must run again. Snakemake sees neither kind of change."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from diffreplay.errors import DiffreplayError

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; a checkout has it alongside.
WORKFLOW_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

# These cannot change a result. Settings reach a stage as values, which are compared by themselves.
_INERT = [PACKAGE / name for name in ("config", "runtime", "errors.py", "files.py", "fingerprint.py")]
_NOT_INERT = PACKAGE / "runtime" / "hardware.py"


def stage_script(stage: str) -> Path:
    return WORKFLOW_ROOT / "pipeline_steps" / f"{stage}.py"


@cache
def code_digest(*entry_points: Path) -> str:
    """A digest of these files and all that they import from diffreplay or from their own folder.

    Comments, docstrings, formatting and the files' location do not count.
    """
    digests: dict[Path, str] = {}
    pending = [path.resolve() for path in entry_points]
    while pending:
        path = pending.pop()
        if path not in digests and (path == _NOT_INERT or not any(map(path.is_relative_to, _INERT))):
            digests[path], imported = _read_module(path)
            pending += imported
    return digest(sorted(digests.values()))


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _read_module(path: Path) -> tuple[str, list[Path]]:
    try:
        tree = ast.parse(path.read_bytes(), filename=path)
    except (OSError, SyntaxError, ValueError) as error:
        raise DiffreplayError(f"Cannot read the Python file {path}: {error}") from None
    imported: list[Path] = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                imported += _find([alias.name for alias in node.names], path.parent)
            case ast.ImportFrom():
                names = [node.module or "", *(f"{node.module or ''}.{alias.name}" for alias in node.names)]
                imported += _find(names, path.parents[max(node.level - 1, 0)])
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() if ast.get_docstring(node) is not None:
                del node.body[0]
    return digest([ast.unparse(tree)]), imported


def _find(modules: list[str], folder: Path) -> list[Path]:
    candidates: list[Path] = []
    for module in modules:
        parts = module.strip(".").split(".")
        if parts[0] == PACKAGE.name:
            candidates.append(PACKAGE.parent.joinpath(*parts).with_suffix(".py"))
        elif not folder.is_relative_to(PACKAGE):
            candidates += [folder.joinpath(*parts[:-1], f"{parts[-1]}.py"), folder.joinpath(*parts, "__init__.py")]
    return [path for path in candidates if path.is_file()]
