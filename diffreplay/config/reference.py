"""The commented config.yaml, which is the reference for settings, written from the models: `make docs`."""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import yaml

from diffreplay.config.base import Settings
from diffreplay.config.catalogue import declarations
from diffreplay.config.data import Domain, Source
from diffreplay.config.metrics import CustomMetric
from diffreplay.config.sections import WITHOUT_SOURCE
from diffreplay.config.strategies import Strategy
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Sweep

# These settings are written out at the top of the file.
FIRST = (
    "run",
    "seeds",
    "strategies",
    "data.source",
    "data.path",
    "data.classes_per_task",
    "data.tasks",
    "data.image_size",
    "data.channels",
    "train.steps",
    "classification.enabled",
    "evaluation.split",
    "compute.device",
)
_HEADER = """# The settings that people change first, at their defaults. {where}
# Files after --configfile are laid over this one, later ones last: sections merge, and lists replace.
# Paths are relative to the folder where the study runs.
"""
# These keys hold any number of entries, so their defaults show nothing. Each is explained by an example.
_EXAMPLE_ENTRIES = {
    "custom_strategies": Strategy(),
    "evaluation.custom_metrics": CustomMetric(use="mine.py:ink", better="lower"),
    "sweeps": Sweep(values={"train.steps": (100, 400)}),
    "data.sequence, beside the source's keys": Domain(),
}
# A line that is commented out gains two characters.
_COMMENT_WIDTH = 118


def short_config(where: str = "all_settings.yaml lists all others.") -> str:
    """Write the settings that people change first. `where` says where the others are."""
    return _HEADER.format(where=where) + _as_yaml(Study(), lambda key: key in FIRST)


def whole_config() -> str:
    """Write every setting. All but the first are comments, so that a typed value can be told from a default."""
    text = short_config("All others follow.")
    others = _as_yaml(Study(), lambda key: key not in FIRST)
    text += _commented_out("All other settings. To change one, add it to its section above", others)
    for place, entry in _EXAMPLE_ENTRIES.items():
        keys = _as_yaml(entry, lambda key: key not in Source.model_fields)
        text += _commented_out(f"Each entry of {place}", keys)
    return text


def descriptions(group: type[Settings]) -> dict[str, str]:
    """Return the string below each field. pydantic can read those too, but would do so at the start of every stage."""
    texts: dict[str, str] = {}
    for ancestor in reversed(group.__mro__):
        if issubclass(ancestor, Settings) and ancestor.__module__ != WITHOUT_SOURCE:
            texts |= _field_docstrings(ancestor)
    return {key: field.description or texts[key] for key, field in group.model_fields.items()}


def _field_docstrings(group: type[Settings]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(group)).body
    assert isinstance(definition, ast.ClassDef)
    docstrings = {}
    for neighbours in pairwise(definition.body):
        match neighbours:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[key] = text
    return docstrings


def _commented_out(title: str, text: str) -> str:
    return f"\n\n# ----- {title} -----\n{textwrap.indent(text, '# ')}"


def _as_yaml(settings: Settings, is_shown: Callable[[str], bool]) -> str:
    return "".join(f"{line}\n" for line in _lines(settings, is_shown, prefix=""))


def _lines(settings: Settings, is_shown: Callable[[str], bool], prefix: str) -> Iterator[str]:
    """Yield each setting whose dotted key `is_shown`, below its comment. A section without any is left out."""
    indent = "  " * prefix.count(".")
    for key, description in descriptions(type(settings)).items():
        value = getattr(settings, key)
        if isinstance(value, Settings):
            inner = list(_lines(value, is_shown, f"{prefix}{key}."))
            if not inner:
                continue
            entry = [f"{indent}{key}:", *inner]
        elif is_shown(prefix + key):
            entry = [f"{indent}{key}: {_in_one_line(value)}"]
        else:
            continue

        if not prefix:
            yield ""
        comment = description + _further_choices(settings, key, description) + _upper_limit(settings, key)
        yield from textwrap.wrap(comment, _COMMENT_WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
        yield from entry


def _further_choices(settings: Settings, key: str, description: str) -> str:
    """Name the declared values of a strategy's part that its description does not, so that none is missing."""
    if not isinstance(settings, Strategy):
        return ""
    named = re.findall(r"\w+", description)
    text = ""
    for declaration in declarations():
        if declaration.part == key and isinstance(declaration.choice, str) and declaration.choice not in named:
            text += f" It may also be {declaration.choice}."
    return text


def _upper_limit(settings: Settings, key: str) -> str:
    for constraint in type(settings).model_fields[key].metadata:
        # That a share is at most 1 goes without saying.
        if getattr(constraint, "le", 0) > 1:
            return f" At most {constraint.le:,}."
    return ""


def _in_one_line(value: object) -> str:
    # JSON turns tuples into lists. Within a list, YAML writes even a lone number without an end-of-document mark.
    plain = json.loads(json.dumps(value))
    in_a_list = yaml.safe_dump([plain], default_flow_style=True, width=200).strip()
    return in_a_list.removeprefix("[").removesuffix("]")


if __name__ == "__main__":
    Path("config.yaml").write_text(whole_config(), encoding="utf-8")
