"""The report as one HTML page."""

import base64
from pathlib import Path

import jinja2
import yaml

from diffreplay.report import tables
from diffreplay.report.figures import Figures
from diffreplay.report.run import Run
from diffreplay.report.wording import METRICS

_CURVES = ("accuracy", "fd", "recall", "precision", "reward_accuracy", "train_distance", "fid", "fd_dino")


def render(run: Run) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["svg"] = lambda text: _data_url("image/svg+xml", text.encode())
    environment.filters["png"] = lambda content: _data_url("image/png", content)
    figures, ranked, measured = Figures(run), tables.ranked(run), set(run.metrics["metric"])
    parts = {name: run.study.strategy(name) for name in ranked}
    scored = run.pooled("fd").query("strategy == 'real'")["images"].max()
    return environment.get_template("page.html").render(
        run=run,
        tables=tables,
        figures=figures,
        ranked=ranked,
        parts=parts,
        keys={name: figures.key(name) for name in [*ranked, "real"]},
        metrics={name: metric for name, metric in METRICS.items() if name in measured},
        curves=[name for name in _CURVES if name in measured],
        grids={(row.strategy, row.after_task, row.kind): row for row in run.examples.itertuples()},
        teachers=[name for name in ranked if parts[name].refinement == "teacher" and run.last_task > 1],
        refined=[name for name in ranked if name in set(run.ddpo["strategy"])],
        scored_images=int(scored),
        task_classes=run.classes.groupby("task")["name"].agg(list).to_dict(),
        shared_minutes=run.costs.query("strategy == 'shared'")["seconds"].sum() / 60,
        config=yaml.safe_dump(run.config, sort_keys=False, allow_unicode=True),
        provenance=yaml.safe_dump(run.provenance, sort_keys=False),
    )


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
