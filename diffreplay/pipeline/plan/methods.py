"""The code that a strategy's parts stand for, with its arguments. Built-in parts take the same route as a user's."""

from collections.abc import Collection
from typing import Any

from diffreplay.config.base import PluginSpec
from diffreplay.config.catalogue import choices
from diffreplay.config.declaration import MethodDeclaration, Part, PartDeclaration, RefinerDeclaration
from diffreplay.config.strategies import DEFAULT_REFINER, Strategy
from diffreplay.config.study import Study

Methods = dict[str, PluginSpec]
"""Methods by their names, in the order in which their hooks run."""

_HOOK_ORDER: tuple[Part, ...] = ("replay_loss", "correction", "penalty", "adapter", "replay", "selection")


def methods_of(study: Study, strategy: Strategy, has_network: bool) -> Methods:
    """Return a strategy's built-in methods, and then the user's. An adapter is left out until it has a network."""
    if strategy.learner != "diffusion":
        return {}
    methods: Methods = {}
    for part in _HOOK_ORDER:
        if part == "adapter" and not has_network:
            continue
        declaration = strategy.declaration(part)
        if isinstance(declaration, MethodDeclaration):
            replaced = strategy.declaration(declaration.replaces) if declaration.replaces else None
            if replaced:
                del methods[replaced.name]
            methods[declaration.name] = PluginSpec(**_as_keys(study, declaration, replaced))
        elif part == "penalty" and isinstance(strategy.penalty, PluginSpec):
            keys = {"use": "diffreplay.methods.penalty:Penalty", "function": strategy.penalty.model_dump()}
            methods["(penalty)"] = PluginSpec.model_validate(keys)
    return methods | {name: study.methods[name] for name in strategy.methods}


def declarations_of(methods: Collection[str], strategy: Strategy) -> list[MethodDeclaration]:
    """Return the declarations of the built-in ones among the strategy's methods of these names."""
    return [
        declaration
        for declaration in strategy.declarations
        if isinstance(declaration, MethodDeclaration) and declaration.name in methods
    ]


def refiner_of(study: Study, strategy: Strategy) -> dict[str, Any]:
    """Return the strategy's refiner as a config names code: `use`, and its keyword arguments."""
    declaration = strategy.declaration("refiner")
    if declaration:
        return _as_keys(study, declaration, strategy.declaration("anchored"))
    if isinstance(strategy.refiner, PluginSpec):
        return strategy.refiner.model_dump()
    return study.methods[strategy.refiner].model_dump()


def reward_of(study: Study, strategy: Strategy) -> dict[str, Any] | None:
    """Return the strategy's reward, if it has one, as a config names code."""
    declaration = strategy.declaration("reward")
    if declaration:
        return _as_keys(study, declaration)
    if isinstance(strategy.reward, PluginSpec):
        return strategy.reward.model_dump()
    return None


def refinement_evaluations(study: Study, strategy: Strategy) -> int:
    """Estimate the work of one refinement. A user's refiner is taken to cost as much as the default one."""
    refiner = strategy.declaration("refiner") or choices("refiner")[DEFAULT_REFINER]
    assert isinstance(refiner, RefinerDeclaration)
    return refiner.network_evaluations(refiner.section_in(study), study.sampler)


def _as_keys(
    study: Study, declaration: PartDeclaration, with_arguments_of: PartDeclaration | None = None
) -> dict[str, Any]:
    keys = {"use": declaration.reference, **declaration.arguments(study)}
    if with_arguments_of:
        keys |= with_arguments_of.arguments(study)
    return keys
