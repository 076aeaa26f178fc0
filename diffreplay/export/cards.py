"""The README of an export."""

from pathlib import Path

import jinja2

from diffreplay.report.embedding import plain_markdown, public_name


def render_card(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"plain": plain_markdown, "public": public_name}
    return environment.get_template(template).render(**values)
