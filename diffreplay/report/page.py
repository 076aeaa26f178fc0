"""Writing a report: one HTML page, and its tables and plots as files for a paper."""

import base64
import hashlib
from collections.abc import Collection
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import vl_convert
import yaml
from filelock import FileLock
from markupsafe import Markup
from platformdirs import user_cache_path

from diffreplay.config.data import OWN_FILES
from diffreplay.core.errors import DiffreplayError
from diffreplay.core.files import write_bytes, write_text
from diffreplay.report import breakdown, changes, charts, costs, pairs, ranking, scorers, thesis
from diffreplay.report.comparison import Comparison
from diffreplay.report.entries import common_settings
from diffreplay.report.gallery import Gallery
from diffreplay.report.memories import Memories
from diffreplay.report.names import changes_in_short, in_words, unswept
from diffreplay.report.paper import Paper
from diffreplay.report.refinement import Refinement
from diffreplay.report.run import Run
from diffreplay.report.spreadsheet import MISREAD
from diffreplay.report.styles import Styles
from diffreplay.report.sweeps import SweepResults
from diffreplay.report.verdict import leading_strategies, verdicts
from diffreplay.storage.outputs import is_output_of, note_outputs, require_replaceable

ASSETS = Path(__file__).parent / "assets"
# These are joined into one script. The last starts the others.
_SCRIPTS = ("common.js", "tables.js", "copying.js", "pairs.js", "plots.js", "grids.js", "page.js")
# What every template can call. Each module makes the tables or the plots of a section.
_TEMPLATE_GLOBALS = {
    "breakdown": breakdown,
    "changes": changes,
    "charts": charts,
    "costs": costs,
    "pairs": pairs,
    "ranking": ranking,
    "scorers": scorers,
    "thesis": thesis,
    "changes_in_short": changes_in_short,
    "common_settings": common_settings,
    "in_words": in_words,
    "leading_strategies": leading_strategies,
    "unswept": unswept,
    "verdicts": verdicts,
    "misread": MISREAD,
}


def write_report(run: Run, page: Path, paper: Path) -> None:
    """Write a run's report to `page`, and its tables and plots into the folder `paper`."""
    sweeps = [SweepResults(run, sweep) for sweep in run.study.sweeps]
    answers = verdicts(run.scores)
    for sweep in sweeps:
        answers += sweep.answers
    values: dict[str, Any] = {
        "run": run,
        "study": run.study,
        "scores": run.scores,
        "answers": answers,
        "sweeps": sweeps,
        "gallery": Gallery(run),
    }
    if run.study.is_stream:
        write_page("stream.html", page, paper, memories=Memories(run), **values)
    else:
        write_page("tasks.html", page, paper, refinement=Refinement(run), **values)


def write_comparison(comparison: Comparison, page: Path, paper: Path, force: bool = False) -> None:
    """Write one report over several runs. Without `force`, it replaces only the files of an earlier comparison."""
    write_page("comparison.html", page, paper, command="compare", force=force, comparison=comparison)


def write_page(
    template: str, page: Path, paper_folder: Path | None, command: str = "run", force: bool = True, **values: Any
) -> None:
    """Fill a template with `values` and write it to `page`, and the files for a paper if it has a folder for them.

    By default any file is replaced, since a run's folder is its own to write in. Whatever else a user has put into
    `paper_folder` stays.
    """
    paper = Paper()
    html = _render(template, paper, values)
    paper_files = {}
    if paper_folder:
        paper_files = {paper_folder / name: content for name, content in paper.files()}

    require_replaceable(command, [page, *paper_files], force)
    if paper_folder:
        _remove_outdated(paper_folder, paper_files, command)
    for path, content in paper_files.items():
        write_bytes(path, content)
    write_bytes(page, html.encode())
    if paper_folder:
        note_outputs(command, [page, *paper_files])


def _remove_outdated(folder: Path, current: Collection[Path], command: str) -> None:
    for path in folder.glob("*"):
        if path not in current and is_output_of(command, path):
            path.unlink()


def _render(template: str, paper: Paper, values: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["yaml"] = partial(yaml.safe_dump, sort_keys=False, allow_unicode=True)
    environment.globals.update(_TEMPLATE_GLOBALS, OWN_FILES=OWN_FILES, paper=paper, styles=Styles())

    script = _script()
    # The page's policy lets this one script run, so no text of a user's can become another.
    script_digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(values, script=Markup(script), script_digest=script_digest)


@cache
def _script() -> str:
    """Join the libraries and our own files into the page's one script."""
    libraries = _vega_libraries().replace("</script", "<\\/script")
    own_code = "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    # Within a function, our names cannot clash with those of the libraries.
    return f"{libraries}\n(() => {{\n{own_code}}})();\n"


def _vega_libraries() -> str:
    """Return Vega, Vega-Lite and Vega-Embed, with their licence notices."""
    # Bundling them takes longer than the rest of a small report.
    cached = user_cache_path("diffreplay") / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return cached.read_text(encoding="utf-8")
    libraries = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    with suppress(DiffreplayError, OSError), FileLock(cached.with_suffix(".lock")):
        write_text(cached, libraries)
    return libraries
