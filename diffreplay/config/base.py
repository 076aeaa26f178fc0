"""What all groups of settings have in common: their base class, their types of value, and their validation."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from diffreplay.config.messages import explained
from diffreplay.core.plugins import split_reference


class Settings(BaseModel):
    """A frozen group of settings. The string below each field is its entry in config.yaml and in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        # Or a default of 24 and a typed 24.0 would be other settings.
        validate_default=True,
        coerce_numbers_to_str=True,
        # A stage imports many groups and uses few.
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_ambiguous_value(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("YAML reads yes, no, on, off, true and false as a switch, which this is not")
        may_mean_thousands = isinstance(value, str | float) and re.fullmatch(r"\d+\.000", str(value))
        if may_mean_thousands and _takes_whole_numbers(annotation):
            raise ValueError(f"{value} may mean ones or thousands; write a whole number without a point")
        return value


def _takes_whole_numbers(annotation: Any) -> bool:
    return annotation is int or any(_takes_whole_numbers(inner) for inner in get_args(annotation))


S = TypeVar("S", bound=Settings)


def validate(model: type[S], values: Any, what: str = "The config") -> S:
    """Build a group of settings, or raise an error that names each faulty key. `what` is that message's subject."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise explained(model, error, what=what) from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `base`. Dicts merge and everything else replaces, as between Snakemake's config files."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(result.get(key), Mapping):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def flattened(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Give each value of a nested config under its dotted key, such as train.steps."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def distinct(values: Iterable[Hashable]) -> Any:
    """Refuse values among which one appears twice."""
    repeated = [str(value) for value, count in Counter(values).items() if count > 1]
    if repeated:
        raise ValueError(f"{', '.join(repeated)} appears more than once")
    return values


def _check_folder_name(name: str) -> str:
    # Such a start would hide the folder, or read as an option in a command or as a formula in a spreadsheet.
    if not name or name.startswith((".", "-", "+", "=")) or name != name.strip():
        raise ValueError("a name may not be empty, start with one of . - + =, or have a space at either end")
    if len(name.encode()) > 100 or not all(letter.isalnum() or letter in "_-.+= " for letter in name):
        raise ValueError("it names one folder, so use at most 100 letters, digits, spaces and _ - . + =")
    return name


def _check_reference(reference: str) -> str:
    split_reference(reference)
    return reference


def _date_as_text(value: Any) -> Any:
    # A config that is given in Python may hold a date.
    return value.isoformat() if hasattr(value, "isoformat") else value


Name = Annotated[str, BeforeValidator(_date_as_text)]
FolderName = Annotated[Name, AfterValidator(_check_folder_name)]
ClassNames = Annotated[tuple[Name, ...], Field(min_length=1), AfterValidator(distinct)]
# These limits are far above any real use, and below what would end in a failed allocation.
Count = Annotated[int, Field(gt=0, le=10_000_000)]
PerClass = Annotated[int, Field(gt=0, le=1_000_000)]
BatchSize = Annotated[int, Field(gt=0, le=65_536)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
Reference = Annotated[str, AfterValidator(_check_reference)]


class PluginSpec(Settings):
    """Code to load. Its other keys are handed to it as keyword arguments."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    use: Reference
    """'file.py:name' or 'package.module:name'. Every other key is a keyword argument."""

    @model_validator(mode="before")
    @classmethod
    def _read_as_meant(cls, keys: Any) -> Any:
        if isinstance(keys, str):
            return {"use": keys}
        if isinstance(keys, Mapping):
            return {key: _read_exponents(value) for key, value in keys.items()}
        return keys

    @property
    def options(self) -> dict[str, Any]:
        """The keyword arguments."""
        return dict(self.__pydantic_extra__)

    def __str__(self) -> str:
        """Name the code and its arguments, as a message or a report does."""
        arguments = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.use} with {arguments}" if arguments else self.use


def _read_exponents(value: Any) -> Any:
    # YAML 1.1 takes 1e-3 for text, and a user's keys have no type that would correct it.
    if isinstance(value, list | tuple):
        return [_read_exponents(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"[-+]?\d+\.?\d*[eE][-+]?\d{1,2}", value):
        return float(value)
    return value
