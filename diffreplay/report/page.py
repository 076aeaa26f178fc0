"""A report as one HTML page, and its tables and plots as files for a paper."""

from pathlib import Path
from typing import Any

import jinja2
import yaml

from diffreplay.files import write_text
from diffreplay.report import tables, thesis
from diffreplay.report.comparison import Comparison
from diffreplay.report.embedding import svg_source, webp_source
from diffreplay.report.figures import Figures, ddpo_epochs
from diffreplay.report.memories import Memories
from diffreplay.report.paper import Paper
from diffreplay.report.run import Run
from diffreplay.report.sweeps import SweepResults


def write_report(run: Run, page: Path, paper: Path) -> None:
    study = run.study
    own = {"memories": Memories(run)} if study.is_stream else {"thesis": thesis, "ddpo_epochs": ddpo_epochs}
    _write(
        "stream.html" if study.is_stream else "tasks.html",
        page,
        paper,
        run=run,
        study=study,
        scores=run.scores,
        figures=Figures(run.scores),
        sweeps=[SweepResults(run, sweep) for sweep in study.sweeps],
        grids={(row.strategy, row.after_task, row.kind): row for row in run.table("examples").itertuples()},
        task_classes=run.classes.groupby("task")["name"].agg(list).to_dict(),
        **own,
    )


def write_comparison(comparison: Comparison, page: Path, paper: Path) -> None:
    _write("comparison.html", page, paper, comparison=comparison, figures_of=Figures)


def _write(template: str, page: Path, folder: Path, **values: Any) -> None:
    paper = Paper()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"tables": tables, "paper": paper}
    environment.filters |= {"svg_source": svg_source, "webp_source": webp_source}
    environment.filters["yaml"] = lambda values: yaml.safe_dump(values, sort_keys=False, allow_unicode=True)
    html = environment.get_template(template).render(values)
    paper.write(folder)
    write_text(page, html)
