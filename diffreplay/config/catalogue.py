"""The list of the built-in methods, refiners and rewards, and lookups in what they declare.

No job's digest counts this file, so adding a method makes no finished work stale.
"""

from dataclasses import replace
from functools import cache

from diffreplay.config.declaration import MethodDeclaration, Part, PartDeclaration
from diffreplay.config.light_import import light_import
from diffreplay.config.methods import StateFile

# Each is a module of diffreplay.methods. Their settings and choices are listed in this order.
MODULES = (
    "stored_replay",
    "distillation",
    "moments",
    "agem",
    "filtered_replay",
    "guided_replay",
    "ewc",
    "mas",
    "l2",
    "adapters",
    "experts",
    "ddpo",
    "awm",
    "backprop",
    "rewards.classifier",
    "rewards.mixed",
    "rewards.variety",
    "rewards.distribution",
)


@cache
def declarations() -> tuple[PartDeclaration, ...]:
    found = []
    for name in MODULES:
        module = f"diffreplay.methods.{name}"
        found += [replace(declaration, module=module) for declaration in light_import(module, "DECLARATIONS")]
    return tuple(found)


@cache
def choices(part: Part) -> dict[str, PartDeclaration]:
    """Return the declaration for each built-in value of this part of a strategy."""
    return {str(declaration.choice): declaration for declaration in declarations() if declaration.part == part}


def method_declarations() -> list[MethodDeclaration]:
    return [declaration for declaration in declarations() if isinstance(declaration, MethodDeclaration)]


def state_files() -> dict[str, StateFile]:
    """Return the file of each state that has its own, by the state's name, such as (fisher)."""
    by_name = sorted(declarations(), key=lambda declaration: declaration.name)
    return {declaration.name: declaration.state_file for declaration in by_name if declaration.state_file}
