"""What all groups of settings have in common."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator


class Settings(BaseModel):
    """A frozen group of settings. The string below each field is its entry in config.yaml and in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _yes_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("YAML reads yes, no, on, off, true and false as a switch, which this is not")
        return value


def distinct(values: Iterable[Hashable]) -> Any:
    if repeated := [str(value) for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{', '.join(repeated)} appears more than once")
    return values


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Dicts merge and everything else replaces, as between Snakemake's config files."""
    result = dict(base)
    for key, value in changes.items():
        both_nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_nested else value
    return result


def _folder_name(name: str) -> str:
    # Such a start would hide the folder, or read as an option in a command or as a formula in a spreadsheet.
    if not name or name.startswith((".", "-", "+", "=")) or name != name.strip():
        raise ValueError("a name may not be empty, start with one of . - + =, or have a space at either end")
    if len(name.encode()) > 100 or not all(letter.isalnum() or letter in "_-.+= " for letter in name):
        raise ValueError("it names one folder, so use at most 100 letters, digits, spaces and _ - . + =")
    return name


# YAML reads `run: 2026-03-01` as a date.
_DATES_AS_TEXT = BeforeValidator(lambda value: value.isoformat() if hasattr(value, "isoformat") else value)

FolderName = Annotated[str, _DATES_AS_TEXT, AfterValidator(_folder_name)]
ClassNames = Annotated[tuple[Annotated[str, _DATES_AS_TEXT], ...], Field(min_length=1), AfterValidator(distinct)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Share = Annotated[float, Field(gt=0, lt=1)]
