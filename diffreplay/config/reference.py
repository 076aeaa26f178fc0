"""config.yaml and docs/config.md, written from the models: `make docs`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import yaml
from pydantic.fields import FieldInfo

from diffreplay.config.base import Settings
from diffreplay.config.data import Domain
from diffreplay.config.metrics import CustomMetric
from diffreplay.config.strategies import Strategy
from diffreplay.config.study import Study
from diffreplay.config.sweeps import Sweep

INTRODUCTION = """# Config reference

`config.yaml` holds these defaults. Files given with `--configfile` are laid over it, later ones last: dicts merge and
lists replace. `--config run=mine 'train={steps: 800}'` does the same from the command line. Paths are relative to
the folder where the study runs.

This page is generated from `diffreplay/config/` by `make docs`.
"""


def descriptions(group: type[Settings]) -> dict[str, str]:
    """The string below each field. pydantic can read those too, but would do so at the start of every stage."""
    texts = {}
    for each in (each for each in reversed(group.__mro__) if issubclass(each, Settings)):
        for pair in pairwise(ast.parse(inspect.getsource(each)).body[0].body):  # type: ignore[attr-defined]
            match pair:
                case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                    texts[key] = text
    return {key: texts[key] for key in group.model_fields}


def commented_yaml(settings: Settings) -> str:
    return "\n".join(_yaml_lines(settings, indent="")).lstrip() + "\n"


def _yaml_lines(settings: Settings, indent: str) -> Iterator[str]:
    for key, text in descriptions(type(settings)).items():
        value = getattr(settings, key)
        if not indent:
            yield ""
        yield from textwrap.wrap(text, 120, initial_indent=f"{indent}# ", subsequent_indent="# ")
        if isinstance(value, Settings):
            yield f"{indent}{key}:"
            yield from _yaml_lines(value, indent + "  ")
        else:
            yield f"{indent}{key}: {_flow(value)}"


def markdown() -> str:
    sections = [
        *_tables(Study(), "Top level", prefix=""),
        *_tables(Strategy(), "Each entry of `custom_strategies`", prefix=""),
        *_tables(CustomMetric(use="mine.py:ink", better="lower"), "Each entry of `custom_metrics`", prefix=""),
        *_tables(Sweep(values={"train.steps": (100, 400)}), "Each entry of `sweeps`", prefix=""),
        *_tables(Domain(), "Each entry of `data.sequence`", prefix=""),
    ]
    return "\n".join([INTRODUCTION, *sections])


def _tables(settings: Settings, title: str, prefix: str, summary: str = "") -> Iterator[str]:
    fields, texts = type(settings).model_fields, descriptions(type(settings))
    groups = {key: value for key, value in settings if isinstance(value, Settings)}
    rows = [
        f"| `{prefix}{key}` | {_default(fields[key], value)} | {_meaning(fields[key], texts[key])} |\n"
        for key, value in settings
        if key not in groups
    ]
    if rows:
        yield f"## {title}\n\n{summary}| Key | Default | Meaning |\n|---|---|---|\n{''.join(rows)}"
    for key, group in groups.items():
        yield from _tables(group, f"`{prefix}{key}`", f"{prefix}{key}.", f"{texts[key]}\n\n")


def _default(field: FieldInfo, value: object) -> str:
    return "none: it must be given" if field.is_required() else f"`{_flow(value)}`"


def _meaning(field: FieldInfo, text: str) -> str:
    limits = [each.le for each in field.metadata if getattr(each, "le", 0) > 1]
    return text.replace("<", "&lt;") + (f" At most {limits[0]:,}." if limits else "")


def _flow(value: object) -> str:
    return yaml.safe_dump([json.loads(json.dumps(value))], default_flow_style=True, width=200).strip()[1:-1]


if __name__ == "__main__":
    Path("config.yaml").write_text(commented_yaml(Study()), encoding="utf-8")
    Path("docs/config.md").write_text(markdown(), encoding="utf-8")
