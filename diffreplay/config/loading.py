"""Validating settings, with messages that name the key and the fix."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import ValidationError

from diffreplay.config.base import Settings
from diffreplay.config.study import Study
from diffreplay.errors import DiffreplayError, suggest

S = TypeVar("S", bound=Settings)


def load_study(config: Mapping[str, Any]) -> Study:
    study = validate(Study, config)
    for name in study.custom_strategies:
        try:
            study.as_seen_by(name)
        except ValidationError as error:
            raise _explained(Study, error, prefix=f"custom_strategies.{name}.settings.") from None
    as_seen_by = cache(study.as_seen_by)
    for point in study.points:
        try:
            study.at(point)
            as_seen_by(point.strategy).at(point)
        except ValidationError as error:
            raise _explained(Study, error, prefix=f"sweeps, at {point.name}: ") from None
    return study


def validate(model: type[S], values: Any, what: str = "The config") -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise _explained(model, error, what=what) from None


def _explained(
    model: type[Settings], error: ValidationError, prefix: str = "", what: str = "The config"
) -> DiffreplayError:
    problems = error.errors()
    # pydantic drops a bad item and then also finds the list too short.
    parents = {problem["loc"][:depth] for problem in problems for depth in range(len(problem["loc"]))}
    lines = [f"  {prefix}{_sentence(model, problem)}" for problem in problems if problem["loc"] not in parents]
    return DiffreplayError("\n".join([f"{what} is not valid:", *lines]))


def _sentence(model: type[Settings], problem: Mapping[str, Any]) -> str:
    location, value = problem["loc"], problem["input"]
    key = ".".join(str(part) for part in location if part != "[key]")
    match problem["type"]:
        case "extra_forbidden":
            siblings = next(_groups(_annotation_at(model, location[:-1]))).model_fields
            return f"{key}: unknown key. {suggest(str(location[-1]), siblings)}"
        case "literal_error":
            return f"{key}: {value!r} is unknown. {suggest(str(value), _choices(_annotation_at(model, location)))}"
        case "less_than_equal":
            return f"{key}: {value!r} is past the limit of {problem['ctx']['le']:,.0f}."
        case "missing":
            return f"{key}: must be given."
        case "too_short":
            return f"{key}: may not be empty."
        case "tuple_type":
            return f"{key}: must be a list, such as [{value}]."
        case "model_type" | "dict_type":
            return f"{key}: must hold indented 'key: value' lines, but is {'empty' if value is None else repr(value)}."
        case "string_type" if isinstance(value, bool):
            return f"{key}: YAML reads yes, no, on and off as a switch; put the name in quotes."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    got = "" if isinstance(value, Mapping) else f" (got {value!r})"
    return f"{key}: {message}{got}" if key else message


def _annotation_at(model: type[Settings], location: tuple[int | str, ...]) -> Any:
    annotation: Any = model
    for part in location:
        if get_origin(annotation) is dict:
            annotation = get_args(annotation)[1]
        elif isinstance(part, str):
            annotation = next(_groups(annotation)).model_fields[part].annotation
    return annotation


def _groups(annotation: Any) -> Iterator[type[Settings]]:
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        yield annotation
    for argument in get_args(annotation):
        yield from _groups(argument)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [str(choice) for choice in get_args(annotation)]
    return [choice for argument in get_args(annotation) for choice in _choices(argument)]
