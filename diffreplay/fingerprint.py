"""Digests of code and files, which tell when a stage must run again. Snakemake sees neither kind of change."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from diffreplay.errors import DiffreplayError
from diffreplay.files import writing

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; a checkout has it alongside.
WORKFLOW_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

# These start, time and record the work, and cannot change a result.
_INERT = [PACKAGE / name for name in ("pipeline", "errors.py", "files.py", "fingerprint.py", "progress.py")]
# Every stage imports these, and uses little of them. Here a job depends on just the definitions that it reaches.
_BY_DEFINITION = [PACKAGE / "config", PACKAGE / "stages"]

Part = tuple[Path, str | None]
"""A file, and a name in it if it counts by definition."""


def stage_script(stage: str) -> Path:
    return WORKFLOW_ROOT / "pipeline_steps" / f"{stage}.py"


@cache
def code_digest(*entry_points: Path) -> str:
    """A digest of these files and all that they import from diffreplay or from their own folder.

    Comments, docstrings, formatting and the files' location do not count.
    """
    digests: dict[Part, str] = {}
    pending: list[Part] = [(path.resolve(), None) for path in entry_points]
    while pending:
        part = path, name = pending.pop()
        if part not in digests and not any(map(path.is_relative_to, _INERT)):
            digests[part], reached = _definition(path, name) if name else _module(path)
            pending += reached
    return digest(sorted(filter(None, digests.values())))


def file_syntax(path: Path) -> str:
    """A digest of one Python file, without what it imports."""
    return digest([ast.unparse(_parsed.__wrapped__(path))])


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _parsed(path: Path) -> ast.Module:
    try:
        tree = ast.parse(path.read_bytes(), filename=path)
    except (OSError, SyntaxError, ValueError) as error:
        raise DiffreplayError(f"Cannot read the Python file {path}: {error}") from None
    for node in list(_statements(tree)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [each for each in node.body if not _is_text(each)] or [ast.Pass()]
    return tree


@cache
def _module(path: Path) -> tuple[str, list[Part]]:
    imports = [node for node in _statements(_parsed(path)) if isinstance(node, ast.Import | ast.ImportFrom)]
    parts = [part for node in imports for alias in node.names for part in _imported(node, alias, path)]
    return digest([ast.unparse(_parsed(path))]), parts


@cache
def _definition(path: Path, name: str) -> tuple[str, list[Part]]:
    for node in _parsed(path).body:
        match node:
            case ast.Import() | ast.ImportFrom():
                for alias in (alias for alias in node.names if (alias.asname or alias.name) == name):
                    return "", _imported(node, alias, path)
            case ast.ClassDef() if node.name == name:
                return _with_names_used([*node.bases, *_behaviour(node)], path)
            case ast.FunctionDef() if node.name == name:
                return _with_names_used([node], path)
            case ast.Assign() | ast.AnnAssign() if name in _names(node, ast.Store):
                return _with_names_used([node], path)
    return "", []


def _behaviour(settings: ast.ClassDef) -> Iterator[ast.AST]:
    """Settings reach a stage as values, which are compared themselves. What makes or checks them is left out."""
    for node in settings.body:
        match node:
            case ast.AnnAssign(target=ast.Name(id=name)) if not name.startswith("_"):
                yield from (each for each in ast.walk(node.annotation) if isinstance(each, ast.Name))
            case ast.FunctionDef() if not re.search(
                "validator|classmethod", str([*map(ast.unparse, node.decorator_list)])
            ):
                yield node


def _with_names_used(nodes: list[ast.AST], path: Path) -> tuple[str, list[Part]]:
    code = [ast.unparse(node) for node in nodes if not isinstance(node, ast.Name)]
    return digest(code) if code else "", [(path, name) for node in nodes for name in _names(node, ast.Load)]


def _names(node: ast.AST, context: type) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Unlike ast.walk, this spares the expressions, which are most of a tree."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, field, ()):
            yield from _statements(inner)


def _is_text(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias, importer: Path) -> list[Part]:
    """The files of diffreplay, or of the importer's own folder or package, that this import runs."""
    is_from, level = isinstance(node, ast.ImportFrom), getattr(node, "level", 0)
    names = [*filter(None, (getattr(node, "module", None) or "").split(".")), *alias.name.split(".")]
    if names[0] == PACKAGE.name and not level:
        roots = [PACKAGE.parent]
    elif importer.is_relative_to(PACKAGE):
        return []
    else:
        # A package's own name is looked up above it; its neighbours there, other libraries, are not followed.
        above = [folder.parent for folder in importer.parents if folder.name == names[0] and not level]
        roots = [importer.parents[max(level - 1, 0)], *above[:1]]
    stems = [root.joinpath(*names[:depth]) for root in roots for depth in range(1, len(names) + 1)]
    files = [
        file for stem in stems for file in (stem.parent / f"{stem.name}.py", stem / "__init__.py") if file.is_file()
    ]
    if files and any(map(files[-1].is_relative_to, _BY_DEFINITION)):
        is_whole_module = not is_from or files[-1].stem == alias.name
        defined = set().union(*map(_defined, _parsed(files[-1]).body)) if is_whole_module else {alias.name}
        return [(files[-1], name) for name in defined]
    return [(file, None) for file in files]


def _defined(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, ast.ClassDef | ast.FunctionDef) else _names(node, ast.Store)


def files_digest(files: list[tuple[str, Path]], cache: Path, max_file_bytes: int | None) -> str:
    """Depends on the files' bytes, order and roles, so copying or renaming them reruns nothing.

    The bytes are read again only when a name, size or time has changed.
    """
    stamps = [_stamp(path) for _, path in files]
    remembered = cache / digest([files, stamps, max_file_bytes])
    if remembered.is_file() and (known := remembered.read_text()):
        return known
    # check_data refuses a file that is too large or unreadable, and should get to say so quickly.
    contents = [
        file_digest(path) if stamp and stamp[0] <= (max_file_bytes or stamp[0]) else stamp
        for (_, path), stamp in zip(files, stamps, strict=True)
    ]
    result = digest([[role for role, _ in files], contents])
    with writing(cache):
        cache.mkdir(parents=True, exist_ok=True)
        remembered.write_text(result)
    return result


def _stamp(path: Path) -> tuple[int, int, int] | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
