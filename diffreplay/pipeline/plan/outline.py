"""What the source of a method or a reward says of it. A plan runs no user's code, so this is all that it knows."""

import ast
import difflib
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from diffreplay import PACKAGE
from diffreplay.config.base import PluginSpec
from diffreplay.core.errors import DiffreplayError, suggest
from diffreplay.core.fingerprint import files_run_by, parsed
from diffreplay.core.plugins import source_file, split_reference

TRAINING_HOOKS = {"replay", "begin_task", "set_batch", "set_targets", "loss", "before_update", "after_update"}
_PLANNED_HOOKS = TRAINING_HOOKS | {"end_task", "state_dict", "make_replay"}
_SWITCHES = ("acts_in_first_task", "uses_sampler", "uses_reward_model")

Members = dict[str, Any]
"""The names that a class defines or inherits. A constant has its value, and anything else has None."""


class Outline(NamedTuple):
    """A method's hooks, and the switches that `Method` explains."""

    hooks: set[str]
    """The hooks that it may have, which are all of them if it comes from code that cannot be followed."""
    acts_in_first_task: bool = True
    uses_sampler: bool = False
    uses_reward_model: bool = False


def outline(reference: str) -> Outline:
    """Read the outline of the method that 'file.py:Class' or 'package.module:Class' names."""
    path = source_file(reference).resolve()
    _, class_name = split_reference(reference)
    _require_name("method", reference)
    members = _members_of(class_name, path)
    _check_switches(reference, members)
    switches = {name: members[name] for name in _SWITCHES if name in members}
    return Outline(_PLANNED_HOOKS & members.keys(), **switches)


def ignores_its_context(reward: str) -> bool:
    """Say whether a reward is a plain function that never mentions its third argument, the context."""
    function = _plain_function(reward)
    if function is None:
        return False
    arguments = [*function.args.posonlyargs, *function.args.args]
    return len(arguments) >= 3 and arguments[2].arg not in _names_in(function)


def check_spelling(role: str, code: PluginSpec) -> None:
    """Refuse a name that its file lacks, and a setting that a plain function does not take."""
    _require_name(role, code.use)
    function = _plain_function(code.use)
    if function is None or function.args.kwarg:
        return
    keywords = [argument.arg for argument in (*function.args.args, *function.args.kwonlyargs)]
    for key in code.options:
        if key not in keywords:
            raise DiffreplayError(f"The {role} '{code.use}' has no setting '{key}'. {suggest(key, keywords)}")


def _plain_function(reference: str) -> ast.FunctionDef | None:
    """Find the function that a reference names, if it runs just as it is written."""
    _, name = split_reference(reference)
    module = parsed(source_file(reference))
    definitions = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == name]
    # Code that mentions the function may wrap or replace it.
    if len(definitions) != 1 or name in _names_in(module):
        return None
    (function,) = definitions
    return None if function.decorator_list else function


def _names_in(code: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}


def _require_name(role: str, reference: str) -> None:
    path = source_file(reference).resolve()
    _, name = split_reference(reference)
    tree = parsed(path)
    # A name can be bound in many ways, so only a file that nowhere mentions it is refused.
    if not re.search(rf"\b{name}\b|import \*", ast.unparse(tree)):
        defined = [node.name for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
        raise DiffreplayError(f"The {role} '{reference}': {path.name} has no '{name}'. {suggest(name, defined)}")


def _check_switches(reference: str, members: Members) -> None:
    for name in _SWITCHES:
        if name in members and not isinstance(members[name], bool):
            raise DiffreplayError(f"The method '{reference}': {name} is read from its source, so write True or False.")
    for name, value in members.items():
        if name in _SWITCHES or not isinstance(value, bool):
            continue
        similar = difflib.get_close_matches(name, _SWITCHES, n=1, cutoff=0.7)
        if similar:
            raise DiffreplayError(
                f"The method '{reference}' sets {name}, which nothing reads. Did you mean '{similar[0]}'?"
            )


def _members_of(class_name: str, path: Path, before_line: float = math.inf) -> Members:
    """Find the members of the class that has this name at that line of the file, following its imports."""
    if class_name == "Method" and path.is_relative_to(PACKAGE):
        return {}
    earlier_statements = [node for node in parsed(path).body if node.lineno < before_line]
    for node in reversed(earlier_statements):
        if isinstance(node, ast.ClassDef) and node.name == class_name:
            return _inherited_members(node, path) | _defined_members(node)
        if isinstance(node, ast.ImportFrom):
            members = _imported_members(class_name, node, path)
            if members is not None:
                return members
    # The class comes from a library, or is made while the file runs.
    return dict.fromkeys(_PLANNED_HOOKS)


def _inherited_members(definition: ast.ClassDef, path: Path) -> Members:
    members: Members = {}
    for base in reversed(definition.bases):
        base_name = ast.unparse(base)
        if not base_name.endswith("api.Method"):
            members |= _members_of(base_name, path, before_line=definition.lineno)
    return members


def _defined_members(definition: ast.ClassDef) -> Members:
    members: Members = {}
    for statement in definition.body:
        match statement:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                members[name] = None
            case ast.Assign(targets=targets, value=value):
                members |= {ast.unparse(target): _constant(value) for target in targets}
            case ast.AnnAssign(target=target, value=value):
                members[ast.unparse(target)] = _constant(value)
    return members


def _constant(value: ast.expr | None) -> object:
    return value.value if isinstance(value, ast.Constant) else None


def _imported_members(class_name: str, statement: ast.ImportFrom, path: Path) -> Members | None:
    """Find the members of the class, if this statement imports it from a file that can be read."""
    if class_name == "Method" and ast.unparse(statement) == "from diffreplay.api import *":
        return {}
    for alias in statement.names:
        if (alias.asname or alias.name) == class_name:
            files = files_run_by(statement, alias, path)
            if files and files[-1] != path:
                return _members_of(alias.name, files[-1])
    return None
